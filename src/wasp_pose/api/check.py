"""Looking at a data set before training on it, and at its labels with a model's help."""

from pathlib import Path
from typing import Any

from wasp_pose.api.load import load
from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.formats.read import read_dataset
from wasp_pose.pipeline.check import findings, save_sheet, surveyed, suspect_findings


def check(
    data: str | Path,
    *,
    model: str | Path | None = None,
    count: int = 50,
    draw: str | Path | None = None,
    category: str | None = None,
    skeleton: str | Path | None = None,
) -> dict[str, Any]:
    """Say what a data set holds, how it is split, and what is wrong with it.

    Args:
        data: The labels: a folder, a file, an archive, a URL or a prepared folder.
        model: A model with which to rank the labels that look wrong. It may have trained on them.
        count: How many of those to list and draw.
        draw: A picture file, or a folder, for a sheet of labels and augmented crops. With `model`,
            it is for the labels that look wrong, whose pictures otherwise go to the cache.
        category: The category to read, where several have keypoints.
        skeleton: A YAML file that overrides the joints, links, sigmas or grouping.

    Returns:
        What `wasp-pose check --json` prints. Its `error` says why the data cannot be trained on,
        and is None if it can. With `model`, its `suspects` are in rank order, each with its `file`,
        `kind`, `joints` and `picture`.

    Example:
        >>> wasp_pose.check("path/to/labels")["splits"]["train"]
        {'images': 92, 'instances': 92}
    """
    if count < 1:
        raise UserError("--count is the number of labels to list, so it must be 1 or more.")
    draw = None if draw is None else Path(draw)
    labels = read_dataset(data, LabelSettings.of(category, skeleton))
    loaded = None if model is None else load(model)
    survey = surveyed(labels)
    if loaded is not None and not survey.unreadable:
        return findings(survey) | suspect_findings(labels, loaded, count, draw)
    if draw is not None and loaded is None:
        tell(f"Saved {save_sheet(labels, draw)}")
    return findings(survey)
