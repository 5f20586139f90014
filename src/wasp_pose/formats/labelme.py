"""LabelMe: a JSON file for each image, with a point for each joint."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.files import read_json
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.data.annotations import Annotations, Images, count_note
from wasp_pose.formats.exported import expecting
from wasp_pose.formats.layout import is_split_name, label_files, mentions, path_parts, split_in
from wasp_pose.formats.shapes import HIDDEN, VISIBLE, Box, Drawing, Point, Subject
from wasp_pose.media.images import SUFFIXES, image_ids, upright_size, visible_files

HOW_TO_GROUP = (
    "In LabelMe, give all the shapes of a subject one Group ID, and each subject its own."
)
HIDING_FLAGS = ("occluded", "hidden")
ENOUGH_IMAGES = 3  # to tell from their groups that Group ID does not number the subjects


def read(path: Path, labels: LabelSettings) -> Annotations | None:
    root, found = label_files(path, ".json", folders=["**/"])
    if not any(mentions(file, '"shapes"', '"imagePath"') for file in found):
        return None
    drawing, other_shapes = Drawing(root, HOW_TO_GROUP), []
    sources: dict[str, Path] = {}  # the label file of each image
    splits, sizes = [], []
    grouped: list[list[Subject]] = []
    for file in (file for file in found if mentions(file, '"shapes"')):
        contents, place = read_json(file), file.relative_to(root).as_posix()
        with expecting("LabelMe's format", file):
            image = _find_image(root, file, contents["imagePath"])
            points, boxes, others = _shapes(contents["shapes"])
            size = int(contents.get("imageHeight") or 0), int(contents.get("imageWidth") or 0)
            subjects = drawing.add_shapes(place, len(sources), points, boxes)
        if (other := sources.setdefault(image, file)) != file:
            raise UserError(f"Both {other} and {file} label {image}. Keep one of them.")
        grouped += [subjects] * (len(subjects) > 1)
        other_shapes += [place] * others
        # An image's own name may hold any word, so only folders name a split.
        folders = [Path(os.path.abspath(root)).name, *place.split("/")[:-1]]
        splits.append(split_in(*filter(is_split_name, reversed(folders))))
        sizes.append(size if all(size) else upright_size(root / image) or size)
    if len(grouped) >= ENOUGH_IMAGES and all(map(_are_parts_of_one, grouped)):
        raise UserError(
            f"{root / grouped[0][0].place}: no two groups have a joint in common, here or in any "
            f"other image, so Group ID does not seem to number the subjects. {HOW_TO_GROUP}"
        )

    files = list(sources)
    notes = [
        *count_note("Shapes other than points and rectangles, which are left out", other_shapes),
        *count_note("Images with no label file, which are left out", _other_images(root, files)),
    ]
    images = Images.of(image_ids(files), files, splits, sizes=sizes)
    return drawing.as_annotations("labelme", images, labels, notes)


def _shapes(shapes: list[dict[str, Any]]) -> tuple[list[Point], list[Box], int]:
    """The points, the rectangles, and the number of other shapes."""
    points, boxes = [], []
    for shape in shapes:
        label, group = str(shape["label"]), shape.get("group_id")
        if shape.get("shape_type") == "point":
            ((x, y),) = shape["points"]
            is_hidden = any((shape.get("flags") or {}).get(flag) for flag in HIDING_FLAGS)
            points.append(Point(label, float(x), float(y), HIDDEN if is_hidden else VISIBLE, group))
        elif shape.get("shape_type") in ("rectangle", "oriented_rectangle"):
            boxes.append(Box.around(label, np.array(shape["points"], float), group))
    return points, boxes, len(shapes) - len(points) - len(boxes)


def _are_parts_of_one(subjects: list[Subject]) -> bool:
    """Some guides tell users to put a point's visibility in Group ID, which splits a subject."""
    joints = [point.joint for subject in subjects for point in subject.points]
    return len(set(joints)) == len(joints) and sum(s.box is not None for s in subjects) < 2


def _find_image(root: Path, file: Path, written: str) -> str:
    """The image's path from `root`. It may have been moved, or renamed with its label file."""
    name = path_parts(written)[-1]
    options = (
        file.with_suffix(Path(name).suffix),
        file.parent / written.replace("\\", "/"),
        file.parent / name,
        file.parent / "images" / name,
        file.parent / ".." / "images" / name,
    )
    image = next(filter(os.path.isfile, options), options[1])  # `check` names a missing one
    return Path(os.path.relpath(image, root)).as_posix()


def _other_images(root: Path, files: list[str]) -> list[str]:
    """The images that lie beside the labelled ones."""
    labelled = {root / file for file in files}
    folders = sorted({image.parent for image in labelled})
    beside = (path for folder in folders for path in visible_files(folder, "*"))
    return [p.name for p in beside if p.suffix.lower() in SUFFIXES and p not in labelled]
