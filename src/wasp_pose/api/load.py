"""The Python API, which `wasp_pose` hands on. PyTorch and MLflow load only when they are needed."""

from pathlib import Path
from typing import TYPE_CHECKING

from wasp_pose.pipeline.model_names import model_folder

if TYPE_CHECKING:
    from wasp_pose.runtime.model import PoseModel


def load(model: str | Path, precision: str = "auto", detector: str | None = None) -> "PoseModel":
    """A saved or exported model's folder, or a registered one such as `models:/NAME@champion`."""
    from wasp_pose.prediction.loading import open_model

    return open_model(model_folder(model), precision, detector)
