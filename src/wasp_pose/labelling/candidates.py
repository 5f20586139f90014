"""A bounded sample of the inputs' pictures, and a varied choice among them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wasp_pose.core.console import with_progress
from wasp_pose.formats.predicted import Source
from wasp_pose.media.images import UnreadableImage, grey_thumbnail, read_image
from wasp_pose.media.video import read_frames, stated_frames

THUMBNAIL = 64
SAME_PICTURE = 2  # grey levels, by which compression may change a thumbnail's pixels
LONGER_THAN_STATED = 10  # times. A video's header may count only a part of its frames.


class Candidate(NamedTuple):
    source: Source
    frame: int | None  # None for an image
    thumbnail: np.ndarray


def thumbnail_of(picture: np.ndarray) -> np.ndarray:
    return grey_thumbnail(picture, THUMBNAIL)


def sample(sources: Sequence[Source], most: int, problems: list[str]) -> list[Candidate]:
    """About `most` evenly spaced pictures. Unreadable files are added to `problems`."""
    lengths = [stated_frames(Path(each.path)) if each.is_video else 1 for each in sources]
    step = max(math.ceil(sum(lengths) / most), 1)

    def candidates() -> Iterator[Candidate]:
        passed = 0
        for source, length in zip(sources, lengths, strict=True):
            first, passed = -passed % step, passed + length
            try:
                for frame, picture in _pictures(source, length, first, step):
                    yield Candidate(source, frame, thumbnail_of(picture))
            except UnreadableImage as error:
                problems.append(str(error))

    kept, every = list[Candidate](), 1
    for at, each in enumerate(with_progress(candidates(), "Reading", sum(lengths) // step)):
        kept += [each] * (at % every == 0)
        if len(kept) > 2 * most:  # the headers stated too few frames
            kept, every = kept[::2], 2 * every
    return kept


def _pictures(
    source: Source, length: int, first: int, step: int
) -> Iterable[tuple[int | None, np.ndarray]]:
    path = Path(source.path)
    if not source.is_video:
        return [(None, read_image(path))] if first == 0 else []
    if length and step > 1:  # this spares converting the other frames
        frames = read_frames(path, range(first, LONGER_THAN_STATED * length, step))
    else:
        frames = islice(read_frames(path), 0, None, step)
    return ((frame.number, frame.image) for frame in frames)


class Coverage:
    """How well the pictures that are labelled or chosen stand for each candidate.

    Choosing is greedy k-medoids on the thumbnails. So a common scene and a rare one both get a
    picture before either gets many, and a single odd frame does not come first.
    No array is changed in place, so a shallow copy can try out a choice.
    """

    def __init__(self, candidates: Sequence[Candidate]) -> None:
        self._thumbnails = np.array([each.thumbnail for each in candidates], np.float32)
        self._mean = self._thumbnails.mean(axis=0)
        self._thumbnails -= self._mean  # small numbers keep the distances precise
        self._norms = (self._thumbnails**2).sum(axis=1)
        self._distances = self._squared_distances(self._thumbnails)
        self._gaps = np.full(len(candidates), self._distances.max() + 1)
        self.is_taken = np.zeros(len(candidates), bool)

    def _squared_distances(self, others: np.ndarray) -> np.ndarray:
        products = others @ self._thumbnails.T
        return ((others**2).sum(axis=1)[:, None] + self._norms - 2 * products).clip(0)

    def add(self, thumbnail: np.ndarray) -> None:
        """Count a picture as labelled. Candidates that show the same can no longer be chosen."""
        own = (thumbnail - self._mean).astype(np.float32)
        (distances,) = self._squared_distances(own[None])
        self._gaps = np.minimum(self._gaps, distances)
        near = np.flatnonzero(distances <= SAME_PICTURE**2 * own.size)
        differences = abs(self._thumbnails[near] - own).max(axis=1)
        is_same = np.isin(np.arange(len(distances)), near[differences.round() <= SAME_PICTURE])
        self.is_taken = self.is_taken | is_same

    def take(self, row: int) -> None:
        self.add(self._thumbnails[row] + self._mean)

    def take_varied(self, count: int, among: Sequence[int] | None = None) -> list[int]:
        """Up to `count` candidates, each of which best stands for those that are left."""
        rows, chosen = np.arange(len(self._gaps)) if among is None else np.array(among), list[int]()
        while len(chosen) < count and len(rows := rows[~self.is_taken[rows]]):
            remaining = np.minimum(self._distances[rows], self._gaps).sum(axis=1, dtype=float)
            chosen.append(int(rows[remaining.argmin()]))
            self.take(chosen[-1])
        return chosen
