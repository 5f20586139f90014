"""DeepLabCut's tables, as CSV and H5, and the projects of DeepLabCut and Lightning Pose.

A table has a row for each picture. Its columns have the levels scorer, individuals (only with
several animals), bodyparts and coords. Labels have x and y; results also have a likelihood.
"""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.core.settings.reading import read_yaml
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.data.annotations import Annotations, count_note
from wasp_pose.formats.pandas_h5 import Label, Sheet, read_h5
from wasp_pose.formats.pose_table import PoseTable, as_labels, as_model_labels, joined
from wasp_pose.formats.predicted import (
    AUTHOR,
    csv_numbers,
    csv_rows,
    first_bytes,
    from_text,
)
from wasp_pose.media.images import visible_files
from wasp_pose.media.video import SUFFIXES as VIDEO_SUFFIXES

LABELS_FOLDER, LABELS_PREFIX = "labeled-data", "CollectedData"
LEVELS = "scorer", "individuals", "bodyparts", "coords"
NO_ANIMAL = "single"  # the individual that holds the scene's points, such as an arena's corners
TEST_ENDINGS = "_test", "_new"  # of Lightning Pose's label files for held-out sessions
HDF5_START = b"\x89HDF"


# Tables


def _read_sheet(path: Path) -> Sheet | None:
    """With all four levels in each column. None if the file is no table of DeepLabCut's."""
    sheet = read_h5(path) if first_bytes(path).startswith(HDF5_START) else _read_csv(path)
    if sheet is None and path.name.startswith(LABELS_PREFIX):
        raise UserError(
            f"{path} must start with DeepLabCut's header rows: scorer, bodyparts and coords. "
            "Remove anything above or left of them, or save it again in DeepLabCut."
        )
    if sheet is None or not {"x", "y"} <= {column[-1] for column in sheet.columns}:
        return None
    if not 2 <= len(sheet.columns[0]) <= 4:
        return None
    columns = [
        (c[0] if len(c) > 2 else "", c[1] if len(c) > 3 else "", *c[-2:]) for c in sheet.columns
    ]
    return sheet._replace(columns=columns)


def _is_csv(path: Path) -> bool:
    return bool(re.match(rb'\s*"?(scorer|bodyparts)"?\s*[,;\t]', first_bytes(path), re.IGNORECASE))


def _read_csv(path: Path) -> Sheet | None:
    if not _is_csv(path):
        return None
    lines, levels = csv_rows(path), []
    for _, row in lines:
        levels.append([from_text(cell) for cell in row])
        if levels[-1][0].lower() == "coords" or len(levels) == len(LEVELS):
            break
    coords = [cell.lower() for cell in levels[-1]]
    if coords[0] != "coords" or "x" not in coords:
        raise UserError(f"{path} has no header row 'coords' with x and y. Save it again.")
    # A picture's path takes one cell, or three.
    start, end = coords.index("x"), max(at for at, cell in enumerate(coords) if cell) + 1
    if not all(len(level) >= end and all(level[start:end]) for level in levels):
        raise UserError(f"{path} has an empty cell in its header. Name every column in each row.")
    rows, values = [], []
    for line, row in lines:
        values.append(csv_numbers(path, line, row[start:], end - start))
        rows.append(tuple(map(from_text, row[:start])))
    columns = list(zip(*(level[start:end] for level in [*levels[:-1], coords]), strict=True))
    return Sheet(columns, rows, np.reshape(values, (len(rows), end - start)))


def _row_name(row: Label) -> str:
    return "/".join(filter(None, row)).replace("\\", "/")


def _poses(path: Path, sheet: Sheet, third: str, default: float) -> PoseTable:
    """A pose for each row and individual, empty ones too. `third` follows each x and y."""
    positions = {column[1:]: at for at, column in enumerate(sheet.columns)}
    if len(positions) < len(sheet.columns):
        raise UserError(
            f"{path} has two columns for one joint. Keep one scorer, and each joint once."
        )
    individuals = list(dict.fromkeys(individual for individual, _, _ in positions))
    individuals = [name for name in individuals if name != NO_ANIMAL] or individuals
    joints = tuple(dict.fromkeys(joint for name, joint, _ in positions if name in individuals))
    triplets = np.full(
        (len(sheet.rows), len(individuals), len(joints), 3), [np.nan, np.nan, default]
    )
    for slot, joint, axis in np.ndindex(triplets.shape[1:]):
        key = individuals[slot], joints[joint], ("x", "y", third)[axis]
        if key in positions:
            triplets[:, slot, joint, axis] = sheet.values[:, positions[key]]
    triplets[..., 2] = np.nan_to_num(triplets[..., 2], nan=default)
    names = np.array([_row_name(row) for row in sheet.rows], object)
    return PoseTable.of(
        Skeleton(joints),
        files=names.repeat(len(individuals)),
        frames=-1,
        triplets=triplets.reshape(-1, len(joints), 3),
        tracks=np.tile(np.arange(len(individuals)), len(names)),
    )


