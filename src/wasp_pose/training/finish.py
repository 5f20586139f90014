"""Turning a run's last checkpoint into a model folder."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wasp_pose.core.errors import UserError
from wasp_pose.core.files import read_json, replacing, require_lasting, write_json
from wasp_pose.core.geometry import box_transforms, warp, whole_image_boxes
from wasp_pose.data.identity import write_ids
from wasp_pose.data.shards import Prepared
from wasp_pose.evaluation.crops import crops_of
from wasp_pose.evaluation.learnt import without_images
from wasp_pose.media.drawing import contact_sheet, drawn_crop, save_picture
from wasp_pose.networks.engine import TorchEngine
from wasp_pose.networks.hardware import best_device
from wasp_pose.runtime.card import (
    CARD,
    EXPORT_RECORD,
    FORMAT_VERSION,
    HISTORY,
    LEARNT,
    MODEL_FILES,
    RUN_RECORD,
    SAMPLES,
    VALIDATION,
)
from wasp_pose.runtime.estimator import Estimator
from wasp_pose.runtime.finders import SinglePass, estimator_for
from wasp_pose.tasks.build import build_network, save_model
from wasp_pose.training.calibration import calibrated
from wasp_pose.training.checkpoint import Checkpoint
from wasp_pose.training.job import Job

SAMPLE_COUNT, SAMPLE_HEIGHT = 12, 256
SAMPLE_SCENES, SCENE_SIZE = 4, (512, 768)


def require_model_folder(out: Path) -> None:
    """A run may replace an earlier run's files, and nothing else."""
    require_lasting(out)
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Name a folder for the model.")
    if (out / EXPORT_RECORD).exists():
        raise UserError(f"{out} holds an export. Use a new folder.")
    clashes = [n for n in MODEL_FILES if (out / n).exists()]
    if clashes and not (CARD in clashes and b'"skeleton"' in (out / CARD).read_bytes()):
        raise UserError(f"{out} holds a {clashes[0]} that would be lost. Use a new folder.")


def holds_result_of(out: Path, job: Job) -> bool:
    whole = all((out / name).is_file() for name in MODEL_FILES if name != LEARNT)
    return whole and read_json(out / RUN_RECORD).get("key") == job.key


def write_model(
    out: Path,
    job: Job,
    checkpoint: Checkpoint,
    data: Prepared,
    provenance: dict[str, Any],
    on_cpu: bool = True,
) -> None:
    """Also settles the card, and brings the checkpoint's best score up to date with it."""
    state, card, network = checkpoint.state, job.card, build_network(job.card)
    network.load_state_dict(checkpoint.chosen_weights)
    engine = TorchEngine(network, torch.device("cpu") if on_cpu else best_device())
    estimator, split = estimator_for(card, engine), data.annotations.validation_split
    if isinstance(estimator, SinglePass) and job.can_validate and split is not None:
        unseen = without_images(data.annotations, job.not_for_validation)
        card, result = calibrated(estimator, unseen, split)
        state.best = result.as_record()
    record = {
        "format_version": FORMAT_VERSION,
        "key": job.key,
        "settings": job.settings.model_dump(mode="json"),
        "step": state.best_step or state.step,
        "validation": state.best and {k: v for k, v in state.best.items() if k != "tally"},
        **provenance,
    }
    with replacing(out, (RUN_RECORD, *MODEL_FILES)) as draft:  # the record comes last, as the seal
        draft.mkdir()
        save_model(draft, card, checkpoint.chosen_weights)
        write_ids(draft / LEARNT, job.learnt)
        write_json(draft / RUN_RECORD, record)
        validation = {"format_version": FORMAT_VERSION, **(state.best or {})}
        write_json(draft / VALIDATION, validation, indent=None)
        _write_history(draft / HISTORY, state.history)
        save_picture(draft / SAMPLES, _samples(estimator_for(card, engine), data))


def _write_history(path: Path, history: list[dict[str, float]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, [*dict.fromkeys(key for row in history for key in row)])
        writer.writeheader()
        writer.writerows(history)


def _samples(estimator: Estimator, prepared: Prepared) -> np.ndarray:
    """Predictions on validation crops, or on training crops if there are none."""
    data = prepared.annotations
    rows = data.rows(data.validation_split or "train")
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, SAMPLE_COUNT).astype(int))]
    if isinstance(estimator, SinglePass):
        images = np.unique(data.instances.images[rows])[:SAMPLE_SCENES]
        return contact_sheet([_scene(estimator, prepared, image) for image in images], columns=2)
    crops = [crop._replace(track=-1) for crop in crops_of(data, rows, estimator.crop_size)]
    poses = estimator.estimate_all(crops)
    return contact_sheet(
        [drawn_crop(s.pixels, s.transform, poses[at], SAMPLE_HEIGHT) for at, s in enumerate(crops)]
    )


def _scene(finder: SinglePass, prepared: Prepared, image: int) -> np.ndarray:
    """A whole picture with all that the model finds in it."""
    size = prepared.annotations.images.sizes[image]
    picture = prepared.scenes.crop(image, np.eye(3), tuple(size))
    (transform,) = box_transforms(whole_image_boxes(size[None]), size[None], SCENE_SIZE)
    poses = finder.find(picture)
    return drawn_crop(warp(picture, transform, SCENE_SIZE), transform, poses, SCENE_SIZE[0])
