"""A stand-in for the published ViTPose+ small: its layers, with random weights."""

import torch
from torch import nn
from transformers import (
    VitPoseBackboneConfig,
    VitPoseConfig,
    VitPoseForPoseEstimation,
)

from wasp_pose.pipeline.model_names import PEOPLE_REPOSITORY

PARTS = "Eye", "Ear", "Shoulder", "Elbow", "Wrist", "Hip", "Knee", "Ankle"
JOINTS = ["Nose", *(f"{side}_{part}" for part in PARTS for side in "LR")]
COCO_EXPERT = torch.tensor([0])


def snapshot_in(hub_cache):
    """The folder where the hub's client looks for the model's files."""
    repository = hub_cache / f"models--{PEOPLE_REPOSITORY.replace('/', '--')}"
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text(commit := "0" * 40)
    (folder := repository / "snapshots" / commit).mkdir(parents=True)
    return folder


@torch.no_grad()
def random_network():
    """Transformers' network, configured as its conversion script does for the published one."""
    backbone = VitPoseBackboneConfig(
        hidden_size=384, num_experts=6, part_features=96, out_indices=[12]
    )
    labels = dict(enumerate(JOINTS))
    config = VitPoseConfig(backbone_config=backbone, use_simple_decoder=False, id2label=labels)
    with torch.device("meta"):
        network = VitPoseForPoseEstimation(config).eval()
    network.to_empty(device="cpu")

    torch.manual_seed(0)
    for tensor in network.parameters():  # biases too, so that no two tensors can trade places
        tensor.uniform_(-0.06, 0.06)
    for layer in network.modules():
        if isinstance(layer, nn.LayerNorm | nn.BatchNorm2d):
            layer.weight += 1
        if isinstance(layer, nn.BatchNorm2d):
            layer.running_mean.uniform_(-0.1, 0.1)
            layer.running_var.uniform_(0.5, 1.5)
            layer.num_batches_tracked.zero_()
        if isinstance(layer, nn.ConvTranspose2d):  # bilinear kernels give smooth heatmaps
            tent = torch.tensor([0.25, 0.75, 0.75, 0.25])
            layer.weight.copy_(layer.weight[..., :1, :1] * tent.outer(tent))
    return network


@torch.no_grad()
def fit_readout(network, pixel_values, heatmaps):
    """Solve for the last layer, so that these crops give clear peaks, as a trained model's do.

    Among the many equal peaks of a random layer, rounding would decide which is the highest.
    """
    inputs, readout = [], network.head.conv
    with readout.register_forward_pre_hook(lambda _, given: inputs.extend(given)):
        network(pixel_values, dataset_index=COCO_EXPERT)
    features, targets = (maps.transpose(0, 1).flatten(1).double() for maps in (*inputs, heatmaps))
    ridge = 1e-4 * features.shape[1] * torch.eye(len(features))
    solved = torch.linalg.solve(features @ features.T + ridge, features @ targets.T)
    readout.weight.copy_(solved.T[..., None, None])
    readout.bias.uniform_(0, 0.01)
