from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wasp_pose.cli.options import Category, Init, SkeletonFile


def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="The new project's folder.")],
    data: Annotated[
        str | None, Option("--data", metavar="DATA", help="Your labels: a folder, archive or URL.")
    ] = None,
    recipe: Annotated[
        str | None, Option(metavar="NAME", help="A packaged recipe, such as lsp-cpu.")
    ] = None,
    init: Init = None,
    category: Category = None,
    skeleton: SkeletonFile = None,
) -> None:
    """Write a git and DVC project that is ready for `dvc repro`. Nothing is overwritten."""
    from wasp_pose.core.settings.data import LabelSettings
    from wasp_pose.pipeline.project import create_project

    create_project(folder, data, recipe, init, LabelSettings(category=category, skeleton=skeleton))
