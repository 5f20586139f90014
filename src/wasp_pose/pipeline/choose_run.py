"""Choosing a model and its training settings to suit a data set and this machine."""

import math
from typing import Any

import numpy as np
import torch

from wasp_pose.core.geometry import enclosing_boxes
from wasp_pose.core.settings.run import ModelSettings, RunSettings
from wasp_pose.data.annotations import Annotations, is_prepared
from wasp_pose.data.framing import is_seen_from_above, subject_sizes
from wasp_pose.data.overrides import FILLING, class_to_detect
from wasp_pose.data.prepare import MAX_KEPT_FRAMES
from wasp_pose.data.shards import Prepared, has_whole_pictures
from wasp_pose.networks.hardware import best_device, compute_dtype
from wasp_pose.tasks.build import measure

# Multiply-adds in the forward passes of a whole run: about 8 minutes on 2 cores with bf16.
CPU_GMACS, GPU_GMACS = 36_000.0, 5_000_000.0
EPOCHS = {"cpu": (3, 100), "cuda": (10, 200)}
SUBJECT_PIXELS = {"cpu": 144, "cuda": 256}  # the side of a square with a crop's area
FULL_FRAME = 0.7  # a subject that fills less of a whole image gets a larger input

SINGLE_PASS_SHARE = 0.45  # of those multiply-adds, as its steps are small and its pictures large
MOBILENET = "unipose-single-pass-mobilenet"
MOBILENET_SAMPLES = 52_000  # of 128×128 in that time, as measured without bf16
SINGLE_PASS_PIXELS = {"cpu": 96, "cuda": 128}  # the span of the usual subject's joints
LIMBED = 10  # joints. So many mark thin limbs, which take many poses.
MAX_ZOOM = 1.5  # enlarging small subjects further shows no more, and slows every prediction
VIEWS = {"cpu": 600, "cuda": 1000}  # of each subject, after which more windows teach little
PARTS = 10  # the epochs of a run whose length does not follow from the size of the data

CPU = torch.device("cpu")
DINOV2 = "unipose-dinov2-small"
DINOV2_PIXELS = {"cpu": 216, "cuda": 256}  # it gains more from pixels than from steps
DINOV2_VIEWS = {"cpu": 25, "cuda": 100}
MANY_SUBJECTS = 10_000  # with more, and a GPU to train long on, the papers' networks are chosen
SPEED_UP = 3  # that a student should give
STUDENT_VIEWS = {"cpu": 10, "cuda": 50}


def choose_run(
    data: Annotations,
    parent: ModelSettings | None = None,
    device: torch.device | None = None,
    is_pretrained: bool = True,
) -> dict[str, Any]:
    """A run's keys, as in params.yaml. `parent` is the model that it starts from."""
    device = device or best_device()
    if parent is None:
        model = _model(data, device, is_pretrained)
    else:
        model = parent.model_dump(mode="json")
        model |= {"second_look": True} if parent.is_single_pass else {}  # to be decided anew
    run = _run_of(model, data, device, is_pretrained or parent is not None)
    run["train"]["lr"] /= 1 if parent is None else 2
    return run


def choose_student(
    teacher: ModelSettings,
    data: Annotations,
    taught: int,
    device: torch.device | None = None,
    is_pretrained: bool = True,
    named: ModelSettings | None = None,
) -> dict[str, Any]:
    """The keys of a fast model's run on `data`, and on `taught` model-labelled subjects.

    DINOv2 learns most in a short run, so it is the student if fewer pixels make it fast enough.
    `named` is the model that the user asked for, if any.
    """
    device = device or best_device()
    model = _model(data, device, is_pretrained)
    if model["name"] == DINOV2:
        model["input_size"] = [16 * round(0.75 * side / 16) for side in model["input_size"]]
        model["flip_test"] = False
    if model["name"] != DINOV2 or SPEED_UP * _work(model) > _work(teacher.model_dump()):
        model = _model(data, CPU, is_pretrained=False) | {"flip_test": False}
    model = model if named is None else named.model_dump(mode="json")
    run, labelled = _run_of(model, data, device, is_pretrained), len(data.rows("train"))
    most = samples_in(RunSettings.model_validate(run), data)
    samples = max(min(_affordable(model, device), STUDENT_VIEWS[device.type] * taught), most)
    # Labels are better than the teacher's poses, so they fill at least a quarter of each batch.
    share = int(np.clip(round(4 * labelled / (labelled + taught)), 1, 3))
    run["train"] |= length_of(samples) | {"mix": [share, 4 - share]}
    return run


