"""`wasp_pose.suggest`: from videos and folders to the frames that are most worth labelling."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from wasp_pose.api.load import load
from wasp_pose.core.console import tell, with_progress
from wasp_pose.core.errors import UserError
from wasp_pose.core.extras import import_extra
from wasp_pose.core.files import scratch_in
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.data.annotations import Annotations
from wasp_pose.formats.categories import UNNAMED
from wasp_pose.labelling.candidates import sample
from wasp_pose.labelling.choosing import choose
from wasp_pose.labelling.folder import Folder, Suggestion
from wasp_pose.media.live import refuse_url
from wasp_pose.prediction.inputs import find_inputs
from wasp_pose.runtime.model import PoseModel

CANDIDATES = 2000  # pictures that are compared, however long the inputs are


def suggest(
    inputs: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    model: str | Path | None = None,
    count: int = 20,
    format: str | None = None,
    labels: str | Path | None = None,
    category: str | None = None,
) -> list[Suggestion]:
    """Pick the frames that are most worth labelling, and write them for a labelling tool.

    Args:
        inputs: Videos, images and folders.
        out: A new folder, or that of an earlier round. Its frames are skipped and its files stay.
        model: A model that fills in the poses. Frames where it is uncertain or where its joints
            jump are then picked too.
        count: How many frames to pick.
        format: The tool: "cvat", "label-studio", "dlc" or "sleap". By default it is that of the
            earlier round or of `labels`, and else CVAT.
        labels: Labels that you have already, in any format. Their frames are skipped.
        category: The category of `labels` to read, where several have keypoints.

    Returns:
        The new pictures, each with its `file`, `source`, `frame` and `reason`.

    Raises:
        UserError: It names the files that could not be read, after the frames are saved.

    Example:
        >>> picked = wasp_pose.suggest("videos", "to-label", model="runs/a", format="sleap")
    """
    refuse_url("--out", out)
    if count < 1:
        raise UserError("--count is the number of frames to pick, so it must be 1 or more.")
    found = find_inputs([inputs] if isinstance(inputs, int | str | Path) else inputs)
    if live := found[0].live:
        raise UserError(f"{live} is live. Record it, and give `suggest` the video.")
    data, labelled = (None, ()) if labels is None else _read_labels(labels, category)
    folder = Folder(Path(out).expanduser(), format, data.format if data else None)
    loaded = None if model is None else load(model)

    problems: list[str] = []
    candidates = sample([each.source for each in found], max(CANDIDATES, 2 * count), problems)
    if not candidates:
        raise UserError("\n".join(["The inputs hold no picture that can be read.", *problems]))
    with scratch_in(folder.path) as scratch:
        choices = choose(candidates, chain(labelled, folder.pictures()), loaded, count, scratch)
        added, advice = folder.add(choices, *_to_label(loaded, data)) if choices else ([], "")
    if len(added) < count:
        tell(f"Found only {len(added):,} frame(s). The rest are labelled or suggested, or repeats.")
    if added:
        reasons = Counter(each.reason for each in added)
        counts = ", ".join(f"{number:,} {reason}" for reason, number in reasons.most_common())
        tell(f"Saved {len(added):,} frame(s) in {folder.path}: {counts}.\n{advice}")
    if any(each.poses for each in added):
        tell(
            f"The poses are model-labelled. Each becomes a label when you {folder.tool.accepting}."
        )
    if problems:
        failed = f"{len(problems):,} of {len(found):,} files could not be read in full:"
        raise UserError("\n".join([failed, *problems]))
    return added


def _read_labels(
    labels: str | Path, category: str | None
) -> tuple[Annotations, Iterable[np.ndarray]]:
    """The labels and their pictures."""
    import_extra("pyarrow", "train")
    from wasp_pose.evaluation.whole_pictures import pictures_of
    from wasp_pose.formats.read import read_dataset
    from wasp_pose.labelling.pictures import known_pictures

    data = read_dataset(labels, LabelSettings.of(category, None))
    images = known_pictures(data)
    return data, with_progress(pictures_of(data, images), "Reading the labels", len(images))


def _to_label(model: PoseModel | None, data: Annotations | None) -> tuple[Skeleton, str]:
    """The joints and the subject's name. The user's own are taken, if the model has them all."""
    if data is not None and (model is None or model.skeleton.has(*data.skeleton.joints)):
        return data.skeleton, data.subject
    if model is not None:
        return model.skeleton, model.card.model.detect or UNNAMED
    return Skeleton(()), UNNAMED
