"""How many forward and backward passes a worker needs for its share of a batch."""

import math
from copy import deepcopy

import torch
from torch import Tensor

from wasp_pose.networks.hardware import autocast
from wasp_pose.networks.network import PoseNetwork
from wasp_pose.training.worker import Worker

# The weights, their gradients, DDP's buckets, two moments, and the best and validated weights.
COPIES_OF_WEIGHTS = 7
RESERVED_BYTES = 2.5 * 2**30  # for CUDA itself, cuDNN's workspace and validation
HEADROOM = 1.15  # the backward pass holds the gradients of a few maps beside the saved ones


def count_passes(
    network: PoseNetwork, worker: Worker, batch_size: int, frames: int, dtype: torch.dtype
) -> int:
    """It is the same on every worker, because synchronised BatchNorm needs all in each pass."""
    share, most = batch_size / worker.count, worker.cluster.samples_per_pass
    if most is None and (memory := gpu_memory(worker.device)) is not None:
        most = min(worker.gather(samples_that_fit(network, frames, dtype, memory)))
    return min(math.ceil(share / (most or share)), int(share))


def gpu_memory(device: torch.device) -> float | None:
    """The bytes that PyTorch may use. Not those free now, so that a resumed run splits alike."""
    if device.type != "cuda":
        return None
    total: int = torch.cuda.get_device_properties(device).total_memory
    index = torch.cuda.current_device() if device.index is None else device.index
    return total * torch.cuda.get_per_process_memory_fraction(index)


def samples_that_fit(network: PoseNetwork, frames: int, dtype: torch.dtype, memory: float) -> int:
    """An estimate from two small forward passes. A worker that ran out would stall the others."""
    copy = deepcopy(network)  # a forward pass changes BatchNorm's statistics
    two, three = (_saved_bytes(copy, samples, frames, dtype) for samples in (2, 3))
    weights = sum(parameter.nbytes for parameter in network.parameters())
    left = memory - RESERVED_BYTES - COPIES_OF_WEIGHTS * weights
    return max(int(left / (HEADROOM * (three - two))), 1)


def _saved_bytes(network: PoseNetwork, samples: int, frames: int, dtype: torch.dtype) -> int:
    """The size of all that a forward pass keeps for the backward pass."""
    saved: dict[int, Tensor] = {}

    def keep(tensor: Tensor) -> Tensor:
        saved[tensor.untyped_storage().data_ptr()] = kept = tensor.detach()
        return kept

    shape, device = (frames * samples, *network.card.model.input_size, 3), network.mean.device
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda kept: kept), autocast(device, dtype):
        network(torch.zeros(shape, dtype=torch.uint8, device=device), frames)
    return sum(tensor.untyped_storage().nbytes() for tensor in saved.values())
