from pathlib import Path
from typing import Annotated

from typer import Option

from wasp_pose.cli.options import Data, Overrides


def prepare(
    data: Data,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")],
    overrides: Overrides = None,
) -> None:
    """Cut a data set into shards of person crops, to train on many times."""
    from wasp_pose.config.recipe import read_run
    from wasp_pose.console import tell
    from wasp_pose.workflows.datasets import prepare_on, read_and_tell

    recipe, _ = read_run(None, None, overrides or [])
    prepare_on(recipe.cluster, read_and_tell(data), out, recipe.prepare)
    tell(f"Saved {out}")
