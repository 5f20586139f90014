"""DINOv2, a vision transformer whose features need few labels to learn a pose from."""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from wasp_pose.core.geometry import Size
from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.networks.trunks.base import Trunk, timm_model

# DINOv2's patches have 14 pixels. timm enlarges their kernels, so that every trunk shares one grid.
PATCH = 16
POSITIONS = 37  # along each side of the pretrained position embedding
DETAIL_CHANNELS = 16


class Dinov2(Trunk):
    """Attention spans one window of the training size, and a larger input is cut into such windows.

    So a whole picture takes time in proportion to its area, and its tokens look like those that
    the trunk learnt from. The head's convolutions join the windows.
    """

    first_stage = "block1"
    is_traceable = False

    def __init__(self, settings: ModelSettings, pretrained: bool) -> None:
        super().__init__()
        options = {"patch_size": PATCH, "img_size": PATCH * POSITIONS}
        source = timm_model(settings.architecture.trunk.backbone, pretrained, **options)
        self.window = settings.input_size[0] // PATCH, settings.input_size[1] // PATCH
        blocks = enumerate(source.blocks[: settings.backbone_blocks], start=1)
        layers = [("embedding", Embedding(source, self.window))]
        self.trunk = nn.Sequential(OrderedDict(layers + [(f"block{n}", b) for n, b in blocks]))
        self.norm = source.norm
        # A transformer has no fine map, so each token says what lies in its 4×4 cells.
        self.detail = nn.Conv2d(source.embed_dim, DETAIL_CHANNELS * (PATCH // 4) ** 2, 1)
        self.channels = [DETAIL_CHANNELS, source.embed_dim]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        (height, width), (rows, columns) = images.shape[2:], self.window
        tall, wide = PATCH * rows, PATCH * columns
        down, across = (height + tall - 1) // tall, (width + wide - 1) // wide
        images = functional.pad(images, (0, across * wide - width, 0, down * tall - height))
        windows = images.permute(0, 2, 3, 1).reshape(-1, down, tall, across, wide, 3)
        windows = windows.transpose(2, 3).reshape(-1, tall, wide, 3).permute(0, 3, 1, 2)

        tokens = self.norm(self.trunk(windows)[:, 1:])  # without the class token
        deep = tokens.reshape(-1, down, across, rows, columns, self.channels[1]).transpose(2, 3)
        deep = deep.reshape(-1, down * rows, across * columns, self.channels[1])
        deep = deep.narrow(1, 0, height // PATCH).narrow(2, 0, width // PATCH).permute(0, 3, 1, 2)
        return functional.pixel_shuffle(self.detail(deep), PATCH // 4), deep


class Embedding(nn.Module):
    """Windows → tokens. Positions keep their pretrained grid, so the weights fit any input size."""

    down: Tensor
    across: Tensor

    def __init__(self, source: Any, window: Size) -> None:
        super().__init__()
        self.patches = source.patch_embed.proj
        self.class_token = nn.Parameter((source.cls_token + source.pos_embed[:, :1]).detach())
        self.positions = nn.Parameter(source.pos_embed[0, 1:].detach().clone())
        self.register_buffer("down", _resizing(window[0]), persistent=False)
        self.register_buffer("across", _resizing(window[1]), persistent=False)

    def forward(self, windows: Tensor) -> Tensor:
        # Not with `@`, since NNCF cannot quantise a graph with a product of two constants.
        rows = torch.einsum("yi,ijc->yjc", self.down, self.positions.unflatten(0, (POSITIONS, -1)))
        positions = torch.einsum("xj,yjc->yxc", self.across, rows)
        tokens = self.patches(windows).permute(0, 2, 3, 1) + positions
        first = self.class_token.expand(windows.shape[0], -1, -1)
        return torch.cat([first, tokens.flatten(1, 2)], dim=1)


def _resizing(length: int) -> Tensor:
    """(length, POSITIONS) timm's bicubic resizing along one axis, as a matrix, which exports."""
    identity, size = torch.eye(POSITIONS)[None, None], (length, POSITIONS)
    return functional.interpolate(identity, size, mode="bicubic", antialias=True)[0, 0]
