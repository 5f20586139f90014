"""A network made ready for prediction."""

import threading
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wasp_pose.networks.cuda_graphs import Replayed
from wasp_pose.networks.folding import fold, is_hidden_convolution
from wasp_pose.networks.hardware import autocast, compute_dtype
from wasp_pose.networks.network import Output, PoseNetwork
from wasp_pose.networks.packing import can_pack, pack
from wasp_pose.runtime.engines import Maps


class TorchEngine:
    """A copy of the network with BatchNorm folded away and weights in the fastest precision."""

    def __init__(self, network: PoseNetwork, device: torch.device, precision: str = "auto") -> None:
        self.device, self.dtype = device, compute_dtype(device, precision)
        self.on_gpu, self.state_shape = device.type == "cuda", network.state_shape
        self.network = folded(network).to(device)
        for layer in self.network.modules():
            if is_hidden_convolution(layer):
                layer.to(self.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for layer in self.network.backbone.modules():
            if isinstance(layer, nn.Linear):
                layer.to(self.dtype)
        if device.type == "cpu" and can_pack(self.dtype):
            pack(self.network)
        # Not a method: with a cycle of references, GPU memory would outlive the engine.
        self._forward = partial(_forward, self.network, self.dtype)
        self._replayed = Replayed(self._forward) if device.type == "cuda" else None
        self._turn = threading.Lock()  # a call uses all cores, and a CUDA graph holds one input

    def __call__(self, crops: np.ndarray, frames: int, state: np.ndarray | None) -> Maps:
        with self._turn:
            return self._run(crops, frames, state)

    def _run(self, crops: np.ndarray, frames: int, state: np.ndarray | None) -> Maps:
        count, batch = len(crops), torch.from_numpy(crops).to(self.device)
        memory = None if state is None else torch.from_numpy(state).to(self.device)
        if self._replayed is None or frames > 1:
            output = self._forward(batch, frames, memory)
        else:
            # Each size of batch has its own recording, so sizes are rounded up to a few.
            step = 2 ** max(count.bit_length() - 2, 0)
            if count % step:
                rows = torch.arange(count + -count % step, device=self.device) % count
                batch, memory = batch[rows], None if memory is None else memory[rows]
            output = self._replayed(batch, 1, memory)
        arrays: list[Any] = [
            None if part is None else part[:count].float().contiguous().cpu().numpy()
            for part in output[: len(Maps._fields)]
        ]
        return Maps(*arrays)


def _forward(network: PoseNetwork, dtype: torch.dtype, crops: Tensor, *memory: Any) -> Output:
    with torch.no_grad(), autocast(crops.device, dtype):
        output: Output = network(crops, *memory)
    return output


def folded(network: PoseNetwork) -> PoseNetwork:
    """An evaluation-mode copy in which each BatchNorm is part of the convolution before it."""
    network = deepcopy(network).eval().requires_grad_(False)
    fold(network)
    return network
