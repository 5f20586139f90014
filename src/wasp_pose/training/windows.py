"""Training batches for a single-pass model: windows of whole pictures, with all who are in them."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch.utils.data import get_worker_info

from wasp_pose.core.geometry import (
    Size,
    box_centres,
    crop_transforms,
    enclosing_boxes,
    transform_points,
    warp,
)
from wasp_pose.core.poses import rows_by_value
from wasp_pose.core.settings.run import RunSettings
from wasp_pose.data.augment import Draws, bent, recoloured
from wasp_pose.data.framing import grows_with_picture, usual_sizes
from wasp_pose.data.shards import Prepared
from wasp_pose.runtime.card import ModelCard
from wasp_pose.tasks.single_pass import SinglePassTask
from wasp_pose.training.batches import Batch, Batches

ANYWHERE = 0.2  # the share of windows that fall anywhere in any picture, and not near a subject
OFF_CENTRE = 0.35  # how far the others' subject may lie from the middle, in window sides
PLACES = 48  # for the subjects of one window; a GPU needs the same shapes at every step
MARGIN = 0.3  # around the labelled joints, in subject sizes, where an unlabelled one may lie
MOVED = 0.05  # of its size. A subject that moved less since the last picture repeats itself.
LEAST_NOVELTY = 0.1
DECODED_BYTES = 2**29  # of one data set's pictures, that a worker's loaders keep between them
CORNERS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])


def batches_for(
    settings: RunSettings, card: ModelCard, datasets: Sequence[Prepared], rank: int, workers: int
) -> Batches:
    kind = Windows if card.model.is_single_pass else Batches
    return kind(settings, card, datasets, rank, workers)


class Scenes:
    """One data set's training pictures, and its subjects in the model's skeleton."""

    def __init__(self, prepared: Prepared, splits: tuple[str, ...], card: ModelCard) -> None:
        data, instances = prepared.annotations, prepared.annotations.instances
        self.images, self.sizes = prepared.training_images(*splits), data.images.sizes
        self.jpegs, self.decoded = prepared.scenes, dict[int, tuple[np.ndarray, np.ndarray]]()
        loader = get_worker_info()
        self.spare_bytes = DECODED_BYTES // (loader.num_workers if loader else 1)
        self.image_of = instances.images
        self.starts = np.searchsorted(instances.images, np.arange(len(data.images) + 1))
        order = data.skeleton.find(*card.skeleton.joints)
        self.joints = instances.keypoints[:, order]
        self.labelled = instances.labelled[:, order] & (order >= 0) & ~instances.crowds[:, None]

        extents = enclosing_boxes(self.joints, self.labelled)
        usual = usual_sizes(data)
        margins = MARGIN * np.hypot(*extents[:, 2:].T).clip(usual.subject / 2)[:, None]
        around = np.hstack([extents[:, :2] - margins, extents[:, 2:] + 2 * margins])
        boxes = np.where(self.labelled.any(axis=1)[:, None], around, np.nan_to_num(instances.boxes))
        self.centres = box_centres(boxes)
        self.corners = boxes[:, None, :2] + CORNERS * boxes[:, None, 2:]
        self.zooms = np.full(len(data.images), card.model.subject_size / usual.subject)
        if grows_with_picture(data):
            self.zooms *= usual.picture / self.sizes.max(axis=1).clip(1)

        self.rows, self.novelty = prepared.training_rows(*splits), np.ones(len(instances))
        groups = [] if data.is_benchmark else rows_by_value(self.image_of[self.rows]).values()
        for before, now in pairwise(self.rows[each][:PLACES] for each in groups):
            gaps = np.linalg.norm(self.joints[now, None] - self.joints[before], axis=-1)
            gaps = np.ma.array(gaps, mask=~(self.labelled[now, None] & self.labelled[before]))
            moved = gaps.mean(axis=-1).filled(np.inf).min(axis=1) / usual.subject
            self.novelty[now] = np.clip((moved / MOVED) ** 2, LEAST_NOVELTY, 1)
        self._cumulative = np.cumsum(self.novelty[self.rows])

    def window(self, image: int, transform: np.ndarray, size: Size) -> np.ndarray:
        """Decoding a picture for each window would take a sixth of a small network's step."""
        pixels, to_image = decoded = self.decoded.get(image) or self.jpegs.decode(image)
        if image not in self.decoded and pixels.nbytes <= self.spare_bytes:
            self.decoded[image] = decoded
            self.spare_bytes -= pixels.nbytes
        return warp(pixels, transform @ to_image, size)

    def novel(self, row: int, chance: float, which: float) -> int:
        """`row`, or another, so that subjects are shown in proportion to their novelty.

        Otherwise an animal that sits still through most frames would crowd out its other poses.
        """
        if chance < self.novelty[row]:
            return row
        return int(self.rows[np.searchsorted(self._cumulative, which * self._cumulative[-1])])


