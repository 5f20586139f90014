"""COCO keypoints, as COCO ships them and as labelling tools export them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.files import read_json
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.data.annotations import Annotations, Images
from wasp_pose.formats.coco_layout import image_files, label_files, split_of
from wasp_pose.formats.exported import (
    Exported,
    chosen_category,
    numbered_joints,
    repair_labels,
)
from wasp_pose.media.images import visible_files

TEST_DEV_FILES = "annotations/image_info_test-dev*.json"

Contents = dict[str, Any]


class Category(NamedTuple):
    id: Any
    name: str
    skeleton: Skeleton
    others: set[str]  # the ids of the other categories with keypoints


def read(path: Path, labels: LabelSettings) -> Annotations | None:
    root, files = label_files(path)
    images: list[Images] = []
    instances: list[Exported] = []
    sources: dict[tuple[str, str], Path] = {}
    first: Category | None = None
    for file in files:
        # Other JSON files may lie about, even broken ones. The zeros are UTF-16's.
        if b'"annotations"' not in file.read_bytes().replace(b"\0", b""):
            continue
        contents = read_json(file)
        if not isinstance(contents, dict) or "images" not in contents:
            continue
        with _as_coco(file):
            if (category := _category(file, contents, labels.category)) is None:
                continue
            if (first := first or category).skeleton.joints != category.skeleton.joints:
                raise UserError(f"{file} has other joints than the label file before it.")
            # Its boxes are the benchmark's, though some hold only the visible part of a person.
            is_cocos_own = any(
                "cocodataset.org" in str(r.get("coco_url")) for r in contents["images"][:1]
            )
            offset = sum(map(len, images))
            images.append(_images(root, file, contents))
            for place in zip(images[-1].splits, images[-1].files, strict=True):
                if (other := sources.setdefault(place, file)) != file:
                    raise UserError(f"Both {other} and {file} label {place[1]}. Keep one of them.")
            instances.append(_instances(root, file, contents, category, images[-1], offset))
    if first is None:
        return None
    # The publisher's archives hold the list of test images whether or not they were downloaded.
    test_dev = visible_files(root, TEST_DEV_FILES)
    every_image = Images.concatenate(images + [_images(root, f, read_json(f)) for f in test_dev])
    everyone, notes = repair_labels(
        Exported.concatenate(instances), every_image, trust_boxes=is_cocos_own
    )
    return Annotations(
        "coco", first.skeleton, "oks", every_image, everyone, root=root, notes=tuple(notes),
        unlabelled=("test-dev",) if test_dev else (), category_id=first.id, subject=first.name,
    )  # fmt: skip


@contextmanager
def _as_coco(file: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        raise UserError(f"{file} is not in COCO's keypoint format: {error!r}") from None


def _category(file: Path, contents: Contents, wanted: str | None) -> Category | None:
    listed = contents.get("categories") or [{"id": 1}]
    categories = {each["id"]: each for each in listed if each.get("keypoints")}
    if not categories:  # the names are missing, so the annotations must tell
        records = (r for r in contents["annotations"] if r.get("keypoints"))
        counts = {str(r.get("category_id", 1)): len(r["keypoints"]) // 3 for r in records}
        categories = {
            each["id"]: each | {"keypoints": numbered_joints(counts[str(each["id"])])}
            for each in listed
            if str(each["id"]) in counts
        }
    if not categories:
        return None
    names = {key: str(each.get("name", key)) for key, each in categories.items()}
    key = chosen_category(names, wanted, file)
    joints, links = (
        tuple(map(str, categories[key]["keypoints"])),
        categories[key].get("skeleton") or [],
    )
    numbered = dict(enumerate(joints, start=0 if any(0 in link for link in links) else 1))
    numbered |= {name: name for name in joints}  # type: ignore[misc]
    named = tuple((numbered[a], numbered[b]) for a, b in links if a in numbered and b in numbered)
    return Category(key, names[key], Skeleton(joints, named), {*map(str, categories)} - {str(key)})


def _images(root: Path, file: Path, contents: Contents) -> Images:
    records = contents["images"]
    files = image_files(root, file, [record["file_name"] for record in records])
    sizes = [(record.get("height") or 0, record.get("width") or 0) for record in records]
    ids, splits = [record["id"] for record in records], [split_of(root, file)] * len(records)
    return Images.of(ids, files, splits, sizes=np.array(sizes, float))


def _instances(
    root: Path, file: Path, contents: Contents, category: Category, images: Images, offset: int
) -> Exported:
    def is_ours(record: Contents) -> bool:  # some tools file keypoints under the parent category
        own = str(record.get("category_id"))
        return own == str(category.id) or (bool(record.get("keypoints")) and not category.others)

    records, place = list(filter(is_ours, contents["annotations"])), file.relative_to(root)
    names = [f"{place}, annotation {r.get('id', number)}" for number, r in enumerate(records, 1)]
    positions = {_key(image_id): offset + at for at, image_id in enumerate(images.ids)}
    if len(positions) < len(images):
        twice = Counter(map(_key, images.ids)).most_common(1)[0][0]
        raise UserError(f"{file} gives the id {twice} to several images. Export it again.")
    rows = np.array([positions.get(_key(record["image_id"]), -1) for record in records], int)
    if (rows < 0).any():
        raise UserError(f"{root / names[rows.argmin()]} is for an image that the file lacks.")

    def column(key: str, *shape: int) -> np.ndarray:
        blank = np.zeros(shape).ravel().tolist() if shape else 0
        values = [record.get(key) or blank for record in records]
        try:
            return np.array(values, float).reshape(len(records), *shape)
        except (TypeError, ValueError):
            at = next(
                at for at, value in enumerate(values) if not _are_numbers(value, np.size(blank))
            )
        raise UserError(
            f"{root / names[at]} has {len(np.array(values[at], object).ravel())} values under "
            f"'{key}'. It needs {np.size(blank)}, and all must be numbers. Correct or remove it."
        )

    return Exported(
        np.array(names, object), rows, column("keypoints", len(category.skeleton), 3),
        column("bbox", 4), column("area"), column("iscrowd") > 0,
    )  # fmt: skip


def _key(image_id: Any) -> str:
    """7, 7.0 and "7" are one id."""
    return str(int(image_id) if isinstance(image_id, float) and image_id.is_integer() else image_id)


def _are_numbers(value: Any, count: int) -> bool:
    try:
        return np.array(value, float).size == count and np.ndim(value) <= (count > 1)
    except (TypeError, ValueError):
        return False
