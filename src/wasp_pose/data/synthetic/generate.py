"""Seeded synthetic data sets: single figures, scenes with several, and clips."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from wasp_pose.core.console import with_progress
from wasp_pose.core.files import replacing, require_replaceable
from wasp_pose.core.geometry import enclosing_boxes
from wasp_pose.core.parallel import map_ahead
from wasp_pose.core.settings.data import SyntheticSettings
from wasp_pose.core.skeleton import HUMAN36M, LSP, Skeleton
from wasp_pose.data.annotations import (
    AREA_PER_BOX,
    DESCRIPTION,
    IMAGES,
    INSTANCES,
    Annotations,
    Images,
    Instances,
    Metric,
)
from wasp_pose.data.synthetic.body import Body, random_angles
from wasp_pose.data.synthetic.render import (
    Camera,
    Look,
    background,
    draw_figure,
    motion_blur,
    occlude,
)

SPLITS = ("train", "val", "test")
OWN_FILES = (DESCRIPTION, IMAGES, INSTANCES, *SPLITS)
KINDS: dict[str, tuple[Skeleton, Metric]] = {
    "figures": (LSP, "pck"),
    "figures3d": (HUMAN36M, "mpjpe"),
    "scenes": (LSP, "oks"),
    "clips": (LSP, "pck"),
}
SUPERSAMPLING = 2  # OpenCV draws lines in whole pixels of width
BOX_MARGIN_MM = 90
OCCLUDER_CHANCE = 0.3
CLIP_OCCLUDER_CHANCE, CLIP_BLUR_CHANCE = 0.5, 0.3  # for each frame
CLIP_MOTION = 0.04  # the share of the way to another random pose that a frame covers


class Figure(NamedTuple):
    body: Body
    look: Look
    angles: np.ndarray
    position: np.ndarray  # of the pelvis, in camera mm

    def landmarks(self) -> dict[str, np.ndarray]:
        return {name: at + self.position for name, at in self.body.posed(self.angles).items()}


def generate(settings: SyntheticSettings, out: Path) -> None:
    """Write a data set to `out`. A picture depends only on the seed, its split and its number."""
    require_replaceable(out, OWN_FILES)
    jobs = [(split, number) for split in SPLITS for number in range(getattr(settings, split))]
    files: list[str] = []
    splits, groups, instances = [], [], []
    with replacing(out, OWN_FILES) as draft:
        for split in SPLITS:
            (draft / split).mkdir(parents=True)
        takes = map_ahead(lambda job: list(_Studio(settings, *job).take()), jobs)
        for track, take in enumerate(with_progress(takes, "Drawing", len(jobs))):
            for jpeg, table in take:
                tracks = np.full(len(table), track if settings.kind == "clips" else -1)
                instances.append(replace(table, images=table.images + len(files), tracks=tracks))
                splits.append(jobs[track][0])
                groups.append(str(track))
                files.append(f"{splits[-1]}/{len(files) + 1:06d}.jpg")
                (draft / files[-1]).write_bytes(jpeg)
        images = Images.of(range(1, len(files) + 1), files, splits, groups)
        skeleton, metric = KINDS[settings.kind]
        Annotations(
            "synthetic", skeleton, metric, images, Instances.concatenate(instances),
            caveats=("synthetic figures",),
        ).save(draft)  # fmt: skip


class _Studio:
    """The camera, backdrop and random numbers of one picture or clip."""

    def __init__(self, settings: SyntheticSettings, split: str, number: int) -> None:
        self.settings = settings
        kind = list(KINDS).index(settings.kind)
        self.rng = np.random.default_rng([settings.seed, kind, SPLITS.index(split), number])
        self.side = settings.size * SUPERSAMPLING
        size = (2 * self.side, 3 * self.side) if settings.kind == "scenes" else (self.side,) * 2
        focal = self.side * self.rng.uniform(1.8, 3.0)
        self.camera = Camera(focal, (np.array(size[::-1]) - 1) / 2)
        self.backdrop = background(size, self.rng)

    def take(self) -> Iterator[tuple[bytes, Instances]]:
        rng = self.rng
        if self.settings.kind == "scenes":
            places = rng.permutation(np.linspace(-0.9, 0.9, 4))[: rng.integers(2, 5)]
            offsets = np.column_stack([places, np.zeros(len(places))])
            offsets += rng.uniform(-1, 1, offsets.shape) * [0.1, 0.3]
            figures = [self._figure(rng.uniform(0.7, 1.15), offset) for offset in offsets]
            yield self._picture(figures, occluder=0.15 * (rng.random() < OCCLUDER_CHANCE))
            return
        figure = self._figure(rng.uniform(0.72, 0.88), rng.uniform(-0.03, 0.03, 2))
        if self.settings.kind != "clips":
            yield self._picture([figure], occluder=0.15 * (rng.random() < OCCLUDER_CHANCE))
            return
        goal = random_angles(rng)
        for _ in range(self.settings.frames):
            occluder = 0.45 * (rng.random() < CLIP_OCCLUDER_CHANCE)
            yield self._picture([figure], occluder, blur=0.15 * (rng.random() < CLIP_BLUR_CHANCE))
            figure = figure._replace(angles=figure.angles + CLIP_MOTION * (goal - figure.angles))

    def _figure(self, extent: float, offset: np.ndarray) -> Figure:
        """A figure that spans `extent` and lies `offset` from the middle, both in picture sides."""
        body, angles = Body.sample(self.rng), random_angles(self.rng)
        box = enclosing_boxes(np.array(list(body.posed(angles).values()))[:, :2])
        mm_per_side = box[2:].max() / extent
        middle = offset * mm_per_side - box[:2] - box[2:] / 2
        position = np.array([*middle, mm_per_side * self.camera.focal / self.side])
        return Figure(body, Look.sample(self.rng), angles, position)

    def _picture(
        self, figures: list[Figure], occluder: float, blur: float = 0
    ) -> tuple[bytes, Instances]:
        """`occluder` and `blur` are sizes in picture sides, or 0 for none."""
        image, rng, kind = self.backdrop.copy(), self.rng, self.settings.kind
        joints = []
        for figure in sorted(figures, key=lambda figure: -figure.position[2]):
            at = figure.landmarks()
            draw_figure(image, at, figure.look, self.camera)
            joints.append([at[name] for name in KINDS[kind][0].joints])
        joints_3d = np.array(joints)
        drawn = self.camera.project(joints_3d)
        visibility = np.full(drawn.shape[:2], 2)
        if occluder:
            low, high = occlude(image, rng.choice(drawn.reshape(-1, 2)), occluder * self.side, rng)
            visibility[((drawn > low) & (drawn < high)).all(axis=-1)] = 1
        if kind == "scenes":  # only there does the frame cut figures off
            visibility[((drawn < 0) | (drawn > np.array(image.shape[1::-1]) - 1)).any(axis=-1)] = 0
        if blur:
            image = motion_blur(image, blur * self.side, rng)
        shrink = 1 / SUPERSAMPLING
        image = cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        noisy = (image + rng.integers(-6, 7, image.shape)).clip(0, 255).astype(np.uint8)
        jpeg = cv2.imencode(".jpg", cv2.cvtColor(noisy, cv2.COLOR_RGB2BGR))[1].tobytes()

        camera = Camera(self.camera.focal * shrink, (self.camera.centre + 0.5) * shrink - 0.5)
        keypoints = camera.project(joints_3d)
        extras: dict[str, Any] = {}
        if kind == "scenes":
            margin = BOX_MARGIN_MM * camera.focal / joints_3d[:, :1, 2]
            boxes = enclosing_boxes(keypoints) + margin * [-1, -1, 2, 2]
            extras = {"boxes": boxes, "scales": AREA_PER_BOX * boxes[:, 2:].prod(axis=1)}
        elif kind == "figures3d":
            extras = {"joints_3d": joints_3d, "cameras": [camera.focal] * 2 + [*camera.centre]}
        return jpeg, Instances.of(0, keypoints, visibility, **extras)
