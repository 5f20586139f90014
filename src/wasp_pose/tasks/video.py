"""UniPose+LSTM: a memory corrects the heatmaps of each frame (Fig. 6 of UniPose+)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.networks.layers import Readout
from wasp_pose.networks.network import Output, PoseNetwork
from wasp_pose.runtime.card import ModelCard
from wasp_pose.tasks.crop import CropTask


class HeatmapLSTM(nn.Module):
    """Corrects each frame's heatmaps from them, the previous final ones and a ConvLSTM's state."""

    def __init__(self, channels: int, settings: ModelSettings) -> None:
        super().__init__()
        hidden, width, kernel = settings.lstm_hidden, settings.lstm_width, settings.lstm_kernel
        self.state_channels = [channels, hidden, hidden]  # final heatmaps, hidden state, cell
        self.gates = nn.Conv2d(2 * channels + hidden, 4 * hidden, 3, padding=1)
        self.refine = nn.Sequential()
        for inputs, size in ((hidden, kernel), (width, kernel), (width, kernel), (width, 1)):
            conv = nn.Conv2d(inputs, width, size, padding=size // 2)
            nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
            self.refine.extend([conv, nn.ReLU(inplace=True)])
        self.readout = Readout(width, channels)

    def forward(self, heatmaps: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        """(T, N, C, h, w) heatmaps → the final ones, and the (N, ...) state after frame T."""
        if state is None:
            first = heatmaps[0]
            state = first.new_zeros(len(first), sum(self.state_channels), *first.shape[-2:])
        final, hidden, cell = state.contiguous(memory_format=torch.channels_last).split(
            self.state_channels, dim=1
        )
        finals = []
        for current in heatmaps:
            gates = self.gates(torch.cat([current, final, hidden], dim=1))
            keep, write, show, candidate = gates.chunk(4, dim=1)
            cell = keep.sigmoid() * cell + write.sigmoid() * candidate.tanh()
            hidden = show.sigmoid() * cell.tanh()
            # A correction, so that training starts from the single-frame model's accuracy.
            final = current + self.readout(self.refine(hidden))
            finals.append(final)
        return torch.stack(finals), torch.cat([final, hidden, cell], dim=1)


class VideoNetwork(PoseNetwork):
    traceable = (*PoseNetwork.traceable, "lstm.refine")
    needs_same_joints = ("lstm.",)

    def __init__(self, card: ModelCard, pretrained: bool = False) -> None:
        super().__init__(card, pretrained)
        self.lstm = HeatmapLSTM(len(card.channels), card.model)
        self.state_shape = sum(self.lstm.state_channels), *card.model.heatmap_size

    def forward(self, crops: Tensor, frames: int = 1, state: Tensor | None = None) -> Output:
        heatmaps = self.features(crops).heatmaps
        finals, state = self.lstm(heatmaps.unflatten(0, (frames, -1)), state)
        return Output(finals.flatten(0, 1), state=state, frame_heatmaps=heatmaps)


class VideoTask(CropTask):
    network = VideoNetwork

    @property
    def frames(self) -> int:
        return self.settings.frames

    def loss(self, output: Output, targets: Sequence[Tensor]) -> Tensor:
        """The LSTM's input is supervised too, so that it remains a set of heatmaps."""
        assert output.frame_heatmaps is not None
        return super().loss(output, targets) + super().loss(Output(output.frame_heatmaps), targets)
