"""A network made ready for prediction."""

from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wasp_pose.cuda_graphs import Replayed
from wasp_pose.hardware import autocast, compute_dtype
from wasp_pose.inference.packing import can_pack, pack
from wasp_pose.models.folding import fold, is_hidden_convolution
from wasp_pose.models.network import PoseNetwork
from wasp_pose.models.output import Output


class TorchEngine:
    """A copy of the network with BatchNorm folded away and weights in the fastest precision."""

    def __init__(self, network: PoseNetwork, device: torch.device, precision: str = "auto") -> None:
        self.device, self.dtype = device, compute_dtype(device, precision)
        self.network = folded(network).to(device)
        for layer in self.network.modules():
            if is_hidden_convolution(layer):
                layer.to(self.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if device.type == "cpu" and can_pack(self.dtype):
            pack(self.network)
        # Not a method: with a cycle of references, GPU memory would outlive the engine.
        self._forward = partial(_forward, self.network, self.dtype)
        self._replayed = Replayed(self._forward) if device.type == "cuda" else None

    def __call__(self, crops: np.ndarray, frames: int, state: Tensor | None) -> Output:
        batch = torch.from_numpy(crops).to(self.device)
        if self._replayed is None or frames > 1:
            return self._forward(batch, frames, state)
        # Each size of batch has its own recording, so sizes are rounded up to a few.
        count, step = len(batch), 2 ** max(len(batch).bit_length() - 2, 0)
        if count % step:
            rows = torch.arange(count + -count % step, device=self.device) % count
            batch, state = batch[rows], None if state is None else state[rows]
        parts = self._replayed(batch, 1, state)
        kept: list[Any] = [part if part is None else part[:count].clone() for part in parts]
        return Output(*kept)


def _forward(network: PoseNetwork, dtype: torch.dtype, crops: Tensor, *memory: Any) -> Output:
    with torch.no_grad(), autocast(crops.device, dtype):
        output: Output = network(crops, *memory)
    return output


def folded(network: PoseNetwork) -> PoseNetwork:
    """An evaluation-mode copy in which each BatchNorm is part of the convolution before it."""
    network = deepcopy(network).eval().requires_grad_(False)
    fold(network)
    return network
