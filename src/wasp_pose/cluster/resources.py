"""How many workers a run gets, and what each of them reserves."""

from typing import NamedTuple

import ray

from wasp_pose.config import ClusterSettings, TrainSettings
from wasp_pose.errors import UserError


class Allocation(NamedTuple):
    workers: int
    cpus: int  # for each worker
    gpus: int


def allocate(settings: ClusterSettings, train: TrainSettings, can_grow: bool) -> Allocation:
    """Fill in what the settings leave open from the nodes that are up.

    A cluster that `can_grow`, by autoscaling or by repair, may be asked for more than it has.
    """
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpu_total = int(sum(node.get("GPU", 0) for node in nodes))
    gpus = int(gpu_total > 0) if settings.gpus_per_worker is None else settings.gpus_per_worker
    workers = settings.workers or (min(max(gpu_total, 1), train.batch_size) if gpus else 1)
    require_batch_for(workers, train)

    usable = [node for node in nodes if node.get("GPU", 0) >= gpus and node.get("CPU")]

    def room(cpus: int) -> int:
        return sum(int(min(n["CPU"] // cpus, n["GPU"] if gpus else workers)) for n in usable)

    most = int(max((node["CPU"] for node in usable), default=1))
    cpus = settings.cpus_per_worker or next(
        (c for c in range(most, 0, -1) if room(c) >= workers), 1
    )
    if room(cpus) < workers and not can_grow:
        raise UserError(
            f"This machine has room for {room(cpus)} workers with {cpus} CPU and {gpus} GPU each, "
            f"not {workers}. Lower cluster.workers, or set cluster.address."
        )
    return Allocation(workers, cpus, gpus)


def require_batch_for(workers: int, train: TrainSettings) -> None:
    if workers > train.batch_size:
        lr = train.lr * (workers / train.batch_size) ** 0.5
        raise UserError(
            f"A batch of {train.batch_size} cannot feed {workers} workers. Use fewer, or change "
            f"the recipe to train.batch_size={workers} train.lr={lr:.3g} (Adam's rate grows with "
            "the square root of the batch)."
        )
