"""The labels of a data set, in the one form that every reader gives."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import TypeAdapter
from safetensors.numpy import load_file, save

from wasp_pose.core.errors import UserError, suggestion
from wasp_pose.core.files import read_json, read_versioned, write_json
from wasp_pose.core.geometry import enclosing_boxes, whole_image_boxes
from wasp_pose.core.poses import Columns, Poses
from wasp_pose.core.skeleton import COCO, Skeleton

FORMAT_VERSION = 1
DESCRIPTION, IMAGES, INSTANCES = "dataset.json", "images.json", "people.safetensors"
MANIFEST = "prepared.json"  # marks a folder as prepared
AREA_PER_BOX = 0.53  # the usual share of a person's box that COCO's masks cover
BENCHMARKS = ("lsp", "lspet", "mpii", "penn_action", "human36m", "synthetic")
COCO_FILE = re.compile(r"(images/)?(train|val|test)20\d\d/(COCO_\w+_)?\d{12}\.jpg")

Metric = Literal["pck", "pckh", "pck_box", "oks", "mpjpe"]


@dataclass(frozen=True, eq=False)
class Images(Columns):
    """One row for each picture or video frame."""

    ids: np.ndarray  # the data set's own, of any JSON type
    files: np.ndarray  # relative to the data set's folder
    splits: np.ndarray
    groups: np.ndarray  # the recording or subject, where the format knows it; else the file's name
    sizes: np.ndarray  # (M, 2) height and width; zeros where unknown
    frames: np.ndarray  # the position in a video file; -1 for a picture

    @classmethod
    def of(
        cls,
        ids: Sequence[Any],
        files: Sequence[str],
        splits: Sequence[str],
        groups: Sequence[str] | None = None,
        sizes: Any = 0,
        frames: Any = -1,
    ) -> Self:
        groups = [file.rpartition("/")[2] for file in files] if groups is None else groups
        return cls(
            ids=np.fromiter(ids, object),
            files=np.fromiter(files, object),
            splits=np.fromiter(splits, object),
            groups=np.fromiter(groups, object),
            sizes=_column(sizes, (len(ids), 2), int),
            frames=_column(frames, (len(ids),), int),
        )


@dataclass(frozen=True, eq=False)
class Instances(Columns):
    """One row for each subject in each image, in the order of their images."""

    images: np.ndarray  # rows of `Images`
    keypoints: np.ndarray  # (N, K, 2) 0-based pixels
    visibility: np.ndarray  # (N, K) 0 unlabelled, 1 hidden, 2 visible
    boxes: np.ndarray  # (N, 4); NaN stands for the whole image
    scales: np.ndarray  # what the metric divides by: head size, box side or area
    crowds: np.ndarray  # regions that COCO's AP ignores
    numbers: np.ndarray  # the publisher's number for the subject within the image; 0 if none
    tracks: np.ndarray  # the same number is the same subject in a recording; -1 if unknown
    joints_3d: np.ndarray | None = None  # (N, K, 3) mm from the camera: right, down, away
    cameras: np.ndarray | None = None  # (N, 4) fx, fy, cx, cy in pixels

    @classmethod
    def of(
        cls,
        images: Any,
        keypoints: Any,
        visibility: Any,
        boxes: Any = np.nan,
        scales: Any = 0,
        crowds: Any = False,
        numbers: Any = 0,
        tracks: Any = -1,
        joints_3d: Any = None,
        cameras: Any = None,
    ) -> Self:
        """Fill in the columns that a format lacks, and zero the points that carry no label."""
        count, joints = np.shape(keypoints)[:2]
        seen = np.where(np.isfinite(keypoints).all(axis=-1), visibility, 0).astype(np.uint8)
        return cls(
            images=_column(images, (count,), int),
            keypoints=np.where(seen[..., None] > 0, keypoints, 0).astype(np.float32, order="C"),
            visibility=seen,
            boxes=_column(boxes, (count, 4), float),
            scales=_column(scales, (count,), float),
            crowds=_column(crowds, (count,), bool),
            numbers=_column(numbers, (count,), int),
            tracks=_column(tracks, (count,), int),
            joints_3d=None if joints_3d is None else _column(joints_3d, (count, joints, 3), "f4"),
            cameras=None if cameras is None else _column(cameras, (count, 4), "f4"),
        )

    @property
    def labelled(self) -> np.ndarray:
        return self.visibility > 0


@dataclass(frozen=True, eq=False)
class Annotations:
    format: str
    skeleton: Skeleton
    metric: Metric
    images: Images
    instances: Instances
    carved: tuple[str, ...] = ()  # the splits that we cut from the training data
    unlabelled: tuple[str, ...] = ()  # the splits whose labels the publisher keeps
    category_id: Any = 1
    subject: str = "person"  # the category's name
    notes: tuple[str, ...] = ()  # what was derived, masked or skipped
    caveats: tuple[str, ...] = ()  # what a score's protocol must mention
    root: Path = field(default_factory=Path)
    group_by: str = "auto"  # how to tell the recordings apart, when splits are carved

    @cached_property
    def is_benchmark(self) -> bool:
        """Whether this is a published data set with a protocol of its own, and not a user's."""
        return self.format in BENCHMARKS or (
            self.skeleton.joints == COCO.joints and all(map(COCO_FILE.fullmatch, self.images.files))
        )

    @cached_property
    def splits(self) -> tuple[str, ...]:
        return tuple(sorted(set(self.images.splits)))

    @property
    def reported_split(self) -> str | None:
        """The labelled test split, or else the standard validation split."""
        return next((s for s in ("test", "val") if s in self._labelled_splits), None)

    @property
    def validation_split(self) -> str | None:
        """The split on which checkpoints, searches and promotions are decided."""
        names = ["holdout"] + ["val"] * (self.reported_split != "val")
        return next((name for name in names if name in self._labelled_splits), None)

    @cached_property
    def _labelled_splits(self) -> set[str]:
        return set(self.images.splits[self.instances.images[self.instances.labelled.any(axis=1)]])

    def choose_split(self, name: str | None) -> str:
        """The split that a user named; by default the reported one."""
        chosen = name or self.reported_split
        if chosen is None or chosen not in self.splits:
            wanted = f"split '{name}'" if name else "held-out split"
            raise UserError(f"{self.root} has no {wanted}. {suggestion(name or '', self.splits)}")
        return chosen

    def image_rows(self, *splits: str) -> np.ndarray:
        return np.flatnonzero(np.isin(self.images.splits, splits))

    def labelled_images(self, *splits: str) -> np.ndarray:
        return np.unique(self.instances.images[self.rows(*splits)])

    def known_images(self, *splits: str) -> np.ndarray:
        """The labelled pictures, and those that are known to be empty.

        Tools list every picture of a task. Where most have no label, the work is unfinished.
        """
        is_finished = 2 * len(np.unique(self.instances.images)) >= len(self.images)
        if self.is_benchmark or is_finished:
            return self.image_rows(*splits)
        return self.labelled_images(*splits)

    def rows(self, *splits: str) -> np.ndarray:
        """The instances of these splits that can be learnt from or predicted."""
        instances = self.instances
        withheld = np.isin(instances.images, self.image_rows(*self.unlabelled))
        usable = ~instances.crowds & (instances.labelled.any(axis=1) | withheld)
        return np.flatnonzero(usable & np.isin(instances.images, self.image_rows(*splits)))

    @cached_property
    def labels_digest(self) -> str:
        """The same for a data set's folder, its archive and its prepared form."""
        hashed = hashlib.sha256(json.dumps(self.images.splits.tolist()).encode())
        for column in (self.instances.images, self.instances.keypoints, self.instances.visibility):
            hashed.update(column.tobytes())
        return hashed.hexdigest()[:16]

    def split_digest(self, split: str) -> str:
        """Names what a score was measured on, whatever the other splits hold, prepared or not."""
        rows = self.image_rows(split)
        instances = self.instances[np.isin(self.instances.images, rows)]
        names = [file.rpartition("/")[2] for file in self.images.files[rows]]
        described = names, self.skeleton.joints, self.skeleton.oks_sigmas.tolist()
        hashed = hashlib.sha256(json.dumps(described).encode())
        columns = instances.keypoints, instances.visibility, instances.scales, instances.joints_3d
        for column in (np.searchsorted(rows, instances.images), *columns):
            hashed.update(b"" if column is None else column.tobytes())
        return hashed.hexdigest()[:16]

    def poses(self, rows: np.ndarray) -> Poses:
        """These instances' labels, with a score of 1 for each labelled joint."""
        instances = self.instances[rows]
        boxes = enclosing_boxes(instances.keypoints, instances.labelled)
        scores = instances.labelled.astype(float), np.ones(len(rows))
        return Poses(self.skeleton, instances.keypoints, *scores, boxes, instances.joints_3d)

    def are_whole_images(self, rows: np.ndarray) -> np.ndarray:
        """Whether each of these instances has the whole image as its box."""
        boxes, sizes = self.instances.boxes[rows], self.images.sizes[self.instances.images[rows]]
        return np.isnan(boxes[:, 0]) | (boxes == whole_image_boxes(sizes)).all(axis=1)

    def save(self, folder: Path) -> None:
        described = {name: getattr(self, name) for name in _DESCRIBED}
        described["skeleton"] = asdict(self.skeleton)
        write_json(folder / DESCRIPTION, {"format_version": FORMAT_VERSION, **described})
        images = {name: column.tolist() for name, column in self.images.columns().items()}
        write_json(folder / IMAGES, images, indent=None)
        instances = {name: np.ascontiguousarray(c) for name, c in self.instances.columns().items()}
        (folder / INSTANCES).write_bytes(save(instances))

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = read_versioned(folder / DESCRIPTION, FORMAT_VERSION)
        described = {name: stored[name] for name in _DESCRIBED if name in stored}
        described |= {name: tuple(v) for name, v in described.items() if isinstance(v, list)}
        described["skeleton"] = TypeAdapter(Skeleton).validate_python(stored["skeleton"])
        images = Images.of(**read_json(folder / IMAGES))
        return cls(
            **described,
            images=images,
            instances=Instances(**load_file(folder / INSTANCES)),
            root=folder,
        )

    def with_instances(self, instances: Instances) -> Self:
        return replace(self, instances=instances[np.argsort(instances.images, kind="stable")])


_DESCRIBED = (
    "format", "skeleton", "metric", "carved", "unlabelled", "category_id", "subject", "notes",
    "caveats",
)  # fmt: skip


def is_prepared(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def _column(values: Any, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    return (
        np.broadcast_to(values, shape).astype(dtype, order="C")
        if shape[0]
        else np.zeros(shape, dtype)
    )


def count_note(what: str, examples: Sequence[Any] | np.ndarray) -> list[str]:
    """A note that tells once how often something happened, with an example; none if never."""
    return [f"{what}: {len(examples):,} (first: {examples[0]})."] if len(examples) else []
