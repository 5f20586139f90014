"""Rewriting layers that no longer learn, so that they run faster and give the same."""

from itertools import pairwise

from torch import nn
from torch.nn.utils import fuse_conv_bn_weights

from wasp_pose.networks.layers import Readout

CONVOLUTIONS = nn.Conv2d | nn.ConvTranspose2d


def is_hidden_convolution(layer: nn.Module) -> bool:
    """All but the readouts, which stay as they are, in fp32."""
    return isinstance(layer, CONVOLUTIONS) and not isinstance(layer, Readout)


def fold(module: nn.Module) -> None:
    """Make each BatchNorm that is in evaluation mode part of the convolution before it."""
    for parent in list(module.modules()):
        for (_, conv), (name, norm) in list(pairwise(parent.named_children())):
            conv = conv[-1] if isinstance(conv, nn.Sequential) and len(conv) else conv
            if not isinstance(norm, nn.BatchNorm2d | nn.SyncBatchNorm) or norm.training:
                continue
            if isinstance(conv, CONVOLUTIONS):
                assert norm.running_mean is not None and norm.running_var is not None
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps,
                    norm.weight, norm.bias, transpose=isinstance(conv, nn.ConvTranspose2d),
                )  # fmt: skip
                # timm's BatchNormAct2d also holds the activation, which must stay.
                setattr(parent, name, getattr(norm, "act", nn.Identity()))