def _is_model_output(path: Path, sheet: Sheet) -> bool:
    """Predictions that a person has refined may keep their likelihoods, under a labels' name."""
    has_likelihood = any(column[-1] == "likelihood" for column in sheet.columns)
    is_ours = sheet.columns[0][0].partition("@")[0] == AUTHOR
    return has_likelihood and (is_ours or not path.name.startswith(LABELS_PREFIX))


def read_results(path: Path) -> PoseTable | None:
    sheet = _read_sheet(path)
    return None if sheet is None else _results(path, sheet)


def _results(path: Path, sheet: Sheet) -> PoseTable:
    table = _poses(path, sheet, "likelihood", 1)
    # DeepLabCut marks a joint that it did not find with NaN, or with -1 in all three columns.
    table.triplets[table.triplets[..., 2] < 0] = np.nan
    table = table[table.has_joints]
    likelihoods = np.where(table.placed, table.triplets[..., 2], 0)
    table = replace(table, scores=likelihoods.sum(axis=1) / table.placed.sum(axis=1))
    if not all(map(str.isdecimal, table.files)):
        return replace(table, tracks=np.full(len(table), -1))
    video = np.full(len(table), _video_of(path, sheet.columns[0][0]), object)
    return replace(table, files=video, frames=table.files.astype(int))


def _video_of(path: Path, scorer: str) -> str:
    """We put its name in the scorer. DeepLabCut starts the file's name with its stem."""
    author, _, video = scorer.partition("@")
    if author == AUTHOR:
        return video
    stem, found, _ = path.name.partition(scorer or "/")
    if not (stem and found):
        return ""
    videos = (f for f in visible_files(path.parent, "*") if f.suffix.lower() in VIDEO_SUFFIXES)
    return next((video.name for video in videos if video.stem == stem), f"{stem}.mp4")


# Projects


def read(path: Path, labels: LabelSettings) -> Annotations | None:
    """From a project's folder, its configuration or one table."""
    path, notes = Path(os.path.abspath(path)), list[str]()
    is_table = path.is_file() and path.suffix.lower() in (".csv", ".h5")
    is_config = path.is_file() and path.suffix.lower() in (".yaml", ".yml")
    if is_table:
        if (sheet := _read_sheet(path)) is None:
            return None
        if _is_model_output(path, sheet):
            return as_model_labels("deeplabcut", path, _results(path, sheet))
    elif not (is_config or path.is_dir()):
        return None

    folder = path if path.is_dir() else path.parent
    root = next((f.parent for f in (folder, folder.parent) if f.name == LABELS_FOLDER), folder)
    config = _config(path if is_config else root / "config.yaml", notes)
    if is_config and isinstance(config.get("data"), dict):
        root = folder = _lightning_pose_folder(path, config["data"])
    elif is_config and config and "scorer" not in config:
        return None
    files = [path] if is_table else _label_files(folder, config, notes)
    sheets = {file: sheet for file in files if (sheet := _read_sheet(file)) is not None}
    sheets = {file: sheet for file, sheet in sheets.items() if not _is_model_output(file, sheet)}
    return _project(root, sheets, config, notes) if sheets else None


def _config(file: Path, notes: list[str]) -> dict[str, Any]:
    """It is often stale, so it only gives what the tables lack."""
    try:
        return read_yaml(file) if file.is_file() else {}
    except UserError:
        notes.append(f"{file.name} is not valid YAML, so it is not used.")
        return {}


def _lightning_pose_folder(config: Path, data: dict[str, Any]) -> Path:
    """The configuration's `data_dir`, unless the project has moved away from it."""
    places = config.parent, config.parent / str(data.get("data_dir")), config.parent.parent
    return next((p for p in places if any(map(_is_csv, visible_files(p, "*.csv")))), config.parent)


