from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from wasp_pose.cli.options import Category, Model, SkeletonFile


class Format(StrEnum):
    onnx = "onnx"
    openvino = "openvino"


def export(
    model: Model,
    out: Annotated[Path, Option(metavar="DIR", help="The exported model's folder.")],
    format: Annotated[Format | None, Option(help="By default onnx; with --int8, openvino.")] = None,
    int8: Annotated[
        str | None, Option(metavar="DATA", help="Quantise, calibrating on this training data.")
    ] = None,
    category: Category = None,
    skeleton: SkeletonFile = None,
) -> None:
    """Export a model, and check it against PyTorch. The folder is a MODEL like any other."""
    from wasp_pose.api.export import export
    from wasp_pose.core.console import tell
    from wasp_pose.core.settings.data import LabelSettings
    from wasp_pose.formats.read import read_dataset
    from wasp_pose.pipeline.model_names import model_folder

    chosen = format or (Format.openvino if int8 else Format.onnx)
    data = read_dataset(int8, LabelSettings(category=category, skeleton=skeleton)) if int8 else None
    export(model_folder(model), out, chosen.value, data)
    tell(f"Saved {out}")
