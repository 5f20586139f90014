from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import wasp_pose
from wasp_pose.cli.options import Category, Init, SkeletonFile


def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="The new project's folder.")],
    data: Annotated[
        str | None,
        Option("--data", metavar="DATA", help="Your labels: a folder, label file, archive or URL."),
    ] = None,
    recipe: Annotated[
        str | None, Option(metavar="NAME", help="A packaged recipe, such as lsp-cpu.")
    ] = None,
    init: Init = None,
    category: Category = None,
    skeleton: SkeletonFile = None,
    minutes: Annotated[
        float | None, Option(metavar="N", help="How long training should take on this machine.")
    ] = None,
) -> None:
    """Write a git and DVC project that is ready for `dvc repro`. Nothing is overwritten."""
    wasp_pose.init(
        folder, data=data, recipe=recipe, init=init, category=category, skeleton=skeleton,
        minutes=minutes,
    )  # fmt: skip
