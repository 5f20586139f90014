"""From crops to poses in the original image. Validation, evaluation and prediction all use this."""

import threading
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import Protocol, TypeVar

import cv2
import numpy as np
import torch
from torch import Tensor

from wasp_pose import bones, heatmaps
from wasp_pose.geometry import heatmap_transform, transform_points
from wasp_pose.inference.shots import Shot
from wasp_pose.models.card import ModelCard
from wasp_pose.models.output import Output
from wasp_pose.poses import Poses

CONFIDENT = 0.2  # joints below this do not count towards a person's score
BATCH_PIXELS = {"cpu": 2**19, "cuda": 2**22}  # small batches stay in a CPU's cache
MAX_WAITING_IMAGES = 32  # for a batch to fill; a caller may be holding their pixels

Key = TypeVar("Key")


class Engine(Protocol):
    device: torch.device

    def __call__(self, crops: np.ndarray, frames: int, state: Tensor | None) -> Output: ...


class Estimator:
    def __init__(self, card: ModelCard, engine: Engine) -> None:
        self.card, self.engine, settings = card, engine, card.model
        self.crop_size = settings.input_size
        self.has_memory = settings.architecture.extra == "lstm"
        self.flip_test = settings.flip_test and card.skeleton.can_mirror
        pixels = self.crop_size[0] * self.crop_size[1] * (1 + self.flip_test)
        self.batch_size = max(BATCH_PIXELS[engine.device.type] // pixels, 1)
        self._turn = threading.Lock()  # a CUDA graph or an OpenVINO request holds one input

    def stream(self, shots: Iterable[Shot]) -> Iterator[Poses]:
        """Poses for the shots, in order, a batch at a time. Memory lasts as long as a clip."""
        for track, clip in groupby(shots, lambda shot: shot.track if self.has_memory else -1):
            state = None
            while batch := list(islice(clip, self.batch_size)):
                if track < 0:
                    poses, _ = self.estimate(batch)
                else:
                    poses, state = self.estimate(batch, len(batch), state)
                yield poses

    def estimate_all(self, shots: Iterable[Shot]) -> Poses:
        return Poses.concatenate([*self.stream(shots)] or [self.nobody()])

    def batched(self, images: Iterable[tuple[Key, list[Shot]]]) -> Iterator[tuple[Key, Poses]]:
        """Each image's poses, from batches that run across images."""
        waiting: list[tuple[Key, list[Shot]]] = []

        def flush() -> Iterator[tuple[Key, Poses]]:
            poses = self.estimate_all(shot for _, shots in waiting for shot in shots)
            for key, shots in waiting:
                yield key, poses[: len(shots)]
                poses = poses[len(shots) :]
            waiting.clear()

        for image in images:
            waiting.append(image)
            people = sum(len(shots) for _, shots in waiting)
            if people >= self.batch_size or len(waiting) == MAX_WAITING_IMAGES:
                yield from flush()
        yield from flush()

    def blank_memory(self) -> Tensor:
        """A video model's state for one person whom it has not seen yet."""
        assert self.card.state_shape is not None
        return torch.zeros(1 + self.flip_test, *self.card.state_shape, device=self.engine.device)

    def nobody(self) -> Poses:
        return Poses.empty(self.card.skeleton, with_3d=self.card.skeleton_length_mm is not None)

    def estimate(
        self, shots: list[Shot], frames: int = 1, state: Tensor | None = None
    ) -> tuple[Poses, Tensor | None]:
        """One batch of `frames` × N shots. A video model's state has a row for each of the N."""
        settings, skeleton = self.card.model, self.card.skeleton
        crops, to_crop, boxes, box_scores, _ = map(np.array, zip(*shots, strict=True))
        maps, depths, state = self._run(crops, frames, state)
        cells, peaks = heatmaps.decode(maps, settings.target_sigma, settings.modulation != "none")
        to_heatmap = heatmap_transform(self.crop_size, settings.heatmap_size) @ to_crop
        points = transform_points(np.linalg.inv(to_heatmap), cells.cpu().numpy())

        keypoints, box_points = np.split(points, [len(skeleton)], axis=1)
        if box_points.size:
            boxes = heatmaps.fit_boxes(box_points)
        confidences = peaks[:, : len(skeleton)].cpu().numpy().clip(0, 1).astype(float)
        confident = confidences > CONFIDENT
        scores = box_scores * (confidences * confident).sum(1) / np.maximum(confident.sum(1), 1)
        joints_3d = None
        if depths is not None and self.card.skeleton_length_mm is not None:
            pixels = depths.cpu().numpy() * self.crop_size[0] / 2 / to_crop[:, :1, 0]
            joints_3d = bones.lift(keypoints, pixels, skeleton, self.card.skeleton_length_mm)
        return Poses(skeleton, keypoints, confidences, scores, boxes, joints_3d), state

    def _run(
        self, crops: np.ndarray, frames: int, state: Tensor | None
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """The flip test: each crop is followed by its mirror image, and the two are averaged."""
        views = 1 + self.flip_test
        if self.flip_test:
            crops = np.stack([view for crop in crops for view in (crop, cv2.flip(crop, 1))])
        with self._turn:
            output = self.engine(crops, frames, None if state is None else state.flatten(0, 1))
        maps, depths, order = output.heatmaps, output.depths, self.card.skeleton.mirror_order
        if self.flip_test:
            maps = (maps[0::2] + heatmaps.mirror(maps[1::2], order)) / 2
            depths = None if depths is None else (depths[0::2] + depths[1::2, order.tolist()]) / 2
        return (
            maps,
            depths,
            None if output.state is None else output.state.unflatten(0, (-1, views)),
        )