class Windows(Batches):
    task: SinglePassTask

    @cached_property
    def scenes(self) -> list[Scenes]:
        pairs = zip(self.datasets, self.card.data, strict=True)
        return [Scenes(prepared, source.splits, self.card) for prepared, source in pairs]

    def __getitem__(self, step: int) -> Batch:
        train, size, skeleton = self.settings.train, self.card.model.input_size, self.card.skeleton
        rng, augment = np.random.default_rng([train.seed, 1, step]), self.settings.augment
        draws = Draws.sample(augment, train.batch_size, rng, skeleton.can_mirror)
        chances = rng.random((train.batch_size, 5))
        samples, count, all_scenes = self.order.samples(step), len(self.share), self.scenes

        pixels = np.empty((count, *size, 3), np.uint8)
        joints = np.zeros((count, PLACES, len(skeleton), 2))
        labelled = np.zeros(joints.shape[:3], bool)
        regions = np.full((count, PLACES, 2, 2), -1e3)

        def cut(position: int) -> None:
            at = self.share[position]
            source, (row,), draw = self.sources[samples[at]], self.clips[samples[at]], draws[at]
            scenes, (kind, keep, which, *place) = all_scenes[source], chances[at]
            row, is_anywhere = scenes.novel(row, keep, which), kind < ANYWHERE
            image = scenes.image_of[row]
            image = scenes.images[int(which * len(scenes.images))] if is_anywhere else image
            heights = (size[0] - 1) / scenes.zooms[image] * draw.zooms
            centre = scenes.centres[row] + OFF_CENTRE * heights * (2 * np.array(place) - 1)
            centre = scenes.sizes[image, ::-1] * place if is_anywhere else centre
            (transform,) = crop_transforms(centre[None], heights, size, draw.degrees, draw.mirrored)
            window = scenes.window(image, transform, size)

            rows = np.arange(scenes.starts[image], scenes.starts[image + 1])
            rows = rows[np.argsort(np.hypot(*(scenes.centres[rows] - centre).T))[:PLACES]]
            own = position, slice(len(rows))
            order = skeleton.mirror_order if draw.mirrored[0] else slice(None)
            joints[own] = transform_points(transform, scenes.joints[rows])[:, order]
            if augment.bend:
                extent, seed = self.card.model.subject_size, [train.seed, 3, step, at]
                window, joints[own] = bent(window, joints[own], augment.bend, extent, seed)
            pixels[position] = recoloured(window, augment, [train.seed, 2, step, at])
            labelled[own] = scenes.labelled[rows][:, order]
            corners = transform_points(transform, scenes.corners[rows])
            regions[own] = np.stack([corners.min(axis=1), corners.max(axis=1)], axis=1)

        list((self.threads.map if self.threads else map)(cut, range(count)))
        arrays = pixels, *self.task.window_targets(joints, labelled, regions)
        crops, *targets = (torch.from_numpy(array)[None] for array in arrays)
        return Batch(crops, targets)
