"""`wasp_pose.prepare`."""

from pathlib import Path

from wasp_pose.core.settings.recipe import read_run
from wasp_pose.pipeline.datasets import prepare_on, read_and_tell
from wasp_pose.pipeline.request import Overrides, overrides_of


def prepare(
    data: str | Path,
    out: str | Path,
    *,
    settings: Overrides | None = None,
    category: str | None = None,
    skeleton: str | Path | None = None,
) -> Path:
    """Cut a data set into shards of crops around its subjects, to train on many times.

    Args:
        data: A data set's folder, archive or URL.
        out: The folder to write.
        settings: The `prepare` and `cluster` sections of params.yaml, in a form that `train` takes.
        category: Which category to read, if several have keypoints.
        skeleton: A YAML file that overrides joints, pairs, links or sigmas.

    Returns:
        The prepared folder, which `train`, `tune` and `evaluate` take as their data.

    Example:
        >>> data = wasp_pose.prepare("labels", "prepared", settings={"prepare.resolution": 192})
        >>> model = wasp_pose.train(data, out="runs/a")
    """
    out = Path(out).expanduser()
    recipe, _ = read_run(None, None, overrides_of(settings, category=category, skeleton=skeleton))
    prepare_on(recipe.cluster, read_and_tell(data, recipe.prepare), out, recipe.prepare)
    return out
