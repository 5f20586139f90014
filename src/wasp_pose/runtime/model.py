"""The Python interface to a trained model."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from wasp_pose.core.errors import UserError
from wasp_pose.core.geometry import whole_image_boxes
from wasp_pose.core.parallel import map_ahead
from wasp_pose.core.poses import Poses
from wasp_pose.media.images import Picture, as_image, images_in
from wasp_pose.media.live import live_source, read_live
from wasp_pose.media.video import Frame, is_video, read_frames
from wasp_pose.runtime.duplicates import distinct_rows
from wasp_pose.runtime.estimator import Crop, Estimator, crop_subjects
from wasp_pose.runtime.finders import Finder
from wasp_pose.runtime.following import track_found
from wasp_pose.runtime.tracking import Tracker, track_poses
from wasp_pose.runtime.watching import Watch, every_nth

FrameBoxes = Mapping[int, ArrayLike]  # by frame number. A frame that is not there has no subject.
BoxFinder = Callable[[np.ndarray], np.ndarray]  # an RGB image → (N, 5) boxes with their scores
Key = TypeVar("Key")


class PoseModel:
    """A trained model, as `wasp_pose.load` returns it.

    Attributes:
        skeleton: The names and links of the joints that it predicts.
        card: Its description, from `model.json`.
    """

    def __init__(
        self,
        estimator: Estimator,
        load_detector: Callable[[], BoxFinder] | None = None,
        reopen: Callable[[], "PoseModel"] | None = None,
    ) -> None:
        self.estimator, self.card = estimator, estimator.card
        self.skeleton = estimator.card.skeleton
        self._load_detector, self.reopen = load_detector, reopen

    def __reduce__(self) -> tuple[Any, ...]:
        return self.reopen, ()  # engines cannot be copied, so a copy opens the files again

    @cached_property
    def detector(self) -> BoxFinder | None:
        """Loaded when it is first needed. None for a model that takes the whole image."""
        return None if self._load_detector is None else self._load_detector()

    def predict(self, image: Picture, boxes: ArrayLike | None = None) -> Poses:
        """Find the poses in one image.

        Args:
            image: A file, a Pillow image, or an array of 8-bit RGB values.
            boxes: A row for each subject: left, top, width and height in pixels, and perhaps a
                score. Without them, a single-pass model finds the subjects itself. A crop model
                uses its detector, or the whole image if it has none.

        Returns:
            The poses, in the order of the boxes, or else with the best score first. Where several
            boxes give the same pose, only the one with the best score is kept.

        Example:
            >>> poses = model.predict("photo.jpg", boxes=[[10, 5, 70, 85]])
            >>> x, y = poses.keypoints[0, 0]  # of the first subject's first joint
        """
        if isinstance(image, list) or (
            isinstance(image, str | Path)
            and (live_source(image) or os.path.isdir(image) or is_video(Path(image)))
        ):
            raise UserError("`predict` takes one image. Use `predict_many`, or `track` for video.")
        ((_, poses),) = self.estimate([(None, as_image(image), boxes)])
        return poses

    def predict_many(
        self,
        images: str | Path | Iterable[Picture],
        boxes: Iterable[ArrayLike | None] | None = None,
    ) -> Iterator[Poses]:
        """Find the poses in many images. They share batches, which is faster than `predict`.

        Args:
            images: A folder, or a sequence of what `predict` takes.
            boxes: The boxes of each image, as `predict` takes them.

        Returns:
            An iterator over each image's poses. In a folder, frame2 comes before frame10.

        Example:
            >>> counts = [len(poses) for poses in model.predict_many("photos")]
        """
        sources = _sequence(images)
        # A caller's array may be a buffer that the next image overwrites, and we read ahead.
        copies = (s.copy() if isinstance(s, np.ndarray) else s for s in sources)
        decoded = map_ahead(as_image, copies)
        given = ((i, None) for i in decoded) if boxes is None else zip(decoded, boxes, strict=True)
        for _, poses in self.estimate((None, *pair) for pair in given):
            yield poses

    def track(
        self,
        video: int | str | Path | Iterable[Picture],
        boxes: FrameBoxes | None = None,
        smooth: bool = True,
        detect_every: int | None = None,
        fps: float = 30,
        subjects: int | None = None,
    ) -> Iterator[Poses]:
        """Follow the subjects through a video.

        Args:
            video: A video file, a camera's number, the URL of an RTSP or HTTP stream, a folder of
                frames, or a sequence of images. If the model is slower than a camera or a stream,
                frames are dropped.
            boxes: The boxes of each frame, by its number. Other frames then have no poses.
            smooth: Whether to smooth each joint over time.
            detect_every: Search the whole picture on every Nth frame, and in between only follow
                the known subjects. By default that is twice a second, and sooner where a subject
                may have come or gone. On a GPU it is every frame.
            fps: The frame rate of a folder or a sequence. The other sources have their own times.
            subjects: How many subjects there are, if you know. There are then never more tracks,
                and one that was hidden for long gets its old id back.

        Returns:
            An iterator over each frame's poses, with their `track_ids`, `frame` and `time`.

        Example:
            >>> for poses in model.track("clip.mp4"):
            ...     print(poses.time, poses.track_ids)
        """
        frames: Iterator[Frame]
        is_live = True  # a caller's sequence may be a camera's, so it is not read ahead
        if source := live_source(video):
            frames = read_live(source)
        elif isinstance(video, str | Path) and os.path.isdir(video):
            images = enumerate(map_ahead(as_image, _sequence(video)))
            frames, is_live = (Frame(n, n / fps, image) for n, image in images), False
        elif isinstance(video, str | Path):
            frames, is_live = read_frames(Path(video)), False
        else:
            assert not isinstance(video, int)
            frames = (Frame(n, n / fps, as_image(i)) for n, i in enumerate(_sequence(video)))
        followed = self.follow(frames, boxes, smooth, detect_every, is_live, subjects)
        return (poses for _, poses in followed)

    def follow(
        self,
        frames: Iterable[Frame],
        boxes: FrameBoxes | None,
        smooth: bool,
        detect_every: int | None,
        live: bool = False,
        subjects: int | None = None,
    ) -> Iterator[tuple[Frame, Poses]]:
        """As `track`, for frames that are decoded already. Each comes back with its poses."""
        require_detect_every(detect_every, has_boxes=boxes is not None)
        require_subjects(subjects)
        tracker = Tracker(subjects)
        if finder := self._finder_for(boxes):
            return track_found(finder, tracker, frames, smooth, detect_every, live)

        def find(frame: Frame) -> np.ndarray:
            given = None if boxes is None else boxes.get(frame.number, [])
            return self.boxes_in(frame.image, given)

        needs_boxes: Callable[[Frame], bool] | None = None
        if boxes is None and self.detector and detect_every != 1:
            if detect_every:
                needs_boxes = every_nth(detect_every)
            elif getattr(self.detector, "is_slow", False):  # a user's function sees every frame
                needs_boxes = Watch(tracker)
        return track_poses(self.estimator, tracker, frames, find, needs_boxes, smooth, live)

    def boxes_in(self, image: np.ndarray, given: ArrayLike | None = None) -> np.ndarray:
        """(N, 5) boxes with scores: those given, the detector's, or the whole image."""
        if given is None and self.detector:
            return checked_boxes(self.detector(image))
        return checked_boxes(
            whole_image_boxes(np.array(image.shape[:2])) if given is None else given
        )

    def crops(self, image: np.ndarray, boxes: ArrayLike | None = None) -> list[Crop]:
        """The network's input for each of `boxes_in(image, boxes)`."""
        return crop_subjects(image, self.boxes_in(image, boxes), self.estimator.crop_size)

    def estimate(
        self, images: Iterable[tuple[Key, np.ndarray, ArrayLike | None]]
    ) -> Iterator[tuple[Key, Poses]]:
        """The poses of each image, from its boxes if it has any. Keys pass through unchanged."""
        for finder, run in groupby(images, lambda each: self._finder_for(each[2])):
            if finder:
                yield from finder.side_by_side(partial(_found, finder), run)
                continue
            cropped = ((key, self.crops(image, boxes)) for key, image, boxes in run)
            for (key, crops), poses in self.estimator.batched((each, each[1]) for each in cropped):
                yield key, poses[distinct_rows(poses, crops)]

    def _finder_for(self, boxes: object) -> Finder | None:
        """The estimator, if it is to look for the subjects itself."""
        is_left_alone = boxes is None and self._load_detector is None
        return self.estimator if is_left_alone and isinstance(self.estimator, Finder) else None


