from pathlib import Path
from typing import Annotated

from typer import Option

import wasp_pose
from wasp_pose.cli.options import AsJson, Category, Data, SkeletonFile, print_json


def check(
    data: Data,
    draw: Annotated[
        Path | None, Option(metavar="FILE", help="Save a sheet of labels and augmented crops.")
    ] = None,
    category: Category = None,
    skeleton: SkeletonFile = None,
    as_json: AsJson = False,
) -> None:
    """Say what a data set holds, how it is split, and what is wrong with it."""
    found = wasp_pose.check(data, draw=draw, category=category, skeleton=skeleton)
    from wasp_pose.pipeline.check import print_findings  # slow to import

    (print_json if as_json else print_findings)(found)
    if found["error"]:
        raise wasp_pose.UserError(found["error"])
