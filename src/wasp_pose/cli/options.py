"""Arguments and output that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

DATA_HELP = "The labels: a folder, a file, an archive, a URL or a prepared folder."
MODEL_HELP = (
    "A model's folder, models:/NAME@ALIAS, models:/NAME/VERSION, or the ready-trained `people`."
)

Data = Annotated[str, Argument(metavar="DATA", help=DATA_HELP)]
Model = Annotated[str, Argument(metavar="MODEL", help=MODEL_HELP)]
Overrides = Annotated[
    list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Settings, as in params.yaml.")
]
Params = Annotated[Path | None, Option(metavar="FILE", help="A recipe's params.yaml.")]
Boxes = Annotated[
    Path | None, Option(metavar="FILE", help="The subjects' boxes, in COCO's results format.")
]
Category = Annotated[
    str | None, Option(metavar="NAME", help="The category to read, where several have keypoints.")
]
SkeletonFile = Annotated[
    str | None,
    Option(metavar="FILE", help="A YAML file that overrides the skeleton or the grouping."),
]
Inputs = Annotated[
    list[str],
    Argument(
        metavar="DATA... [KEY=VALUE]...",
        help=f"{DATA_HELP} The first is validated on. Settings are as in params.yaml.",
    ),
]
Architecture = Annotated[str | None, Option(metavar="NAME", help="One of `wasp-pose models`.")]
Init = Annotated[
    str | None,
    Option(metavar="MODEL", help="Start from a model, `people`, or an HRNet checkpoint's file."),
]
RunName = Annotated[
    str | None, Option(metavar="NAME", help="The run to use, where the recipe has several.")
]
ResultsFormat = Annotated[
    str | None, Option(metavar="NAME", help="With `dlc`, a .csv has DeepLabCut's layout.")
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON value, and nothing else.")]


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))
