"""Reading poses or boxes in COCO's results format."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.files import read_json

PERSON = 1  # among COCO's categories
PEOPLE = object()  # in place of a category's id, where no labels say how the ids are numbered

Record = dict[str, Any]


def read_records(path: Path) -> list[Record]:
    if not path.is_file():
        raise UserError(f"{path} does not exist. Name a JSON file in COCO's results format.")
    records = read_json(path)
    if not isinstance(records, list) or not all(
        isinstance(record, dict) and record.keys() & {"image_id", "file_name"} for record in records
    ):
        raise UserError(f"{path} must be a list of COCO results, each with an image_id.")
    return records


def record_column(
    path: Path, records: list[Record], key: str, shape: tuple[int, ...], default: Any = None
) -> np.ndarray:
    """(N, *shape) the finite numbers under `key` in each record."""
    column = np.empty((len(records), *shape))
    for position, record in enumerate(records):
        try:
            column[position] = np.reshape(np.array(record.get(key, default), float), shape)
        except (TypeError, ValueError):
            column[position] = np.nan
    if len(bad := np.flatnonzero(~np.isfinite(column).all(axis=tuple(range(1, column.ndim))))):
        raise UserError(
            f"{path}: entry {bad[0] + 1} needs {math.prod(shape)} finite number(s) under '{key}'."
        )
    return column


def locate(records: list[Record], ids: Sequence[Any], files: Sequence[str]) -> np.ndarray:
    """Each record's position among the images, by its `file_name` or else its id; -1 if unknown."""
    by_id = {str(image_id): position for position, image_id in enumerate(ids)}
    by_path = {file: position for position, file in enumerate(files)}
    by_ending: dict[str, list[int]] = defaultdict(list)
    if any(record.get("file_name") for record in records):
        for position, file in enumerate(files):
            for ending in _endings(file):
                by_ending[ending].append(position)

    def position_of(record: Record) -> int:
        with_id = by_id.get(str(record.get("image_id")), -1)
        if not record.get("file_name"):
            return with_id
        # Either path may have more folders in front than the other.
        name = str(record["file_name"]).replace("\\", "/")
        found = by_ending.get(name) or [by_path[end] for end in _endings(name) if end in by_path]
        if len(found) == 1:
            return found[0]
        # An id may just be the number in the name, so it only decides between copies of one path.
        return with_id if with_id in found and len({files[at] for at in found}) == 1 else -1

    return np.array([position_of(record) for record in records], int)


def _endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def of_category(path: Path, records: list[Record], category_id: Any) -> list[Record]:
    """A file with one category is taken whole, since a model does not know the labels' ids."""
    kinds = {str(record.get("category_id")) for record in records}
    if category_id is None or len(kinds) <= 1:
        return records
    if str(category_id) not in kinds:
        raise UserError(
            f"{path} has the category ids {', '.join(sorted(kinds))}, and not {category_id}. "
            "Keep one category, or use the labels' ids."
        )
    return [record for record in records if str(record.get("category_id")) == str(category_id)]


def read_boxes(path: Path, category_id: Any = PEOPLE) -> tuple[list[Record], np.ndarray]:
    """The records of one category, or with None of all, and their (N, 5) boxes with scores."""
    records = read_records(path)
    if category_id is PEOPLE:
        kinds, category_id = {str(record.get("category_id")) for record in records}, PERSON
        if len(kinds) > 1 and ("0" in kinds or str(PERSON) not in kinds):
            raise UserError(
                f"{path} has boxes of several categories, not numbered as COCO's. Keep one."
            )
    records = of_category(path, records, category_id)
    boxes = record_column(path, records, "bbox", (4,))
    if (boxes[:, 2:] < 0).any():
        raise UserError(f"{path} has a box of negative size. A bbox is left, top, width, height.")
    return records, np.column_stack([boxes, record_column(path, records, "score", (), 1.0)])


def unknown_images(path: Path, records: list[Record], unknown: np.ndarray, place: str) -> UserError:
    names = [
        records[at].get("image_id", records[at].get("file_name")) for at in np.flatnonzero(unknown)
    ]
    return UserError(
        f"{path} has {len(set(map(str, names))):,} unknown image ids (first: {names[0]}), "
        f"which are not in {place}. Use the file that was made for these images."
    )
