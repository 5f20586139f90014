"""CPU convolutions whose weights are put in oneDNN's layout once, and not at every call.

For one person, that rearranging is much of HRNet's time. The operators are `torch.compile`'s.
"""

import platform
from itertools import pairwise

import torch
from torch import Tensor, nn


def can_pack(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available() or platform.machine().lower() not in (
        "x86_64",
        "amd64",
    ):
        return False
    return dtype == torch.float32 or (
        dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


class PackedConvolution(nn.Module):
    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.kernel, self.offset, self.activation = conv.weight.detach(), conv.bias, "none"
        self.geometry = conv.padding, conv.stride, conv.dilation, conv.groups

    def forward(self, maps: Tensor) -> Tensor:
        if not self.kernel.is_mkldnn:
            self.kernel = torch.ops.mkldnn._reorder_convolution_weight(
                self.kernel, *self.geometry, maps.shape
            )
        result: Tensor = torch.ops.mkldnn._convolution_pointwise.default(
            maps.to(self.kernel.dtype),
            self.kernel,
            self.offset,
            *self.geometry,
            self.activation,
            [],
            "",
        )
        return result


def pack_convolutions(parent: nn.Module) -> None:
    """In a folded network. A ReLU that follows straight on becomes part of its convolution."""
    layers = {n: m for n, m in parent.named_children() if not isinstance(m, nn.Identity)}
    for name, following in pairwise([*layers, ""]):
        if type(layer := layers[name]) is nn.Conv2d:
            setattr(parent, name, layer := PackedConvolution(layer))
        pack_convolutions(layer)
        last = layer[-1] if isinstance(layer, nn.Sequential) and len(layer) else layer
        # In timm's blocks, only act1 is sure to come before the shortcut is added.
        is_next = isinstance(parent, nn.Sequential) or following == "act1"
        if (
            is_next
            and isinstance(last, PackedConvolution)
            and isinstance(layers.get(following), nn.ReLU)
        ):
            last.activation = "relu"
            setattr(parent, following, nn.Identity())
