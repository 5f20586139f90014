"""Joining a Ray cluster, or starting a private one that listens on loopback and contacts nobody.

Ray reads some of its settings when it is imported, so import it only inside `connected`.
"""

import logging
import os
import secrets
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from wasp_pose.core.errors import UserError
from wasp_pose.core.parallel import core_count
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.core.versions import PACKAGE

ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` would copy the project for each worker
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
EMBEDDED = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on every system: the node's address is 127.0.0.1
    "RAY_AUTH_MODE": "token",
    "RAY_prestart_worker_first_driver": "0",  # they would lack our workers' settings, and go unused
    "GLOO_SOCKET_IFNAME": LOOPBACK,
    "NCCL_SOCKET_IFNAME": LOOPBACK,
    # On a few cores, each wake-up of Ray's bookkeeping stalls all of PyTorch's threads.
    "RAY_worker_niceness": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_raylet_report_resources_period_milliseconds": "500",
    "LOG_NAME_UPDATE_INTERVAL_S": "60",
}
WORKERS = {
    # glibc would hand each step's activations back to the system, and fault them in again.
    "MALLOC_TRIM_THRESHOLD_": str(2**33),
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_ARENA_MAX": "1",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # transparent huge pages, where they are allowed
}
SET_UP = {"worker_process_setup_hook": "wasp_pose.core.garbage.collect_seldom"}
OBJECT_STORE_BYTES = 2 * 2**30  # it carries only the first weights


def cluster_address(settings: ClusterSettings) -> str | None:
    """Ray sets RAY_ADDRESS for submitted jobs."""
    address = settings.address or os.environ.get("RAY_ADDRESS")
    return None if address == "local" else address


def needs_ray(settings: ClusterSettings) -> bool:
    """Whether a run has a cluster or several workers. One local worker trains without Ray."""
    if cluster_address(settings):
        return True
    if workers := settings.workers or settings.max_workers:
        return workers > 1
    import torch

    return settings.gpus_per_worker != 0 and torch.cuda.device_count() > 1 and is_installed("ray")


def is_installed(library: str) -> bool:
    """Whether it can be found. This does not import it, which would take seconds."""
    try:
        return find_spec(library) is not None
    except ImportError:
        return False


@contextmanager
def connected(settings: ClusterSettings) -> Iterator[None]:
    address = cluster_address(settings)
    private = {} if address else EMBEDDED | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
    with _environment(ALWAYS | private):
        import ray

        if ray.is_initialized():  # by the caller, who also shuts it down
            yield
            return
        quiet: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
        try:
            if address:
                _join(address, quiet)
                yield
                return
            if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
                raise RuntimeError("Ray was imported too early, and would listen on every address")
            with TemporaryDirectory(prefix="wasp-pose-") as home:
                # Without this file, Ray asks three clouds' metadata services where it is.
                Path(home, "ray_bootstrap_config.yaml").write_text("{}")
                real_home = {"HOME": str(Path.home())}
                with _environment({"HOME": home}):
                    ray.init(
                        "local", num_cpus=core_count(), include_dashboard=False,
                        object_store_memory=OBJECT_STORE_BYTES,
                        runtime_env={"env_vars": WORKERS | real_home, **SET_UP}, **quiet,
                    )  # fmt: skip
                yield
        finally:
            ray.shutdown()


def _join(address: str, options: dict[str, Any]) -> None:
    import ray

    host, _, port = address.rpartition(":")
    runtime_env: dict[str, Any] = {}
    if "RAY_JOB_CONFIG_JSON_ENV_VAR" not in os.environ:  # a job has brought its own code
        runtime_env = {"py_modules": [str(PACKAGE)], "env_vars": WORKERS}
    try:
        if address != "auto":  # Ray itself would keep trying for many minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, runtime_env=runtime_env, **options)
    except (OSError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(
            f"The Ray cluster at {address} cannot be joined ({str(error).splitlines()[0]}). "
            "cluster.address takes the head's HOST:PORT or `auto`, and works from a node of the "
            "cluster, with its token. From elsewhere, use `wasp-pose submit`."
        ) from None


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
