"""SLEAP's `.slp` files, which hold people's labels and a model's predictions side by side.

sleap-io reads and writes the skeletons and the videos. The poses go straight to and from the
file's arrays, because sleap-io makes several Python objects for each of them.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from wasp_pose.core.cache import cached
from wasp_pose.core.errors import UserError
from wasp_pose.core.extras import import_extra
from wasp_pose.core.poses import rows_by_value
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.core.skeleton import Skeleton, parse_joint
from wasp_pose.data.annotations import Annotations
from wasp_pose.formats.categories import Category, select_categories
from wasp_pose.formats.layout import split_of
from wasp_pose.formats.pose_table import (
    PoseTable,
    as_labels,
    as_model_labels,
    joined,
    picture_name,
    recordings_of,
)
from wasp_pose.media.images import visible_files

USER, PREDICTED = 0, 1  # the types of instance
POINTS = {USER: "points", PREDICTED: "pred_points"}


class Contents(NamedTuple):
    table: PoseTable  # with the paths that the file states; for embedded frames, their video's
    video_rows: np.ndarray  # (N,) each pose's position in `videos`
    frame_numbers: np.ndarray  # (N,) as SLEAP counts them, also in a list of images
    videos: list[Any]  # sleap-io's, not opened


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    h5py = import_extra("h5py", "formats")
    try:
        with h5py.File(path, "r") as file:
            yield file
    except (OSError, KeyError, IndexError, ValueError) as error:
        raise UserError(
            f"{path} cannot be read as a SLEAP file: {error}. Save it again in SLEAP."
        ) from None


def _count(path: Path, kind: int) -> int:
    with opened(path) as file:
        return int((file["instances"]["instance_type"] == kind).sum())


def _contents(path: Path, kind: int, category: str | None = None) -> Contents:
    """The instances of one type. With the labels come the frames that are marked as empty."""
    slp = import_extra("sleap_io.io.slp", "formats")
    with opened(path) as file:
        videos, skeletons = slp.read_videos(str(path), False), slp.read_skeletons(str(path))
        instances = file["instances"][:]
        instances = instances[instances["instance_type"] == kind]
        listed = [Category(n, str(each.name), _skeleton(each)) for n, each in enumerate(skeletons)]
        used = [listed[number] for number in np.unique(instances["skeleton"])]
        selection = select_categories(listed, used, category, path)
        chosen, skeleton = [each.id for each in selection.categories], selection.skeleton
        instances = instances[np.isin(instances["skeleton"], chosen)]

        starts = instances["point_id_start"].astype(int)
        if (instances["point_id_end"].astype(int) - starts != len(skeleton)).any():
            raise ValueError("an instance has other joints than its skeleton")
        points = file[POINTS[kind]][:][starts[:, None] + np.arange(len(skeleton))]
        third = points["score"] if kind == PREDICTED else np.full(points.shape, 2)
        triplets = np.dstack([points["x"], points["y"], np.nan_to_num(third)])
        triplets[~points["visible"], :2] = np.nan  # SLEAP parks a hidden joint anywhere
        if file["metadata"].attrs["format_id"] < 1.1:  # (0, 0) was the corner of the first pixel
            triplets[..., :2] -= 0.5

        frames = file["frames"][:]
        video_ids, numbers = (frames[key][instances["frame_id"]] for key in ("video", "frame_idx"))
        scores, tracks = instances["score"], instances["track"]
        if kind == USER and "negative_frames" in file:
            empty = file["negative_frames"][:]
            video_ids = np.append(video_ids, empty["video_id"])
            numbers = np.append(numbers, empty["frame_idx"])
            triplets = np.pad(triplets, [(0, len(empty)), (0, 0), (0, 0)], constant_values=np.nan)
            scores, tracks = np.nan, np.pad(tracks, (0, len(empty)), constant_values=-1)

        video_rows, numbers = _video_rows(videos, frames["video"], video_ids), numbers.astype(int)
        files, positions = np.empty(len(numbers), object), numbers.copy()
        for video, rows in rows_by_value(video_rows).items():
            if "crop" in videos[video].backend_metadata:
                raise UserError(f"{path} has a cropped view of a video. Save the crop as a video.")
            stated = (videos[video].original_video or videos[video]).filename
            if isinstance(stated, list):
                files[rows], positions[rows] = np.array(stated, object)[numbers[rows]], -1
            else:
                files[rows] = stated
                positions[rows] = -1 if _is_image(stated) else numbers[rows]
    table = PoseTable.of(
        skeleton, [name.replace("\\", "/") for name in files], positions, triplets, scores, tracks
    )
    return Contents(table, video_rows, numbers, videos)


def _is_image(name: str) -> bool:
    return name.lower().endswith((".png", ".jpg", ".jpeg", ".bmp"))


def _skeleton(read: Any) -> Skeleton:
    """SLEAP's symmetries do not say which joint is the left one, so the names decide."""
    pairs = [sorted(node.name for node in pair.nodes) for pair in read.symmetries]
    pairs = [pair[::-1] if parse_joint(pair[0])[0] == "right" else pair for pair in pairs]
    links = tuple((edge.source.name, edge.destination.name) for edge in read.edges)
    return Skeleton(tuple(read.node_names), links, pairs=tuple((a, b) for a, b in pairs) or None)


