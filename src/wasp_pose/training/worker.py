"""A process that trains: its hardware, its place among the others, and where its results go."""

import shutil
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import distributed

from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError
from wasp_pose.core.parallel import core_count
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.networks.hardware import VOLTA_INSTALL, best_device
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
    if cluster.gpus_per_worker is None:
        device = best_device()
        if device.type == "cpu" and shutil.which("nvidia-smi") and torch.backends.cuda.is_built():
            tell(f"{_why_no_gpu()} This run uses the CPU.")
    else:
        device = require_gpu() if cluster.gpus_per_worker else torch.device("cpu")
    return Worker(device, cluster.cpus_per_worker or core_count(), report=report)


def require_gpu() -> torch.device:
    """This process's GPU. Work that was given one must not fall back to the CPU."""
    if (device := best_device()).type == "cpu":
        raise UserError(f"{_why_no_gpu()} To use the CPU, set cluster.gpus_per_worker=0.")
    return device


def _why_no_gpu() -> str:
    cause = "it sees no device"
    try:
        torch.cuda.init()  # unlike `is_available`, this names the cause
    except (RuntimeError, AssertionError) as error:
        cause = str(error).partition("\n")[0].partition(". ")[0]
    return (
        f"PyTorch finds no GPU that it can start on {socket.gethostname()} ({cause}). For a V100, "
        f"or a driver that is too old, install the build for CUDA 12.6: `{VOLTA_INSTALL}`."
    )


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
