"""Settling what a run will do, before any worker starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from wasp_pose.core.errors import UserError
from wasp_pose.core.files import digest, file_digest
from wasp_pose.core.settings.run import ModelSettings, RunSettings
from wasp_pose.core.versions import STAGE_VERSIONS
from wasp_pose.data.annotations import Annotations, count_note
from wasp_pose.data.augment import context_needed
from wasp_pose.data.overrides import class_to_detect
from wasp_pose.data.shards import Prepared
from wasp_pose.evaluation.learnt import Learnt, learnt_images, picture_ids
from wasp_pose.networks.transfer import transfer
from wasp_pose.runtime.card import WEIGHTS, ModelCard, TrainingData
from wasp_pose.tasks.build import build_network, load_network, task_class


@dataclass(frozen=True)
class Job:
    settings: RunSettings
    card: ModelCard
    weights: dict[str, Tensor]  # at step 0
    notes: tuple[str, ...]
    key: str  # names the checkpoints, so that a run resumes only its own settings, data and parent
    learnt: np.ndarray  # the ids of the pictures that it and its parents train on
    not_for_validation: np.ndarray  # the rows of the validation pictures that are among those
    can_validate: bool


def plan_job(settings: RunSettings, datasets: Sequence[Prepared], init: Path | None = None) -> Job:
    """The first data set gives the model its skeleton and its validation data."""
    main, notes = datasets[0].annotations, []
    sources = [_training_data(settings, each, each is datasets[0]) for each in datasets]
    for each in datasets:
        if not (main.skeleton.find(*each.annotations.skeleton.joints) >= 0).any():
            raise UserError(f"{each.folder} shares no joint name with {datasets[0].folder}.")
    if settings.train.mix and len(settings.train.mix) != len(datasets):
        raise UserError(
            f"train.mix needs one number for each data set, and this run has {len(datasets)}. "
            "To mix them by size, use train.mix=null."
        )
    if settings.augment.mirror and not main.skeleton.can_mirror:
        notes.append("The joint names do not form left and right pairs, so mirroring is off.")

    parent = None if init is None else load_network(init)
    if parent is not None:
        settings = _in_revision_of(parent.card.model, settings)
    model = settings.model.model_copy(update={"detect": _class_to_detect(settings.model, main)})
    if model.detect is not None:
        notes.append(
            f"It trains on crops, so it will need a box for each {model.detect} to predict."
        )
    if model.is_single_pass:
        blank = np.setdiff1d(main.image_rows("train"), main.instances.images)
        is_taught = np.isin(blank, datasets[0].training_images("train"))
        for rows, fate in ((is_taught, "taught as empty"), (~is_taught, "left out")):
            files = main.images.files[blank[rows]]
            notes += count_note(f"Pictures without labels, which are {fate}", files)
    card = ModelCard(
        model=model,
        skeleton=main.skeleton,
        knows_any_turn=model.is_single_pass and settings.augment.rotation >= 180,
        data=tuple(sources),
        parent=None if init is None else file_digest(init / WEIGHTS),
        inherited_data=() if parent is None else parent.card.data + parent.card.inherited_data,
    )
    card = task_class(model).fit_card(card, main)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.train.seed)
        network = build_network(card, pretrained=parent is None and settings.init == "imagenet")
    if parent is not None:
        notes.append(transfer(parent.state_dict(), parent.card.channels, network))

    learnt, seen = _learnt_pictures(card, datasets, init), np.zeros(0, int)
    split = main.validation_split if settings.train.validate_every else None
    if split is not None:
        seen = learnt_images([Learnt(card, learnt)], main, split)
        notes += count_note(
            "Validation leaves out pictures that are trained on", main.images.files[seen]
        )
    can_validate = split is not None and len(seen) < len(main.labelled_images(split))
    if settings.train.validate_every and not can_validate:
        notes.append("No picture is left to validate on, so the last weights are kept.")
    if settings.train.watch_every and main.reported_split is None:
        notes.append("The data has no labelled split to report on, so there is none to watch.")
    key = _key(settings, card)
    return Job(settings, card, network.state_dict(), tuple(notes), key, learnt, seen, can_validate)


def _in_revision_of(parent: ModelSettings, settings: RunSettings) -> RunSettings:
    """Weights fit only the form of the layers in which they were learnt."""
    if not all("revision" in model.presets() for model in (parent, settings.model)):
        return settings
    model = settings.model.model_copy(update={"revision": parent.revision})
    return settings.model_copy(update={"model": model})


def _class_to_detect(model: ModelSettings, data: Annotations) -> str | None:
    """Whether a model needs boxes follows from how it trains. Its settings only name the class."""
    needed = None if model.is_single_pass else class_to_detect(data)
    is_named = model.detect not in (None, model.architecture.defaults.get("detect"))
    return model.detect if needed and is_named else needed


def _learnt_pictures(
    card: ModelCard, datasets: Sequence[Prepared], init: Path | None
) -> np.ndarray:
    ids = []
    for prepared, source in zip(datasets, card.data, strict=True):
        images = prepared.annotations.instances.images[prepared.training_rows(*source.splits)]
        ids.append(picture_ids(prepared, np.unique(images)))
    if init is not None and (inherited := Learnt.read(init).ids) is not None:
        ids.append(inherited)
    return np.unique(np.concatenate(ids))


def _key(settings: RunSettings, card: ModelCard) -> str:
    as_asked = card.model_copy(update={"model": settings.model})
    return digest([settings.as_key(), as_asked.as_key(), STAGE_VERSIONS["train"]])


def _training_data(settings: RunSettings, prepared: Prepared, is_main: bool) -> TrainingData:
    data, splits = prepared.annotations, ["train"]
    if not is_main:  # never scored in this run, so it gives all that its files call training data
        splits += data.carved
    elif not settings.train.validate_every and data.validation_split:
        splits.append(data.validation_split)
    if not len(data.rows(*splits)):
        found = ", ".join(data.splits)
        raise UserError(f"The {data.format} data has no training split, only: {found}. Add one.")
    needed = context_needed(settings.augment, settings.model.input_size)
    if settings.model.is_single_pass:
        if not prepared.settings.whole_pictures:
            raise UserError(
                f"{settings.model.name} trains on whole pictures, which {prepared.folder} does not "
                "keep. Prepare it again with prepare.whole_pictures=true."
            )
    elif needed > prepared.settings.context:
        raise UserError(
            f"This augmentation shows more than {prepared.folder} kept around each subject. "
            f"Prepare it again with prepare.context={np.ceil(needed * 10) / 10}."
        )
    return TrainingData(
        format=data.format,
        fingerprint=prepared.fingerprint,
        labels=data.labels_digest,
        splits=tuple(splits),
    )
