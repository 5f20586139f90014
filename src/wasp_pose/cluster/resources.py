"""How many workers a run gets, and what each of them reserves."""

import time
from collections.abc import Mapping
from typing import NamedTuple

import ray
import torch
from ray.autoscaler.v2.sdk import get_cluster_status
from ray.util import placement_group, remove_placement_group

from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.core.settings.run import TrainSettings
from wasp_pose.training.worker import require_gpu

AUTOSCALER_SECONDS = 20  # an autoscaler looks for new demand every 5 seconds
POLL_SECONDS = 0.5


class Allocation(NamedTuple):
    workers: int  # for each run
    cpus: int  # for each worker
    gpus: int
    runs: int  # that fit side by side

    def device(self) -> torch.device:
        """Call this in a worker. It refuses a GPU that Ray grants but PyTorch cannot use."""
        return require_gpu() if self.gpus else torch.device("cpu")


def allocate(
    settings: ClusterSettings, train: TrainSettings | None, can_grow: bool, runs: int = 1
) -> Allocation:
    """Fill in what the settings leave open, for up to `runs` at once, from the nodes that are up.

    A cluster that `can_grow`, by autoscaling or by repair, gets some time to find room. It may
    also have other jobs. Any other cluster is this run's own, on this machine.
    """
    gpus = _default_gpus(can_grow) if settings.gpus_per_worker is None else settings.gpus_per_worker
    least = settings.cpus_per_worker or 1
    wanted = Allocation(_worker_count(settings, train, gpus, runs), least, gpus, runs)
    if can_grow and _room(least, gpus) < wanted.workers * runs:
        _wait_for_room(wanted, settings.wait_minutes)
    room = _room(least, gpus)
    if room < wanted.workers:
        remedy = "add nodes" if can_grow else "name a cluster with cluster.address"
        raise UserError(
            f"Ray has no room for {_described(wanted)}, only for {room}. Lower cluster.workers, "
            f"or {remedy}." + " To use CPUs, set cluster.gpus_per_worker=0." * (gpus and not room)
        )

    # The nodes that came meanwhile may have more GPUs than were asked for.
    workers = min(_worker_count(settings, train, gpus, runs), room)
    runs = min(runs, room // workers)
    if runs < wanted.runs:
        tell(f"Ray has room for {runs} of {wanted.runs} trials at a time.")
    most = _most_cpus(gpus, is_shared=can_grow)
    fitting = (cpus for cpus in range(most, 0, -1) if _room(cpus, gpus) >= workers * runs)
    return Allocation(workers, settings.cpus_per_worker or next(fitting), gpus, runs)


def _default_gpus(can_grow: bool) -> int:
    if not can_grow:  # Ray also counts GPUs that this PyTorch was not built for, such as Apple's
        return int(torch.backends.cuda.is_built() and any(node.get("GPU") for node in _nodes()))
    # Nodes that were lost or scaled down count too. `ray.nodes` hides what resources they had.
    known = ray.get_runtime_context().worker.gcs_client.get_all_node_info().values()
    if any(node.resources_total.get("GPU") for node in known):
        return 1
    tell(
        "This cluster has had no GPU so far, so the work runs on CPUs. If it starts GPU nodes on "
        "demand, set cluster.gpus_per_worker=1."
    )
    return 0


def _worker_count(
    settings: ClusterSettings, train: TrainSettings | None, gpus: int, runs: int
) -> int:
    available = settings.max_workers or (_room(settings.cpus_per_worker or 1, gpus) if gpus else 1)
    workers = settings.workers or max(available // runs, 1)
    if train is not None:
        workers = settings.workers or min(workers, train.batch_size)
        require_batch_for(workers, train)
    return workers


def _most_cpus(gpus: int, is_shared: bool) -> int:
    """On a shared cluster, each GPU keeps its share of its node's CPUs, or nobody could use it."""
    nodes = [node for node in _nodes() if node.get("CPU", 0) >= 1 and node.get("GPU", 0) >= gpus]
    if not is_shared:
        return int(max(node["CPU"] for node in nodes))
    shares = [node["CPU"] // max(node.get("GPU", 0), 1) for node in nodes]
    return max(int(min(shares) if gpus else max(shares)), 1)


def _wait_for_room(wanted: Allocation, minutes: float) -> None:
    """Ask for room for all runs. Once one fits, wait for the others only while nodes are coming."""
    trials = f"{wanted.runs} trials of " * (wanted.runs > 1)
    tell(f"Waiting up to {minutes:g} minutes for room for {trials}{_described(wanted)}.")
    bundles: list[dict[str, float]] = [{"CPU": wanted.cpus, "GPU": wanted.gpus}] * wanted.workers
    demands = [placement_group(bundles) for _ in range(wanted.runs)]  # autoscalers see these
    started = growing_at = time.monotonic()
    try:
        while time.monotonic() - started < 60 * minutes:
            fitting = _room(wanted.cpus, wanted.gpus) // wanted.workers
            if fitting >= wanted.runs:
                return
            if not fitting or _nodes_are_coming():
                growing_at = time.monotonic()
            elif time.monotonic() - growing_at > AUTOSCALER_SECONDS:
                return
            time.sleep(POLL_SECONDS)
    finally:
        for demand in demands:
            remove_placement_group(demand)


def _nodes_are_coming() -> bool:
    """Only version 2 of Ray's autoscaler reports this."""
    status = get_cluster_status(ray.get_runtime_context().gcs_address)
    return bool(status.pending_launches or status.pending_nodes)


def _described(wanted: Allocation) -> str:
    return f"{wanted.workers} worker(s) with {wanted.cpus} CPU and {wanted.gpus} GPU each"


def _room(cpus: int, gpus: int) -> int:
    """How many such workers the nodes hold, once other jobs have ended."""
    fits = (min(n.get("CPU", 0) // cpus, n.get("GPU", 0) if gpus else 2**20) for n in _nodes())
    return int(sum(fits))


def _nodes() -> list[Mapping[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def require_batch_for(workers: int, train: TrainSettings) -> None:
    if workers > train.batch_size:
        lr = train.lr * (workers / train.batch_size) ** 0.5
        raise UserError(
            f"A batch of {train.batch_size} cannot feed {workers} workers. Use fewer, or change "
            f"the recipe to train.batch_size={workers} train.lr={lr:.3g} (Adam's rate grows with "
            "the square root of the batch)."
        )
