"""COCO keypoints: COCO's own files, the exports of labelling tools, and research data sets."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.files import read_json
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.data.annotations import Annotations, Images, count_note
from wasp_pose.formats import label_studio
from wasp_pose.formats.categories import UNNAMED, Category, Selection, select_categories
from wasp_pose.formats.exported import (
    Exported,
    as_annotations,
    expecting,
    numbered_joints,
    track_numbers,
    with_visibility,
)
from wasp_pose.formats.layout import (
    ImageFinder,
    is_split_name,
    label_files,
    mentions,
    split_in,
    split_of,
    wrapped_folder,
)
from wasp_pose.media.images import visible_files

TEST_DEV_FILES = "annotations/image_info_test-dev*.json"
LARGEST_FLAG = 3  # of visibility, in any data set; a larger value is a coordinate

Record = dict[str, Any]
Links = tuple[tuple[str, str], ...]


@dataclass
class LabelFile:
    """One JSON file, with the annotations of each category that has keypoints."""

    path: Path
    place: Path  # its path from the data set's folder
    contents: Record
    categories: dict[str, Category] = field(default_factory=dict)  # by their id, as text
    records: list[tuple[str, Category, Record]] = field(default_factory=list)  # each with a name
    unlisted: list[str] = field(default_factory=list)  # poses of a category that is not listed
    strays: list[str] = field(default_factory=list)  # poses that belong to no skeleton
    unlinked: list[str] = field(default_factory=list)  # categories whose links make no sense


def read(path: Path, labels: LabelSettings) -> Annotations | None:
    root, files, are_clips = _find_files(path)
    if not files:
        return None
    selection = select_categories(
        (category for file in files for category in file.categories.values()),
        (category for file in files for _, category, r in file.records if r.get("keypoints")),
        labels.category,
        path,
    )
    records = [r for file in files for _, category, r in file.records if category in selection]
    with _expecting_coco(path):
        shape = _keypoint_shape(records, len(selection.skeleton))

    finder, offset = ImageFinder(root), 0
    tables: list[Images] = []
    subjects: list[Exported] = []
    tracks: list[tuple[str, str] | None] = []
    sources: dict[tuple[str, str], Path] = {}
    for file in files:
        with _expecting_coco(file.path):
            images, has_recordings = _images(finder, file.path, file.contents, are_clips)
            own = [(name, r) for name, category, r in file.records if category in selection]
            found = _subjects(root, file, own, images, shape)
            for (_, record), recording in zip(own, images.groups[found.images], strict=True):
                track = record.get("track_id") if has_recordings else None
                tracks.append(None if track in (None, -1) else (recording, _key(track)))
        for place in zip(images.splits, images.files, strict=True):
            if (other := sources.setdefault(place, file.path)) != file.path:
                raise UserError(f"Both {other} and {file.path} label {place[1]}. Keep one of them.")
        tables.append(images)
        subjects.append(replace(found, images=found.images + offset))
        offset += len(images)
    images, id_notes = _with_distinct_ids(tables)

    # The publisher's archives hold the list of test images whether or not they were downloaded.
    test_dev = [_images(finder, f, read_json(f))[0] for f in visible_files(root, TEST_DEV_FILES)]
    # COCO's boxes are the benchmark's, though some hold only the visible part of a person.
    first_images = files[-1].contents["images"][:1]
    is_cocos_own = any("cocodataset.org" in str(r.get("coco_url")) for r in first_images)
    data = as_annotations(
        "coco", root, selection, Images.concatenate([images, *test_dev]),
        replace(Exported.concatenate(subjects), tracks=track_numbers(tracks)),
        [*_notes(files, selection, records, shape[0]), *id_notes], trust_boxes=is_cocos_own,
    )  # fmt: skip
    joints = data.skeleton.joints[: shape[0]]
    links = tuple(link for link in data.skeleton.links if set(link) <= set(joints))
    return replace(
        data, skeleton=Skeleton(joints, links), unlabelled=("test-dev",) if test_dev else ()
    )


def _expecting_coco(file: Path) -> AbstractContextManager[None]:
    return expecting("COCO's keypoint format", file)


def _find_files(path: Path) -> tuple[Path, list[LabelFile], bool]:
    """The data set's folder, its label files, and whether each holds one clip of video."""
    root, paths = label_files(path, ".json")
    # Beside COCO's own keypoint files lie far larger ones with no keypoints.
    paths = [file for file in paths if file.name.startswith("person_keypoints")] or paths
    if files := [loaded for file in paths if (loaded := _load(root, file))]:
        return root, files, False
    if path.is_file() or wrapped_folder(path):  # the wrapped folder is read next
        return root, [], False
    # PoseTrack has a file for each clip, such as annotations/val/000342_mpii_test.json.
    _, deeper = label_files(path, ".json", folders=["*/*/"])
    clips = [file for file in deeper if is_split_name(file.parent.name)]
    files = [loaded for file in clips if (loaded := _load(root, file))]
    return root, files, len(files) > len({file.path.parent for file in files})


