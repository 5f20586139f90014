"""What a network gives, whichever runtime runs it."""

from typing import NamedTuple

from torch import Tensor


class Output(NamedTuple):
    heatmaps: Tensor  # (N, C, h, w): the joints', then any of the box's
    depths: Tensor | None = None  # (N, K) in half crop heights
    state: Tensor | None = None  # for the clips' next frames
    frame_heatmaps: Tensor | None = None  # a video model's, before its memory corrects them
