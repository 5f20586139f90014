"""OmniPose's Gaussian-modulated deconvolution, which replaces HRNet's nearest upsampling."""

import torch
from torch import Tensor, nn
from torch.nn import functional

SIGMA = 3.0


class GaussianModulation(nn.Module):
    """Eq. 3, a fixed 3×3 Gaussian; then, with `rescale`, Eq. 4 for each sample and channel."""

    kernel: Tensor

    def __init__(self, channels: int, rescale: bool) -> None:
        super().__init__()
        self.rescale = rescale
        profile = torch.exp(-0.5 * (torch.arange(-1.0, 2.0) / SIGMA) ** 2)
        kernel = torch.outer(profile, profile) / profile.sum() ** 2
        self.register_buffer("kernel", kernel.repeat(channels, 1, 1, 1), persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        blurred = functional.conv2d(maps, self.kernel, padding=1, groups=len(self.kernel))
        if not self.rescale:
            return blurred
        low, high = -_largest(-blurred), _largest(blurred)
        # In fp32 with a floor, because a flat map has no range, and fp16 would overflow near one.
        gain = _largest(maps).float() / (high - low).float().clamp(min=1e-3)
        return (blurred - low) * gain.to(blurred.dtype)


def _largest(maps: Tensor) -> Tensor:
    if maps.is_cuda:  # a GPU would give each map's pooling to a single thread
        return maps.amax(dim=(2, 3), keepdim=True)
    # Pooling keeps the position for the backward pass, where `amax` searches the map again.
    return functional.max_pool2d(maps, maps.shape[-2:])


def modulated_deconvolution(channels: int, octaves: int, rescale: bool) -> nn.Sequential:
    layers: list[nn.Module] = []
    for _ in range(octaves):
        deconv = nn.ConvTranspose2d(channels, channels, 3, 2, 1, output_padding=1, bias=False)
        # Start as nearest upsampling, which is what the ImageNet weights were trained with.
        nn.init.zeros_(deconv.weight)
        deconv.weight.data[:, :, 1:, 1:] = torch.eye(channels)[..., None, None]
        layers += [deconv, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, GaussianModulation(channels, rescale))
