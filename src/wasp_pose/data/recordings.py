"""Which pictures belong together: the frames of one recording, and near-identical pictures."""

import os
import re
from collections import Counter
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from unicodedata import normalize

import cv2
import numpy as np

from wasp_pose.core.cache import cached
from wasp_pose.core.geometry import box_centres, enclosing_boxes
from wasp_pose.core.parallel import map_ahead
from wasp_pose.core.poses import rows_by_value
from wasp_pose.data.annotations import Annotations
from wasp_pose.media.images import UnreadableImage, read_image

TOOL_FOLDER = re.compile(r"(?i)\.+|images?|data|default|(train|val|test)(ing|id|idation)?\d*")
ROBOFLOW_COPY = re.compile(r"\.rf\.\w+\.\w+$")  # it names each augmented copy NAME.rf.HASH.jpg
LABEL_STUDIO_UPLOAD = re.compile(r"^[0-9a-f]{8}-(?![0-9a-f]{4}-)")  # put before each uploaded name
FRAME_NUMBERS = re.compile(r"(?i).*frame[ _-]?(\d{1,18})"), re.compile(r"(?:.*\D)?(\d{1,18})")

NEAR_JOINTS = 0.1  # the typical distance between near-identical poses, in subject sizes
NEAR_PIXELS = 0.9  # the least correlation between the thumbnails of near-identical pictures
NEIGHBOURS, THUMBNAIL = 4, (16, 16)


class Recordings(NamedTuple):
    """For each picture of a data set."""

    names: np.ndarray  # a picture that stands alone has its own name
    times: np.ndarray  # numbers that order the frames of a recording


def picture_name(file: str) -> str:
    """A name that stays the same when a tool exports the picture again, perhaps to a subset."""
    *folders, name = normalize("NFC", file).split("/")
    own = [folder for folder in folders if not TOOL_FOLDER.fullmatch(folder)]
    return "/".join([*own, ROBOFLOW_COPY.sub("", name)])


def find_recordings(data: Annotations) -> Recordings:
    """By `data.group_by`, where `auto` asks the format, then the file names, then the folders."""
    images, pictures = data.images, [picture_name(file) for file in data.images.files]
    series, numbers = zip(*map(numbered_series, pictures), strict=True)
    folders = [str(PurePosixPath(name).parent) for name in pictures]
    lengths = Counter(name for name, _ in set(zip(series, numbers, strict=True)))
    has_folders = len(set(folders)) > 1

    def recording(row: int) -> str:
        file, picture, is_frame = images.files[row], pictures[row], images.frames[row] >= 0
        if data.group_by == "picture":
            return f"{picture} {images.frames[row]}" if is_frame else picture
        if data.group_by == "folder":
            return str(PurePosixPath(file).parent)
        if data.group_by != "auto":
            match = re.search(data.group_by, file)
            return picture if match is None else match[1 if match.lastindex else 0]
        if is_frame or images.groups[row] != PurePosixPath(file).name:
            return str(images.groups[row])
        if lengths[series[row]] > 1:
            return str(series[row])
        return folders[row] if has_folders and folders[row] != "." else picture

    keys = list(zip(images.frames.tolist(), series, numbers, pictures, strict=True))
    ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    names = np.array([recording(row) for row in range(len(images))], object)
    return Recordings(names, np.array([ranks[key] for key in keys]))


def numbered_series(picture: str) -> tuple[str, int]:
    """`clip3_frame_07.jpg` is number 7 of `clip3_frame_#`."""
    path = PurePosixPath(picture)
    stem = LABEL_STUDIO_UPLOAD.sub("", path.stem)
    for pattern in FRAME_NUMBERS:
        if match := pattern.match(stem):
            series = f"{stem[: match.start(1)]}#{stem[match.end(1) :]}"
            return str(path.parent / series), int(match[1])
    return picture, 0


def near_identical(data: Annotations, images: np.ndarray) -> list[np.ndarray]:
    """The sets of these labelled `images` that show nearly the same pose and the same pixels.

    Labels are compared first. That spares most decoding, and in a fixed camera's pictures only the
    labels tell a small subject's poses apart.
    """
    from scipy.sparse import coo_array, csgraph  # slow to import, and seldom needed

    images = images[data.images.frames[images] < 0]  # a video's frames are in order already
    pairs = _alike_in_labels(data, images) if len(images) > 1 else np.zeros((0, 2), int)
    compared, places = np.unique(pairs, return_inverse=True)
    first, second = _thumbnails(data, images[compared])[places.reshape(-1, 2).T]
    pairs = pairs[(first * second).mean(axis=1) >= NEAR_PIXELS]
    if not len(pairs):
        return []
    graph = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(images),) * 2)
    _, sets = csgraph.connected_components(graph, directed=False)
    return [images[rows] for rows in rows_by_value(sets).values() if len(rows) > 1]


def _alike_in_labels(data: Annotations, images: np.ndarray) -> np.ndarray:
    """(P, 2) positions in `images`, by the mean pose of each as a share of the picture's size."""
    from scipy.spatial import KDTree

    instances = data.instances[np.isin(data.instances.images, images)]
    instances = instances[np.flatnonzero(instances.labelled.any(axis=1))]
    sides = np.maximum(data.images.sizes[instances.images].max(axis=1), 1)
    points = instances.keypoints / sides[:, None, None]
    boxes = enclosing_boxes(points, instances.labelled)
    points = np.where(instances.labelled[..., None], points, box_centres(boxes)[:, None])
    owners = np.searchsorted(images, instances.images)
    poses = np.zeros((len(images), points[0].size))
    np.add.at(poses, owners, points.reshape(len(points), -1) / np.bincount(owners)[owners, None])

    reach = NEAR_JOINTS * np.median(boxes[:, 2:].max(axis=1)) * np.sqrt(len(data.skeleton)) + 1e-9
    _, nearest = KDTree(poses).query(poses, NEIGHBOURS + 1, distance_upper_bound=reach)
    pairs = np.column_stack([np.arange(len(images)).repeat(NEIGHBOURS + 1), nearest.ravel()])
    return pairs[(pairs[:, 1] < len(images)) & (pairs[:, 0] != pairs[:, 1])]


def _thumbnails(data: Annotations, images: np.ndarray) -> np.ndarray:
    """(N, pixels) with a mean of 0 and a deviation of 1; zeros for a file that cannot be read."""
    paths = [data.root / file for file in data.images.files[images]]

    def thumbnail(path: Path) -> np.ndarray:
        try:
            small = cv2.resize(read_image(path), THUMBNAIL, interpolation=cv2.INTER_AREA)
        except UnreadableImage:  # `check` and `prepare` name it
            small = np.zeros((*THUMBNAIL, 3))
        grey = small.mean(axis=-1, dtype=np.float32).ravel()
        return (grey - grey.mean()) / max(grey.std(), 1e-3)

    def fill(folder: Path) -> None:
        rows = np.reshape([*map_ahead(thumbnail, paths)], (-1, np.prod(THUMBNAIL)))
        np.save(folder / "thumbnails.npy", rows)

    stats = [path.stat() for path in paths if path.is_file()]
    key = [os.path.abspath(path) for path in paths], [(s.st_size, s.st_mtime_ns) for s in stats]
    return np.load(cached(["thumbnails", key], fill) / "thumbnails.npy")
