"""The Python interface to a trained model."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wasp_pose.core.errors import UserError
from wasp_pose.core.geometry import whole_image_boxes
from wasp_pose.core.parallel import map_ahead
from wasp_pose.core.poses import Poses
from wasp_pose.media.images import Picture, as_image, images_in
from wasp_pose.media.video import Frame, is_video, read_frames
from wasp_pose.runtime.estimator import Crop, Estimator, crop_subject
from wasp_pose.runtime.following import follow

FrameBoxes = Mapping[int, ArrayLike]  # by frame number; a frame that is not there has nobody
BoxFinder = Callable[[np.ndarray], np.ndarray]  # an RGB image → (N, 5) boxes with their scores


class PoseModel:
    """A trained model, as `wasp_pose.load` returns it."""

    def __init__(
        self,
        estimator: Estimator,
        load_detector: Callable[[], BoxFinder] | None = None,
        reopen: Callable[[], "PoseModel"] | None = None,
    ) -> None:
        self.estimator, self.card = estimator, estimator.card
        self.skeleton = estimator.card.skeleton
        self._load_detector, self._reopen = load_detector, reopen

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reopen, ()  # engines cannot be copied, so a copy opens the files again

    @cached_property
    def detector(self) -> BoxFinder | None:
        """Loaded when it is first needed. None for a model that takes the whole image."""
        return None if self._load_detector is None else self._load_detector()

    def predict(self, image: Picture, boxes: ArrayLike | None = None) -> Poses:
        """The people in an image file or an RGB array.

        `boxes` has a row for each person: left, top, width, height, and perhaps a score.
        Without it, they come from the detector, or else the whole image is one person's box.
        """
        if isinstance(image, list) or (
            isinstance(image, str | Path) and (os.path.isdir(image) or is_video(Path(image)))
        ):
            raise UserError("`predict` takes one image. Use `predict_many`, or `track` for video.")
        return self.estimator.estimate_all(self.crops(as_image(image), boxes))

    def predict_many(
        self,
        images: str | Path | Iterable[Picture],
        boxes: Iterable[ArrayLike | None] | None = None,
    ) -> Iterator[Poses]:
        """The people in each image of a sequence or a folder, from batches across images."""
        sources = _sequence(images)
        # A caller's array may be a buffer that the next image overwrites, and we read ahead.
        copies = (s.copy() if isinstance(s, np.ndarray) else s for s in sources)
        decoded = map_ahead(as_image, copies)
        given = ((i, None) for i in decoded) if boxes is None else zip(decoded, boxes, strict=True)
        for _, poses in self.estimator.batched((None, self.crops(*pair)) for pair in given):
            yield poses

    def track(
        self,
        video: str | Path | Iterable[Picture],
        boxes: FrameBoxes | None = None,
        smooth: bool = True,
        detect_every: int = 1,
        fps: float = 30,
    ) -> Iterator[Poses]:
        """Each frame's people, with track ids. `fps` times a folder or a sequence of images."""
        if isinstance(video, str | Path) and not os.path.isdir(video):
            results = self.follow(read_frames(Path(video)), boxes, smooth, detect_every)
        else:
            frames = (
                Frame(n, n / fps, as_image(image)) for n, image in enumerate(_sequence(video))
            )
            results = self.follow(frames, boxes, smooth, detect_every, live=True)
        return (poses for _, poses in results)

    def follow(
        self,
        frames: Iterable[Frame],
        boxes: FrameBoxes | None,
        smooth: bool,
        detect_every: int,
        live: bool = False,
    ) -> Iterator[tuple[Frame, Poses]]:
        if detect_every < 1:
            raise UserError("detect_every counts frames, so it must be 1 or more.")

        def find(frame: Frame) -> np.ndarray:
            return self.boxes_in(
                frame.image, None if boxes is None else boxes.get(frame.number, [])
            )

        every = detect_every if boxes is None and self.detector else 1
        return follow(self.estimator, frames, find, every, smooth, live)

    def boxes_in(self, image: np.ndarray, given: ArrayLike | None = None) -> np.ndarray:
        """(N, 5) boxes with scores."""
        if given is None and self.detector:
            return self.detector(image)
        return _checked(whole_image_boxes(np.array(image.shape[:2])) if given is None else given)

    def crops(self, image: np.ndarray, boxes: ArrayLike | None = None) -> list[Crop]:
        size = self.estimator.crop_size
        return [crop_subject(image, row[:4], size, row[4]) for row in self.boxes_in(image, boxes)]


def _sequence(images: str | Path | Iterable[Picture]) -> Iterable[Picture]:
    if isinstance(images, np.ndarray) and images.ndim < 4:
        raise UserError("This takes a sequence of images, and the array is one. Use `predict`.")
    return images_in(Path(images)) if isinstance(images, str | Path) else images


def _checked(boxes: ArrayLike) -> np.ndarray:
    with suppress(TypeError, ValueError):
        rows = np.atleast_2d(np.asarray(boxes, float)) if np.size(boxes) else np.zeros((0, 4))
        if rows.shape[1:] in ((4,), (5,)) and np.isfinite(rows).all() and (rows[:, 2:4] >= 0).all():
            return np.column_stack([rows, np.ones(len(rows))])[:, :5]
    raise UserError("Each box must be left, top, width and height in pixels, and perhaps a score.")
