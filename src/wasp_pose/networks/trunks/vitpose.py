"""ViTPose (Xu et al., 2022): a plain vision transformer, and two deconvolutions up to stride 4."""

from collections import OrderedDict
from functools import partial
from typing import Any

import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional

from wasp_pose.core.errors import UserError
from wasp_pose.core.geometry import Size
from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.networks.trunks.base import Trunk

# The small model, as it is published.
WIDTH, HEADS, NORM_EPSILON, DECONVOLUTION_WIDTH = 384, 12, 1e-12, 256
PATCH, PATCH_PADDING = 16, 2
POSITIONS = 16, 12  # the rows and columns of the position embedding


class ViTPose(Trunk):
    """The paper's decoder ends in a 1×1 convolution, which is our plain head."""

    is_traceable = False

    def __init__(self, settings: ModelSettings, pretrained: bool) -> None:
        super().__init__()
        if pretrained:  # timm's transformers of this width have six attention heads
            raise UserError(
                f"{settings.name} has no ImageNet weights. Start from its published weights with "
                "--init people (in a recipe, `pretrained: people`), or use init=random."
            )
        self.grid = settings.input_size[0] // PATCH, settings.input_size[1] // PATCH
        norm: Any = partial(nn.LayerNorm, eps=NORM_EPSILON)
        layers: dict[str, nn.Module] = {"embedding": Embedding(self.grid)}
        # Not DINOv2's names: its tensors have the same shapes, so `transfer` would mix them up.
        for number in range(1, settings.backbone_blocks + 1):
            layers[f"layer{number}"] = Block(WIDTH, HEADS, qkv_bias=True, norm_layer=norm)
        self.trunk = nn.Sequential(OrderedDict(layers))
        self.norm = norm(WIDTH)
        self.enlarge = nn.Sequential(_doubling(WIDTH), _doubling(DECONVOLUTION_WIDTH))
        self.channels = [DECONVOLUTION_WIDTH] * 2

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.norm(self.trunk(images))
        maps = self.enlarge(tokens.unflatten(1, self.grid).permute(0, 3, 1, 2))
        return maps, maps


class Embedding(nn.Module):
    """Crops → tokens. Positions keep their published grid, so the weights fit any input size."""

    def __init__(self, grid: Size) -> None:
        super().__init__()
        self.grid = grid
        self.patches = nn.Conv2d(3, WIDTH, PATCH, stride=PATCH, padding=PATCH_PADDING)
        self.positions = nn.Parameter(0.02 * torch.randn(1, WIDTH, *POSITIONS))

    def forward(self, images: Tensor) -> Tensor:
        positions = functional.interpolate(self.positions, self.grid, mode="bilinear")
        tokens: Tensor = self.patches(images) + positions
        return tokens.permute(0, 2, 3, 1).flatten(1, 2)


def _doubling(inputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.ConvTranspose2d(inputs, DECONVOLUTION_WIDTH, 4, stride=2, padding=1, bias=False),
        nn.BatchNorm2d(DECONVOLUTION_WIDTH),
        nn.ReLU(inplace=True),
    )
