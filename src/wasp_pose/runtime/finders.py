"""Estimators that find their subjects in a whole picture, with no boxes and no detector."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from itertools import islice, product
from pathlib import Path
from typing import Self

import numpy as np

from wasp_pose.core.geometry import (
    BOX_PADDING,
    box_centres,
    crop_transforms,
    enclosing_boxes,
    transform_points,
    warp,
    whole_image_boxes,
)
from wasp_pose.core.parallel import Job, Result, map_ahead
from wasp_pose.core.poses import Poses
from wasp_pose.runtime import grouping
from wasp_pose.runtime.card import ModelCard
from wasp_pose.runtime.engines import Engine
from wasp_pose.runtime.estimator import Crop, Estimator, confident_mean, crop_subject
from wasp_pose.runtime.windows import MULTIPLE, Windows

LOWEST_SCORE = 0.1  # of a subject that is worth ranking, before a threshold is chosen
OTHER_CAMERA = 1.3  # pictures that differ by more than this factor from the training size
MAX_PIXELS = 2**24  # at the training zoom, beyond which a picture is taken for the same scene
TILE = 2048  # the side of the largest part that is searched at once, which bounds the memory
SAME_SUBJECT, SAME_JOINT = 0.2, 0.06  # how far two looks at one may differ, in subject sizes
MAX_WINDOW_SHARE = 0.6  # of the picture. Larger windows save too little to risk a second search.


class Finder(Estimator, ABC):
    @abstractmethod
    def find(self, image: np.ndarray) -> Poses:
        """The poses in one picture, with the best score first."""

    def side_by_side(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        """`map`, with a picture on each core. The first has all cores, as it may be alone."""
        jobs = iter(jobs)
        yield from map(work, islice(jobs, 1))
        yield from (map if self.engine.on_gpu else map_ahead)(work, jobs)


def estimator_for(card: ModelCard, engine: Engine, folder: Path | None = None) -> Estimator:
    if card.model.is_single_pass:
        return SinglePass(card, engine, folder)
    is_reframed = card.model.second_look and card.model.detect is None
    kind = Reframing if is_reframed and engine.state_shape is None else Estimator
    return kind(card, engine, folder)


class SinglePass(Finder):
    """Every subject from one pass over the picture. Given crops, the one in each crop's middle."""

    mirror = staticmethod(grouping.mirror)

    def __init__(self, card: ModelCard, engine: Engine, folder: Path | None = None) -> None:
        super().__init__(card, engine, folder)
        self.min_score, self.second_look = card.min_score, card.model.second_look
        self.crop_size = (_rounded_up(BOX_PADDING * card.model.subject_size),) * 2

    def with_lowest_threshold(self) -> Self:
        """A copy that also reports the poses that are only worth ranking."""
        finder = copy(self)
        finder.min_score = LOWEST_SCORE
        return finder

    def uncalibrated(self) -> Self:
        """A copy without the threshold and the second look, which validation has yet to choose."""
        finder = self.with_lowest_threshold()
        finder.second_look = False
        return finder

    def find(self, image: np.ndarray) -> Poses:
        return self.refined(image, self.search(image, self.zooms_for(image))[1])

    def zooms_for(self, image: np.ndarray) -> list[float]:
        """A larger picture shows either the same scene in finer pixels, or more of the scene."""
        scale, (height, width) = self.card.scale, image.shape[:2]
        assert scale is not None
        same_scene = scale.zoom * scale.picture_side / max(height, width)
        is_usual = 1 / OTHER_CAMERA < same_scene / scale.zoom < OTHER_CAMERA
        is_too_large = height * width * scale.zoom**2 > MAX_PIXELS
        return [same_scene] if is_usual or is_too_large else [same_scene, scale.zoom]

    def search(self, image: np.ndarray, zooms: list[float]) -> tuple[float, Poses]:
        """The best of these zooms for the whole picture, and the subjects that it shows."""
        found = {zoom: self._search(image, zoom) for zoom in zooms}
        # The wrong zoom may find more subjects, but it is less sure of each.
        return max(found.items(), key=lambda each: each[1].scores.max(initial=0))

    def search_around(self, image: np.ndarray, zoom: float, boxes: np.ndarray) -> Poses | None:
        """The subjects in windows around these (N, 4) boxes.

        None if the whole picture is the better choice: the windows would cover most of it, or a
        subject reaches out of them.
        """
        settings = self.card.model
        windows = Windows.around(boxes * zoom, _input_sides(image, zoom), settings)
        if windows.share > MAX_WINDOW_SHARE or len(boxes) * windows.sides.prod() > TILE**2:
            return None
        maps = self._maps(image, zoom, windows.corners, windows.sides)
        joined, corner = windows.join(maps, settings.heatmap_stride)
        centres = grouping.find_centres(joined, self.min_score / 2)
        poses = self._ranked(self._poses(joined, centres, _to_input(zoom, corner)))
        return poses if windows.hold(enclosing_boxes(poses.keypoints) * zoom) else None

    def _search(self, image: np.ndarray, zoom: float) -> Poses:
        sides = _input_sides(image, zoom)
        corners = product(*(range(0, side, TILE) for side in sides))
        tiles = [self._search_tile(image, zoom, np.array(each), sides) for each in corners]
        return self._ranked(Poses.concatenate(tiles))

    def _search_tile(
        self, image: np.ndarray, zoom: float, corner: np.ndarray, sides: np.ndarray
    ) -> Poses:
        """The subjects whose centres lie in a tile. `corner` and `sides` are in input pixels."""
        margin = max(self.card.model.input_size)
        low, high = np.maximum(corner - margin, 0), np.minimum(corner + TILE + margin, sides)
        (maps,) = self._maps(image, zoom, low[None], high - low)
        centres = grouping.find_centres(maps, self.min_score / 2)
        places = centres * self.card.model.heatmap_stride + low - corner
        is_inside = ((places >= 0) & (places < TILE)).all(axis=1)
        return self._poses(maps, centres[is_inside], _to_input(zoom, low))

    def _maps(
        self, image: np.ndarray, zoom: float, corners: np.ndarray, sides: np.ndarray
    ) -> np.ndarray:
        """The network's answer for the parts of the zoomed picture at these (N, 2) corners."""
        parts = [warp(image, _to_input(zoom, each), (sides[1], sides[0])) for each in corners]
        return self.engine(np.stack(parts), 1, None).heatmaps

    def _ranked(self, poses: Poses) -> Poses:
        order = np.argsort(-poses.scores, kind="stable")
        return poses[order[poses.scores[order] >= self.min_score]]

    def refined(self, image: np.ndarray, found: Poses) -> Poses:
        return self.look_again(image, found) if self.second_look else found

    def look_again(self, image: np.ndarray, first: Poses) -> Poses:
        """Each subject again, in a crop in which it has the usual size. Scores stay the same.

        The crop shows twice that size, but no more around the subject than training did.
        If the model allows, it is turned, so that the two looks make different mistakes.
        """
        settings = self.card.model
        side = min(_rounded_up(2 * settings.subject_size), *settings.input_size)
        size = (max(side, self.crop_size[0]),) * 2
        sizes = np.maximum(np.hypot(*first.boxes[:, 2:].T), 1)
        heights = sizes * size[0] / settings.subject_size
        degrees = 90 * self.card.knows_any_turn
        transforms = crop_transforms(first.keypoints.mean(axis=1), heights, size, degrees)
        second = self.estimate_all(
            Crop(warp(image, transform, size), transform, box)
            for transform, box in zip(transforms, first.boxes, strict=True)
        )
        return _merged(first, second, sizes)

    def estimate(
        self, crops: list[Crop], frames: int = 1, state: np.ndarray | None = None
    ) -> tuple[Poses, None]:
        all_maps = self._run(np.stack([crop.pixels for crop in crops]), 1, None).heatmaps
        found = []
        for crop, maps in zip(crops, all_maps, strict=True):
            own, others = grouping.middle_centre(maps), grouping.find_centres(maps, self.min_score)
            # The neighbours claim their own joints' peaks, which this subject then cannot take.
            centres = np.vstack([own, others[(others != own).any(axis=1)]])
            poses = self._poses(maps, centres, crop.transform, only=[0])
            found.append(replace(poses, scores=poses.scores * crop.box_score, boxes=crop.box[None]))
        return Poses.concatenate(found), None

    def _poses(
        self,
        maps: np.ndarray,
        centres: np.ndarray,
        to_input: np.ndarray,
        only: list[int] | None = None,
    ) -> Poses:
        points, peaks, centre_peaks = grouping.subjects_at(maps, centres, self.card.model, only)
        to_cells = grouping.cell_transform(self.card.model.heatmap_stride) @ to_input
        keypoints = transform_points(np.linalg.inv(to_cells), points)
        scores = np.sqrt(centre_peaks * confident_mean(peaks))
        boxes = enclosing_boxes(keypoints)
        if keypoints.shape[1] == 1:  # a point has no extent, and tracking needs one
            boxes += np.array([-0.5, -0.5, 1, 1]) * self.card.model.subject_size / to_input[0, 0]
        return Poses(self.card.skeleton, keypoints, peaks, scores, boxes)


