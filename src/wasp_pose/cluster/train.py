"""The training loop on Ray Train's workers."""

import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import ray
import torch
from ray.exceptions import RayTaskError
from ray.train import (
    ControllerError,
    FailureConfig,
    RunConfig,
    ScalingConfig,
    TrainingFailedError,
    WorkerGroupError,
)
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.train.torch.config import _TorchBackend
from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from ray.util.queue import Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from torch import distributed

from wasp_pose.cluster.resources import Allocation, allocate
from wasp_pose.cluster.start import cluster_address, ray_scratch, restoring_signal
from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError
from wasp_pose.data.shards import Prepared
from wasp_pose.training.job import Job
from wasp_pose.training.location import RunLocation
from wasp_pose.training.progress import EpochEnded, Event
from wasp_pose.training.worker import Worker, require_gpu

RESUMES = "The same command resumes the run."


def share_data(location: RunLocation, datasets: Sequence[Prepared]) -> RunLocation:
    """On a cluster, put the data into storage, where workers on other machines can fetch it."""
    has_several_nodes = sum(node["Alive"] for node in ray.nodes()) > 1
    if not (has_several_nodes or cluster_address(location.cluster)):
        return location
    if has_several_nodes and not location.cluster.storage:
        raise UserError("With several nodes, set cluster.storage to a shared folder or S3.")
    for each in datasets:
        location.storage.publish(each)
    return replace(location, folders=None)


def train_on_ray(
    job: Job, location: RunLocation, report: Callable[[Event], None], last_epoch: int | None = None
) -> None:
    """Train to the end, or to `last_epoch`; the last checkpoint is then in the location's storage.

    The retries are ours and not Ray's, so that a user's mistake is not tried again, and so that
    each attempt fits the nodes that are left.
    """
    job_reference, failures, waiting_since = ray.put(job), 0, None

    def watch(event: Event) -> None:
        nonlocal failures, waiting_since
        if isinstance(event, EpochEnded):  # only failures with no progress between them add up
            failures, waiting_since = 0, None
        report(event)

    with _relayed(watch) as events:
        while True:
            allocation = allocate(
                location.cluster, job.settings.train, can_grow=location.folders is None
            )
            started = time.monotonic()
            try:
                return _attempt(job_reference, location, allocation, events, last_epoch)
            except TrainingFailedError as failure:
                causes = _causes_of(failure)
                for cause in causes:
                    if isinstance(cause, UserError):  # trying again would not help
                        raise type(cause)(str(cause)) from None
                if isinstance(causes[0], WorkerGroupStartupTimeoutError):  # Ray is busy, or shrank
                    waiting_since = waiting_since or started
                    if time.monotonic() - waiting_since > 60 * location.cluster.wait_minutes:
                        raise UserError(
                            f"Ray freed no room for {allocation.workers} worker(s) within "
                            f"cluster.wait_minutes. Other jobs may hold it. {RESUMES}"
                        ) from None
                    tell(f"Waiting for Ray to free room for {allocation.workers} worker(s).")
                    continue
                failures, waiting_since = failures + 1, None
                if failures > location.cluster.retries:
                    raise UserError(f"{failure}\n{RESUMES}") from None
                who = "A worker" if isinstance(failure, WorkerGroupError) else "Ray's controller"
                tell(f"{who} failed ({type(causes[0]).__name__}). Starting the workers again.")


def _causes_of(failure: TrainingFailedError) -> list[BaseException]:
    """The errors that Ray has wrapped, of which there is at least one."""
    if isinstance(failure, WorkerGroupError) and failure.worker_failures:
        return [getattr(each, "_base_exc", each) for each in failure.worker_failures.values()]
    cause = failure.controller_failure if isinstance(failure, ControllerError) else failure
    return [cause.cause if isinstance(cause, RayTaskError) else cause]


class _GpuCheckingBackend(_TorchBackend):
    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        """Check the GPUs before NCCL starts, since its error names no cause and no remedy."""
        if worker_group.get_resources_per_worker().get("GPU"):
            worker_group.execute(_use_own_gpu)
        super().on_start(worker_group, backend_config)


class _GpuCheckingConfig(TorchConfig):
    @property
    def backend_cls(self) -> type:
        return _GpuCheckingBackend


def _use_own_gpu() -> None:
    if torch.cuda.is_available():
        torch.cuda.set_device(get_device())
    require_gpu()


def _attempt(
    job: "ray.ObjectRef[Job]",
    location: RunLocation,
    allocation: Allocation,
    events: Queue,
    last_epoch: int | None,
) -> None:
    with ray_scratch() as scratch:
        # TorchTrainer's rendezvous listens on every address. On one machine, a file replaces it.
        rendezvous = None if location.folders is None else (scratch / "rendezvous").as_uri()

        def work() -> None:
            context = ray.train.get_context()
            rank, count = context.get_world_rank(), context.get_world_size()
            if allocation.gpus:
                _use_own_gpu()
            if rendezvous and count > 1:
                backend = "nccl" if allocation.gpus else "gloo"
                distributed.init_process_group(backend, rendezvous, rank=rank, world_size=count)
            worker = Worker(
                allocation.device(), allocation.cpus, rank, count, report=events.put_nowait
            )
            location.train(ray.get(job), worker, last_epoch)

        across_nodes = partial(TorchTrainer, torch_config=_GpuCheckingConfig())
        trainer = (DataParallelTrainer if rendezvous else across_nodes)(
            work,
            scaling_config=ScalingConfig(
                num_workers=allocation.workers,
                use_gpu=bool(allocation.gpus),
                resources_per_worker={"CPU": allocation.cpus},
            ),
            # Checkpoints are in our storage, so Ray's own holds nothing to resume from.
            run_config=RunConfig(
                uuid.uuid4().hex,
                str(scratch),
                failure_config=FailureConfig(controller_failure_limit=0),  # type: ignore[call-arg]
            ),
        )
        try:
            with restoring_signal(signal.SIGINT):
                trainer.fit()
        except SystemExit:  # Ray answers Ctrl-C with exit status 0, which DVC would take as success
            raise KeyboardInterrupt from None


@contextmanager
def _relayed(report: Callable[[Event], None]) -> Iterator[Queue]:
    """A queue on this node, whose events reach `report` in order."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    events = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": here})

    def relay() -> None:
        while (event := events.get()) is not None:
            report(event)

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield events
    finally:
        events.put(None)
        thread.join()
        events.shutdown(force=True)
