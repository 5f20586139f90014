"""Our own results files: JSON in COCO's results format, and CSV with a row for each pose."""

import csv
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from wasp_pose.core.poses import Poses
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.data.annotations import Annotations
from wasp_pose.formats.coco_results import Record, of_category, read_records, record_column
from wasp_pose.formats.pose_table import PoseTable, as_model_labels
from wasp_pose.formats.predicted import (
    Header,
    ResultsFormat,
    Source,
    Write,
    as_text,
    csv_numbers,
    csv_rows,
    first_bytes,
    from_text,
    open_text,
)

JOINTS_KEY = "joints"  # in the first record only, because the names are the same for all
BOX_COLUMNS = [f"box_{side}" for side in ("left", "top", "width", "height")]
AXES = "right", "down", "away"


def read(path: Path, labels: LabelSettings) -> Annotations | None:
    """Only a file that is named itself. One that merely lies in a folder is nobody's labels."""
    if not path.is_file():
        return None
    table = None
    if path.suffix.lower() == ".csv":
        table = _read_csv(path)
    elif path.suffix.lower() == ".json":
        start = first_bytes(path).lstrip()
        if start.startswith(b"[") and b'"keypoints"' in start and b'"image_id"' in start:
            table = read_json_results(path, labels.category)
    return None if table is None else as_model_labels("results", path, table)


def _records(source: Source, poses: Poses, header: Header) -> Iterator[Record]:
    for record in poses.as_coco():
        record["category_id"] = header.category_id
        if source.is_video:  # labelled frames have a number, but no time
            record["frame"] = poses.frame
        yield {"image_id": source.image_id, "file_name": source.name, **record}


@contextmanager
def json_stream(file: TextIO, header: Header) -> Iterator[Write]:
    """A list with one record on each line."""
    is_first = True

    def write(source: Source, poses: Poses) -> None:
        nonlocal is_first
        for record in _records(source, poses, header):
            if is_first:
                record[JOINTS_KEY] = header.skeleton.joints
            file.write(("\n" if is_first else ",\n") + json.dumps(record))
            is_first = False

    file.write("[")
    try:
        yield write
    finally:
        file.write("\n]\n")


@contextmanager
def _json_writer(path: Path, header: Header) -> Iterator[Write]:
    with open_text(path) as file, json_stream(file, header) as write:
        yield write


def read_json_results(path: Path, category_id: Any = None) -> PoseTable:
    """Where the file has several categories, the poses of this one; with None, of all."""
    everything = read_records(path)
    records = of_category(path, everything, category_id)
    first = records[0] if records else {}
    names = everything[0].get(JOINTS_KEY) if everything else None
    is_named = isinstance(names, list) and all(isinstance(name, str) for name in names)
    skeleton = Skeleton(tuple(names)) if names and is_named else None
    joints = len(skeleton) if skeleton else np.array(first.get("keypoints"), object).size // 3

    def optional(key: str, default: float) -> np.ndarray:
        given = [record.get(key) is not None for record in records]
        filled = [r if has else {key: 0} for r, has in zip(records, given, strict=True)]
        return np.where(given, record_column(path, filled, key, ()), default)

    table = PoseTable.of(
        skeleton,
        files=[str(record.get("file_name") or "").replace("\\", "/") for record in records],
        frames=optional("frame", -1),
        triplets=record_column(path, records, "keypoints", (max(joints, 1), 3)),
        scores=optional("score", np.nan),
        tracks=optional("track_id", -1),
    )
    return replace(
        table,
        in_stored_pixels=False,
        ids=np.fromiter((record.get("image_id") for record in records), object),
        boxes=record_column(path, records, "bbox", (4,)) if "bbox" in first else None,
        joints_3d=record_column(path, records, "keypoints_3d", (joints, 3))
        if "keypoints_3d" in first
        else None,
    )


def _is_our_json(path: Path) -> bool:
    """Other tools write COCO results too, but not with our keys and one record on each line."""
    lines = first_bytes(path).split(b"\n")
    if b"".join(lines).strip() == b"[]":  # a run that found nobody
        return True
    if len(lines) < 2 or lines[0] != b"[":
        return False
    keys = b'"category_id": ', b'"keypoints": [', b'"score": ', b'"bbox": ['
    return lines[1].startswith(b'{"image_id": ') and all(key in lines[1] for key in keys)


def _joint_columns(joints: tuple[str, ...], with_3d: bool) -> list[str]:
    columns = [f"{joint}_{part}" for joint in joints for part in ("x", "y", "score")]
    return columns + [f"{joint}_{axis}_mm" for joint in joints for axis in AXES] * with_3d


@contextmanager
def _csv_writer(path: Path, header: Header) -> Iterator[Write]:
    has_video = any(source.is_video for source in header.sources)
    leading = ["image_id", "file_name", *["frame", "time", "track_id"] * has_video, "score"]
    columns = leading + BOX_COLUMNS + _joint_columns(header.skeleton.joints, header.with_3d)

    def cells(record: Record) -> list[Any]:
        numbers = chain(record["bbox"], record["keypoints"], *record.get("keypoints_3d", ()))
        return [*(as_text(record.get(key)) for key in leading), *numbers]

    with open_text(path) as file:
        rows = csv.writer(file)
        rows.writerow(map(as_text, columns))
        yield lambda source, poses: rows.writerows(map(cells, _records(source, poses, header)))


def _read_csv(path: Path) -> PoseTable | None:
    if not first_bytes(path).lstrip(b'"').startswith(b"image_id"):
        return None
    rows = csv_rows(path)
    columns = [from_text(cell) for cell in next(rows)[1]]
    joints = tuple(name.removesuffix("_x") for name in columns if name.endswith("_x"))
    needed = ["score", *BOX_COLUMNS, *_joint_columns(joints, False)]
    if columns[1:2] != ["file_name"] or not joints or not set(needed) <= set(columns):
        return None
    ids, files, numbers = [], [], []
    for line, row in rows:
        numbers.append(csv_numbers(path, line, row[2:], len(columns) - 2))
        ids.append(from_text(row[0]))
        files.append(from_text(row[1]))
    values = np.reshape(numbers, (len(files), len(columns) - 2))

    def named(*names: str) -> np.ndarray:
        """(N, len(names)); NaN for a column that the file lacks."""
        lacking = np.full(len(files), np.nan)
        return np.column_stack(
            [values[:, columns.index(n) - 2] if n in columns else lacking for n in names]
        )

    frames, tracks = np.nan_to_num(named("frame", "track_id"), nan=-1).T
    triplets, joints_3d = (
        named(*_joint_columns(joints, True)).reshape(len(files), 2, len(joints), 3).swapaxes(0, 1)
    )
    table = PoseTable.of(Skeleton(joints), files, frames, triplets, named("score")[:, 0], tracks)
    return replace(
        table,
        in_stored_pixels=False,
        ids=np.array(ids, object),
        boxes=named(*BOX_COLUMNS),
        joints_3d=joints_3d if np.isfinite(joints_3d).any() else None,
    )


def _is_our_csv(path: Path) -> bool:
    columns = first_bytes(path).partition(b"\n")[0]
    return columns.startswith(b"image_id,file_name,") and ",".join(BOX_COLUMNS).encode() in columns


JSON = ResultsFormat("json", ".json", _json_writer, read_json_results, _is_our_json)
CSV = ResultsFormat("csv", ".csv", _csv_writer, _read_csv, _is_our_csv)
