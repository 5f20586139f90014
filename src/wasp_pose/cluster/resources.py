"""How many workers a run gets, and what each of them reserves."""

from typing import NamedTuple

import ray
import torch
from ray.util import placement_group, remove_placement_group

from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.core.settings.run import TrainSettings
from wasp_pose.networks.hardware import best_device


class Allocation(NamedTuple):
    workers: int  # for each run
    cpus: int  # for each worker
    gpus: int
    runs: int  # that fit side by side

    def device(self) -> torch.device:
        return best_device() if self.gpus else torch.device("cpu")


def allocate(
    settings: ClusterSettings, train: TrainSettings | None, can_grow: bool, runs: int = 1
) -> Allocation:
    """Fill in what the settings leave open, for up to `runs` at once, from the nodes that are up.

    A cluster that `can_grow`, by autoscaling or by repair, gets some time to find room.
    """
    gpu_total = int(sum(node.get("GPU", 0) for node in _nodes()))
    gpus = int(gpu_total > 0) if settings.gpus_per_worker is None else settings.gpus_per_worker
    available = settings.max_workers or gpus * gpu_total
    workers = settings.workers or max(available // runs, 1)
    if train is not None:
        workers = settings.workers or min(workers, train.batch_size)
        require_batch_for(workers, train)

    def room(cpus: int) -> int:
        fits = (min(n.get("CPU", 0) // cpus, n.get("GPU", 0) if gpus else 2**20) for n in _nodes())
        return int(sum(fits))

    least = settings.cpus_per_worker or 1
    wanted = f"{workers} worker(s) with {least} CPU and {gpus} GPU each"
    if room(least) < workers and can_grow:
        tell(f"Waiting up to {settings.wait_minutes:g} minutes for room for {wanted}.")
        demand = placement_group([{"CPU": least, "GPU": gpus}] * workers)  # autoscalers see this
        demand.wait(60 * settings.wait_minutes)
        remove_placement_group(demand)
    if room(least) < workers:
        raise UserError(
            f"Ray has no room for {wanted}, only for {room(least)}. Lower cluster.workers, "
            f"or {'add nodes' if can_grow else 'name a cluster with cluster.address'}."
        )
    runs = min(runs, room(least) // workers)
    most = int(max(node.get("CPU", 0) for node in _nodes()))
    fitting = (cpus for cpus in range(most, 0, -1) if room(cpus) >= workers * runs)
    return Allocation(workers, settings.cpus_per_worker or next(fitting), gpus, runs)


def _nodes() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def require_batch_for(workers: int, train: TrainSettings) -> None:
    if workers > train.batch_size:
        lr = train.lr * (workers / train.batch_size) ** 0.5
        raise UserError(
            f"A batch of {train.batch_size} cannot feed {workers} workers. Use fewer, or change "
            f"the recipe to train.batch_size={workers} train.lr={lr:.3g} (Adam's rate grows with "
            "the square root of the batch)."
        )
