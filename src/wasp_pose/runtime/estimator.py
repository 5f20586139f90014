"""From crops to poses in the original image. Validation, evaluation and prediction all use this."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from wasp_pose.core import bones
from wasp_pose.core.geometry import Size, box_transforms, heatmap_transform, transform_points, warp
from wasp_pose.core.parallel import map_ahead
from wasp_pose.core.poses import Poses
from wasp_pose.runtime import decoding
from wasp_pose.runtime.card import ModelCard
from wasp_pose.runtime.engines import Engine, Maps

CONFIDENT = 0.2  # joints below this do not count towards a subject's score
BATCH_PIXELS, GPU_BATCH_PIXELS = 2**19, 2**22  # small batches stay in a CPU's cache
CROWD = 16  # boxes, whose crops take longer than starting threads does
MAX_WAITING_IMAGES = 32  # for a batch to fill; a caller may be holding their pixels

Key = TypeVar("Key")


class Crop(NamedTuple):
    """One subject, cropped for the network."""

    pixels: np.ndarray  # (height, width, 3) 8-bit RGB
    transform: np.ndarray  # image → crop
    box: np.ndarray
    box_score: float = 1.0
    track: int = -1  # consecutive crops with the same number are one subject's clip


def crop_subjects(image: np.ndarray, boxes: np.ndarray, size: Size) -> list[Crop]:
    """For (N, 5) boxes with scores. A crowd is cropped in threads, or a GPU would wait for it."""
    boxes = boxes.reshape(-1, 5)
    transforms = box_transforms(boxes[:, :4], np.array([image.shape[:2]]), size)
    pixels = (map_ahead if len(boxes) >= CROWD else map)(
        partial(warp, image, crop_size=size), transforms
    )
    return list(map(Crop, pixels, transforms, boxes[:, :4], boxes[:, 4]))


def crop_subject(image: np.ndarray, box: np.ndarray, size: Size) -> Crop:
    return crop_subjects(image, np.append(box, 1), size)[0]


def confident_mean(peaks: np.ndarray) -> np.ndarray:
    """(N,) the mean of the confident ones among (N, K) joint scores; 0 if none is."""
    confident = peaks > CONFIDENT
    return (peaks * confident).sum(axis=1) / np.maximum(confident.sum(axis=1), 1)


class Estimator:
    mirror = staticmethod(decoding.mirror)

    def __init__(self, card: ModelCard, engine: Engine, folder: Path | None = None) -> None:
        self.folder = folder  # of the saved model, if it came from one
        self.card, self.engine, settings = card, engine, card.model
        self.crop_size = settings.input_size
        self.has_memory = engine.state_shape is not None
        self.flip_test = settings.flip_test and card.skeleton.can_mirror
        pixels = self.crop_size[0] * self.crop_size[1] * (1 + self.flip_test)
        self.batch_size = max((GPU_BATCH_PIXELS if engine.on_gpu else BATCH_PIXELS) // pixels, 1)

    def stream(self, crops: Iterable[Crop]) -> Iterator[Poses]:
        """Poses for the crops, in order, a batch at a time. Memory lasts as long as a clip."""
        for track, clip in groupby(crops, lambda crop: crop.track if self.has_memory else -1):
            state = None
            while batch := list(islice(clip, self.batch_size)):
                if track < 0:
                    poses, _ = self.estimate(batch)
                else:
                    poses, state = self.estimate(batch, len(batch), state)
                yield poses

    def estimate_all(self, crops: Iterable[Crop]) -> Poses:
        return Poses.concatenate([*self.stream(crops)] or [self.nobody()])

    def batched(self, images: Iterable[tuple[Key, list[Crop]]]) -> Iterator[tuple[Key, Poses]]:
        """Each image's poses, from batches that run across images."""
        waiting: list[tuple[Key, list[Crop]]] = []

        def flush() -> Iterator[tuple[Key, Poses]]:
            poses = self.estimate_all(crop for _, crops in waiting for crop in crops)
            for key, crops in waiting:
                yield key, poses[: len(crops)]
                poses = poses[len(crops) :]
            waiting.clear()

        for image in images:
            waiting.append(image)
            instances = sum(len(crops) for _, crops in waiting)
            if instances >= self.batch_size or len(waiting) == MAX_WAITING_IMAGES:
                yield from flush()
        yield from flush()

    def blank_memory(self) -> np.ndarray:
        """A video model's state for one subject that it has not seen yet."""
        assert self.engine.state_shape is not None
        return np.zeros((1 + self.flip_test, *self.engine.state_shape), np.float32)

    def nobody(self) -> Poses:
        return Poses.empty(self.card.skeleton, with_3d=self.card.skeleton_length_mm is not None)

    def estimate(
        self, crops: list[Crop], frames: int = 1, state: np.ndarray | None = None
    ) -> tuple[Poses, np.ndarray | None]:
        """One batch of `frames` × N crops. A video model's state has a row for each of the N."""
        settings, skeleton = self.card.model, self.card.skeleton
        pixels, to_crop, boxes, box_scores, _ = map(np.array, zip(*crops, strict=True))
        maps, depths, state = self._run(pixels, frames, state)
        cells, peaks = decoding.decode(maps, settings.target_sigma, settings.modulation != "none")
        to_heatmap = heatmap_transform(self.crop_size, settings.heatmap_size) @ to_crop
        points = transform_points(np.linalg.inv(to_heatmap), cells)

        keypoints, box_points = np.split(points, [len(skeleton)], axis=1)
        if box_points.size:
            boxes = decoding.fit_boxes(box_points)
        confidences = peaks[:, : len(skeleton)].clip(0, 1).astype(float)
        scores = box_scores * confident_mean(confidences)
        joints_3d = None
        if depths is not None and self.card.skeleton_length_mm is not None:
            behind = depths * self.crop_size[0] / 2 / to_crop[:, :1, 0]
            joints_3d = bones.lift(keypoints, behind, skeleton, self.card.skeleton_length_mm)
        return Poses(skeleton, keypoints, confidences, scores, boxes, joints_3d), state

    def _run(self, pixels: np.ndarray, frames: int, state: np.ndarray | None) -> Maps:
        """The flip test: each crop is followed by its mirror image, and the two are averaged."""
        if self.flip_test:
            pixels = np.stack([view for crop in pixels for view in (crop, cv2.flip(crop, 1))])
        if state is not None:
            state = state.reshape(-1, *state.shape[2:])
        maps, depths, state = self.engine(pixels, frames, state)
        if self.flip_test:
            order = self.card.skeleton.mirror_order
            maps = (maps[0::2] + self.mirror(maps[1::2], order)) / 2
            depths = None if depths is None else (depths[0::2] + depths[1::2, order]) / 2
        if state is not None:
            state = state.reshape(-1, 1 + self.flip_test, *state.shape[1:])
        return Maps(maps, depths, state)
