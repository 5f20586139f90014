"""`model.json`: all that is needed to rebuild a network and to read its output."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import PositiveFloat, ValidationError, field_validator

from wasp_pose.core.errors import UserError
from wasp_pose.core.files import digest, file_digest, read_json, read_versioned
from wasp_pose.core.settings.base import ADDED, NOT_IN_KEY, Settings
from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.core.skeleton import Skeleton

FORMAT_VERSION = 1
CARD, WEIGHTS = "model.json", "model.safetensors"
RUN_RECORD, HISTORY, SAMPLES = "run.json", "history.csv", "samples.jpg"  # how it was trained
VALIDATION = "validation.json"
LEARNT = "learnt.safetensors"  # the ids of the pictures that it was trained on
MODEL_FILES = CARD, WEIGHTS, RUN_RECORD, HISTORY, SAMPLES, VALIDATION, LEARNT
EXPORT_RECORD, ONNX, OPENVINO = "export.json", "model.onnx", "model.xml"
NETWORK_FILES = {"torch": (WEIGHTS,), "onnxruntime": (ONNX,), "openvino": (OPENVINO, "model.bin")}
EXPORT_FILES = EXPORT_RECORD, CARD, LEARNT, ONNX, *NETWORK_FILES["openvino"]
BOX_CHANNELS = "box_centre", "box_top_left", "box_top_right", "box_bottom_left", "box_bottom_right"

Triple = tuple[float, float, float]


class TrainingData(Settings):
    format: str
    fingerprint: str  # of the prepared data
    labels: str  # `Annotations.labels_digest`
    splits: tuple[str, ...]  # those that the model learnt from


class Scale(Settings):
    """How a single-pass model's training pictures were scaled."""

    zoom: PositiveFloat  # input pixels for each pixel of a picture
    picture_side: PositiveFloat  # the longer side of such a picture


class ModelCard(Settings):
    format_version: int = FORMAT_VERSION
    model: ModelSettings
    skeleton: Skeleton
    mean: Triple = (123.675, 116.28, 103.53)  # ImageNet's, in RGB from 0 to 255
    std: Triple = (58.395, 57.12, 57.375)
    skeleton_length_mm: float | None = None  # a 3D model's training mean
    scale: Annotated[Scale | None, ADDED] = None
    min_score: Annotated[float, ADDED] = 0.3  # of a subject that a single-pass model reports
    knows_any_turn: Annotated[bool, ADDED, NOT_IN_KEY] = False  # it learnt every rotation
    data: tuple[TrainingData, ...] = ()
    parent: str | None = None  # the digest of the weights that training started from
    inherited_data: tuple[TrainingData, ...] = ()  # what those weights had learnt from

    @field_validator("model", mode="before")
    @classmethod
    def _as_when_saved(cls, model: Any) -> Any:
        """A setting that a saved model lacks has its old value, whatever new models start with."""
        return ModelSettings.added_defaults() | model if isinstance(model, dict) else model

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (folder / CARD).is_file():
            raise UserError(f"{folder} has no {CARD}. Name a folder that `wasp-pose train` wrote.")
        try:
            return cls.model_validate(read_versioned(folder / CARD, FORMAT_VERSION))
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"]))
            raise UserError(f"{folder / CARD} is damaged at '{key}': {problem['msg']}") from None

    @property
    def channels(self) -> tuple[str, ...]:
        """The heatmaps' names."""
        if self.model.is_single_pass:
            joints = self.skeleton.joints
            return *joints, "subject_centre", *(f"{j}_offset_{xy}" for j in joints for xy in "xy")
        return self.skeleton.joints + BOX_CHANNELS * self.model.architecture.head.box_maps

    def learnt_from(self, labels: str, split: str) -> bool:
        sources = self.data + self.inherited_data
        return any(source.labels == labels and split in source.splits for source in sources)


def runtime_of(folder: Path) -> str:
    """The library that runs the network in a model's folder."""
    present = (name for name, files in NETWORK_FILES.items() if (folder / files[0]).is_file())
    return next(present, "torch")


def model_files(folder: Path) -> list[Path]:
    """Those that are ours, whatever else lies in the folder."""
    return sorted(
        path for name in {*MODEL_FILES, *EXPORT_FILES} if (path := folder / name).is_file()
    )


def network_digest(folder: Path) -> str:
    digests = [file_digest(folder / name) for name in NETWORK_FILES[runtime_of(folder)]]
    return digests[0] if len(digests) == 1 else digest(digests)


def record_of(folder: Path) -> dict[str, Any]:
    """How the model was trained or exported, if the folder tells."""
    files = (folder / name for name in (RUN_RECORD, EXPORT_RECORD))
    return next((read_json(file) for file in files if file.is_file()), {})
