"""What every trunk provides, and timm's networks and weights, on which they are built."""

from abc import ABC, abstractmethod
from typing import Any

import timm
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from torch import Tensor, nn

from wasp_pose.core.errors import UserError
from wasp_pose.networks.folding import fold


class Trunk(nn.Module, ABC):
    """A feature extractor. A subclass is built as `Subclass(settings, pretrained)`."""

    trunk: Any  # timm's network, whose children are its layers from first to last
    channels: list[int]  # of the two maps that `forward` returns
    first_stage = "layer1"  # the child that follows the stem
    is_traceable = True  # false if `forward` reads a tensor's shape, which the CPU's engine cannot

    @abstractmethod
    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Normalised (N, 3, H, W) images → low-level features at stride 4, and deep features."""

    def freeze(self, stages: int) -> list[str]:
        """Stop the stem and so many layers after it from learning, which saves their backward pass.

        Their BatchNorm is folded away. Returns their names.
        """
        layers = dict(self.trunk.named_children())
        frozen = [*layers][: [*layers].index(self.first_stage) + stages]
        for name in frozen:
            layers[name].eval().requires_grad_(False)
        fold(self.trunk)
        return [f"trunk.{name}" for name in frozen]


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
            f"The pretrained weights {repository} could not be downloaded from huggingface.co "
            f"({type(error).__name__}). Check the network, or start without them: init=random."
        ) from None


def timm_model(backbone: str, pretrained: bool, **options: Any) -> Any:
    weights = {"file": imagenet_weights(backbone)} if pretrained else None
    return timm.create_model(backbone, pretrained, pretrained_cfg_overlay=weights, **options)


def timm_trunk(backbone: str, pretrained: bool, **options: Any) -> Any:
    return timm_model(backbone, pretrained, features_only=True, **options)
