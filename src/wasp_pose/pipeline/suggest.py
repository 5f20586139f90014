"""Choosing a model and its training settings to suit a data set and this machine."""

import math
from typing import Any

import numpy as np
import torch

from wasp_pose.core.geometry import enclosing_boxes
from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.data.annotations import Annotations
from wasp_pose.data.overrides import class_to_detect
from wasp_pose.networks.hardware import best_device, compute_dtype
from wasp_pose.tasks.build import measure

# Multiply-adds in the forward passes of a whole run: about 8 minutes on 2 cores with bf16.
CPU_GMACS, GPU_GMACS = 36_000, 5_000_000
EPOCHS = {"cpu": (3, 100), "cuda": (10, 200)}
SUBJECT_PIXELS = {"cpu": 144, "cuda": 256}  # the side of a square with a crop's area
FULL_FRAME = 0.7  # a subject that fills less of a whole image gets a larger input


def suggest_run(
    data: Annotations, parent: ModelSettings | None = None, device: torch.device | None = None
) -> dict[str, Any]:
    """A run's keys, as in params.yaml. `parent` is the model that it starts from."""
    device, rows = device or best_device(), data.rows("train")
    on_cpu, whole = device.type == "cpu", class_to_detect(data) is None
    if parent is not None:
        model = parent.model_dump(mode="json")
    else:
        family = "unipose" if data.instances.joints_3d is None else "unipose3d"
        large = "omnipose-w32" if family == "unipose" and not whole else f"{family}-resnet50"
        model = {"name": f"{family}-resnet18" if on_cpu else large, "heatmap_stride": 4}
        model["input_size"] = _input_size(data, rows, SUBJECT_PIXELS[device.type], whole)
    model["detect"] = class_to_detect(data)

    settings = ModelSettings.model_validate(model)
    is_slow = on_cpu and compute_dtype(device) == torch.float32
    budget = (CPU_GMACS / 2 if is_slow else CPU_GMACS) if on_cpu else GPU_GMACS
    epochs = int(np.clip(budget / measure(settings)["gmacs"] / len(rows), *EPOCHS[device.type]))
    is_small = settings.architecture.trunk.backbone == "resnet18"
    train = {
        "epochs": epochs,
        "batch_size": 16 if on_cpu or len(rows) < 1000 else 32,
        "optimiser": "muon" if is_small else "adamw",
        "lr": (0.002 if is_small else 0.001) / (1 if parent is None else 2),
        "freeze": "layer1" if on_cpu else "none",
        "peak_weight": 10,
        "validate_every": validation_interval(epochs),
    }
    return {"model": model, "augment": {"scale": 0.2, "rotation": 20}, "train": train}


def validation_interval(epochs: int) -> int:
    """In epochs, for at most 20 validations in a run."""
    return math.ceil(epochs / 20)


def _input_size(data: Annotations, rows: np.ndarray, side: float, whole: bool) -> list[int]:
    """Shaped like the usual box, in multiples of 32."""
    instances = data.instances[rows]
    extents = np.maximum(enclosing_boxes(instances.keypoints, instances.labelled)[:, 2:], 1)
    frames, sizes = extents, data.images.sizes[instances.images, ::-1]
    if whole and sizes.all():
        frames = sizes
        filling = np.median(extents.max(axis=1) / sizes.max(axis=1))
        side *= np.clip(FULL_FRAME / filling, 1, 2)
    stretch = math.sqrt(np.clip(np.median(frames[:, 1] / frames[:, 0]), 3 / 4, 4 / 3))
    return [32 * round(length / 32 + 1e-6) for length in (side * stretch, side / stretch)]