def _load(root: Path, path: Path) -> LabelFile | None:
    """None for any other JSON file, even a broken one."""
    contents = read_json(path) if mentions(path, '"annotations"') else None
    if not isinstance(contents, dict) or "images" not in contents:
        return None
    file = LabelFile(path, path.relative_to(root), contents)
    with _expecting_coco(path):
        if label_studio.is_author(contents):
            label_studio.repair_coco_export(path, contents)
        listed = {_key(each["id"]): each for each in contents.get("categories") or [{"id": 1}]}
        for key, joints in _joint_names(listed, contents["annotations"]).items():
            name = str(listed[key].get("name", key if len(listed) > 1 else UNNAMED))
            if (links := _links(joints, listed[key].get("skeleton") or [])) is None:
                file.unlinked.append(name)
            file.categories[key] = Category(listed[key]["id"], name, Skeleton(joints, links or ()))
        if not file.categories:
            return None

        # Some tools file the keypoints under a parent category, or under none.
        only = next(iter(file.categories.values())) if len(file.categories) == 1 else None
        for number, record in enumerate(contents["annotations"], 1):
            name = f"{file.place}, annotation {record.get('id', number)}"
            key, is_pose = _key(record.get("category_id")), bool(record.get("keypoints"))
            if category := file.categories.get(key, only if is_pose else None):
                file.records.append((name, category, record))
                if key not in listed and "category_id" in record and contents.get("categories"):
                    file.unlisted.append(name)
            elif is_pose:
                file.strays.append(name)
    return file


def _joint_names(listed: dict[str, Record], records: list[Record]) -> dict[str, tuple[str, ...]]:
    """The joints of each category that has any. They are numbered if the file names none."""
    named = {key: each["keypoints"] for key, each in listed.items() if each.get("keypoints")}
    if named:
        return {key: tuple(map(str, joints)) for key, joints in named.items()}
    poses: dict[str, list[Record]] = {}
    for record in records:
        if record.get("keypoints"):
            poses.setdefault(_key(record.get("category_id", 1)), []).append(record)
    return {key: numbered_joints(_keypoint_shape(poses[key])[0]) for key in listed if key in poses}


def _links(joints: tuple[str, ...], written: Sequence[Any]) -> Links | None:
    """The links by joint name, or None if it is not clear which joints they connect."""
    with suppress(TypeError, ValueError):
        pairs = [re.findall(r"\d+", link) if isinstance(link, str) else link for link in written]
        if all(end in joints for pair in pairs for end in pair):
            return tuple((a, b) for a, b in pairs)
        numbers = [(int(a), int(b)) for a, b in pairs]
        used = sorted({end for pair in numbers for end in pair})
        # Joints count from 1 or from 0. Deleting a joint in an editor leaves a gap in the numbers.
        for ids in (range(1, len(joints) + 1), range(len(joints)), used):
            if len(ids) == len(joints) and set(used) <= set(ids):
                named = dict(zip(ids, joints, strict=True))
                return tuple((named[a], named[b]) for a, b in numbers)
    return None


