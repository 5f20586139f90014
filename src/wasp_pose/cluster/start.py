"""Where a run can train, and joining a Ray cluster or starting a private one.

A private cluster listens on loopback only and contacts nobody. Ray is optional and slow to import,
so this module imports it only when it connects.
"""

import logging
import os
import secrets
import shutil
import signal
import socket
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from wasp_pose.core.errors import UserError
from wasp_pose.core.extras import import_extra
from wasp_pose.core.files import scratch_in
from wasp_pose.core.parallel import core_count
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.core.versions import PACKAGE

LISTEN_OUTSIDE = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # despite its name, it works on Linux too
COPY_UV_PROJECT = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"
ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    COPY_UV_PROJECT: "0",  # or `uv run` would copy the project for each worker
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "TRAIN_ENABLE_SHARE_CUDA_VISIBLE_DEVICES": "1",  # NCCL needs to see the other workers' GPUs
}
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
EMBEDDED = {
    LISTEN_OUTSIDE: "0",  # the node's address is 127.0.0.1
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
    # As `core.memory.keeping_freed_memory` does for a run in the user's own process.
    "MALLOC_TRIM_THRESHOLD_": str(2**33),
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_ARENA_MAX": "1",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # transparent huge pages, where they are allowed
}
SET_UP = {"worker_process_setup_hook": "wasp_pose.core.memory.collect_seldom"}
QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
OBJECT_STORE_BYTES = 2 * 2**30  # it carries only the first weights


def cluster_address(settings: ClusterSettings) -> str | None:
    """None means this machine. Ray sets RAY_ADDRESS in submitted jobs."""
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


def require_drivable_gpu(settings: ClusterSettings) -> None:
    """Refuse a GPU that this PyTorch has no kernels for. Machines without one import nothing."""
    if settings.gpus_per_worker != 0 and shutil.which("nvidia-smi"):
        from wasp_pose.networks.hardware import best_device

        best_device()


def is_installed(library: str) -> bool:
    """Whether it can be found. This does not import it, which would take seconds."""
    try:
        return find_spec(library) is not None
    except ImportError:
        return False


@contextmanager
def connected(settings: ClusterSettings) -> Iterator[None]:
    address = cluster_address(settings)
    ray = import_extra("ray", "train")
    if ray.is_initialized():  # by the caller, who also shuts it down
        with _environment(ALWAYS):
            yield
        return
    private = {} if address else EMBEDDED | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
    with ray_settings(ALWAYS | private), restoring_signal(signal.SIGTERM), ray_scratch() as home:
        try:
            if address:
                _join(address)
            else:
                _start_private(home)
            yield
        finally:
            ray.shutdown()


def _start_private(home: Path) -> None:
    """Ray's own processes get `home` as their home folder, and our workers get the real one."""
    import ray

    # Without this file, Ray asks three clouds' metadata services where it is.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    runtime_env = {"env_vars": WORKERS | {"HOME": str(Path.home())}, **SET_UP}
    with _environment({"HOME": str(home)}):
        ray.init(
            "local", num_cpus=core_count(), include_dashboard=False,
            object_store_memory=OBJECT_STORE_BYTES, runtime_env=runtime_env, **QUIET,
        )  # fmt: skip


def _join(address: str) -> None:
    import ray

    host, _, port = address.rpartition(":")
    runtime_env: dict[str, Any] = {}
    if "RAY_JOB_CONFIG_JSON_ENV_VAR" not in os.environ:  # a job has brought its own code
        runtime_env = {"py_modules": [str(PACKAGE)], "env_vars": WORKERS, **SET_UP}
    remedy = (
        "cluster.address takes the head's HOST:PORT or `auto`, and works from a node of the "
        "cluster, with its token. From elsewhere, use `wasp-pose submit`."
    )
    if "/" in address or "@" in address:  # not shown, because a URL may hold a password
        raise UserError(f"The Ray cluster's address must not be a URL. {remedy}")
    try:
        if address != "auto":  # Ray itself would keep trying for many minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, runtime_env=runtime_env, **QUIET)
    except (OSError, ValueError, ray.exceptions.AuthenticationError) as error:
        cause = str(error).splitlines()[0]
        raise UserError(
            f"The Ray cluster at {address} cannot be joined ({cause}). {remedy}"
        ) from None


def ray_scratch() -> AbstractContextManager[Path]:
    """A temporary folder whose path can also be made on a cluster's other nodes."""
    return scratch_in(Path(gettempdir()), "wasp-pose-")


@contextmanager
def ray_settings(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Set Ray's environment variables for a while, even if the caller has used Ray before."""
    try:
        with _environment(variables):
            _reread_environment()
            yield
    finally:
        _reread_environment()


def _reread_environment() -> None:
    """Ray reads these settings once in a process, and has no public way to change them."""
    from ray._private import ray_constants as constants
    from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

    constants.ENABLE_RAY_CLUSTER = constants.env_bool(LISTEN_OUTSIDE, sys.platform == "linux")
    constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = constants.env_bool(COPY_UV_PROJECT, True)
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def restoring_signal(number: signal.Signals) -> Iterator[None]:
    """Ray installs signal handlers of its own, and never removes them."""
    handler = signal.getsignal(number)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(number, handler)


@contextmanager
def _environment(values: Mapping[str, str | None]) -> Iterator[None]:
    """A value of None removes the variable."""

    def apply(changes: Mapping[str, str | None]) -> None:
        for name, value in changes.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in values}
    apply(values)
    try:
        yield
    finally:
        apply(before)
