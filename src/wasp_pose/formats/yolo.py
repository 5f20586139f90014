"""YOLO pose: a YAML description, and for each image a text file with a line for each subject."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.core.settings.reading import read_yaml, validated
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.data.annotations import AREA_PER_BOX, Annotations, Images, count_note
from wasp_pose.formats.categories import UNNAMED, Category, Selection, select_categories
from wasp_pose.formats.exported import (
    REPEATED_IMAGES,
    Exported,
    as_annotations,
    numbered_joints,
    with_visibility,
)
from wasp_pose.formats.layout import mentions
from wasp_pose.media.images import SUFFIXES, image_ids, upright_size, visible_files

SPLITS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
BOX_VALUES = 5  # the class, the box's centre and its sides
UNREADABLE_SIZE = 2, 2  # stands in for the size of a broken image, which `check` then names


class Description(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    kpt_shape: tuple[PositiveInt, int]
    names: dict[int, str] | list[str] | None = None
    nc: PositiveInt | None = None
    kpt_names: dict[str, list[str]] | list[str] = Field(default_factory=dict)
    flip_idx: list[int] | None = None
    path: str | None = None


class Line(NamedTuple):
    """One subject in a label file."""

    image: int
    place: str  # the file, from the data set's folder, and the line's number
    values: list[float]  # the class, then shares of the image's width and height


def read(path: Path, labels: LabelSettings) -> Annotations | None:
    files = visible_files(path, "*") if path.is_dir() else [path]
    yamls = (file for file in files if file.suffix.lower() in (".yaml", ".yml"))
    if not (described := [file for file in yamls if mentions(file, "kpt_shape")]):
        return None
    if len(described) > 1:
        raise UserError(f"Both {described[0]} and {described[1]} describe poses. Keep one.")
    file, root, values = described[0], described[0].parent, read_yaml(described[0])
    about = validated(Description, values, str(file))
    if about.kpt_shape[1] not in (2, 3):
        raise UserError(f"{file}: kpt_shape must end in 2 or 3, the number of values of a point.")

    listed, notes = _splits(file, about, values)
    paths = [image for found in listed.values() for image in found]
    relative = [Path(os.path.relpath(image, root)).as_posix() for image in paths]
    splits = [split for split, found in listed.items() for _ in found]
    lines = read_lines(root, [_label_of(image) for image in paths])
    notes += count_note(
        "Images with no label file", [p.name for p in paths if not _label_of(p).exists()]
    )
    if not about.kpt_names:
        numbered = f"{file.name} names no joints, so they are numbered."
        notes.insert(0, f"{numbered} A --skeleton file can name them.")
    categories = _categories(file, about, lines)
    return from_lines(
        "yolo", root, relative, splits, lines, categories, about.kpt_shape[1], labels, notes
    )


def read_lines(root: Path, label_files: Sequence[Path]) -> list[Line]:
    """The subjects in each image's label file. An image without that file has none."""
    lines = []
    for image, file in enumerate(label_files):
        place = os.path.relpath(file, root)
        for number, text in _text_lines(file) if file.is_file() else ():
            try:
                lines.append(Line(image, f"{place}, line {number}", [*map(float, text.split())]))
            except ValueError as error:
                raise UserError(f"{file}, line {number}: {error}. Write numbers as 0.5.") from None
    return lines


def from_lines(
    format_name: str,
    root: Path,
    files: Sequence[str],
    splits: Sequence[str],
    lines: Sequence[Line],
    categories: Sequence[Category],
    point_values: int,
    labels: LabelSettings,
    notes: Sequence[str],
) -> Annotations:
    """The data set of these images and lines. Each point has `point_values` numbers, 2 or 3."""
    posed = {line.values[0] for line in lines if len(line.values) > BOX_VALUES}
    used = (category for category in categories if category.id in posed)
    selection = select_categories(categories, used, labels.category, root)
    known, chosen = ({each.id for each in group} for group in (categories, selection.categories))
    not_chosen = known - chosen
    others = [line.place for line in lines if line.values[0] in not_chosen]
    unlisted = [line.place for line in lines if line.values[0] not in known]
    notes = [
        *notes,
        *selection.notes(others),
        *count_note("Lines whose class is not listed, which are left out", unlisted),
    ]
    sizes = np.array([upright_size(root / file) or UNREADABLE_SIZE for file in files])
    images = Images.of(image_ids(files), files, splits, sizes=sizes)
    kept = [line for line in lines if line.values[0] in chosen]
    found = _subjects(root, kept, sizes, selection, point_values)
    return as_annotations(format_name, root, selection, images, found, notes)


def _categories(file: Path, about: Description, lines: list[Line]) -> list[Category]:
    names = dict(enumerate(about.names)) if isinstance(about.names, list) else about.names
    if not names:
        present = sorted({int(line.values[0]) for line in lines if line.values[0].is_integer()})
        numbers = range(about.nc) if about.nc else present or [0]
        names = {n: f"class {n}" if len(numbers) > 1 else UNNAMED for n in numbers}
    return [Category(n, name, _skeleton(file, about, n, name)) for n, name in names.items()]


