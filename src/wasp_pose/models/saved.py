"""A saved model: a folder with `model.json` and `model.safetensors`."""

from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from wasp_pose.errors import UserError
from wasp_pose.files import write_json
from wasp_pose.models.card import CARD, WEIGHTS, ModelCard, runtime_of
from wasp_pose.models.network import PoseNetwork


def save_model(folder: Path, card: ModelCard, weights: Mapping[str, Tensor]) -> None:
    write_json(folder / CARD, card.model_dump(mode="json"))
    tensors = {name: value.cpu().contiguous() for name, value in weights.items()}
    (folder / WEIGHTS).write_bytes(save(tensors))


def load_network(folder: Path) -> PoseNetwork:
    """The network with all of its weights, or an error: never a part of them."""
    if runtime_of(folder) != "torch":
        raise UserError(f"{folder} is an export. Name the model that it was made from.")
    network = PoseNetwork(ModelCard.read(folder))
    try:
        network.load_state_dict(load_file(folder / WEIGHTS))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise UserError(
            f"{folder / WEIGHTS} is not the whole {network.card.model.name} that {CARD} describes "
            f"({' '.join(str(error).split())[:200]}). Copy the model again."
        ) from None
    return network
