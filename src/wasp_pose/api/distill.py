"""`wasp_pose.distill`."""

from collections.abc import Sequence
from pathlib import Path

from wasp_pose.api.load import load
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.recipe import DISTILLED_PICTURES, read_run
from wasp_pose.pipeline.datasets import read_and_tell
from wasp_pose.pipeline.model_names import model_folder
from wasp_pose.pipeline.request import Overrides, overrides_of
from wasp_pose.runtime.model import PoseModel


def distill(
    model: str | Path,
    inputs: str | Path | Sequence[str | Path],
    *,
    data: str | Path,
    out: str | Path,
    settings: Overrides | None = None,
    count: int = DISTILLED_PICTURES,
    detector: str | Path | None = None,
    category: str | None = None,
    skeleton: str | Path | None = None,
) -> PoseModel:
    """Train a small, fast model on labels, and on a slow model's poses in unlabelled footage.

    Args:
        model: The teacher, as `load` takes it.
        inputs: Unlabelled images, videos or folders.
        data: The labels. They give the skeleton and the validation data. Their held-out pictures,
            and the frames near those, are left out of `inputs`.
        out: The folder to save the student in.
        settings: The student's settings, as `train` takes them. By default they are chosen.
        count: The most pictures and frames that the teacher labels.
        detector: The hub name or folder of a detector, for a teacher that needs boxes.
        category: Which category to read, if several have keypoints.
        skeleton: A YAML file that overrides joints, pairs, links or sigmas.

    Returns:
        The student, as `load` gives it.

    Example:
        >>> fast = wasp_pose.distill("runs/a", "videos", data="labels", out="runs/fast")
    """
    if count < 1:
        raise UserError("--count is a number of pictures, so it must be 1 or more.")
    overrides = overrides_of(settings, category=category, skeleton=skeleton)
    recipe, _ = read_run(None, None, overrides)
    labels, out = read_and_tell(data, recipe.prepare), Path(out).expanduser()
    from wasp_pose.pipeline.distill import distill  # these two import PyTorch
    from wasp_pose.training.worker import restoring_torch_state

    sources = [inputs] if isinstance(inputs, str | Path) else inputs
    with restoring_torch_state():
        distill(
            model_folder(model), sources, labels, out, overrides, recipe.cluster, count,
            None if detector is None else str(detector),
        )  # fmt: skip
    return load(out)
