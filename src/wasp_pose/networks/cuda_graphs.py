"""CUDA graphs. HRNet is thousands of small kernels, which are slower to launch than to run."""

from collections import Counter
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

PLAIN_CALLS = 2  # before recording, in which cuDNN chooses its kernels

Outputs = TypeVar("Outputs")


class Replayed(Generic[Outputs]):
    """`function`, recorded for each shape of input that recurs, and replayed from then on.

    It must not wait for the GPU or copy to it. The next call overwrites what this one returned.
    """

    def __init__(self, function: Callable[..., Outputs]) -> None:
        self.function, self.stream = function, torch.cuda.Stream()
        self.memory = torch.cuda.graph_pool_handle()
        self.calls: Counter[Any] = Counter()
        self.recordings: dict[Any, tuple[torch.cuda.CUDAGraph, list[Any], Outputs]] = {}

    def __call__(self, *inputs: Any) -> Outputs:
        key = tuple(each.shape if isinstance(each, Tensor) else each for each in inputs)
        self.calls[key] += 1
        if self.calls[key] <= PLAIN_CALLS:  # on the stream that will record, as autograd needs
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                outputs = self.function(*inputs)
            torch.cuda.current_stream().wait_stream(self.stream)
            return outputs
        if key not in self.recordings:
            graph = torch.cuda.CUDAGraph()
            slots = [each.clone() if isinstance(each, Tensor) else each for each in inputs]
            # Other threads, such as the loader's, may go on using CUDA meanwhile.
            with torch.cuda.graph(graph, self.memory, self.stream, "thread_local"):
                self.recordings[key] = graph, slots, self.function(*slots)
        graph, slots, outputs = self.recordings[key]
        for slot, each in zip(slots, inputs, strict=True):
            if isinstance(slot, Tensor):
                slot.copy_(each)
        graph.replay()
        return outputs
