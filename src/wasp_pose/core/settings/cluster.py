"""The settings that decide where work runs."""

import os
from typing import Annotated, Any

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from wasp_pose.core.settings.base import Settings


class ClusterSettings(Settings):
    """Where training runs. A change here reruns no stage."""

    address: str | None = None  # of a Ray cluster; by default one is started on this machine
    workers: PositiveInt | None = None  # by default one for each GPU, or else one
    max_workers: PositiveInt | None = None  # without `workers`: so many, if the batch allows
    cpus_per_worker: PositiveInt | None = None  # by default an equal share
    gpus_per_worker: Annotated[int, Field(ge=0, le=1)] | None = (
        None  # by default 1 if there are GPUs
    )
    samples_per_pass: PositiveInt | None = None  # on a worker; gradients accumulate beyond it
    sync_batch_norm: bool = False  # GPUs only
    storage: str | None = None  # a shared folder or s3:// URL for shards and checkpoints
    checkpoint_minutes: PositiveFloat = 10.0
    wait_minutes: PositiveFloat = 10.0  # for a cluster to find room for the workers
    retries: NonNegativeInt = 3  # after the loss of a worker or a node

    @model_validator(mode="before")
    @classmethod
    def _fill_from_environment(cls, given: Any) -> Any:
        """A cluster can describe itself, as WASP_POSE_WORKERS and so on, for every recipe."""
        variables = {key: os.environ.get(f"WASP_POSE_{key.upper()}") for key in cls.model_fields}
        known = {key: value for key, value in variables.items() if value}
        return known | given if isinstance(given, dict) else given
