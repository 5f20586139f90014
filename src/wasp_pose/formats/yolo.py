"""YOLO pose: a YAML description, and for each image a text file with a line for each subject."""

import os
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.core.settings.reading import read_yaml, validated
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.data.annotations import AREA_PER_BOX, Annotations, Images, count_note
from wasp_pose.formats.exported import (
    Exported,
    chosen_category,
    numbered_joints,
    repair_labels,
)
from wasp_pose.media.images import SUFFIXES, image_ids, upright_size, visible_files

SPLITS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
BOX_VALUES = 5  # class, centre and sides


class Description(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    kpt_shape: tuple[PositiveInt, int]
    names: dict[int, str] | list[str] | None = None
    nc: PositiveInt = 1
    kpt_names: dict[str, list[str]] | list[str] = Field(default_factory=dict)
    flip_idx: list[int] | None = None
    path: str | None = None


def read(path: Path, labels: LabelSettings) -> Annotations | None:
    files = visible_files(path, "*") if path.is_dir() else [path]
    yamls = (file for file in files if file.suffix.lower() in (".yaml", ".yml"))
    if not (described := [f for f in yamls if b"kpt_shape" in f.read_bytes().replace(b"\0", b"")]):
        return None
    if len(described) > 1:
        raise UserError(f"Both {described[0]} and {described[1]} describe poses. Keep one.")
    file, root, values = described[0], described[0].parent, read_yaml(described[0])
    about = validated(Description, values, str(file))
    if about.kpt_shape[1] not in (2, 3):
        raise UserError(f"{file}: kpt_shape must end in 2 or 3, the values of a point.")
    names = about.names or [f"class {number}" for number in range(about.nc)]
    names = names if isinstance(names, dict) else dict(enumerate(names))
    category = chosen_category(names, labels.category, file)
    skeleton, notes = _skeleton(file, about, category, names[category])

    listed: dict[str, list[Path]] = {}
    for key, entries in sorted(values.items(), key=lambda item: str(item[0]).lower() != "train"):
        if str(key).lower() not in SPLITS and str(entries).endswith(".txt"):
            notes.append(f"Ignored `{key}` of {file.name}: the splits are train, val and test.")
        elif (split := SPLITS.get(str(key).lower())) and entries:
            found = _listed(root, about, entries)
            if found and found not in listed.values():
                listed[split] = found
            else:
                notes.append(f"Ignored `{key}` of {file.name}: it names no images of its own.")
    if not listed:
        raise UserError(f"{file}: `train` and `val` lead to no images. Correct those paths.")

    paths = [image for found in listed.values() for image in found]
    relative = [Path(os.path.relpath(image, root)).as_posix() for image in paths]
    splits = [split for split, found in listed.items() for _ in found]
    sizes = np.array([upright_size(image) or (2, 2) for image in paths])  # `check` names those
    images = Images.of(image_ids(relative), relative, splits, sizes=sizes)
    instances, repairs = repair_labels(_instances(root, paths, sizes, about, category), images)
    notes += count_note(
        "Images with no label file", [p.name for p in paths if not _label_of(p).exists()]
    )
    return Annotations(
        "yolo", skeleton, "oks", images, instances, root=root, category_id=category,
        subject=names[category], notes=(*notes, *repairs),
    )  # fmt: skip


def _skeleton(
    file: Path, about: Description, category: int, name: str
) -> tuple[Skeleton, list[str]]:
    count, given = about.kpt_shape[0], about.kpt_names
    names = given if isinstance(given, list) else given.get(str(category)) or given.get(name)
    joints, order = tuple(names or numbered_joints(count)), about.flip_idx or [*range(count)]
    if len(joints) != count:
        raise UserError(f"{file}: kpt_names has {len(joints)} names for {count} points.")
    if sorted(order) != [*range(count)] or any(order[to] != at for at, to in enumerate(order)):
        raise UserError(f"{file}: flip_idx must list 0 to {count - 1}, swapped in pairs.")
    pairs = tuple((joints[at], joints[to]) for at, to in enumerate(order) if at < to)
    note = f"{file.name} names no joints, so they are numbered. A --skeleton file can name them."
    return Skeleton(joints, pairs=pairs or None), [] if names else [note]


def _listed(root: Path, about: Description, entries: Any) -> list[Path]:
    """The images of folders and of lists in text files, and those that only have a label file."""
    images: list[Path] = []
    for entry in entries if isinstance(entries, list) else [entries]:
        place = _find(root, about, str(entry))
        if place.is_file():
            images += [_find(root, about, line) for _, line in _lines(place)]
            continue
        present = [p for p in visible_files(place, "**/*") if p.suffix.lower() in SUFFIXES]
        folder, taken = _label_of(place / "a").parent, {_label_of(image) for image in present}
        orphans = (p for p in visible_files(folder, "**/*.txt") if p not in taken)
        missing = (p.relative_to(folder) for p in orphans if p.name != "classes.txt")
        images += present + [place / label.with_suffix(".jpg") for label in missing]
    return images


def _find(root: Path, about: Description, entry: str) -> Path:
    """Exports write paths from elsewhere, such as `../train/images` or `data/images/train`."""
    written = PurePosixPath(entry.replace("\\", "/"))
    parts = [part for part in written.parts if part not in ("/", "..")]
    tails = ["/".join(parts[start:]) for start in range(max(len(parts) - 1, 1))]
    tails += [
        tail.replace("valid", "val") if "valid" in tail else tail.replace("val", "valid")
        for tail in tails
    ]
    options = [root / tail for tail in tails] + [root / (about.path or "") / written]
    labelled = (option for option in options if _label_of(option).exists())  # but itself missing
    return next((option for option in options if option.exists()), None) or next(
        labelled, options[0]
    )


def _label_of(image: Path) -> Path:
    before, found, after = f"/{image.as_posix()}".rpartition("/images/")
    return Path(f"{before}/labels/{after}"[1:] if found else image).with_suffix(".txt")


def _lines(path: Path) -> list[tuple[int, str]]:
    try:
        lines = enumerate(path.read_text(encoding="utf-8-sig").splitlines(), start=1)
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    return [(number, line.strip()) for number, line in lines if line.strip()]


def _instances(
    root: Path, paths: list[Path], sizes: np.ndarray, about: Description, category: int
) -> Exported:
    (joints, depth), names, images, rows = about.kpt_shape, [], [], []
    length = BOX_VALUES + joints * depth
    for image, label in enumerate(map(_label_of, paths)):
        place = os.path.relpath(label, root)
        for number, line in _lines(label) if label.is_file() else ():
            try:
                row = [*map(float, line.split())]
            except ValueError as error:
                raise UserError(f"{label}, line {number}: {error}. Write numbers as 0.5.") from None
            if row[0] == category:
                if len(row) not in (BOX_VALUES, length):
                    raise UserError(
                        f"{label}, line {number} has {len(row)} values, where kpt_shape needs "
                        f"{length}. Correct or remove it."
                    )
                names.append(f"{place}, line {number}")
                images.append(image)
                rows.append(row + [0.0] * (length - len(row)))

    table, scale = np.reshape(rows, (-1, length)), sizes[images, ::-1]
    points = table[:, BOX_VALUES:].reshape(-1, joints, depth)
    flags = points[..., 2] if depth == 3 else 2.0 * points.any(axis=-1)  # (0, 0) is unlabelled
    sides = table[:, 3:5] * scale
    return Exported(
        np.array(names, object), np.array(images, int),
        np.dstack([points[..., :2] * scale[:, None], flags]),
        np.hstack([table[:, 1:3] * scale - sides / 2, sides]), AREA_PER_BOX * sides.prod(axis=1),
        np.zeros(len(table), bool),
    )  # fmt: skip
