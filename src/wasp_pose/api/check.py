"""Looking at a data set before training on it."""

from pathlib import Path
from typing import Any

from wasp_pose.core.console import tell
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.formats.read import read_dataset
from wasp_pose.pipeline.check import findings, save_sheet, surveyed


def check(
    data: str | Path,
    *,
    draw: str | Path | None = None,
    category: str | None = None,
    skeleton: str | Path | None = None,
) -> dict[str, Any]:
    """Say what a data set holds, how it is split, and what is wrong with it.

    Args:
        data: The labels: a folder, a file, an archive, a URL or a prepared folder.
        draw: A picture file, or a folder, for a sheet of labels and augmented crops.
        category: The category to read, where several have keypoints.
        skeleton: A YAML file that overrides the joints, links, sigmas or grouping.

    Returns:
        What `wasp-pose check --json` prints. Its `error` says why the data cannot be trained on,
        and is None if it can.

    Example:
        >>> wasp_pose.check("path/to/labels")["splits"]["train"]
        {'images': 92, 'instances': 92}
    """
    survey = surveyed(read_dataset(data, LabelSettings.of(category, skeleton)))
    if draw is not None:
        tell(f"Saved {save_sheet(survey.data, Path(draw))}")
    return findings(survey)
