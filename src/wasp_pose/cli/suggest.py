from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option

import wasp_pose
from wasp_pose.cli.options import AsJson, Category, print_json

MODEL_HELP = "A model that fills in the poses, and shows where it is uncertain."
FORMAT_HELP = (
    "The labelling tool: cvat, label-studio, dlc or sleap. "
    "By default it is that of the earlier round or of --labels, and else cvat."
)


def suggest(
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="Videos, images or folders.")],
    out: Annotated[str, Option(metavar="DIR", help="A new folder, or that of an earlier round.")],
    model: Annotated[str | None, Option("--model", metavar="MODEL", help=MODEL_HELP)] = None,
    count: Annotated[int, Option(metavar="N", min=1, help="How many frames to pick.")] = 20,
    format: Annotated[str | None, Option(metavar="NAME", help=FORMAT_HELP)] = None,
    labels: Annotated[
        str | None, Option(metavar="DATA", help="Labels that you have. Their frames are skipped.")
    ] = None,
    category: Category = None,
    as_json: AsJson = False,
) -> None:
    """Pick the frames that are most worth labelling, and write them for a labelling tool."""
    picked = wasp_pose.suggest(
        inputs, out, model=model, count=count, format=format, labels=labels, category=category
    )
    if as_json:
        print_json([asdict(each) for each in picked])