class Reframing(Finder):
    """For a model of one subject that fills its picture. It moves in until the subject does."""

    FILLED = 0.6  # of the crop, by the joints' extent; below it, the model looks closer
    TIGHT = 0.75  # the share that it then aims for
    SETTLED = 0.05  # how near to that is near enough
    LOOKS = 4

    @classmethod
    def tight_boxes(cls, extents: np.ndarray) -> np.ndarray:
        """(..., 4) the boxes in whose crops joints of these extents fill the share `TIGHT`."""
        sides = extents[..., 2:] / cls.TIGHT / BOX_PADDING
        return np.concatenate([box_centres(extents) - sides / 2, sides], axis=-1)

    def find(self, image: np.ndarray) -> Poses:
        box, looks = whole_image_boxes(np.array(image.shape[:2])), []
        for _ in range(self.LOOKS):
            crop = crop_subject(image, box, self.crop_size)
            looks.append(self.estimate([crop])[0])
            (extent,) = enclosing_boxes(looks[-1].keypoints)
            filling = (extent[2:] * crop.transform[0, 0] / self.crop_size[::-1]).max()
            if len(looks) == 1 and filling >= self.FILLED:
                return looks[0]
            if len(looks) > 1 and abs(filling - self.TIGHT) < self.SETTLED:
                break
            box = self.tight_boxes(extent)
        # A model can be as sure of a small subject, and yet much less exact.
        return max(looks[1:], key=lambda poses: poses.keypoint_scores.mean())


