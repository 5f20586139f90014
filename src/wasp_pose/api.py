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


def load(model: str | Path, precision: str = "auto") -> "PoseModel":
    """A saved model's folder, or a registered one such as `models:/NAME@champion`."""
    from wasp_pose.inference.predictor import PoseModel

    return PoseModel.open(model_folder(model), precision)
