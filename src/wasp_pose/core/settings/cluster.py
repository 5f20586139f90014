"""The settings that decide where work runs."""

import os
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from wasp_pose.core.settings.base import Settings


class ClusterSettings(Settings):
    """Where training runs. A change here reruns no stage."""

    address: str | None = None
    """A Ray cluster's head, as `HOST:PORT` or `auto`. By default it is `RAY_ADDRESS`, and without
    that the work stays on this machine."""
    workers: PositiveInt | None = None
    """The number of training workers. By default there is one for each GPU, or else one."""
    max_workers: PositiveInt | None = None
    """Without `workers`: ask for this many, or for as many as the batch allows. It is for clusters
    that scale up from nothing."""
    cpus_per_worker: PositiveInt | None = None
    """The CPUs of each worker. By default the workers share them equally, but on a cluster none
    takes more than one GPU's share of its node."""
    gpus_per_worker: Annotated[int, Field(ge=0, le=1)] | None = None
    """0 or 1, since each GPU has a process of its own. By default it is 1 if there are GPUs, or if
    the cluster has had some."""
    samples_per_pass: PositiveInt | None = None
    """The most samples that a worker runs at once. Beyond it, gradients accumulate. By default it
    is what fits the GPU, by an estimate."""
    sync_batch_norm: bool = False
    """Share BatchNorm's statistics between the workers. It works on GPUs only."""
    storage: str | None = None
    """A folder that all nodes share, or an `s3://` URL, for shards and checkpoints. By default it
    is `.wasp-pose` beside the output."""
    checkpoint_minutes: PositiveFloat = 10.0
    """The time between checkpoints, besides the one after each epoch."""
    wait_minutes: PositiveFloat = 10.0
    """How long to wait for a cluster to find room for the workers."""
    retries: NonNegativeInt = 3
    """How often to start again after losing a worker or a node. A finished epoch resets the
    count."""

    @model_validator(mode="before")
    @classmethod
    def _fill_from_environment(cls, given: Any) -> Any:
        """A cluster can describe itself, as WASP_POSE_WORKERS and so on, for every recipe."""
        variables = {key: os.environ.get(f"WASP_POSE_{key.upper()}") for key in cls.model_fields}
        known = {key: value for key, value in variables.items() if value}
        return known | given if isinstance(given, dict) else given
