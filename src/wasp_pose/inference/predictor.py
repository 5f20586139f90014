"""The Python interface to a trained model."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from wasp_pose.data.images import as_image
from wasp_pose.data.video import read_frames
from wasp_pose.errors import UserError
from wasp_pose.geometry import whole_image_boxes
from wasp_pose.hardware import best_device
from wasp_pose.inference.engine import TorchEngine
from wasp_pose.inference.estimator import Estimator, Shot, shoot
from wasp_pose.models.saved import load_network
from wasp_pose.poses import Poses

Source = str | Path | np.ndarray
Key = TypeVar("Key")


class PoseModel:
    def __init__(self, estimator: Estimator) -> None:
        self.estimator, self.card, self.skeleton = (
            estimator,
            estimator.card,
            estimator.card.skeleton,
        )

    @classmethod
    def open(cls, folder: Path, precision: str = "auto") -> Self:
        network = load_network(folder)
        return cls(Estimator(network.card, TorchEngine(network, best_device(), precision)))

    def predict(self, image: Source, boxes: ArrayLike | None = None) -> Poses:
        """The people in an image file or an RGB array.

        `boxes` has a row for each person: left, top, width, height, and perhaps a score.
        Without it, the whole image is one person's box.
        """
        return self.estimator.estimate_all(self.shots(as_image(image), boxes))

    def track(self, frames: str | Path | Iterable[Source]) -> Iterator[Poses]:
        """One person through a video file or a sequence of images, a frame at a time."""
        if isinstance(frames, str | Path):
            frames = (frame.image for frame in read_frames(Path(frames)))
        state = None
        for frame in frames:
            poses, state = self.estimator.estimate(self.shots(as_image(frame)), state=state)
            yield replace(poses, track_ids=np.zeros(1, int))

    def shots(self, image: np.ndarray, boxes: ArrayLike | None = None) -> list[Shot]:
        rows = whole_image_boxes(np.array([image.shape[:2]])) if boxes is None else _checked(boxes)
        return [shoot(image, row[:4], self.estimator.crop_size, *row[4:]) for row in rows]

    def batched(self, images: Iterable[tuple[Key, list[Shot]]]) -> Iterator[tuple[Key, Poses]]:
        """Each image's poses, from batches that run across images."""
        waiting: list[tuple[Key, list[Shot]]] = []

        def flush() -> Iterator[tuple[Key, Poses]]:
            poses = self.estimator.estimate_all(shot for _, shots in waiting for shot in shots)
            for key, shots in waiting:
                yield key, poses[: len(shots)]
                poses = poses[len(shots) :]
            waiting.clear()

        for image in images:
            waiting.append(image)
            if sum(max(len(shots), 1) for _, shots in waiting) >= self.estimator.batch_size:
                yield from flush()
        yield from flush()


def _checked(boxes: ArrayLike) -> np.ndarray:
    with suppress(TypeError, ValueError):
        rows = np.atleast_2d(np.asarray(boxes, float)) if np.size(boxes) else np.zeros((0, 4))
        if rows.shape[1:] in ((4,), (5,)) and np.isfinite(rows).all() and (rows[:, 2:4] >= 0).all():
            return rows
    raise UserError("Each box must be left, top, width and height in pixels, and perhaps a score.")