def _merged(first: Poses, second: Poses, sizes: np.ndarray) -> Poses:
    """Each joint is the weighted mean of two looks that agree, or else the surer one's."""
    shifts = second.keypoints - first.keypoints
    gaps = np.linalg.norm(shifts, axis=-1) / sizes[:, None]
    # In a crowd, a crop's answer may be a neighbour's pose.
    is_same = np.median(gaps, axis=1, keepdims=True) < SAME_SUBJECT
    before, after = first.keypoint_scores, second.keypoint_scores * is_same
    shares = np.where(gaps < SAME_JOINT, after / np.maximum(before + after, 1e-6), after > before)
    keypoints = first.keypoints + shares[..., None] * shifts
    boxes = enclosing_boxes(keypoints) if keypoints.shape[1] > 1 else first.boxes
    peaks = before + shares * (after - before)
    return replace(first, keypoints=keypoints, keypoint_scores=peaks, boxes=boxes)


def _to_input(zoom: float, corner: np.ndarray) -> np.ndarray:
    """(3, 3) picture → the part of the zoomed picture that starts at `corner`."""
    transform = np.diag([zoom, zoom, 1])
    transform[:2, 2] = (zoom - 1) / 2 - corner
    return transform


def _input_sides(image: np.ndarray, zoom: float) -> np.ndarray:
    return np.array([_rounded_up(side * zoom) for side in image.shape[1::-1]])


def _rounded_up(length: float) -> int:
    return MULTIPLE * max(math.ceil(length / MULTIPLE - 1e-6), 1)
