"""What the loop needs from its surroundings, and what it tells them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import distributed

from wasp_pose.config import ClusterSettings
from wasp_pose.hardware import best_device
from wasp_pose.parallel import core_count
from wasp_pose.training.checkpoint import Checkpoint


class Started(NamedTuple):
    step: int  # above 0 when the run resumes
    total_steps: int
    hardware: str


class Stepped(NamedTuple):
    step: int
    loss: float
    images_per_second: float


class EpochEnded(NamedTuple):
    row: dict[str, float]  # epoch, step, loss, lr, images_per_second, and any val_* score


Event = Started | Stepped | EpochEnded


def _ignore(_: Any) -> None:
    pass


@dataclass(frozen=True)
class Worker:
    """By default a lone process that reports to nobody."""

    device: torch.device = field(default_factory=best_device)
    cores: int = field(default_factory=core_count)
    rank: int = 0
    count: int = 1  # above 1, torch.distributed must be set up
    cluster: ClusterSettings = field(default_factory=ClusterSettings)
    report: Callable[[Event], None] = _ignore  # called on rank 0
    keep: Callable[[Checkpoint], None] = _ignore  # called on every rank

    def gather(self, value: Any) -> list[Any]:
        """Every worker's value, in the order of their ranks."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values
