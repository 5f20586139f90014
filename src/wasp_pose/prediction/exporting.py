"""Writing a model for ONNX Runtime or OpenVINO, and checking its outputs against PyTorch's."""

import shutil
from pathlib import Path

import numpy as np
import torch

from wasp_pose.core.errors import UserError
from wasp_pose.core.geometry import Size, warp
from wasp_pose.networks.engine import TorchEngine
from wasp_pose.networks.export import calibration_inputs, write_graph
from wasp_pose.prediction.loading import open_estimator
from wasp_pose.runtime.card import CARD, LEARNT
from wasp_pose.runtime.engines import Engine
from wasp_pose.runtime.estimator import Estimator
from wasp_pose.runtime.finders import estimator_for
from wasp_pose.tasks.build import load_network

MAX_ERROR, MAX_INT8_ERROR = 1e-3, 0.25  # of an output, as a share of its norm


def write_checked(
    folder: Path, out: Path, format: str, int8_crops: np.ndarray | None = None
) -> tuple[float, Estimator]:
    """Export into the empty folder `out`. Returns the error, and the model that it is against."""
    network = load_network(folder)
    reference = estimator_for(network.card, TorchEngine(network, torch.device("cpu"), "fp32"))
    for name in (name for name in (CARD, LEARNT) if (folder / name).is_file()):
        shutil.copyfile(folder / name, out / name)
    calibration = None if int8_crops is None else calibration_inputs(network, int8_crops)
    write_graph(network, out, format, calibration)
    exported, limit = open_estimator(out, "fp32"), MAX_INT8_ERROR if calibration else MAX_ERROR
    return checked_error(exported.engine, reference, limit, int8_crops), reference


def checked_error(
    exported: Engine, reference: Estimator, limit: float, crops: np.ndarray | None = None
) -> float:
    """Over batches of other sizes than the traced one; for a video model, of two frames each."""
    crops = _patterns(reference.card.model.input_size) if crops is None else crops
    errors, frames = [], 1 + reference.has_memory
    for count in (1, 3):
        batch = crops[np.arange(count * frames) % len(crops)]
        if reference.card.model.is_single_pass:  # and of other widths
            batch = np.tile(batch, (1, 1, count, 1))
        outputs = (engine(batch, frames, None) for engine in (exported, reference.engine))
        for ours, theirs in zip(*outputs, strict=True):
            if ours is not None and theirs is not None:
                errors.append(np.linalg.norm(ours - theirs) / (np.linalg.norm(theirs) + 1e-9))
    if not (error := float(np.max(errors))) <= limit:
        raise UserError(f"The export's outputs are {error:.2%} off PyTorch's, so it is not saved.")
    return error


def _patterns(size: Size) -> np.ndarray:
    """Smooth random pictures."""
    coarse = np.random.default_rng(0).integers(0, 256, (6, 9, 9, 3), np.uint8)
    return np.stack([warp(each, np.diag([size[1] / 8, size[0] / 8, 1]), size) for each in coarse])