def _video_rows(videos: list[Any], all_ids: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """A package that was cut from a larger project may keep its videos' old numbers."""
    rows = {row: row for row in range(len(videos))}
    if set(all_ids.tolist()) != set(rows):
        for row, video in enumerate(videos):
            number = _dataset(video).partition("/")[0].removeprefix("video")
            rows |= {int(number): row} if number.isdecimal() else {}
    return np.array([rows[number] for number in ids.tolist()], int)


def _dataset(video: Any) -> str:
    """Where the frames lie, if they lie in an HDF5 file such as the `.slp` itself."""
    return str(video.backend_metadata.get("dataset") or "")


def read_results(path: Path) -> PoseTable:
    """A file without predictions gives its labels, to compare two people's work."""
    if _count(path, PREDICTED):
        return _contents(path, PREDICTED).table
    table = _contents(path, USER).table
    return replace(table, scores=np.ones(len(table)))


def read(path: Path, labels: LabelSettings) -> Annotations | None:
    """From one file, or from those in a folder that hold labels."""
    path = Path(os.path.abspath(path))
    if path.is_dir():
        root, files = path, [file for file in visible_files(path, "*.slp") if _count(file, USER)]
    else:
        root, files = path.parent, [path] * (path.suffix.lower() == ".slp")
    if not files:
        return None
    if not _count(files[0], USER):
        contents = _contents(path, PREDICTED, labels.category)
        return as_model_labels("sleap", path, _on_disk(path, contents))

    tables, recordings, splits, notes, seen = {}, [], [], [], dict[str, Path]()
    for file in files:
        contents = _contents(file, USER, labels.category)
        stated = contents.table
        for picture in map(picture_name, stated.files, stated.frames):
            if (other := seen.setdefault(picture, file)) != file:
                raise UserError(f"Both {other} and {file} label {picture}. Name one of them.")
        tables[file] = _on_disk(file, contents)
        recordings += recordings_of(stated)
        splits += [split_of(root, file) if len(files) > 1 else "train"] * len(stated)
        if predicted := _count(file, PREDICTED):
            notes.append(f"Predictions in {file.name}, which are not labels: {predicted:,}.")
    table, lacking = joined(tables)
    return as_labels("sleap", root, table, recordings, splits, notes + lacking)


def _on_disk(path: Path, contents: Contents) -> PoseTable:
    """The table, with paths that can be opened from the folder of the `.slp`."""
    root, table = Path(os.path.abspath(path)).parent, contents.table
    files, frames = table.files.copy(), table.frames.copy()
    stated_by_found: dict[str, str] = {}
    for video, rows in rows_by_value(contents.video_rows).items():
        numbers = contents.frame_numbers[rows].tolist()
        if dataset := _dataset(contents.videos[video]):
            holder = root / _moved(root, contents.videos[video].filename)
            stem = PurePosixPath(files[rows[0]]).stem
            folder = _extracted(holder, dataset, stem, sorted(set(numbers)))
            files[rows], frames[rows] = [(folder / _png(n)).as_posix() for n in numbers], -1
            continue
        found = {stated: _moved(root, stated) for stated in set(files[rows])}
        for stated, file in found.items():
            if (other := stated_by_found.setdefault(file, stated)) != stated:
                raise UserError(
                    f"{path} names both {other} and {stated}, but there is only {root / file}. "
                    "Copy each into a folder with its old folder's name, beside the .slp."
                )
        files[rows] = [found[stated] for stated in files[rows]]
    return replace(table, files=files, frames=frames)


def _moved(root: Path, stated: str) -> str:
    """The longest ending of the path that exists beside the `.slp`; else the path as stated."""
    parts = stated.replace("\\", "/").split("/")
    endings = ["/".join(parts[start:]) for start in range(len(parts))]
    below = [ending for ending in endings if not os.path.isabs(ending)]
    # A file of the same name beside the `.slp` may be another one, so the stated path goes first.
    choices = endings[0], *below, f"videos/{parts[-1]}"
    found = next((choice for choice in choices if os.path.isfile(root / choice)), endings[0])
    return Path(found).relative_to(root).as_posix() if Path(found).is_relative_to(root) else found


def _png(number: int) -> str:
    return f"img{number:06}.png"  # as DeepLabCut names a frame, so that predictions can find it


def _extracted(holder: Path, dataset: str, stem: str, numbers: list[int]) -> Path:
    """A folder in the cache with these frames of an HDF5 file."""
    sleap_io = import_extra("sleap_io", "formats")
    if not holder.is_file():
        raise UserError(
            f"{holder} holds labelled frames, but it is missing. Put it beside the .slp."
        )
    name = stem.strip(".") or "frames"

    def fill(folder: Path) -> None:
        (folder / name).mkdir()
        video = sleap_io.Video.from_filename(str(holder), dataset=dataset, grayscale=False)
        for number in numbers:
            try:
                pixels = video[number]
            except (OSError, KeyError, IndexError, ValueError):
                raise UserError(
                    f"{holder} lacks the image of frame {number} of {stem}. "
                    "Export the package from SLEAP again, with all labelled frames."
                ) from None
            image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
            image.save(folder / name / _png(number), compress_level=1)
        video.close()

    status = holder.stat()  # a package may hold many videos and gigabytes, so it is not hashed
    version = str(holder.resolve()), status.st_size, status.st_mtime_ns
    return cached(("sleap", version, dataset, name, numbers), fill) / name
