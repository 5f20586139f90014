"""Video for a model that finds its own subjects. Most frames are searched only around them."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from wasp_pose.core.poses import Poses
from wasp_pose.media.video import Frame
from wasp_pose.runtime.finders import Finder, SinglePass
from wasp_pose.runtime.tracking import Tracker, with_tracks

SEARCH_SECONDS = 0.5  # between searches of the whole picture, and so the longest a newcomer waits
ALL_PRESENT_SECONDS = 2.0  # the same, while all of a stated number of subjects are tracked
SURE = 0.5  # the score of a subject that settles the video's zoom
HABIT = 3  # frames in a row that were searched whole, after which the next are searched in advance
SCORE_DROP = 0.75  # a subject is in doubt if it keeps less than this share of its last score


def track_found(
    finder: Finder,
    tracker: Tracker,
    frames: Iterable[Frame],
    smooth: bool,
    search_every: int | None = None,
    live: bool = True,
) -> Iterator[tuple[Frame, Poses]]:
    """Each frame with its poses. A `live` frame is answered before the next is read."""
    search = VideoSearch(finder, tracker, search_every) if isinstance(finder, SinglePass) else None

    def in_advance(frame: Frame) -> tuple[Frame, Poses | None]:
        if search is None:
            return frame, finder.find(frame.image)
        return frame, None if live else search.in_advance(frame.image)

    for frame, early in (map if live else finder.side_by_side)(in_advance, frames):
        found = search.find(frame, early) if search else early
        assert found is not None
        poses = found[tracker.likeliest(found.scores)]
        yield frame, with_tracks(poses, tracker.match_poses(poses, frame.time), frame, smooth)


class VideoSearch:
    """Chooses for each frame between windows around the tracks and the whole picture."""

    def __init__(self, finder: SinglePass, tracker: Tracker, every: int | None) -> None:
        self.finder, self.tracker = finder, tracker
        self.every = every or (1 if finder.engine.on_gpu else None)  # frames; None goes by time
        self.settled_zooms: dict[tuple[int, ...], float] = {}  # by the frames' shape
        self.searched_at, self.frames_since_search = -math.inf, 0
        self.searches_in_a_row = 0

    def in_advance(self, image: np.ndarray) -> Poses | None:
        """The poses in a later frame's whole picture, if `find` is likely to need them."""
        is_likely = self.searches_in_a_row >= HABIT and image.shape in self.settled_zooms
        return self._whole_picture(image) if is_likely else None

    def find(self, frame: Frame, early: Poses | None) -> Poses:
        """`early` is what `in_advance` gave. It saves time, and never changes the answer."""
        self.frames_since_search += 1
        found = None if self._is_search_due(frame.time) else self._around_tracks(frame)
        if found is not None:
            self.searches_in_a_row = 0
            return self.finder.refined(frame.image, found)
        self.searched_at, self.frames_since_search = frame.time, 0
        self.searches_in_a_row += 1
        return self._whole_picture(frame.image) if early is None else early

    def _is_search_due(self, time: float) -> bool:
        tracker, waited = self.tracker, time - self.searched_at
        if len(tracker.present) < (tracker.subjects or 1):
            return True
        if tracker.wants_search(self.searched_at, time):
            return True
        if self.every:
            return self.frames_since_search >= self.every
        return waited >= (ALL_PRESENT_SECONDS if tracker.subjects else SEARCH_SECONDS)

    def _around_tracks(self, frame: Frame) -> Poses | None:
        """None unless the windows show every tracked subject, about as surely as before."""
        if (zoom := self.settled_zooms.get(frame.image.shape)) is None:
            return None
        expected = np.array([track.box_at(frame.time)[:4] for track in self.tracker.tracks])
        found = self.finder.search_around(frame.image, zoom, expected)
        before = np.sort([track.box[4] for track in self.tracker.present])[::-1]
        if found is None or len(found) < len(before):
            return None
        return found if (found.scores[: len(before)] >= SCORE_DROP * before).all() else None

    def _whole_picture(self, image: np.ndarray) -> Poses:
        settled = self.settled_zooms.get(image.shape)
        zooms = [settled] if settled else self.finder.zooms_for(image)
        zoom, found = self.finder.search(image, zooms)
        if len(zooms) == 1 or found.scores.max(initial=0) > SURE:
            self.settled_zooms[image.shape] = zoom
        return self.finder.refined(image, found)
