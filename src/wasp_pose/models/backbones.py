"""timm's trunks. Each gives low-level features at stride 4, and its deepest features."""

from typing import Any

import timm
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from torch import Tensor, nn

from wasp_pose.config.run import ModelSettings
from wasp_pose.errors import UserError
from wasp_pose.models.folding import fold
from wasp_pose.models.layers import HalvingPool, separable
from wasp_pose.models.modulation import modulated_deconvolution

MULTI_GRID = (1, 2, 4)  # of the dilation, over the blocks of a deep ResNet's last stage


def imagenet_weights(backbone: str) -> str:
    """The file with timm's default weights. Once it is cached, nothing outside is contacted."""
    config: Any = timm.get_pretrained_cfg(backbone)
    repository = config.hf_hub_id
    if isinstance(path := try_to_load_from_cache(repository, "model.safetensors"), str):
        return path
    try:
        return hf_hub_download(repository, "model.safetensors")
    except Exception as error:  # the hub's client raises many types
        raise UserError(
            f"The ImageNet weights {repository} could not be downloaded from huggingface.co "
            f"({type(error).__name__}). Check the network, or start without them: init=random."
        ) from None


def _timm_trunk(backbone: str, pretrained: bool, **options: Any) -> Any:
    weights = {"file": imagenet_weights(backbone)} if pretrained else None
    return timm.create_model(
        backbone, pretrained, pretrained_cfg_overlay=weights, features_only=True, **options
    )


class ResNet(nn.Module):
    """A ResNet or SENet whose last stages dilate, so that they need not stride."""

    def __init__(self, settings: ModelSettings, pretrained: bool) -> None:
        super().__init__()
        stride, stages = settings.backbone_stride, settings.backbone_stages
        self.trunk = _timm_trunk(
            settings.architecture.backbone,
            pretrained,
            out_indices=(1, stages),
            output_stride=stride,
        )
        self.trunk.maxpool = HalvingPool()
        self.channels: list[int] = self.trunk.feature_info.channels()
        if stages == 4 and stride < 32 and len(self.trunk.layer4) == len(MULTI_GRID):
            for block, multiple in zip(self.trunk.layer4, MULTI_GRID, strict=True):
                block.conv2.dilation = block.conv2.padding = (multiple * 32 // stride,) * 2

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        low, deep = self.trunk(images)
        return low, deep


class HRNet(nn.Module):
    """HRNet's high-resolution branch, with OmniPose's changes where the settings ask for them."""

    def __init__(self, settings: ModelSettings, pretrained: bool) -> None:
        super().__init__()
        pretrained = pretrained and not settings.architecture.separable  # no weights would fit
        trunk = _timm_trunk(settings.architecture.backbone, pretrained, feature_location="")
        last = trunk.stage4[-1]
        last.fuse_layers = last.fuse_layers[:1]  # the other rows feed only the classifier
        if settings.architecture.separable:
            _make_separable(trunk)
        if settings.modulation in ("blur", "full"):
            for module in (*trunk.stage2, *trunk.stage3, *trunk.stage4):
                for target, row in enumerate(module.fuse_layers):
                    for octaves, path in enumerate(row[target + 1 :], start=1):
                        rescale = settings.modulation == "full"
                        path[2] = modulated_deconvolution(path[1].num_features, octaves, rescale)
        self.trunk = trunk
        self.channels: list[int] = [trunk.layer1[-1].bn3.num_features, last.num_in_chs[0]]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        trunk = self.trunk
        stem = trunk.act1(trunk.bn1(trunk.conv1(images)))
        low = trunk.layer1(trunk.act2(trunk.bn2(trunk.conv2(stem))))
        branches = trunk.stage2([transition(low) for transition in trunk.transition1])
        branches = trunk.stage3([*branches, trunk.transition2[-1](branches[-1])])
        branches = trunk.stage4([*branches, trunk.transition3[-1](branches[-1])])
        return low, branches[0]


def freeze(backbone: ResNet | HRNet, through: str) -> tuple[str, ...]:
    """Stop the trunk's first layers, whose large maps make them the slowest, from learning.

    Their BatchNorm is folded away. Returns how the names of their tensors start in a network.
    """
    layers = dict(backbone.trunk.named_children())
    frozen = [*layers][: [*layers].index("layer1") + (through == "layer1")]
    for name in frozen:
        layers[name].eval().requires_grad_(False)
    fold(backbone.trunk)
    return tuple(f"backbone.trunk.{name}." for name in frozen)


def _make_separable(module: nn.Module) -> None:
    for name, child in module.named_children():
        if isinstance(child, nn.Conv2d):
            shape = child.in_channels, child.out_channels, child.kernel_size[0], child.stride[0]
            setattr(module, name, separable(*shape))
        else:
            _make_separable(child)
