"""Published HRNet pose checkpoints, with the original authors' key names or MMPose's."""

import re
import zipfile
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.core.skeleton import COCO, MPII, Skeleton
from wasp_pose.runtime.card import ModelCard
from wasp_pose.tasks.build import build_network, save_model

PUBLISHED = {17: ("COCO", COCO, (256, 192)), 16: ("MPII", MPII, (256, 256))}
NUMPY_NAMES = [  # for files in the older format, whose names cannot be listed
    *(
        f"numpy.{core}.multiarray.{name}"
        for core in ("core", "_core")
        for name in ("_reconstruct", "scalar")
    ),
    "numpy.ndarray",
    "numpy.dtype",
]


class Inert:
    """Stands in for each class or function that the file names, so that none of them runs."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def convert(file: Path, folder: Path) -> None:
    """Write the checkpoint as a saved model."""
    contents = _read(file)
    tensors = _tensors(contents)
    readout = tensors.get("head.readout.weight", torch.empty(0, 0))
    if readout.shape[1:] not in ((32, 1, 1), (48, 1, 1)):
        raise UserError(
            f"{file} is not a pose checkpoint of HRNet-W32 or W48: no final_layer fits."
        )
    count, width = readout.shape[:2]
    source, skeleton, size = PUBLISHED.get(count, (None, None, (256, 256)))
    if len(names := _joint_names(contents)) == count:
        skeleton = Skeleton(names)
    elif skeleton:
        tell(f"{file.name} names no joints. Its {count} are taken for {source}'s, as published.")
    skeleton = skeleton or Skeleton(tuple(f"unnamed_{number}" for number in range(count)))

    settings = ModelSettings.model_validate({"name": f"hrnet-w{width}", "input_size": size})
    network = build_network(ModelCard(model=settings, skeleton=skeleton))
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:300]
        raise UserError(f"{file} is not a whole HRNet-W{width} ({cause}).") from None
    save_model(folder, network.card, network.state_dict())


def _read(file: Path) -> Any:
    try:
        if file.suffix == ".safetensors":
            return load_file(file)
        is_zip = zipfile.is_zipfile(file)
        named = (
            torch.serialization.get_unsafe_globals_in_checkpoint(file) if is_zip else NUMPY_NAMES
        )
        with torch.serialization.safe_globals([(Inert, name) for name in named]):
            return torch.load(file, "cpu", weights_only=True)
    except Exception as error:  # PyTorch raises many types
        raise UserError(
            f"{file} cannot be read as plain tensors ({type(error).__name__}), and no code in it "
            "is run. --init takes a model's folder, or a .pth file with HRNet's state_dict."
        ) from None


def _tensors(contents: Any) -> dict[str, Tensor]:
    """Under our names. timm's trunk has the authors' own."""
    if not isinstance(contents, dict):
        return {}
    renamed = {}
    for key, tensor in contents.get("state_dict", contents).items():
        name = re.sub(r"^(module\.)?(backbone\.|keypoint_head\.|head\.)?", "", str(key))
        if isinstance(tensor, Tensor) and not name.startswith("data_preprocessor."):
            own = f"backbone.trunk.{name}"
            renamed[own.replace("backbone.trunk.final_layer", "head.readout")] = tensor
    return renamed


def _joint_names(contents: Any) -> tuple[str, ...]:
    """MMPose 1.x records them."""
    try:
        numbered = contents["meta"]["dataset_meta"]["keypoint_id2name"]
        return tuple(str(numbered[number]) for number in range(len(numbered)))
    except (KeyError, TypeError):
        return ()
