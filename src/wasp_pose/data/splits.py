"""Carving the splits that a data set's files do not name."""

import hashlib
from dataclasses import replace

import numpy as np

from wasp_pose.data.annotations import Annotations

CARVED_SHARE = 0.1


def complete_splits(data: Annotations) -> Annotations:
    """Give `data` a reported and a validation split, where its training data can spare them."""
    if data.reported_split is None:
        data = _carve(data, "test" if "test" not in data.splits else "val")
    if data.reported_split is not None and data.validation_split is None:
        data = _carve(data, "holdout" if "val" in data.splits else "val")
    return data


def _carve(data: Annotations, split: str) -> Annotations:
    """Move whole groups by their hash, so that data added later moves nothing."""
    images = data.images
    groups = set(images.groups[data.instances.images[data.rows("train")]])
    if len(groups) < 2:
        return data
    draws = {group: _draw(f"{split} {group}") for group in set(images.groups)}
    # Among a few groups, such as five subjects, the share may hold none or all: take the lowest.
    lowest, highest = (extreme(draws[group] for group in groups) for extreme in (min, max))
    limit = CARVED_SHARE if lowest <= CARVED_SHARE < highest else lowest
    moved = (images.splits == "train") & np.array([draws[g] <= limit for g in images.groups])
    note = f"Carved the {split} split from the training data: {moved.sum():,} images."
    return replace(
        data,
        images=replace(images, splits=np.where(moved, split, images.splits)),
        carved=(*data.carved, split),
        notes=(*data.notes, note),
    )


def _draw(name: str) -> float:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) / 2**64
