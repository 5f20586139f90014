"""A process that trains: its hardware, its place among the others, and where its results go."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import distributed

from wasp_pose.core.errors import UserError
from wasp_pose.core.parallel import core_count
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.networks.hardware import best_device
from wasp_pose.training.checkpoint import Checkpoint
from wasp_pose.training.progress import Event


def _ignore(_: Any) -> None:
    pass


@dataclass(frozen=True)
class Worker:
    """By default it is the only worker, and it neither reports nor saves checkpoints."""

    device: torch.device = field(default_factory=best_device)
    cores: int = field(default_factory=core_count)
    rank: int = 0
    count: int = 1  # above 1, torch.distributed must be set up
    cluster: ClusterSettings = field(default_factory=ClusterSettings)
    report: Callable[[Event], None] = _ignore  # called on rank 0
    save: Callable[[Checkpoint], None] = _ignore  # called on every rank

    def gather(self, value: Any) -> list[Any]:
        """Every worker's value, in the order of their ranks."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values


def local_worker(cluster: ClusterSettings, report: Callable[[Event], None]) -> Worker:
    """This process as a run's only worker, with the hardware that the settings allow."""
    device = torch.device("cpu") if cluster.gpus_per_worker == 0 else best_device()
    if cluster.gpus_per_worker and device.type == "cpu":
        raise UserError("PyTorch finds no GPU here. To use the CPU, set cluster.gpus_per_worker=0.")
    return Worker(device, cluster.cpus_per_worker or core_count(), report=report)


@contextmanager
def restoring_torch_state() -> Iterator[None]:
    """Training seeds PyTorch and sets its threads. The caller's own code must not notice that."""
    threads, benchmark = torch.get_num_threads(), torch.backends.cudnn.benchmark
    gpus = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    try:
        with torch.random.fork_rng(gpus, device_type="cuda"), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)
        torch.backends.cudnn.benchmark = benchmark
