"""Writing results as the predicted instances of a SLEAP `.slp`."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.extras import import_extra
from wasp_pose.formats.predicted import AUTHOR, Header, ResultsFormat, Source, Spool, spooling
from wasp_pose.formats.sleap import POINTS, PREDICTED, USER, opened, read_results
from wasp_pose.media.images import upright_size

CHUNK = 10_000  # poses that are written at a time


def _require(sources: Sequence[Source]) -> None:
    import_extra("sleap_io", "formats")


def _save(path: Path, header: Header, spool: Spool) -> None:
    """sleap-io writes a file without frames, whose empty arrays we then replace."""
    import h5py
    import sleap_io

    pictures, poses = spool
    videos, video_of_source, frame_of_source = _videos(header)
    # Each video numbers its tracks from 0, and SLEAP has one list of tracks for all videos.
    is_tracked, sources = poses["track"] >= 0, pictures["source"][poses["picture"]]
    pairs = np.column_stack([sources, poses["track"]])[is_tracked]
    distinct, numbers = np.unique(pairs, axis=0, return_inverse=True)
    tracks = np.full(len(poses), -1)
    tracks[is_tracked] = numbers
    names = [
        f"{header.sources[source].name}/" * (len(videos) > 1) + f"track_{track}"
        for source, track in distinct.tolist()
    ]
    skeleton = header.skeleton
    labels = sleap_io.Labels(
        videos=videos,
        skeletons=[
            sleap_io.Skeleton(
                list(skeleton.joints), list(skeleton.links), list(skeleton.flip_pairs)
            )
        ],
        tracks=[sleap_io.Track(name) for name in names],
        provenance={"predictor": AUTHOR},
    )
    sleap_io.save_slp(labels, str(path), verbose=False)

    with h5py.File(path, "a") as file:
        file.attrs["written_by"] = AUTHOR

        def resized(name: str, length: int) -> Any:
            dtype = file[name].dtype
            del file[name]
            return file.create_dataset(name, (length,), dtype)

        def fill(array: Any, start: int, **columns: Any) -> None:
            rows = np.zeros(len(next(iter(columns.values()))), array.dtype)
            for name, column in columns.items():
                rows[name] = column
            array[start : start + len(rows)] = rows

        ends, source, joints = pictures["count"].cumsum(), pictures["source"], len(skeleton)
        fill(
            resized("frames", len(pictures)), 0, frame_id=np.arange(len(pictures)),
            video=video_of_source[source],
            frame_idx=np.where(pictures["frame"] < 0, frame_of_source[source], pictures["frame"]),
            instance_id_start=ends - pictures["count"], instance_id_end=ends,
        )  # fmt: skip
        instances = resized("instances", len(poses))
        points = resized(POINTS[PREDICTED], len(poses) * joints)
        for start in range(0, len(poses), CHUNK):
            chunk = poses[start : start + CHUNK]
            ids, (x, y, score) = start + np.arange(len(chunk)), chunk["triplets"].reshape(-1, 3).T
            fill(
                instances, start, instance_id=ids, instance_type=PREDICTED,
                frame_id=chunk["picture"], track=tracks[ids], from_predicted=-1,
                score=chunk["score"], point_id_start=ids * joints, point_id_end=(ids + 1) * joints,
            )  # fmt: skip
            fill(points, start * joints, x=x, y=y, score=score, visible=np.isfinite(x))


def _videos(header: Header) -> tuple[list[Any], np.ndarray, np.ndarray]:
    """sleap-io's videos; each source's position among them; and each image's frame number.

    SLEAP takes a list of images as one video, if they all have the same size.
    """
    import sleap_io

    lists: dict[Any, list[int]] = {}
    for number, source in enumerate(header.sources):
        key = source.name if source.is_video else upright_size(Path(source.path))
        lists.setdefault(key, []).append(number)
    videos: list[Any] = []
    rows, frames = np.zeros((2, len(header.sources)), int)
    for numbers in lists.values():
        rows[numbers], frames[numbers] = len(videos), range(len(numbers))
        sources = [header.sources[number] for number in numbers]
        # A stream goes by its name, so that SLEAP does not connect to it.
        paths = [s.name if isinstance(s.path, str) else os.path.abspath(s.path) for s in sources]
        backend: dict[str, Any] = {"filename": paths[0], "grayscale": False}
        backend |= {"bgr": True} if sources[0].is_video else {"filenames": paths}
        filename = paths[0] if sources[0].is_video else paths
        videos.append(sleap_io.Video(filename, backend_metadata=backend, open_backend=False))
    return videos, rows, frames


def _is_ours(path: Path) -> bool:
    """SLEAP drops our mark when it saves the file, so corrected joints and tracks are safe."""
    import_extra("h5py", "formats")
    with suppress(UserError), opened(path) as file:
        return file.attrs.get("written_by") == AUTHOR and not len(file[POINTS[USER]])
    return False


SLP = ResultsFormat(
    "sleap", ".slp", partial(spooling, save=_save), read_results, _is_ours, _require
)
