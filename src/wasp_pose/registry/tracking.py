"""A training run's record in MLflow."""

import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from wasp_pose.core.files import digest
from wasp_pose.registry.client import experiment_id, mlflow_client

KEY_TAG = "wasp_pose.key"  # the same for all runs with the same settings and data
WORK_TAG = "wasp_pose.work_id"  # the same only for a run and its resumed parts


class TrackedRun:
    def __init__(self, client: MlflowClient, run_id: str) -> None:
        self.client, self.id = client, run_id

    def log_params(self, values: Mapping[str, Any]) -> None:
        params = [Param(key, str(value)) for key, value in flattened(values).items()]
        self._log_batch(params=params)

    def log_metrics(self, values: Mapping[str, float], step: int = 0) -> None:
        now = int(time.time() * 1000)
        self._log_batch(metrics=[Metric(key, value, now, step) for key, value in values.items()])

    def _log_batch(self, **entries: Any) -> None:
        """In a thread, because Ctrl-C in the middle of a write would leave SQLite locked."""
        with ThreadPoolExecutor(1) as thread:
            thread.submit(self.client.log_batch, self.id, **entries).result()

    def log_epoch(self, row: Mapping[str, float]) -> None:
        self.log_metrics({key: row[key] for key in row if key != "step"}, int(row["step"]))

    def log_child(
        self, name: str, params: Mapping[str, Any], history: Iterable[Mapping[str, float]]
    ) -> None:
        """A finished run nested in this one, unless it is there already."""
        key = digest([self.id, params])
        with mlflow_client() as client:
            logged = client.search_runs([experiment_id(client)], f"tags.`{KEY_TAG}` = '{key}'")
        if not logged:
            with tracked_run(name, key, {"mlflow.parentRunId": self.id}) as child:
                child.log_params(params)
                for row in history:
                    child.log_epoch(row)

    def log_files(self, *paths: Path) -> None:
        for path in paths:
            self.client.log_artifact(self.id, str(path))


@contextmanager
def tracked_run(
    name: str, key: str, tags: Mapping[str, str | None], work_id: str | None = None
) -> Iterator[TrackedRun]:
    """A new run, or the unfinished one with this key and id, so a resumed run has one curve."""
    with mlflow_client() as client:
        experiment = experiment_id(client)
        query = f"tags.`{KEY_TAG}` = '{key}' and attributes.status != 'FINISHED'"
        unfinished = client.search_runs([experiment], query)
        own = [run for run in unfinished if run.data.tags.get(WORK_TAG) == work_id]
        given = {**tags, KEY_TAG: key, WORK_TAG: work_id}
        known = {tag: value for tag, value in given.items() if value is not None}
        run = own[0] if own else client.create_run(experiment, tags=known, run_name=name)
        client.log_batch(run.info.run_id, tags=[RunTag(*tag) for tag in known.items()])
        client.update_run(run.info.run_id, "RUNNING")
        status = "FAILED"
        try:
            yield TrackedRun(client, run.info.run_id)
            status = "FINISHED"
        finally:
            client.set_terminated(run.info.run_id, status)


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        is_section = isinstance(value, Mapping)
        flat |= flattened(value, f"{prefix}{key}.") if is_section else {f"{prefix}{key}": value}
    return flat
