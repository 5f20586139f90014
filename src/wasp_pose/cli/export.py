from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

import wasp_pose
from wasp_pose.cli.options import Category, Model, SkeletonFile


class Format(StrEnum):
    onnx = "onnx"
    openvino = "openvino"


def export(
    model: Model,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")],
    format: Annotated[
        Format | None, Option(help="The default is onnx, or openvino with --int8.")
    ] = None,
    int8: Annotated[
        str | None,
        Option(
            metavar="DATA",
            help="Quantise to int8, and calibrate on this data set's training split.",
        ),
    ] = None,
    category: Category = None,
    skeleton: SkeletonFile = None,
) -> None:
    """Export a model, and check it against PyTorch. The folder is a MODEL like any other."""
    wasp_pose.export(model, out=out, format=format, int8=int8, category=category, skeleton=skeleton)
