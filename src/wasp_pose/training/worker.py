"""What the loop needs from its surroundings."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import distributed

from wasp_pose.core.parallel import core_count
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.networks.hardware import best_device
from wasp_pose.training.checkpoint import Checkpoint
from wasp_pose.training.events import Event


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
