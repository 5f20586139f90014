"""Keeping the pictures that a model learnt from out of its score."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from wasp_pose.data.annotations import Annotations, is_prepared
from wasp_pose.data.identity import UNKNOWN, label_ids, read_ids
from wasp_pose.data.recordings import picture_name
from wasp_pose.data.shards import Prepared
from wasp_pose.data.splits import carve_by_groups
from wasp_pose.data.survey import Survey
from wasp_pose.runtime.card import LEARNT, ModelCard


class Learnt(NamedTuple):
    """What a model, and each model that it was fine-tuned from, was trained on."""

    card: ModelCard
    ids: np.ndarray | None = None  # of the pictures; a model of version 0.1 recorded none

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(ModelCard.read(folder), read_ids(folder / LEARNT))


def picture_ids(prepared: Prepared, images: np.ndarray) -> np.ndarray:
    """What a model records of these pictures."""
    ids = np.union1d(prepared.pixel_ids[images], label_ids(prepared.annotations, images))
    return ids[ids != UNKNOWN]


def learnt_images(models: Sequence[Learnt], data: Annotations, split: str) -> np.ndarray:
    """The labelled pictures of the split that any of the models learnt from."""
    images = data.labelled_images(split)
    is_learnt = np.zeros(len(images), bool)
    if recorded := [model.ids for model in models if model.ids is not None]:
        for ids in (_pixel_ids(data, split)[images], label_ids(data, images)):
            is_learnt |= np.isin(ids, np.concatenate(recorded))
    # A card also knows the very labels that it trained on, whole split by whole split.
    for labels in (data, _as_split_by_version_1(data)):
        for name in labels.splits:
            if any(model.card.learnt_from(labels.labels_digest, name) for model in models):
                is_learnt |= labels.images.splits[images] == name
    return images[is_learnt]


def without_images(data: Annotations, images: np.ndarray) -> Annotations:
    """`data` with these learnt pictures in a split of their own, which the protocol then says."""
    if not len(images):
        return data
    splits = data.images.splits.copy()
    splits[images] = "learnt"
    caveat = f"without {len(images):,} pictures that a model was trained on"
    return replace(
        data, images=replace(data.images, splits=splits), caveats=(*data.caveats, caveat)
    )


def unrecorded_caveats(models: Sequence[Learnt], data: Annotations) -> tuple[str, ...]:
    """For a model that may have trained on other labels of the same pictures, and cannot tell."""
    known = {data.labels_digest, _as_split_by_version_1(data).labels_digest}
    sources = [source for model in models if model.ids is None for source in model.card.data]
    is_doubtful = any(each.format == data.format and each.labels not in known for each in sources)
    caveat = "a model from version 0.1 cannot tell whether it was trained on these pictures"
    return (caveat,) * (is_doubtful and not data.is_benchmark)


def _pixel_ids(data: Annotations, split: str) -> np.ndarray:
    if is_prepared(data.root):
        return Prepared(data.root).pixel_ids
    survey = Survey(data)
    for _ in survey.walk("Looking for training pictures", splits=[split]):
        pass
    return survey.pixel_ids


def _as_split_by_version_1(data: Annotations) -> Annotations:
    """Version 0.1 carved single pictures by their file names, and its models name those splits."""
    if data.is_benchmark or not data.carved:
        return data
    splits = np.where(np.isin(data.images.splits, data.carved), "train", data.images.splits)
    names = np.array([picture_name(file).rpartition("/")[2] for file in data.images.files], object)
    return carve_by_groups(replace(data, images=replace(data.images, splits=splits, groups=names)))
