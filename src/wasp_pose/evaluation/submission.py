"""Saving a split's predictions: in any format of results, or as MPII's own script takes them."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.files import replacing
from wasp_pose.core.poses import rows_by_value
from wasp_pose.data.annotations import Annotations
from wasp_pose.evaluation.result import Predictions
from wasp_pose.formats.pose_table import model_labels_caveat
from wasp_pose.formats.predicted import Header, Source
from wasp_pose.formats.writers import format_of, open_results, require_ours, require_results_file


def require_writable(
    path: Path,
    data: Annotations,
    boxes: Path | None,
    format: str | None = None,
    split: str | None = None,
) -> None:
    """Refuse, before the work, what `write_predictions` could not or must not write."""
    if path.suffix.lower() == ".mat" and data.format == "mpii" and not (boxes or format):
        require_ours(path, _is_our_mat)
        return
    require_results_file(path, format, boxes)
    if model_labels_caveat(path) in data.caveats and path.resolve().parent == data.root.resolve():
        raise UserError(f"--out would overwrite the labels in {path}. Name another file.")
    format_of(path, format).require(list(_sources(data, data.choose_split(split)).values()))


def write_predictions(
    path: Path, data: Annotations, split: str, predictions: Predictions, format: str | None = None
) -> None:
    if path.suffix.lower() == ".mat":
        _write_mpii(path, data, split, predictions)
        return
    sources, by_image = _sources(data, split), rows_by_value(predictions.images)
    with_3d = predictions.poses.joints_3d is not None
    category_id = 1 if data.category_id is None else data.category_id
    header = Header(data.skeleton, list(sources.values()), with_3d, category_id)
    with open_results(path, format, header) as write:
        for image in data.image_rows(split).tolist():
            source = sources[data.images.files[image]]._replace(image_id=data.images.ids[image])
            poses = predictions.poses[by_image.get(image, np.zeros(0, int))]
            frame = int(data.images.frames[image]) if source.is_video else None
            write(source, replace(poses, frame=frame))


def _sources(data: Annotations, split: str) -> dict[str, Source]:
    images = data.images[data.image_rows(split)]
    return {
        file: Source(data.root / file, file, image_id, bool(frame >= 0))
        for file, image_id, frame in zip(images.files, images.ids, images.frames, strict=True)
    }


def _is_our_mat(path: Path) -> bool:
    from scipy.io import matlab

    with suppress(OSError, ValueError, IndexError, NotImplementedError, matlab.MatReadError):
        return [name for name, _, _ in matlab.whosmat(path)] == ["pred", "preds"]
    return False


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