def _run_of(
    model: dict[str, Any], data: Annotations, device: torch.device, is_pretrained: bool
) -> dict[str, Any]:
    settings, on_cpu = ModelSettings.model_validate(model), device.type == "cpu"
    model = model | {"detect": None if settings.is_single_pass else class_to_detect(data)}
    samples, subjects = _affordable(model, device), len(data.rows("train"))
    trunk = settings.architecture.trunk
    is_small = trunk.backbone == "resnet18"
    epochs = int(np.clip(samples / subjects, *EPOCHS[device.type]))
    train: dict[str, Any] = {
        "epochs": epochs,
        "batch_size": 16 if on_cpu or subjects < 1000 else 32,
        "optimiser": "muon" if is_small else "adamw",
        "lr": 0.002 if is_small else 0.001,
        "freeze": "layer1" if on_cpu else "none",
        "peak_weight": 10,
        "validate_every": validation_interval(epochs),
    }
    augment = {"scale": 0.2, "rotation": 20, "light": 0.25, "colour": 0.1, "blur": 0.15}
    if not data.is_benchmark and is_seen_from_above(data):
        augment |= {"rotation": 180, "rotation_chance": 1}
    if "dinov2" in trunk.backbone:
        train |= {"batch_size": 4 if on_cpu else 16, "optimiser": "muon", "lr": 0.003}
        train |= {"freeze": 9 if on_cpu else 6}
        train |= length_of(min(samples, DINOV2_VIEWS[device.type] * max(subjects, 20)))
    if settings.is_single_pass:
        augment |= {"scale": 0.15, "bend": 0.06 * (len(data.skeleton) >= LIMBED)}
        train |= {"batch_size": 8} if on_cpu else {}
        samples *= SINGLE_PASS_SHARE
        if settings.name == MOBILENET:
            train |= {"batch_size": 12, "optimiser": "muon", "lr": 0.004, "freeze": "stem"}
            samples = (
                MOBILENET_SAMPLES * 128**2 / math.prod(settings.input_size) if on_cpu else samples
            )
        train |= length_of(min(samples, VIEWS[device.type] * subjects))
    train |= {} if is_pretrained else {"freeze": "none"}  # random layers must learn
    return {"model": model, "augment": augment, "train": train}


def _affordable(model: dict[str, Any], device: torch.device) -> float:
    """The samples that a run can show in its usual time."""
    budget = GPU_GMACS if device.type == "cuda" else CPU_GMACS
    budget /= 2 if compute_dtype(device) == torch.float32 else 1
    return float(budget / measure(ModelSettings.model_validate(model))["gmacs"])


def _work(model: dict[str, Any]) -> float:
    """The multiply-adds of predicting one crop."""
    settings = ModelSettings.model_validate(model)
    return float(measure(settings)["gmacs"] * (1 + settings.flip_test))


def length_of(samples: float) -> dict[str, int]:
    """The `train` keys of a run that shows about this many samples.

    It validates only twice: a few pictures would often prefer an earlier, worse epoch by chance.
    """
    per_epoch = math.ceil(samples / PARTS)
    return {"epochs": PARTS, "samples_per_epoch": per_epoch, "validate_every": PARTS // 2}


def samples_in(settings: RunSettings, data: Annotations) -> int:
    train = settings.train
    return train.epochs * max(train.samples_per_epoch or len(data.rows("train")), train.batch_size)


def validation_interval(epochs: int) -> int:
    """In epochs, for at most 20 validations in a run."""
    return math.ceil(epochs / 20)


def _model(data: Annotations, device: torch.device, is_pretrained: bool) -> dict[str, Any]:
    on_cpu, whole = device.type == "cpu", class_to_detect(data) is None
    trunk, rows = "resnet18" if on_cpu else "resnet50", data.rows("train")
    sizes, pictures = subject_sizes(data)
    is_framed = whole and np.median(sizes) >= FILLING * _picture_side(data, pictures)
    has_pictures = not is_prepared(data.root) or Prepared(data.root).settings.whole_pictures
    if data.metric == "oks" and data.instances.joints_3d is None and has_pictures and not is_framed:
        span = min(SINGLE_PASS_PIXELS[device.type], max(round(MAX_ZOOM * np.median(sizes)), 32))
        # A training window holds the larger subjects too, with room around them.
        window = span * min(1.25 * np.percentile(sizes, 90) / np.median(sizes), 4)
        side = max(32 * round(window / 32), 32 * math.ceil(1.3 * span / 32), 128)
        name = MOBILENET if on_cpu else f"unipose-single-pass-{trunk}"
        return {"name": name, "subject_size": span, "input_size": [side, side]}

    side, maps = SUBJECT_PIXELS[device.type], dict[str, float](heatmap_stride=4)
    if data.instances.joints_3d is not None:
        name = f"unipose3d-{trunk}"
    elif is_pretrained and (on_cpu or len(rows) <= MANY_SUBJECTS):
        name, maps = DINOV2, {"heatmap_stride": 8, "sigma": 1.2}
        side = min(DINOV2_PIXELS[device.type], max(round(MAX_ZOOM * np.median(sizes)), 96))
    else:
        name = f"unipose-{trunk}" if whole or on_cpu else "omnipose-w32"
    size = _input_size(data, rows, side, whole)
    is_kept = has_whole_pictures(data) and (data.images.frames >= 0).sum() <= MAX_KEPT_FRAMES
    looks_closer = bool(whole and is_kept)  # it is validated on whole pictures
    return {"name": name, "input_size": size, **maps, "second_look": looks_closer}


def _picture_side(data: Annotations, sides: np.ndarray) -> float:
    """Where the labels state no sizes, a picture is at least as large as its joints reach."""
    return float(np.median(sides) or data.instances.keypoints.max())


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
