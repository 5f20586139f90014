"""COCO keypoints."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from wasp_pose.data.annotations import AREA_PER_BOX, Annotations, Images, People, count_note
from wasp_pose.data.images import visible_files
from wasp_pose.errors import UserError
from wasp_pose.files import read_json
from wasp_pose.geometry import enclosing_boxes
from wasp_pose.skeleton import Skeleton, parse_joint

LABEL_FILES = "annotations/person_keypoints_*.json"
TEST_DEV_FILES = "annotations/image_info_test-dev*.json"
SMALLEST_SIDE = 0.05  # of a derived box, as a share of its longer side or else of the image's


def recognises(root: Path) -> bool:
    return bool(visible_files(root, LABEL_FILES))


def read(root: Path) -> Annotations:
    images: list[Images] = []
    people: list[People] = []
    notes: list[str] = []
    found: tuple[Any, Skeleton] | None = None
    for path in visible_files(root, LABEL_FILES):
        contents = read_json(path)
        try:
            category = _category(path, contents)
            if found not in (None, category):
                raise UserError(f"{path} has other joints than the label file before it.")
            found, offset = category, sum(map(len, images))
            images.append(_images(root, path, contents))
            people.append(_people(path, contents, *category, images[-1], offset, notes))
        except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
            raise UserError(f"{path} is not in COCO's keypoint format: {error!r}") from None
    assert found is not None
    test_dev = visible_files(root, TEST_DEV_FILES)
    # The publisher's archives hold the list of test images whether or not they were downloaded.
    images += [_images(root, path, read_json(path)) for path in test_dev]

    everyone = People.concatenate(people)
    data = Annotations(
        "coco", found[1], "oks", Images.concatenate(images), everyone, root=root,
        unlabelled=("test-dev",) if test_dev else (), category_id=found[0], notes=tuple(notes),
    )  # fmt: skip
    return data.with_people(everyone)


def _category(path: Path, contents: dict[str, Any]) -> tuple[Any, Skeleton]:
    categories = [category for category in contents["categories"] if category.get("keypoints")]
    if len(categories) != 1:
        names = ", ".join(str(category.get("name")) for category in categories) or "none"
        raise UserError(f"{path} needs exactly one category with keypoints, and has: {names}.")
    joints, links = tuple(map(str, categories[0]["keypoints"])), categories[0].get("skeleton") or []
    if len({parse_joint(name) for name in joints}) < len(joints):
        raise UserError(f"{path} names a joint twice: {', '.join(joints)}. Rename one.")
    first = 0 if any(0 in link for link in links) else 1
    named_links = tuple((joints[start - first], joints[end - first]) for start, end in links)
    return categories[0]["id"], Skeleton(joints, named_links)


def _images(root: Path, path: Path, contents: dict[str, Any]) -> Images:
    subset = re.sub("person_keypoints_|image_info_", "", path.stem)  # such as train2017
    named = re.search("test-dev|test|val", subset)
    folder = subset.replace("test-dev", "test")
    if (root / "images" / folder).is_dir():
        folder = f"images/{folder}"
    records = contents["images"]
    return Images.of(
        ids=[record["id"] for record in records],
        files=[f"{folder}/{record['file_name']}" for record in records],
        splits=[named[0] if named else "train"] * len(records),
        sizes=[(record.get("height") or 0, record.get("width") or 0) for record in records],
    )


def _people(
    path: Path,
    contents: dict[str, Any],
    category_id: Any,
    skeleton: Skeleton,
    images: Images,
    offset: int,
    notes: list[str],
) -> People:
    records = [r for r in contents["annotations"] if r["category_id"] == category_id]
    names = np.array([record.get("id", number) for number, record in enumerate(records)], object)
    positions = {str(image_id): position for position, image_id in enumerate(images.ids)}
    if len(positions) < len(images):
        twice = Counter(map(str, images.ids)).most_common(1)[0][0]
        raise UserError(f"{path} gives the id {twice} to several images. Export it again.")
    blank = [0] * 3 * len(skeleton)
    for name, record in zip(names, records, strict=True):
        if len(record.get("keypoints") or blank) != len(blank):
            raise UserError(
                f"{path}: annotation {name} has {len(record['keypoints'])} keypoint values, where "
                f"{len(skeleton)} joints need {len(blank)}. Correct or remove it."
            )
        if str(record["image_id"]) not in positions:
            raise UserError(f"{path}: annotation {name} is for an image that the file lacks.")

    def column(key: str, missing: Any, *shape: int) -> np.ndarray:
        return np.array([r.get(key) or missing for r in records], float).reshape(-1, *shape)

    rows = np.array([positions[str(record["image_id"])] for record in records], int)
    triplets = column("keypoints", blank, len(skeleton), 3)
    keypoints, labelled = triplets[..., :2], triplets[..., 2] > 0
    limits = np.where(images.sizes > 0, images.sizes, np.inf)[rows, None, ::-1]
    outside = labelled & ~((keypoints >= -0.5) & (keypoints <= limits)).all(axis=-1)
    labelled &= ~outside

    boxes, areas = column("bbox", [0] * 4, 4), column("area", 0)
    no_box, no_area = ~(boxes[:, 2:] > 0).all(axis=1), ~(areas > 0)
    boxes[no_box] = _joint_boxes(keypoints[no_box], labelled[no_box], images.sizes[rows[no_box]])
    areas[no_area] = AREA_PER_BOX * boxes[no_area, 2:].prod(axis=1)
    for what, mask in (
        ("with joints outside the image, which are masked", outside.any(axis=1)),
        ("with no box, which is derived from the joints", no_box & labelled.any(axis=1)),
        ("with no area, which is derived from the box", no_area & labelled.any(axis=1)),
    ):
        notes += count_note(f"Annotations in {path.name} {what}", names[mask])
    visibility = np.where(labelled, np.ceil(triplets[..., 2]).clip(1, 2), 0)
    return People.of(rows + offset, keypoints, visibility, boxes, areas, column("iscrowd", 0))


def _joint_boxes(keypoints: np.ndarray, labelled: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The joints' extent, widened where they lie on a line or on one point."""
    boxes = enclosing_boxes(keypoints, labelled)
    longer = boxes[:, 2:].max(axis=1, keepdims=True)
    floor = SMALLEST_SIDE * np.where(longer > 0, longer, sizes.max(axis=1, keepdims=True))
    sides = np.maximum(boxes[:, 2:], np.maximum(floor, 1)) * labelled.any(axis=1, keepdims=True)
    return np.hstack([boxes[:, :2] - (sides - boxes[:, 2:]) / 2, sides])
