"""The packed engine, which calls private oneDNN operators, beside PyTorch's public ways.

    python -m benchmarks.packing

It prints crops a second on this machine's CPUs, for one crop and for eight.
"""

import warnings
from functools import partial
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.timing import per_second
from wasp_pose.core.console import print_table
from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.core.skeleton import COCO
from wasp_pose.networks.engine import TorchEngine
from wasp_pose.networks.export import OneFrame
from wasp_pose.runtime.card import ModelCard
from wasp_pose.tasks.build import build_network

MODELS = {"unipose-resnet18": (176, 144), "hrnet-w32": (256, 192)}


def row(name: str, count: int) -> list:
    settings = ModelSettings.model_validate({"name": name, "input_size": MODELS[name]})
    network, cpu = build_network(ModelCard(model=settings, skeleton=COCO)), torch.device("cpu")
    crops, engines = np.zeros((count, *MODELS[name], 3), np.uint8), []
    for precision in ("fp32", "auto"):
        engines.append(TorchEngine(network, cpu, precision))
        with patch("wasp_pose.networks.engine.can_pack", return_value=False):
            engines.append(TorchEngine(network, cpu, precision))
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):  # TorchScript is deprecated
        traced = torch.jit.trace(OneFrame(network).eval(), torch.from_numpy(crops))
        scripted = partial(torch.jit.optimize_for_inference(traced), torch.from_numpy(crops))
        works = [scripted, *(partial(engine, crops, 1, None) for engine in engines)]
        return [name, count, *(per_second(work, count, warm=3) for work in works)]


if __name__ == "__main__":
    print_table(
        ("model", "crops", "TorchScript", "packed fp32", "eager fp32", "packed auto", "eager auto"),
        [row(name, count) for name in MODELS for count in (1, 8)],
    )
