"""Building the network that a model card describes, and saving, loading and measuring it."""

from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from wasp_pose.core.errors import UserError
from wasp_pose.core.files import write_json
from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.core.skeleton import HUMAN36M
from wasp_pose.networks.network import PoseNetwork
from wasp_pose.networks.shapes import shapes_only
from wasp_pose.runtime.card import CARD, WEIGHTS, ModelCard, runtime_of
from wasp_pose.tasks.crop import CropTask


def task_class(settings: ModelSettings) -> type[CropTask]:
    task: type[CropTask] = resolve_name(settings.architecture.task)
    return task


def build_network(card: ModelCard, pretrained: bool = False) -> PoseNetwork:
    """With random weights, except that a `pretrained` trunk has ImageNet's."""
    network = task_class(card.model).network(card, pretrained)
    return network.to(memory_format=torch.channels_last)


def save_model(folder: Path, card: ModelCard, weights: Mapping[str, Tensor]) -> None:
    write_json(folder / CARD, card.model_dump(mode="json"))
    tensors = {name: value.cpu().contiguous() for name, value in weights.items()}
    (folder / WEIGHTS).write_bytes(save(tensors))


def load_network(folder: Path) -> PoseNetwork:
    """The network with all of its weights, or an error: never a part of them."""
    if runtime_of(folder) != "torch":
        raise UserError(f"{folder} is an export. Name the model that it was made from.")
    network = build_network(ModelCard.read(folder))
    try:
        network.load_state_dict(load_file(folder / WEIGHTS))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise UserError(
            f"{folder / WEIGHTS} is not the whole {network.card.model.name} that {CARD} describes "
            f"({' '.join(str(error).split())[:200]}). Copy the model again."
        ) from None
    return network


def measure(settings: ModelSettings) -> dict[str, Any]:
    """Parameters, and the multiply-adds of one crop's convolutions and linear layers; 17 joints."""
    macs = 0

    def count(layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        nonlocal macs
        positions = inputs[0] if isinstance(layer, nn.ConvTranspose2d) else output
        macs += layer.weight.numel() * positions.numel() // len(layer.weight)

    with shapes_only():
        network = task_class(settings).network(ModelCard(model=settings, skeleton=HUMAN36M)).eval()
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
