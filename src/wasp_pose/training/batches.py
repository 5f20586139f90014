"""Training batches. Each is a pure function of the seed and the step, whatever the worker count."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from wasp_pose.core import bones
from wasp_pose.core.geometry import transform_points
from wasp_pose.core.settings.run import RunSettings, TrainSettings
from wasp_pose.data.augment import Draws, augmented_transforms, recoloured
from wasp_pose.data.shards import Prepared
from wasp_pose.runtime.card import ModelCard
from wasp_pose.tasks.build import task_class


class Batch(NamedTuple):
    """Every tensor starts with (frames, samples). Pictures have one frame."""

    crops: Tensor  # (T, N, height, width, 3) 8-bit RGB
    targets: list[Tensor]  # as the task made them

    def split(self, count: int, is_mixed: bool) -> list["Batch"]:
        return [
            Batch(self.crops[:, part], [tensor[:, part] for tensor in self.targets])
            for part in _parts(self.crops.shape[1], count, is_mixed)
        ]


def _parts(samples: int, count: int, is_mixed: bool) -> list[slice]:
    """How `count` workers or passes share a batch.

    A mixed batch lists one data set after another. It is dealt out in turn, so that BatchNorm sees
    the same mix in every part.
    """
    if is_mixed:
        return [slice(first, None, count) for first in range(count)]
    ends = np.cumsum([0, *map(len, np.array_split(range(samples), count))]).tolist()
    return [slice(start, end) for start, end in pairwise(ends)]


class SampleOrder:
    """Endless shuffled passes over pools of samples, each filling a fixed part of a batch."""

    def __init__(self, sizes: list[int], train: TrainSettings) -> None:
        self.sizes, self.seed = sizes if train.mix else [sum(sizes)], train.seed
        self.parts = train.batch_parts

    def samples(self, step: int) -> np.ndarray:
        chosen, offset = [], 0
        for pool, (size, part) in enumerate(zip(self.sizes, self.parts, strict=True)):
            for position in range(step * part, (step + 1) * part):
                repeat, place = divmod(position, size)
                chosen.append(offset + _shuffled(self.seed, pool, repeat, size)[place])
            offset += size
        return np.array(chosen)


@lru_cache(maxsize=16)
def _shuffled(seed: int, pool: int, repeat: int, size: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, pool, repeat]).permutation(size)


class Batches(Dataset[Batch]):
    def __init__(
        self,
        settings: RunSettings,
        card: ModelCard,
        datasets: Sequence[Prepared],
        rank: int = 0,
        workers: int = 1,
    ) -> None:
        self.settings, self.card, self.datasets, train = settings, card, datasets, settings.train
        self.task = task_class(card.model)(card, train)
        self.frames = self.task.frames
        self.is_mixed = len(train.batch_parts) > 1
        own = _parts(train.batch_size, workers, self.is_mixed)[rank]
        self.share = np.arange(train.batch_size)[own]
        clips = [
            _clips(prepared, source.splits, self.frames)
            for prepared, source in zip(datasets, card.data, strict=True)
        ]
        sizes = [len(each) for each in clips]
        self.clips, self.sources = np.concatenate(clips), np.repeat(np.arange(len(sizes)), sizes)
        self.order = SampleOrder(sizes, train)
        # An epoch shows as many frames as the first pool holds.
        self.steps_per_epoch = math.ceil(self.order.sizes[0] / (self.order.parts[0] * self.frames))
        if train.samples_per_epoch:
            self.steps_per_epoch = math.ceil(train.samples_per_epoch / train.batch_size)
        self.threads: ThreadPoolExecutor | None = None

    def __getitem__(self, step: int) -> Batch:
        train, size, skeleton = self.settings.train, self.card.model.input_size, self.card.skeleton
        rng = np.random.default_rng([train.seed, 1, step])
        draws = Draws.sample(self.settings.augment, train.batch_size, rng, skeleton.can_mirror)
        samples = self.order.samples(step)[self.share]
        # Frames first: the frames of a clip share their draws.
        rows, sources = self.clips[samples].T.ravel(), np.tile(self.sources[samples], self.frames)
        draws = draws[np.tile(self.share, self.frames)]

        transforms = np.empty((len(rows), 3, 3))
        joints = np.empty((len(rows), len(skeleton), 3))
        labelled = np.empty(joints.shape[:2], bool)
        for source in np.unique(sources):
            own = sources == source
            transforms[own], joints[own], labelled[own] = self._place(source, rows[own], draws[own])
        for column in (joints, labelled):
            column[draws.mirrored] = column[draws.mirrored][:, skeleton.mirror_order]

        crops = np.empty((len(rows), *size, 3), np.uint8)

        def cut(position: int) -> None:
            prepared = self.datasets[sources[position]]
            crop = prepared.crop(rows[position], transforms[position], size)
            seed = [train.seed, 2, step, self.share[position % len(self.share)]]
            crops[position] = recoloured(crop, self.settings.augment, seed)

        list((self.threads.map if self.threads else map)(cut, range(len(rows))))

        arrays = crops, *self.task.targets(joints, labelled)
        pixels, *targets = (torch.from_numpy(a).unflatten(0, (self.frames, -1)) for a in arrays)
        return Batch(pixels, targets)

    def _place(self, source: int, rows: np.ndarray, draws: Draws) -> tuple[np.ndarray, ...]:
        """Transforms, and the model's joints in crop pixels with their mask, for one data set."""
        prepared = self.datasets[source]
        data, instances = prepared.annotations, prepared.annotations.instances[rows]
        transforms = augmented_transforms(
            draws, instances.boxes, data.images.sizes[instances.images], instances.keypoints,
            instances.labelled, data.skeleton, self.card.model.input_size,
            prepared.settings.context,
        )  # fmt: skip
        keypoints = transform_points(transforms, instances.keypoints)
        depths = np.full(instances.visibility.shape, np.nan)
        if instances.joints_3d is not None:
            depths = bones.pixel_depths(keypoints, instances.joints_3d, data.skeleton)
        order = data.skeleton.find(*self.card.skeleton.joints)
        joints = np.dstack([keypoints, depths])[:, order]
        return transforms, joints, instances.labelled[:, order] & (order >= 0)

    def load(self, steps: range, device: torch.device, cores: int) -> Iterator[Batch]:
        """On a CPU, loading and the network take turns on all cores. Processes feed a GPU."""
        if device.type == "cpu":
            with ThreadPoolExecutor(cores) as self.threads:
                yield from map(self.__getitem__, steps)
            self.threads = None
            return
        for batch in DataLoader(
            self, batch_size=None, sampler=steps, num_workers=max(cores - 1, 1), pin_memory=True,
            worker_init_fn=_one_thread,
        ):  # fmt: skip
            targets = [tensor.to(device, non_blocking=True) for tensor in batch.targets]
            yield Batch(batch.crops.to(device, non_blocking=True), targets)


def _one_thread(_: int) -> None:
    cv2.setNumThreads(0)


def _clips(prepared: Prepared, splits: tuple[str, ...], frames: int) -> np.ndarray:
    """(S, frames) rows of the clip that starts at each row. A short clip repeats its last frame."""
    rows = prepared.training_rows(*splits)
    if frames > 1:  # where a frame has several subjects, their rows take turns
        rows = rows[np.argsort(prepared.annotations.instances.tracks[rows], kind="stable")]
    tracks = prepared.annotations.instances.tracks[rows]
    starts = np.flatnonzero((np.diff(tracks, prepend=-2) != 0) | (tracks < 0))
    lengths = np.diff(starts, append=len(rows))
    first, last = np.repeat(starts, lengths), np.repeat(starts + lengths - 1, lengths)
    begin = np.maximum(np.minimum(np.arange(len(rows)), last - frames + 1), first)
    return rows[np.minimum(begin[:, None] + np.arange(frames), last[:, None])]
