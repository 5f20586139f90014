"""One stage of a recipe."""

from pathlib import Path

from wasp_pose.core.errors import UserError, suggestion
from wasp_pose.core.settings.recipe import read_recipe
from wasp_pose.pipeline.stages import stages_of
from wasp_pose.pipeline.standard_boxes import with_standard_boxes


def stage(name: str) -> None:
    """Run one stage of the `params.yaml` in the current folder, as `dvc repro` does.

    The stages before it must have run. It runs even if DVC would find it up to date.

    Args:
        name: The stage's name in DVC, such as `plan` or `train@lsp`.

    Returns:
        Nothing. The stage writes its results to `outputs/`.

    Example:
        >>> wasp_pose.stage("evaluate@pose")
    """
    recipe = read_recipe(Path("params.yaml"))
    recipe.require_complete()
    stages = stages_of(with_standard_boxes(recipe))
    if name not in stages:
        raise UserError(f"This recipe has no stage '{name}'. {suggestion(name, stages)}")
    stages[name]()
