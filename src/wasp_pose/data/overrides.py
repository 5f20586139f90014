"""What an export leaves open: `skeleton.yaml` settles it, and else the labels themselves do."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import ConfigDict, PositiveFloat, field_validator

from wasp_pose.core.errors import UserError, suggestion
from wasp_pose.core.settings.base import Settings
from wasp_pose.core.settings.reading import read_yaml, validated
from wasp_pose.core.skeleton import (
    ARMS,
    COCO,
    COCO_SIGMAS,
    FALLBACK_SIGMA,
    LEGS,
    Skeleton,
    chains,
    parse_joints,
)
from wasp_pose.data.annotations import Annotations, count_note

SKELETON_FILE = "skeleton.yaml"
SKELETON_HINT = f"a --skeleton file, or the export's {SKELETON_FILE}"
MOSTLY = 0.9  # of the images
FILLING = 0.5  # of an image's longer side
LIMB_JOINTS = {joint for link in chains(ARMS, LEGS) for joint in link}
ANIMAL_PART = re.compile("tail|paw|snout|hoof|wing|antenna|withers|beak|whisker")

Pairs = tuple[tuple[str, str], ...]


class Overrides(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    joints: tuple[str, ...] | Literal["coco"] | None = None  # new names, in the labels' order
    flip_pairs: Pairs | None = None  # left, right
    links: Pairs | None = None
    sigmas: PositiveFloat | dict[str, PositiveFloat] | tuple[PositiveFloat, ...] | None = None
    whole_image: bool | None = None
    group_by: str = "auto"  # or picture, folder, or a regular expression that finds the recording

    @field_validator("group_by")
    @classmethod
    def _check_expression(cls, text: str) -> str:
        try:
            return re.compile(text).pattern
        except re.error as error:
            raise ValueError(f"it is not a regular expression ({error})") from None


def with_overrides(data: Annotations, file: Path | None) -> Annotations:
    given = validated(Overrides, read_yaml(file) if file else {}, str(file))
    if given.group_by not in ("auto", "picture", "folder") and not any(
        re.search(given.group_by, name) for name in data.images.files
    ):
        raise UserError(
            f"{file}: group_by matches no file name, such as {data.images.files[0]}. It takes "
            "auto, picture, folder, or a regular expression that finds the recording in a name."
        )
    skeleton = _skeleton(data, given, file)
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
    if given.sigmas is None and skeleton.sigmas is not None:
        notes.append(f"COCO's OKS sigmas are for people, so every joint's is {FALLBACK_SIGMA}.")
    elif given.sigmas is None:
        unknown = [
            n for n, (_, p) in zip(skeleton.joints, parsed, strict=True) if p not in COCO_SIGMAS
        ]
        notes += count_note(f"Joints that COCO lacks, whose OKS sigma is {FALLBACK_SIGMA}", unknown)

    data, rows = replace(data, skeleton=skeleton, group_by=given.group_by), data.rows(*data.splits)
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
    """By the category's name, or by a person's limbs, unless a joint is an animal's."""
    if any(ANIMAL_PART.search(joint.lower()) for joint in data.skeleton.joints):
        return False
    return data.subject.lower() in ("person", "people", "human") or data.skeleton.has(*LIMB_JOINTS)


def class_to_detect(data: Annotations) -> str | None:
    """What a detector must find for a model of this data; None if it trains on whole images."""
    rows = data.rows("train")
    if data.are_whole_images(rows).sum() > len(data.labelled_images("train")) / 2:
        return None
    return "person" if is_human(data) else data.subject


def _is_framed(data: Annotations, rows: np.ndarray, alone: np.ndarray) -> bool:
    """Whether prediction will get whole pictures. Small people are better left to a detector."""
    if not len(alone) or len(alone) < MOSTLY * len(np.unique(data.instances.images[rows])):
        return False
    sides = data.images.sizes[data.instances.images[alone]].max(axis=1)
    filling = np.median(data.instances.boxes[alone, 2:].max(axis=1) / np.maximum(sides, 1))
    return filling >= FILLING or not is_human(data)


def _skeleton(data: Annotations, given: Overrides, file: Path | None) -> Skeleton:
    read = data.skeleton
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
        ends = (named.find(*link) for link in COCO.links)
        links = tuple((joints[a], joints[b]) for a, b in ends if min(a, b) >= 0)

    usual = None if is_human(replace(data, skeleton=named)) else (FALLBACK_SIGMA,) * len(joints)
    sigmas = usual if given.sigmas is None else given.sigmas
    if isinstance(sigmas, dict):
        own = {known(name): sigma for name, sigma in sigmas.items()}
        sigmas = tuple(
            own.get(n, s) for n, s in zip(joints, usual or named.oks_sigmas.tolist(), strict=True)
        )
    elif isinstance(sigmas, float):
        sigmas = (sigmas,) * len(joints)
    if sigmas is not None and len(sigmas) != len(joints):
        raise UserError(f"{file} has {len(sigmas)} sigmas for {len(joints)} joints.")
    return Skeleton(joints, links, sigmas, pairs)