def _label_files(folder: Path, config: dict[str, Any], notes: list[str]) -> list[Path]:
    """DeepLabCut keeps a table beside each video's frames, and Lightning Pose one at the top."""
    inner = "*/" if folder.name == LABELS_FOLDER else f"{LABELS_FOLDER}/*/"
    below, top = (
        [f for f in visible_files(folder, f"{at}{LABELS_PREFIX}*") if f.suffix in (".h5", ".csv")]
        for at in (inner, "")
    )
    if not top and (folder / LABELS_FOLDER).is_dir() and not below:
        top = visible_files(folder, "*.csv")
    files = below if below and ("scorer" in config or not top) else top

    # DeepLabCut trains on its scorer's H5. The CSV beside it is a copy for people to read.
    own = f"{LABELS_PREFIX}_{config.get('scorer')}"
    labelled_by_own = {file.parent for file in files if file.stem == own}
    others = [file for file in files if file.parent in labelled_by_own and file.stem != own]
    notes += count_note(f"Label files beside {own}, which are skipped", [f.name for f in others])
    files = [file for file in files if file not in others]
    copies = [f for f in files if f.suffix == ".csv" and f.with_suffix(".h5") in files]
    differing = [file.relative_to(folder) for file in copies if not _equals_its_h5(file)]
    notes += count_note("CSV files that differ from the H5 beside them, which is read", differing)
    return [file for file in files if file not in copies]


def _equals_its_h5(file: Path) -> bool:
    original = _read_sheet(file.with_suffix(".h5"))
    with suppress(UserError):
        copy = _read_sheet(file)
        if copy and original and copy.values.shape == original.values.shape:
            return np.allclose(copy.values, original.values, atol=0.01, equal_nan=True)
    return False


def _project(
    root: Path, sheets: dict[Path, Sheet], config: dict[str, Any], notes: list[str]
) -> Annotations:
    tables, splits, empty, seen = {}, [], [], dict[str, Path]()
    for file, sheet in sheets.items():
        paths = [_image_path(root, file, _row_name(row)) for row in sheet.rows]
        # An empty row is a frame that nobody has labelled yet, not one without an animal.
        has_labels = np.isfinite(sheet.values[:, [c[-1] == "x" for c in sheet.columns]]).any(axis=1)
        empty += [path for path, has in zip(paths, has_labels, strict=True) if not has]
        kept = _each_once(file, paths, has_labels, seen, notes)
        sheet = Sheet(sheet.columns, [(paths[row],) for row in kept], sheet.values[kept])
        table = _poses(file, sheet, "visible", 2)
        tables[file] = table[table.has_joints]
        is_test = file.parent == root and file.stem.endswith(TEST_ENDINGS) and len(sheets) > 1
        splits += ["test" if is_test else "train"] * len(tables[file])

    table, lacking = joined(tables)
    assert table.skeleton is not None
    joints = table.skeleton.joints
    named = dict.fromkeys(column[2] for sheet in sheets.values() for column in sheet.columns)
    unused = [name for name in named if not table.skeleton.has(name)]
    notes += count_note("Frames without any label, which are skipped", empty)
    notes += lacking
    notes += count_note("Points that belong to no animal, which are not used", unused)
    links = [
        tuple(map(str, link)) for link in config.get("skeleton") or [] if isinstance(link, list)
    ]
    known = tuple((link[0], link[1]) for link in links if len(link) == 2 and {*link} <= {*joints})
    stale = [" to ".join(link) for link in links if link not in known]
    notes += count_note("Links to joints that the labels lack, which are skipped", stale)

    # Unless the project says that it can tell its animals apart, their order means nothing.
    tracks = table.tracks if config.get("identity") is True else np.full(len(table), -1)
    table = replace(table, skeleton=Skeleton(joints, known), tracks=tracks)
    recordings = [Path(file).parent.name.removesuffix("_cropped") for file in table.files]
    return as_labels("deeplabcut", root, table, recordings, splits, notes)


def _image_path(root: Path, file: Path, name: str) -> str:
    """From `root`. A table keeps its old paths when its folder is renamed or its project moves."""
    beside = (file.parent.relative_to(root) / name.rpartition("/")[2]).as_posix()
    inside = LABELS_FOLDER + name.rpartition(LABELS_FOLDER)[2] if LABELS_FOLDER in name else name
    choices = (inside, name, beside) if file.parent == root else (beside, inside, name)
    return next((choice for choice in choices if os.path.isfile(root / choice)), choices[0])


def _each_once(
    file: Path,
    paths: list[str],
    has_labels: np.ndarray,
    seen: dict[str, Path],
    notes: list[str],
) -> list[int]:
    """The first labelled row of each picture. Two rows for one picture are not two animals."""
    kept, repeated = [], []
    for row in np.flatnonzero(has_labels).tolist():
        if seen.get(paths[row], file) != file:
            raise UserError(
                f"Both {seen[paths[row]]} and {file} label {paths[row]}. Keep one of them."
            )
        if paths[row] in seen:
            repeated.append(paths[row])
        else:
            kept.append(row)
        seen[paths[row]] = file
    notes += count_note(f"Frames that {file.name} lists twice, whose first row counts", repeated)
    return kept
