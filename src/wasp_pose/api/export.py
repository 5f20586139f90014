"""Exporting a model to ONNX or OpenVINO."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError, suggestion
from wasp_pose.core.files import replacing, require_replaceable, write_json
from wasp_pose.core.geometry import BOX_PADDING, box_centres
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.data.annotations import Annotations
from wasp_pose.data.framing import usual_sizes
from wasp_pose.evaluation.bootstrap import difference_interval
from wasp_pose.evaluation.crops import crops_of
from wasp_pose.evaluation.gate import describe_difference
from wasp_pose.evaluation.learnt import Learnt, learnt_images, without_images
from wasp_pose.evaluation.result import gain
from wasp_pose.evaluation.run_model import predict_split
from wasp_pose.evaluation.score import score
from wasp_pose.formats.read import read_dataset
from wasp_pose.pipeline.model_names import model_folder
from wasp_pose.prediction.exporting import write_checked
from wasp_pose.prediction.loading import open_estimator, read_card
from wasp_pose.runtime.card import (
    EXPORT_FILES,
    EXPORT_RECORD,
    FORMAT_VERSION,
    network_digest,
    record_of,
)
from wasp_pose.runtime.estimator import Estimator

FORMATS = ("onnx", "openvino")
CALIBRATION_CROPS = 200
MAX_INT8_LOSS = 1.0  # points of the validation score; for MPJPE, mm


def export(
    model: str | Path,
    *,
    out: str | Path,
    format: str | None = None,
    int8: str | Path | None = None,
    category: str | None = None,
    skeleton: str | Path | None = None,
) -> Path:
    """Export a model, and check it against PyTorch. Nothing is saved unless it passes.

    Args:
        model: A model's folder, `models:/NAME@ALIAS`, `models:/NAME/VERSION` or "people".
        out: The folder to write.
        format: `onnx` or `openvino`. The default is `onnx`, or `openvino` with `int8`.
        int8: A data set. The model is quantised, and calibrated on its training split.
        category: The category of that data set to read, where several have keypoints.
        skeleton: A YAML file that overrides that data set's skeleton.

    Returns:
        The folder, which `load` and every command take as a model.

    Example:
        >>> wasp_pose.load(wasp_pose.export("runs/a", out="exported")).predict("photo.jpg")
    """
    format, out = format or ("openvino" if int8 else "onnx"), Path(out)
    if format not in FORMATS:
        raise UserError(f"There is no export format '{format}'. {suggestion(format, FORMATS)}")
    require_replaceable(out, EXPORT_FILES)
    data = read_dataset(int8, LabelSettings.of(category, skeleton)) if int8 else None
    _write_export(model_folder(model), out, format, data)
    tell(f"Saved {out}")
    return out


def _write_export(folder: Path, out: Path, format: str, data: Annotations | None) -> None:
    crops = None if data is None else _training_crops(data, read_card(folder).model)
    with replacing(out, EXPORT_FILES) as draft:
        draft.mkdir()
        in_int8 = "" if crops is None else f", in int8 from {len(crops)} crops"
        tell(f"Exporting to {format}{in_int8}")
        error, reference = write_checked(folder, draft, format, crops)
        tell(f"Its outputs are within {error:.4%} of PyTorch's.")
        record = {"format_version": FORMAT_VERSION, "format": str(format), "int8": data is not None}
        record |= {"error": error, "parent": network_digest(folder)}
        origin = record_of(folder)
        record |= {key: origin.get(key) for key in ("git_commit", "search", "mlflow_run")}
        if data is not None and (split := data.validation_split):
            unseen = without_images(data, learnt_images([Learnt.read(folder)], data, split))
            if len(unseen.rows(split)):
                scores = _compare_scores(open_estimator(draft), reference, unseen, split)
                record["validation_scores"] = scores
        write_json(draft / EXPORT_RECORD, record)


def _compare_scores(
    exported: Estimator, reference: Estimator, data: Annotations, split: str
) -> dict[str, float]:
    ours, theirs = (
        score(data, split, predict_split(e, data, split)) for e in (exported, reference)
    )
    (metric, value), difference = ours.headline, describe_difference(ours, theirs)
    low, high = difference_interval(ours.tally, theirs.tally)
    if gain(metric, value, theirs.headline[1]) < -MAX_INT8_LOSS and low * high > 0:
        raise UserError(
            f"int8 loses too much on the {split} split: {difference}. Leave out --int8."
        )
    tell(f"On the {split} split, int8 minus PyTorch: {difference}")
    return {metric: value, f"{metric}_pytorch": theirs.headline[1]}


def _training_crops(data: Annotations, settings: ModelSettings) -> np.ndarray:
    if not len(rows := data.rows("train")):
        raise UserError(f"int8 is calibrated on training data, and {data.root} has no such split.")
    chosen = np.random.default_rng(0).permutation(rows)[:CALIBRATION_CROPS]
    if settings.is_single_pass:  # windows in which the subjects have the size that the model sees
        side = usual_sizes(data).subject * settings.input_size[0] / settings.subject_size
        centres = box_centres(data.poses(np.arange(len(data.instances))).boxes)
        sides = np.full_like(centres, side / BOX_PADDING)
        boxes = np.hstack([centres - sides / 2, sides])
        data = replace(data, instances=replace(data.instances, boxes=boxes))
    return np.stack([crop.pixels for crop in crops_of(data, np.sort(chosen), settings.input_size)])
