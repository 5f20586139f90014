"""What every trunk provides, and timm's networks and weights, on which they are built."""

from abc import ABC, abstractmethod
from typing import Any

import timm
from torch import Tensor, nn

from wasp_pose.core.errors import UserError
from wasp_pose.networks.folding import fold
from wasp_pose.networks.hub import hub_file


class Trunk(nn.Module, ABC):
    """A feature extractor. A subclass is built as `Subclass(settings, pretrained)`."""

    trunk: Any  # timm's network, whose children are its layers from first to last
    channels: list[int]  # of the maps that `forward` returns
    first_stage = "layer1"  # the child that follows the stem
    is_traceable = True  # false if `forward` reads a tensor's shape, which the CPU's engine cannot

    @abstractmethod
    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Normalised (N, 3, H, W) images → low-level features at stride 4, and deep features.

        A light trunk gives its features at stride 8 between the two, for `PyramidHead`.
        """

    def freeze(self, stages: int) -> list[str]:
        """Stop the stem and so many layers after it from learning, which saves their backward pass.

        Their BatchNorm is folded away. Returns their names.
        """
        layers = dict(self.trunk.named_children())
        stem = [*layers].index(self.first_stage)
        if stem + stages > len(layers):
            raise UserError(
                f"train.freeze is {stages}, and this trunk has {len(layers) - stem} layers after "
                "its stem. For a ResNet or HRNet, use `layer1`."
            )
        frozen = [*layers][: stem + stages]
        for name in frozen:
            layers[name].eval().requires_grad_(False)
        fold(self.trunk)
        return [f"trunk.{name}" for name in frozen]


def imagenet_weights(backbone: str) -> str:
    """The file with timm's default weights. Once it is cached, nothing outside is contacted."""
    config: Any = timm.get_pretrained_cfg(backbone)
    remedy = "start without them: init=random"
    return str(hub_file(config.hf_hub_id, "model.safetensors", remedy))


def timm_model(backbone: str, pretrained: bool, **options: Any) -> Any:
    weights = {"file": imagenet_weights(backbone)} if pretrained else None
    return timm.create_model(backbone, pretrained, pretrained_cfg_overlay=weights, **options)


def timm_trunk(backbone: str, pretrained: bool, **options: Any) -> Any:
    return timm_model(backbone, pretrained, features_only=True, **options)
