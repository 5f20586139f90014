from pathlib import Path
from typing import Annotated

from typer import Option

import wasp_pose
from wasp_pose.cli.options import (
    MODEL_HELP,
    AsJson,
    Boxes,
    Category,
    Data,
    ResultsFormat,
    SkeletonFile,
    print_json,
)
from wasp_pose.core.console import print_table


def evaluate(
    data: Data,
    model: Annotated[str | None, Option(metavar="MODEL", help=MODEL_HELP)] = None,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="A results file to score, in place of a model.")
    ] = None,
    split: Annotated[
        str | None, Option(metavar="NAME", help="The split to score. By default, the reported one.")
    ] = None,
    boxes: Boxes = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Save the poses, as `predict` does. For MPII, also as .mat."),
    ] = None,
    format: ResultsFormat = None,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="Save a report, as an .html file.")
    ] = None,
    category: Category = None,
    skeleton: SkeletonFile = None,
    as_json: AsJson = False,
) -> None:
    """Score a model, or a file of predictions, by the data set's own metric."""
    result = wasp_pose.evaluate(
        data, model=model, predictions=predictions, split=split, boxes=boxes, out=out,
        format=format, report=report, category=category, skeleton=skeleton,
    )  # fmt: skip
    if as_json:
        print_json(result and result.as_json())
    elif result is not None:
        pixels = result.per_joint_px
        print_table(
            ("joint", "score", *["error, px"] * bool(pixels)),
            (
                (joint, score, *[pixels.get(joint, "")] * bool(pixels))
                for joint, score in result.per_joint.items()
            ),
        )
        print()
        print_table(("metric", "value"), result.metrics.items())
        print(f"\n{result.instances:,} subjects. {result.protocol}")
