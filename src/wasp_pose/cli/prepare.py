from pathlib import Path
from typing import Annotated

from typer import Option

import wasp_pose
from wasp_pose.cli.options import Category, Data, Overrides, SkeletonFile
from wasp_pose.core.console import tell


def prepare(
    data: Data,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")],
    settings: Overrides = None,
    category: Category = None,
    skeleton: SkeletonFile = None,
) -> None:
    """Cut a data set into shards of crops around its subjects, to train on many times."""
    folder = wasp_pose.prepare(data, out, settings=settings, category=category, skeleton=skeleton)
    tell(f"Saved {folder}")