def _skeleton(file: Path, about: Description, category: int, name: str) -> Skeleton:
    count, given = about.kpt_shape[0], about.kpt_names
    names = given if isinstance(given, list) else given.get(str(category)) or given.get(name)
    if isinstance(given, dict) and len(given) == 1:  # one list serves all the classes
        (names,) = given.values()
    joints, order = tuple(names or numbered_joints(count)), about.flip_idx or [*range(count)]
    if len(joints) != count:
        raise UserError(f"{file}: kpt_names has {len(joints)} names for {count} points.")
    if sorted(order) != [*range(count)] or any(order[to] != at for at, to in enumerate(order)):
        raise UserError(f"{file}: flip_idx must list 0 to {count - 1}, swapped in pairs.")
    pairs = tuple((joints[at], joints[to]) for at, to in enumerate(order) if at < to)
    return Skeleton(joints, pairs=pairs or None)


def _splits(
    file: Path, about: Description, values: dict[str, Any]
) -> tuple[dict[str, list[Path]], list[str]]:
    """The images of each split, and notes on what was ignored."""
    listed: dict[str, list[Path]] = {}
    notes, repeated = [], []
    for key, entries in sorted(values.items(), key=lambda item: str(item[0]).lower() != "train"):
        if str(key).lower() not in SPLITS and str(entries).endswith(".txt"):
            notes.append(f"Ignored `{key}` of {file.name}: the splits are train, val and test.")
        elif (split := SPLITS.get(str(key).lower())) and entries:
            counts = Counter(_listed(file.parent, about, entries))
            if counts and list(counts) not in listed.values():
                listed[split] = list(counts)
                repeated += [image.name for image, count in counts.items() if count > 1]
            else:
                notes.append(f"Ignored `{key}` of {file.name}: it names no images of its own.")
    if not listed:
        raise UserError(f"{file}: `train` and `val` lead to no images. Correct those paths.")
    return listed, notes + count_note(REPEATED_IMAGES, repeated)


def _listed(root: Path, about: Description, entries: Any) -> list[Path]:
    """The images in the folders and the text files that `entries` names."""
    images: list[Path] = []
    for entry in entries if isinstance(entries, list) else [entries]:
        place = _find(root, about, str(entry))
        if place.is_file():
            images += [_find(root, about, line) for _, line in _text_lines(place)]
            continue
        files = [file for file in visible_files(place, "**/*") if file.suffix != ".txt"]
        present = [file for file in files if file.suffix.lower() in SUFFIXES]
        images += present
        # A label file whose image is missing, or of an unknown type, is kept for `check` to name.
        folder, taken = _label_of(place / "a").parent, {_label_of(image) for image in present}
        others = {_label_of(file): file for file in files}
        for label in visible_files(folder, "**/*.txt"):
            if label not in taken and label.name != "classes.txt":
                missing = place / label.relative_to(folder).with_suffix(".jpg")
                images.append(others.get(label, missing))
    return images


def _find(root: Path, about: Description, entry: str) -> Path:
    """A path on this disk. Exports write others, such as `../train/images` or `data/train`."""
    written = PurePosixPath(entry.replace("\\", "/"))
    parts = [part for part in written.parts if part not in ("/", "..")]
    tails = ["/".join(parts[start:]) for start in range(max(len(parts) - 1, 1))]
    tails += [
        tail.replace("valid", "val") if "valid" in tail else tail.replace("val", "valid")
        for tail in tails
    ]
    options = [root / tail for tail in tails] + [root / (about.path or "") / written]
    labelled = (option for option in options if _label_of(option).exists())  # if it is missing
    return next((option for option in options if option.exists()), None) or next(
        labelled, options[0]
    )


def _label_of(image: Path) -> Path:
    before, found, after = f"/{image.as_posix()}".rpartition("/images/")
    return Path(f"{before}/labels/{after}"[1:] if found else image).with_suffix(".txt")


def _text_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    try:
        lines = enumerate(path.read_text(encoding="utf-8-sig").splitlines(), start=1)
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    return [(number, line.strip()) for number, line in lines if line.strip()]


def _subjects(
    root: Path, lines: list[Line], sizes: np.ndarray, selection: Selection, point_values: int
) -> Exported:
    joints = len(selection.skeleton)
    table = np.zeros((len(lines), length := BOX_VALUES + joints * point_values))
    for row, line in zip(table, lines, strict=True):
        if len(line.values) not in (BOX_VALUES, length):
            raise UserError(
                f"{root / line.place} has {len(line.values)} values, but a box and {joints} "
                f"points of {point_values} values need {length}. Correct or remove it."
            )
        row[: len(line.values)] = line.values

    images = np.array([line.image for line in lines], int)
    scale = sizes[images, ::-1]  # (N, 2) width and height
    points = table[:, BOX_VALUES:].reshape(-1, joints, point_values)
    points[..., :2] *= scale[:, None]
    centres, sides = table[:, 1:3] * scale, table[:, 3:5] * scale
    return Exported(
        np.array([line.place for line in lines], object), images,
        points if point_values == 3 else with_visibility(points),
        np.hstack([centres - sides / 2, sides]), AREA_PER_BOX * sides.prod(axis=1),
        np.zeros(len(lines), bool),
    )  # fmt: skip
