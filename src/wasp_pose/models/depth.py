"""UniPose3D's depth regression module (Section 3.6 of UniPose+)."""

import math

from torch import Tensor, nn

from wasp_pose.config.run import ModelSettings
from wasp_pose.models.layers import Features, full_precision

ROUNDS = 4
GRID = 4  # cells along each side of the map that the linear layer reads


class Bottleneck(nn.Module):
    """A pre-activation residual block."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        half = width // 2
        for inputs, outputs, kernel in ((width, half, 1), (half, half, 3), (half, width, 1)):
            conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
            self.layers.extend([nn.BatchNorm2d(inputs), nn.ReLU(inplace=True), conv])

    def forward(self, features: Tensor) -> Tensor:
        residual: Tensor = self.layers(features)
        return features + residual


class DepthRegressor(nn.Module):
    def __init__(self, channels: int, joints: int, settings: ModelSettings) -> None:
        super().__init__()
        width = settings.depth_width
        self.from_context = nn.Conv2d(settings.wasp_width, width, 1, bias=False)
        self.from_decoded = nn.Conv2d(settings.decoder_width, width, 1, bias=False)
        self.from_heatmaps = nn.Conv2d(channels, width, 1, bias=False)
        self.rounds = nn.Sequential()
        side = min(settings.heatmap_size)
        for _ in range(ROUNDS):
            self.rounds.extend([Bottleneck(width), Bottleneck(width)])
            if side >= 2 * GRID:
                self.rounds.append(nn.MaxPool2d(2))
                side //= 2
        self.rounds.extend([nn.BatchNorm2d(width), nn.ReLU(), nn.AdaptiveAvgPool2d(GRID)])
        self.readout = nn.Linear(width * GRID**2, joints)
        nn.init.normal_(self.readout.weight, std=0.001)

    def forward(self, features: Features) -> Tensor:
        """(N, K) how far each joint lies behind the pelvis, in half crop heights."""
        mixed = self.from_context(features.context) + self.from_decoded(features.decoded)
        grid = self.rounds(mixed + self.from_heatmaps(features.heatmaps)).flatten(1)
        with full_precision(grid):
            # Adam moves every weight by a similar step, so thousands of inputs would overshoot.
            depths: Tensor = self.readout(grid.float() / math.sqrt(grid.shape[1]))
        return depths