def _found(finder: Finder, job: tuple[Key, np.ndarray, object]) -> tuple[Key, Poses]:
    return job[0], finder.find(job[1])


def require_subjects(subjects: int | None) -> None:
    if subjects is not None and subjects < 1:
        raise UserError(
            "--subjects is the number of subjects in the video, so it must be 1 or more."
        )


def require_detect_every(detect_every: int | None, has_boxes: bool) -> None:
    if detect_every is None:
        return
    if detect_every < 1:
        raise UserError("--detect-every counts frames, so it must be 1 or more.")
    if detect_every > 1 and has_boxes:
        raise UserError(
            "--detect-every says how often the detector runs, and with --boxes it does not run. "
            "Leave out one of the two."
        )


def _sequence(images: str | Path | Iterable[Picture]) -> Iterable[Picture]:
    if isinstance(images, np.ndarray) and images.ndim < 4:
        raise UserError("This takes a sequence of images, and the array is one. Use `predict`.")
    return images_in(Path(images)) if isinstance(images, str | Path) else images


def checked_boxes(boxes: ArrayLike) -> np.ndarray:
    with suppress(TypeError, ValueError):
        rows = np.atleast_2d(np.asarray(boxes, float)) if np.size(boxes) else np.zeros((0, 4))
        if rows.shape[1:] in ((4,), (5,)) and np.isfinite(rows).all() and (rows[:, 2:4] >= 0).all():
            return np.column_stack([rows, np.ones(len(rows))])[:, :5]
    raise UserError("Each box must be left, top, width and height in pixels, and perhaps a score.")
