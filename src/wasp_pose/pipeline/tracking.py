"""Logging a run to MLflow, if it is installed."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from wasp_pose.cluster.start import is_installed
from wasp_pose.core.console import tell
from wasp_pose.data.shards import Prepared

if TYPE_CHECKING:
    from wasp_pose.registry.tracking import TrackedRun

CREATE_DATABASE = """
import gc; gc.disable()
from wasp_pose.registry.client import mlflow_client
with mlflow_client(): pass
"""


@contextmanager
def creating_database() -> Iterator[None]:
    """A new `mlflow.db` takes seconds, so another process creates it while PyTorch is imported.

    If that fails, the run meets the same error when it connects, and reports it.
    """
    is_there = os.environ.get("MLFLOW_TRACKING_URI") or Path("mlflow.db").exists()
    if is_there or not is_installed("mlflow"):
        yield
        return
    # In a session of its own, so that Ctrl-C cannot leave half a database.
    command = [sys.executable, "-P", "-c", CREATE_DATABASE]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True):
        yield


def tracked(
    name: str, key: str, work_id: str | None, commit: str | None, datasets: Sequence[Prepared]
) -> AbstractContextManager["TrackedRun | None"]:
    """The run in MLflow, or None where MLflow is not installed."""
    try:
        from wasp_pose.registry.tracking import tracked_run
    except ImportError as error:
        tell(f"This run is not logged to MLflow, because {error.name or 'it'} is not installed.")
        return nullcontext()
    fingerprints = ",".join(each.fingerprint for each in datasets)
    tags = {"mlflow.source.git.commit": commit, "data_fingerprint": fingerprints}
    return tracked_run(name, key, tags, work_id)
