"""What an export leaves open: `skeleton.yaml` settles it, and else the labels themselves do."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import ConfigDict, PositiveFloat

from wasp_pose.core.errors import UserError, suggestion
from wasp_pose.core.settings.base import Settings
from wasp_pose.core.settings.reading import read_yaml, validated
from wasp_pose.core.skeleton import COCO, COCO_SIGMAS, FALLBACK_SIGMA, Skeleton, parse_joints
from wasp_pose.data.annotations import Annotations, count_note

SKELETON_FILE = "skeleton.yaml"
SKELETON_HINT = f"a --skeleton file, or the export's {SKELETON_FILE}"
MOSTLY = 0.9  # of the images
FILLING = 0.5  # of an image's longer side

Pairs = tuple[tuple[str, str], ...]


class Overrides(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    joints: tuple[str, ...] | Literal["coco"] | None = None  # new names, in the labels' order
    flip_pairs: Pairs | None = None  # left, right
    links: Pairs | None = None
    sigmas: PositiveFloat | dict[str, PositiveFloat] | tuple[PositiveFloat, ...] | None = None
    whole_image: bool | None = None


def with_overrides(data: Annotations, file: Path | None) -> Annotations:
    given = validated(Overrides, read_yaml(file) if file else {}, str(file))
    skeleton = _skeleton(data.skeleton, given, file)
    parsed, notes = parse_joints(skeleton.joints), list(data.notes)
    if file is not None:
        notes.append(f"Applied {file.name}.")
    if len(set(parsed)) < len(parsed):
        names = ", ".join(skeleton.joints)
        raise UserError(f"{file or data.root} names a joint twice: {names}. Rename one.")
    if not skeleton.can_mirror:
        notes.append(
            "The joints form no complete left and right pairs, so mirroring is off. "
            f"If they have sides, give flip_pairs in {SKELETON_HINT}."
        )
    if skeleton.sigmas is None:
        unknown = [
            n for n, (_, p) in zip(skeleton.joints, parsed, strict=True) if p not in COCO_SIGMAS
        ]
        notes += count_note(f"Joints that COCO lacks, whose OKS sigma is {FALLBACK_SIGMA}", unknown)

    data, rows = replace(data, skeleton=skeleton), data.rows(*data.splits)
    images, boxes = data.instances.images[rows], data.instances.boxes.copy()
    alone = rows[np.bincount(images)[images] == 1]
    if given.whole_image or (given.whole_image is None and _is_framed(data, rows, alone)):
        boxes[alone] = np.nan
        notes.append(
            f"Subjects alone in their image, which is their box, as in prediction: {len(alone):,}. "
            f"To crop their own boxes, put `whole_image: false` in {SKELETON_HINT}."
        )
    return replace(data, instances=replace(data.instances, boxes=boxes), notes=tuple(notes))


def is_human(data: Annotations) -> bool:
    return data.subject.lower() in ("person", "people", "human") or data.skeleton.has(
        "left_shoulder", "left_wrist", "left_ankle"
    )


def class_to_detect(data: Annotations) -> str | None:
    """What a detector must find for a model of this data; None if it takes whole images."""
    if data.are_whole_images(data.rows(*data.splits)).mean() > 0.5:
        return None
    return "person" if is_human(data) else data.subject


def _is_framed(data: Annotations, rows: np.ndarray, alone: np.ndarray) -> bool:
    """Whether prediction will get whole pictures. Small people are better left to a detector."""
    if not len(alone) or len(alone) < MOSTLY * len(np.unique(data.instances.images[rows])):
        return False
    sides = data.images.sizes[data.instances.images[alone]].max(axis=1)
    filling = np.median(data.instances.boxes[alone, 2:].max(axis=1) / np.maximum(sides, 1))
    return filling >= FILLING or not is_human(data)


def _skeleton(read: Skeleton, given: Overrides, file: Path | None) -> Skeleton:
    joints = COCO.joints if given.joints == "coco" else given.joints or read.joints
    if len(joints) != len(read):
        raise UserError(f"{file} names {len(joints)} joints, and the labels have {len(read)}.")
    renamed = dict(zip(read.joints, joints, strict=True))

    def known(name: str) -> str:
        if name not in joints:
            raise UserError(f"{file}: there is no joint '{name}'. {suggestion(name, joints)}")
        return name

    def chosen(own: Pairs | None, exported: Pairs | None) -> Pairs | None:
        if own is not None:
            return tuple((known(a), known(b)) for a, b in own)
        return None if exported is None else tuple((renamed[a], renamed[b]) for a, b in exported)

    named, pairs = Skeleton(joints), chosen(given.flip_pairs, read.pairs)
    if pairs and len({name for pair in pairs for name in pair}) < 2 * len(pairs):
        raise UserError(f"{file}: a joint is in two of the flip_pairs, or paired with itself.")
    if (
        pairs
        and {*map(frozenset, pairs)} == {*map(frozenset, named.flip_pairs)}
        and named.can_mirror
    ):
        pairs = None  # the names agree, and also say which is the left one
    links = chosen(given.links, read.links) or ()
    if not links and given.links is None:  # YOLO has none, but familiar names imply them
        usual = (named.find(*link) for link in COCO.links)
        links = tuple((joints[a], joints[b]) for a, b in usual if min(a, b) >= 0)

    sigmas = given.sigmas
    if isinstance(sigmas, dict):
        own = {known(name): sigma for name, sigma in sigmas.items()}
        sigmas = tuple(
            own.get(n, s) for n, s in zip(joints, named.oks_sigmas.tolist(), strict=True)
        )
    elif isinstance(sigmas, float):
        sigmas = (sigmas,) * len(joints)
    if sigmas is not None and len(sigmas) != len(joints):
        raise UserError(f"{file} has {len(sigmas)} sigmas for {len(joints)} joints.")
    return Skeleton(joints, links, sigmas, pairs)
