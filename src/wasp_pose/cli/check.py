from pathlib import Path
from typing import Annotated

from typer import Option

import wasp_pose
from wasp_pose.cli.options import AsJson, Category, Data, SkeletonFile, print_json

DRAW_HELP = (
    "A picture file or a folder, for a sheet of labels and augmented crops. "
    "With --model, it is for the labels that look wrong."
)


def check(
    data: Data,
    model: Annotated[
        str | None,
        Option("--model", metavar="MODEL", help="Rank the labels that this model disagrees with."),
    ] = None,
    count: Annotated[int, Option(metavar="N", min=1, help="How many of those to list.")] = 50,
    draw: Annotated[Path | None, Option(metavar="PATH", help=DRAW_HELP)] = None,
    category: Category = None,
    skeleton: SkeletonFile = None,
    as_json: AsJson = False,
) -> None:
    """Say what a data set holds, how it is split, and what is wrong with it."""
    found = wasp_pose.check(
        data, model=model, count=count, draw=draw, category=category, skeleton=skeleton
    )
    from wasp_pose.pipeline.check import print_findings  # slow to import

    (print_json if as_json else print_findings)(found)
    if found["error"]:
        raise wasp_pose.UserError(found["error"])
