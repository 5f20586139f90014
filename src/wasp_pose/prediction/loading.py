"""Opening a model's folder with the runtime that its files are for."""

from functools import partial
from pathlib import Path

from wasp_pose.core.extras import import_extra
from wasp_pose.media.live import refuse_url
from wasp_pose.runtime.card import ModelCard, runtime_of
from wasp_pose.runtime.engines import Engine, OnnxEngine, OpenVinoEngine
from wasp_pose.runtime.estimator import Estimator
from wasp_pose.runtime.finders import estimator_for
from wasp_pose.runtime.model import BoxFinder, PoseModel


def open_model(
    folder: Path,
    precision: str = "auto",
    detector: str | BoxFinder | None = None,
    engine: Engine | None = None,
) -> PoseModel:
    """An `engine` runs in place of the folder's own network."""
    refuse_url("--detector", None if callable(detector) else detector)
    if engine is None:
        estimator = open_estimator(folder, precision)
    else:
        estimator = estimator_for(read_card(folder), engine, folder)
    label = estimator.card.model.detect
    return PoseModel(
        estimator,
        partial(_load_detector, detector, label or "person") if detector or label else None,
        reopen=partial(open_model, folder.absolute(), precision, detector),
    )


def open_estimator(folder: Path, precision: str = "auto") -> Estimator:
    card, runtime = read_card(folder), runtime_of(folder)
    if runtime != "torch":
        engine = OnnxEngine if runtime == "onnxruntime" else OpenVinoEngine
        return estimator_for(card, engine(folder, precision), folder)
    import_extra("torch", "train")
    from wasp_pose.networks.engine import TorchEngine
    from wasp_pose.networks.hardware import best_device
    from wasp_pose.tasks.build import load_network

    return estimator_for(card, TorchEngine(load_network(folder), best_device(), precision), folder)


def read_card(folder: Path) -> ModelCard:
    refuse_url("MODEL", folder)
    return ModelCard.read(folder)


def _load_detector(name: str | BoxFinder | None, label: str) -> BoxFinder:
    if callable(name):
        return name
    import_extra("torch", "detect")
    from wasp_pose.prediction.detector import Detector

    return Detector(name, label)
