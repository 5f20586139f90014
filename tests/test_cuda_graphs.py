"""Replayed work must equal plain work. These need a GPU."""

import numpy as np
import pytest
import torch

from support import tiny_settings
from wasp_pose.networks.engine import TorchEngine
from wasp_pose.tasks.build import load_network
from wasp_pose.training.job import plan_job
from wasp_pose.training.loop import Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("unipose3d-resnet18", ["figures3d", "figures"]),
        ("unipose-lstm-resnet18", ["clips"]),
        ("omnipose-w18", ["scenes"]),
    ],
)
def test_replayed_steps_give_the_plain_losses(prepared, name, kinds, precision):
    datasets = [prepared(kind) for kind in kinds]
    settings = tiny_settings(
        model__name=name, model__input_size=[64, 64], model__dropout=0.2, train__epochs=12,
        train__precision=precision, train__geometric_weight=0.1, train__validate_every=0,
        train__lr=3e-4, train__optimiser="muon" if "lstm" in name else "adamw",
    )  # fmt: skip
    replayed, plain = (Trainer(plan_job(settings, datasets), datasets) for _ in range(2))
    plain.backward = plain._backward
    ours, theirs = ([row["loss"] for row in t.run().state.history] for t in (replayed, plain))
    assert replayed.backward.recordings
    assert ours == pytest.approx(theirs, rel=0.02)
    assert ours[-1] < ours[0]


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("name", ["unipose3d-resnet18", "unipose-lstm-resnet18", "omnipose-w18"])
def test_replayed_batches_of_any_size_give_the_cpus_outputs(saved, name, precision):
    network, rng = load_network(saved(name)), np.random.default_rng(0)
    gpu = TorchEngine(network, torch.device("cuda"), precision)
    cpu, shape = TorchEngine(network, torch.device("cpu"), "fp32"), network.state_shape
    pairs = []
    for count in [1, 5, 6, 11] * 4:
        crops = rng.integers(0, 256, (count, 64, 64, 3), np.uint8)
        state = shape and rng.random((count, *shape), np.float32)
        pairs += zip(gpu(crops, 1, state), cpu(crops, 1, state), strict=True)
    for ours, theirs in pairs:  # compared late, so that a later call would have spoilt them
        assert theirs is None or np.linalg.norm(ours - theirs) < 0.05 * np.linalg.norm(theirs)
