"""Predictions in the files that the benchmarks' own servers and scripts take."""

from pathlib import Path

import numpy as np

from wasp_pose.core.files import replacing
from wasp_pose.core.poses import rows_by_value
from wasp_pose.data.annotations import Annotations
from wasp_pose.evaluation.result import Predictions
from wasp_pose.formats.writers import json_writer, require_results_file


def require_writable(path: Path, data: Annotations, boxes: Path | None) -> None:
    is_mpii = data.format == "mpii" and boxes is None
    if not (is_mpii and path.suffix == ".mat"):
        require_results_file(path, boxes=boxes)


def write_predictions(path: Path, data: Annotations, split: str, predictions: Predictions) -> None:
    if path.suffix == ".mat":
        _write_mpii(path, data, split, predictions)
        return
    with json_writer(path) as write:
        for row, image in enumerate(predictions.images):
            (record,) = predictions.poses[row].as_coco()
            write({"image_id": data.images.ids[image], **record, "category_id": data.category_id})


def _write_mpii(path: Path, data: Annotations, split: str, predictions: Predictions) -> None:
    """`pred` mirrors the official `annolist` of the split; `preds` is HRNet's array. 1-based."""
    from scipy.io import savemat

    assert predictions.instances is not None
    keypoints, by_image = predictions.poses.keypoints + 1, rows_by_value(predictions.images)
    images = data.image_rows(split)
    pred = np.empty(len(images), [("image", object), ("annorect", object)])
    for position, image in enumerate(images):
        rows = by_image.get(image, np.zeros(0, int))
        numbers = data.instances.numbers[predictions.instances[rows]]
        numbers = numbers if numbers.all() else np.arange(1, len(rows) + 1)
        rectangles = np.empty(numbers.max(initial=0), [("annopoints", object)])
        for slot in range(len(rectangles)):
            rectangles[slot] = (np.zeros((0, 0)),)
        for number, joints in zip(numbers, keypoints[rows], strict=True):
            numbered = [(joint, x, y) for joint, (x, y) in enumerate(joints)]
            points = np.array(numbered, [("id", float), ("x", float), ("y", float)])
            rectangles[number - 1] = ({"point": points},)
        pred[position] = {"name": Path(data.images.files[image]).name}, rectangles
    with replacing(path) as draft:
        savemat(draft, {"pred": pred, "preds": keypoints}, do_compression=True)
