"""Measuring a model."""

from typing import Any

import torch
from torch import Tensor, nn

from wasp_pose.config.run import ModelSettings
from wasp_pose.models.card import ModelCard
from wasp_pose.models.network import PoseNetwork
from wasp_pose.skeleton import HUMAN36M


def measure(settings: ModelSettings) -> dict[str, Any]:
    """Parameters, and the multiply-adds of one crop's convolutions and linear layers; 17 joints."""
    macs = 0

    def count(layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        nonlocal macs
        positions = inputs[0] if isinstance(layer, nn.ConvTranspose2d) else output
        macs += layer.weight.numel() * positions[0, 0].numel()

    with torch.device("meta"), torch.no_grad():  # shapes alone: nothing is computed
        network = PoseNetwork(ModelCard(model=settings, skeleton=HUMAN36M)).eval()
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
                layer.register_forward_hook(count)
        network(torch.zeros(1, *settings.input_size, 3))
    return {
        "name": settings.name,
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "gmacs": round(macs / 1e9, 3),
        "input_size": list(settings.input_size),
    }
