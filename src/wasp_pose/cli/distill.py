from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import wasp_pose
from wasp_pose.cli.options import DATA_HELP, Category, Model, SkeletonFile
from wasp_pose.cli.train import split_inputs

INPUT_HELP = "Unlabelled images, videos or folders. Settings are the student's, as in params.yaml."


def distill(
    model: Model,
    inputs: Annotated[list[str], Argument(metavar="INPUT... [KEY=VALUE]...", help=INPUT_HELP)],
    data: Annotated[str, Option("--data", metavar="DATA", help=DATA_HELP)],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to save the student in.")],
    count: Annotated[
        int, Option(metavar="N", min=1, help="The most pictures and frames that MODEL labels.")
    ] = 5000,
    detector: Annotated[
        str | None, Option(metavar="NAME", help="Hub name or folder of a detector for MODEL.")
    ] = None,
    category: Category = None,
    skeleton: SkeletonFile = None,
) -> None:
    """Train a fast model on labels, and on a slow MODEL's poses in unlabelled footage."""
    sources, settings = split_inputs(inputs)
    wasp_pose.distill(
        model, sources, data=data, out=out, settings=settings, count=count, detector=detector,
        category=category, skeleton=skeleton,
    )  # fmt: skip
