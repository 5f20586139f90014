"""Which unlabelled pictures and frames a student may learn from.

Labelled pictures are recognised by their pixels, because a frame that a labelling tool took from
a video has another name than the video, and is compressed again. Numbered pictures are also
matched by name, because the labelled ones may have been moved out from among them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from wasp_pose.core.console import tell, with_progress
from wasp_pose.core.parallel import map_ahead
from wasp_pose.data.annotations import Annotations, count_note
from wasp_pose.data.recordings import numbered_series, picture_name
from wasp_pose.evaluation.whole_pictures import pictures_of
from wasp_pose.media.images import UnreadableImage, grey_thumbnail, read_image
from wasp_pose.media.video import is_video, read_frames

THUMBNAIL = 32
SAME = 8  # grey levels. No cell of a thumbnail moves further when a picture is compressed again.
NEIGHBOUR_SECONDS = 2.0
SECONDS_APART = 0.2  # of the frames that are taken from a video; closer ones add little
SERIES_FPS = 30  # numbered pictures are taken for frames at this rate

Marks = list[tuple[float, bool]]  # each labelled frame's time, and whether it is held out


class Candidate(NamedTuple):
    path: Path
    frame: int  # -1 for a picture
    recording: str
    time: float  # seconds
    is_labelled: bool  # as a training picture
    is_held_out: bool


def choose_candidates(paths: Sequence[Path], data: Annotations, count: int) -> list[Candidate]:
    """At most `count`, spread evenly, and none that could flatter a score on `data`."""
    recordings = defaultdict(list)
    for each in _compared(paths, data):
        recordings[each.recording].append(each)
    chosen, withheld, series = [], [], _labelled_series(data)
    for frames in recordings.values():
        taken = -np.inf
        for each, is_near in zip(frames, _withheld(frames, series), strict=True):
            if is_near:
                withheld.append(each.path.name)
            elif not each.is_labelled and (each.frame < 0 or each.time >= taken + SECONDS_APART):
                chosen.append(each)
                taken = each.time
    for note in count_note("Left out held-out pictures and their neighbours", withheld):
        tell(note)
    return [
        chosen[at] for at in np.linspace(0, len(chosen) - 1, min(count, len(chosen)), dtype=int)
    ]


def _near_held_out(times: np.ndarray, marks: Marks) -> np.ndarray:
    """(N,) whether each time in a recording is near a held-out frame, or in a stretch of those.

    A recording with held-out frames and no training frames is held out whole.
    """
    held_out = np.sort([time for time, is_held_out in marks if is_held_out])
    if not len(held_out):
        return np.zeros(len(times), bool)
    is_whole = len(held_out) == len(marks)
    marked, kinds = np.transpose(sorted(marks))
    is_between = np.interp(times, marked, kinds, left=is_whole, right=is_whole) == 1
    first = np.searchsorted(held_out, times - NEIGHBOUR_SECONDS)
    last = np.searchsorted(held_out, times + NEIGHBOUR_SECONDS, side="right")
    return np.asarray(is_between | (first < last))


def _labelled_series(data: Annotations) -> dict[str, dict[str, Marks]]:
    """The labelled pictures of each numbered series, by its name and then by its folder's."""
    found: dict[str, dict[str, Marks]] = defaultdict(lambda: defaultdict(list))
    images = data.images[data.labelled_images(*data.splits)]
    for file, split in zip(images.files, images.splits, strict=True):
        series, number = numbered_series(picture_name(file))
        path = PurePosixPath(series)
        found[path.name][path.parent.name].append((number / SERIES_FPS, split != "train"))
    return {name: folders for name, folders in found.items() if "#" in name}


def _withheld(frames: list[Candidate], series: dict[str, dict[str, Marks]]) -> np.ndarray:
    """For one recording. Unless its folder's name tells, it may be any series of its name."""
    path, times = PurePosixPath(frames[0].recording), np.array([each.time for each in frames])
    seen = [(f.time, f.is_held_out) for f in frames if f.is_labelled or f.is_held_out]
    folders = series.get(path.name, {})
    named = [folders[path.parent.name]] if path.parent.name in folders else folders.values()
    # Another picture under a labelled picture's number shows that this is another series.
    unknown = {f.time for f in frames if not (f.is_labelled or f.is_held_out)}
    same = [marks for marks in named if unknown.isdisjoint(time for time, _ in marks)]
    return np.any([_near_held_out(times, marks) for marks in (seen, *same)], axis=0)


class Thumbnails:
    """Of the labelled pictures in some splits."""

    def __init__(self, data: Annotations, *splits: str) -> None:
        pictures = pictures_of(data, data.labelled_images(*splits))
        self.rows = np.reshape([*map(_thumbnail, pictures)], (-1, THUMBNAIL**2))
        self.squares = (self.rows**2).sum(axis=1)

    def __contains__(self, thumbnail: np.ndarray) -> bool:
        nearest = np.argsort(self.squares - 2 * self.rows @ thumbnail)[:1]
        return bool((abs(self.rows[nearest] - thumbnail).max(axis=1) <= SAME).any())


def _compared(paths: Sequence[Path], data: Annotations) -> Iterator[Candidate]:
    """Every picture and frame that can be read."""
    training = Thumbnails(data, "train")
    held_out = Thumbnails(data, *(split for split in data.splits if split != "train"))

    def compare(path: Path) -> list[Candidate]:
        def candidate(frame: int, recording: str, time: float, image: np.ndarray) -> Candidate:
            small = _thumbnail(image)
            return Candidate(path, frame, recording, time, small in training, small in held_out)

        try:
            if is_video(path):
                return [candidate(f.number, str(path), f.time, f.image) for f in read_frames(path)]
            series, number = numbered_series(path.as_posix())
            return [candidate(-1, series, number / SERIES_FPS, read_image(path))]
        except UnreadableImage as error:
            tell(f"Skipped a file: {error}")
            return []

    for frames in with_progress(map_ahead(compare, paths), "Reading", len(paths)):
        yield from frames


def _thumbnail(image: np.ndarray) -> np.ndarray:
    small = grey_thumbnail(image, THUMBNAIL).astype(np.float32)
    return small - small.mean()
