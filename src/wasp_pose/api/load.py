"""`wasp_pose.load`."""

from pathlib import Path

from wasp_pose.pipeline.model_names import model_folder
from wasp_pose.prediction.cached_export import open_fastest
from wasp_pose.runtime.model import BoxFinder, PoseModel


def load(
    model: str | Path, precision: str = "auto", detector: str | Path | BoxFinder | None = None
) -> PoseModel:
    """Load a model for prediction. An ONNX export needs only the base install.

    Args:
        model: The folder of a trained or exported model, or a registered model such as
            `models:/NAME@champion` or `models:/NAME/3`, or "people" for the ready-trained one.
        precision: "auto" for the fastest number format and runtime of this machine, or "fp32".
        detector: The hub name or folder of an object detector that finds the subjects' boxes.
            Or a function from an RGB array to its boxes, in the form that `predict` takes.
            By default, a model that needs boxes uses RT-DETRv2.

    Returns:
        A model with the methods `predict`, `predict_many` and `track`.

    Example:
        >>> model = wasp_pose.load("runs/a")
        >>> poses = model.predict("photo.jpg")
    """
    detector = str(detector) if isinstance(detector, Path) else detector
    return open_fastest(model_folder(model), precision, detector)
