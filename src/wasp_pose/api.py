"""The Python API, which `wasp_pose` hands on. PyTorch and MLflow load only when they are needed."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wasp_pose.inference.predictor import PoseModel


def model_folder(model: str | Path) -> Path:
    if not str(model).startswith("models:/"):
        return Path(model).expanduser()
    from wasp_pose.registry.versions import download

    return download(str(model))


def starting_model(model: str) -> Path:
    """As `model_folder`, or a published HRNet checkpoint, converted once."""
    if not (file := Path(model).expanduser()).is_file():
        return model_folder(model)
    from wasp_pose.data.sources import cached
    from wasp_pose.files import file_digest
    from wasp_pose.models.hrnet_checkpoint import convert

    return cached(["checkpoint", file_digest(file)], lambda folder: convert(file, folder))


def load(model: str | Path, precision: str = "auto", detector: str | None = None) -> "PoseModel":
    """A saved or exported model's folder, or a registered one such as `models:/NAME@champion`."""
    from wasp_pose.inference.predictor import PoseModel

    return PoseModel.open(model_folder(model), precision, detector)
