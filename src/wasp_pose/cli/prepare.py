from pathlib import Path
from typing import Annotated

from typer import Option

from wasp_pose.cli.options import Category, Data, Overrides, SkeletonFile


def prepare(
    data: Data,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")],
    overrides: Overrides = None,
    category: Category = None,
    skeleton: SkeletonFile = None,
) -> None:
    """Cut a data set into shards of person crops, to train on many times."""
    from wasp_pose.core.console import tell
    from wasp_pose.core.settings.recipe import as_overrides, read_run
    from wasp_pose.pipeline.datasets import prepare_on, read_and_tell

    flags = as_overrides(category=category, skeleton=skeleton)
    recipe, _ = read_run(None, None, flags + (overrides or []))
    prepare_on(recipe.cluster, read_and_tell(data, recipe.prepare), out, recipe.prepare)
    tell(f"Saved {out}")
