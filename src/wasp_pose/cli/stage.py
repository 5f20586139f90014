from pathlib import Path
from typing import Annotated

from typer import Argument

from wasp_pose.core.errors import UserError, suggestion


def stage(
    name: Annotated[str, Argument(metavar="STAGE", help="As in dvc.yaml, such as train@lsp.")],
) -> None:
    """Run one stage of the recipe in this folder. `dvc repro` calls this."""
    from wasp_pose.core.settings.recipe import read_recipe
    from wasp_pose.pipeline.stages import stages_of

    recipe = read_recipe(Path("params.yaml"))
    recipe.require_complete()
    stages = stages_of(recipe)
    if name not in stages:
        raise UserError(f"This recipe has no stage '{name}'. {suggestion(name, stages)}")
    stages[name]()