def _keypoint_shape(records: list[Record], names: int | None = None) -> tuple[int, int]:
    """How many points an annotation has, and how many values a point has.

    COCO has three values for each name. Other data sets leave out the visibility, or have more
    names than points. That is accepted only if no annotation has COCO's length.
    """
    lists = [record["keypoints"] for record in records if record.get("keypoints")]
    if names and (not lists or any(len(values) == 3 * names for values in lists)):
        return names, 3
    rows = [np.array(values, object).ravel() for values in lists]
    length = Counter(map(len, rows)).most_common(1)[0][0]
    thirds = (value for row in rows if len(row) == length for value in row[2::3])
    has_flags = length % 3 == 0 and all(abs(float(value or 0)) <= LARGEST_FLAG for value in thirds)
    if names is None:
        return (length // 3, 3) if has_flags or length % 2 else (length // 2, 2)
    if has_flags:
        return min(length // 3, names), 3
    return names, 2 if length == 2 * names else 3


def _images(
    finder: ImageFinder, file: Path, contents: Record, is_clip: bool = False
) -> tuple[Images, bool]:
    """A file's images, and whether it says which recording each belongs to."""
    records = [record for record in contents["images"] if not _is_unlabelled(record)]
    videos = [record.get("vid_id", record.get("video_id")) for record in records]
    split, folder = split_of(finder.root, file), Path(os.path.abspath(file)).parent.name
    if (is_clip or any(videos)) and is_split_name(folder):  # a clip's own name may hold any word
        split = split_in(folder)
    groups = None
    if is_clip:
        groups = [f"{folder}/{file.stem}"] * len(records)
    elif records and None not in videos:
        groups = [f"{split}/{_key(video)}" for video in videos]

    files = finder.find(file, split, [record["file_name"] for record in records])
    sizes = np.array([(r.get("height") or 0, r.get("width") or 0) for r in records], float)
    if label_studio.is_author(contents):
        sizes = label_studio.upright_sizes([finder.root / name for name in files], sizes)
    ids = [record["id"] for record in records]
    return Images.of(ids, files, [split] * len(records), groups, sizes), groups is not None


def _is_unlabelled(image: Record) -> bool:
    """PoseTrack lists every frame of a clip, and marks those that nobody looked at."""
    return image.get("is_labeled") is False


def _with_distinct_ids(tables: list[Images]) -> tuple[Images, list[str]]:
    """All the files' images. Results name an image by its id, so a split cannot repeat one."""
    images = Images.concatenate(tables)
    ids = Counter(key for t in tables for key in set(zip(t.splits, map(_key, t.ids), strict=True)))
    if max(ids.values(), default=1) == 1:
        return images, []
    note = "Label files of one split repeat image ids, so each image's path is its id in results."
    return replace(images, ids=images.files), [note]


def _subjects(
    root: Path,
    file: LabelFile,
    records: list[tuple[str, Record]],
    images: Images,
    shape: tuple[int, int],
) -> Exported:
    positions: dict[str, int] = {}
    for row, key in enumerate(map(_key, images.ids)):
        if images.files[positions.setdefault(key, row)] != images.files[row]:
            raise UserError(f"{file.path} gives the id {key} to several images. Export it again.")
    names = [name for name, _ in records]
    rows = np.array([positions.get(_key(record["image_id"]), -1) for _, record in records], int)
    if (rows < 0).any():
        raise UserError(
            f"{root / names[rows.argmin()]} is for an image that the file does not list as "
            "labelled. Export it again, or remove the annotation."
        )

    def column(key: str, *shape: int) -> np.ndarray:
        blank = np.zeros(shape).ravel().tolist() if shape else 0
        values = [record.get(key) or blank for _, record in records]
        with suppress(TypeError, ValueError):
            return np.array(values, float).reshape(len(records), *shape)
        table = np.zeros((len(records), *shape))
        for row, value in enumerate(values):
            try:
                table[row] = np.array(value, float).reshape(shape)
            except (TypeError, ValueError):
                raise UserError(
                    f"{root / names[row]} has {np.array(value, object).size} values under '{key}'. "
                    f"It needs {np.size(blank)}, and all must be numbers. Correct or remove it."
                ) from None
        return table

    points = column("keypoints", *shape)
    return Exported(
        np.array(names, object), rows, points if shape[1] == 3 else with_visibility(points),
        column("bbox", 4), column("area"), column("iscrowd") > 0,
    )  # fmt: skip


def _notes(
    files: list[LabelFile], selection: Selection, records: list[Record], points: int
) -> list[str]:
    """What the files hold that is not used, or is not used as it is written."""
    others = [name for f in files for name, category, _ in f.records if category not in selection]
    keys = dict.fromkeys(key for r in records for key, value in r.items() if type(value) is list)
    fields = [key for key in keys if key != "keypoints" and re.search("kpts|keypoints", key)]
    notes = selection.notes(others)
    for what, examples in (
        (
            f"Annotations whose category is not listed, which are read as '{selection.subject}'",
            [name for file in files for name in file.unlisted],
        ),
        (
            "Annotations whose category lists no joints, which are left out",
            [name for file in files for name in file.strays],
        ),
        (
            "Categories whose links do not fit their joints, so the links are not used",
            [name for name in selection.names if any(name in file.unlinked for file in files)],
        ),
        ("Joint names that have no points, and are not used", selection.skeleton.joints[points:]),
        (
            "Frames that are marked as not labelled, which are left out",
            [r["file_name"] for f in files for r in f.contents["images"] if _is_unlabelled(r)],
        ),
    ):
        notes += count_note(what, examples)
    if fields:
        notes.append(f"Only 'keypoints' is read. These fields are not used: {', '.join(fields)}.")
    if any(label_studio.is_author(file.contents) for file in files):
        notes.append(label_studio.ORDER_NOTE)
    return notes


def _key(any_id: Any) -> str:
    """7, 7.0 and "7" are one id."""
    return str(int(any_id) if isinstance(any_id, float) and any_id.is_integer() else any_id)
