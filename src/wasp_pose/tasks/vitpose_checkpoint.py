"""The published ViTPose+ small model, in the layout that Transformers gave it on the hub."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from wasp_pose.core.errors import UserError
from wasp_pose.core.files import read_json
from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.core.skeleton import COCO, parse_joints
from wasp_pose.networks.hub import hub_file
from wasp_pose.networks.trunks.vitpose import HEADS, NORM_EPSILON, POSITIONS
from wasp_pose.runtime.card import ModelCard
from wasp_pose.tasks.build import build_network, save_model

FILES = CONFIG, PROCESSOR, TENSORS = "config.json", "preprocessor_config.json", "model.safetensors"
BLOCKS = 12
EXPERTS, COCO_EXPERT = 6, 0  # ViTPose+ has an expert for each data set that it learnt from

# What decides the poses, and shows in no tensor's shape. The files leave out Transformers' own
# defaults, which are these same values.
EXPECTED_BACKBONE = {
    "num_attention_heads": HEADS,
    "hidden_act": "gelu",
    "layer_norm_eps": NORM_EPSILON,
    "image_size": [256, 192],
}
EXPECTED_PROCESSOR = {
    "size": {"height": 256, "width": 192},
    "do_affine_transform": True,
    "normalize_factor": 200,
    "do_rescale": True,
    "rescale_factor": 1 / 255,
    "do_normalize": True,
    "image_mean": [0.485, 0.456, 0.406],
    "image_std": [0.229, 0.224, 0.225],
}

# Our layers, and the published ones that they copy unchanged.
SAME_LAYERS = {
    "backbone.trunk.embedding.patches": "backbone.embeddings.patch_embeddings.projection",
    "backbone.norm": "backbone.layernorm",
    "backbone.enlarge.0.0": "head.deconv1",
    "backbone.enlarge.0.1": "head.batchnorm1",
    "backbone.enlarge.1.0": "head.deconv2",
    "backbone.enlarge.1.1": "head.batchnorm2",
    "head.readout": "head.conv",
}
# The same within a block. Where there are several, our layer gives their outputs side by side.
BLOCK_LAYERS = {
    "norm1": ["layernorm_before"],
    "attn.qkv": [f"attention.attention.{part}" for part in ("query", "key", "value")],
    "attn.proj": ["attention.output.dense"],
    "norm2": ["layernorm_after"],
    "mlp.fc1": ["mlp.fc1"],
    "mlp.fc2": ["mlp.fc2", f"mlp.experts.{COCO_EXPERT}"],
}


def convert(repository: str, folder: Path) -> None:
    """Write the hub's model as a saved one. Anything unexpected in its files is an error."""
    remedy = "name the folder of another model"
    files = {name: hub_file(repository, name, remedy) for name in FILES}
    card = ModelCard(model=ModelSettings.model_validate({"name": "vitpose-small"}), skeleton=COCO)
    with torch.device("meta"):  # it only states the names and shapes
        network = build_network(card)
    try:
        _check_settings(read_json(files[CONFIG]), read_json(files[PROCESSOR]))
        tensors = _renamed(load_file(files[TENSORS]), [*network.state_dict()])
        network.load_state_dict(tensors, assign=True)
    except (KeyError, ValueError, RuntimeError, SafetensorError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise UserError(
            f"{repository} is not the model that this release reads ({cause[:300]}). Delete "
            f"{files[TENSORS].parents[2]} to download it again, or upgrade wasp-pose."
        ) from None
    save_model(folder, card, tensors)


def _check_settings(config: dict[str, Any], processor: dict[str, Any]) -> None:
    backbone = config["backbone_config"]
    for given, expected in ((backbone, EXPECTED_BACKBONE), (processor, EXPECTED_PROCESSOR)):
        for key, value in expected.items():
            if given.get(key, value) != value:
                raise ValueError(f"its {key} is {given[key]}, and not {value}")
    if backbone["out_indices"][-1:] != [BLOCKS]:
        raise ValueError(f"its out_indices do not end with block {BLOCKS}")
    joints = [config["id2label"][str(number)] for number in range(len(config["id2label"]))]
    if parse_joints(joints) != parse_joints(COCO.joints):
        raise ValueError("its id2label does not list COCO's joints in their order")


def _renamed(published: dict[str, Tensor], names: list[str]) -> dict[str, Tensor]:
    """Our tensors of these `names`. Each published tensor must be used, or be another expert's."""
    sources, unused = {ours: [theirs] for ours, theirs in SAME_LAYERS.items()}, []
    for block in range(BLOCKS):
        ours, theirs = f"backbone.trunk.layer{block + 1}", f"backbone.encoder.layer.{block}"
        for layer, parts in BLOCK_LAYERS.items():
            sources[f"{ours}.{layer}"] = [f"{theirs}.{part}" for part in parts]
        unused += [f"{theirs}.mlp.experts.{n}." for n in range(EXPERTS) if n != COCO_EXPERT]

    # There is no class token, but its position is added to that of every patch.
    table = published.pop("backbone.embeddings.position_embeddings")
    positions = (table[:, 1:] + table[:, :1]).unflatten(1, POSITIONS).permute(0, 3, 1, 2)
    tensors = {"backbone.trunk.embedding.positions": positions}
    for name in (name for name in names if name not in tensors):
        layer, _, kind = name.rpartition(".")
        pieces = [published.pop(f"{source}.{kind}") for source in sources[layer]]
        tensors[name] = torch.cat(pieces) if len(pieces) > 1 else pieces[0]
    if unknown := [name for name in published if not name.startswith(tuple(unused))]:
        raise ValueError(f"it also holds {unknown[0]}")
    return tensors
