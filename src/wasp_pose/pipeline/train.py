"""A whole training run: it is planned, trained here or on Ray, logged, and saved as a model."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from wasp_pose.cluster.start import connected, needs_ray
from wasp_pose.core.cache import scratch_folder
from wasp_pose.core.console import tell
from wasp_pose.core.memory import keeping_freed_memory
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.core.settings.run import RunSettings
from wasp_pose.data.shards import Prepared
from wasp_pose.pipeline.provenance import RECIPE, git_commit, search_in, write_params
from wasp_pose.pipeline.tracking import tracked
from wasp_pose.prediction.cached_export import keep_export
from wasp_pose.runtime.card import CARD, HISTORY, RUN_RECORD, SAMPLES
from wasp_pose.training.checkpoint import Checkpoint
from wasp_pose.training.finish import holds_result_of, require_model_folder, write_model
from wasp_pose.training.job import Job, plan_job
from wasp_pose.training.location import RunLocation, only_writer_of
from wasp_pose.training.progress import Display, EpochEnded, Event
from wasp_pose.training.worker import local_worker

if TYPE_CHECKING:
    from wasp_pose.registry.tracking import TrackedRun

LONG_RUN_SECONDS = 300  # beside which an export, for fast predictions, takes little time


def train(
    settings: RunSettings,
    datasets: Sequence[Prepared],
    out: Path,
    cluster: ClusterSettings,
    init: Path | None = None,
    search: Path | None = None,
    on_ray: bool = False,
    params: Path | None = RECIPE,
) -> None:
    """Train a model into `out`, unless it is there already.

    `search` is the folder of a search whose choice is among the settings. `params` is the file
    that all settings come from, if there is one.
    """
    started, commit = time.monotonic(), git_commit(params)
    require_model_folder(out)
    location = RunLocation.of(out, cluster, datasets)
    job = plan_job(settings, datasets, init)
    with only_writer_of(out):
        if holds_result_of(out, job):
            tell(f"{out} already holds the model of these settings and data.")
            return
        for note in job.notes:
            tell(note)

        work_id = location.claim("runs", job.key)
        with tracked(out.resolve().name, job.key, work_id, commit, datasets) as run:
            if run:
                run.log_params(settings.model_dump(mode="json"))
                with scratch_folder("params-") as scratch:
                    write_params(scratch / RECIPE, settings, datasets[0].settings, init)
                    run.log_files(scratch / RECIPE)
            checkpoint = _run_workers(job, location, datasets, on_ray, run)
            provenance = {
                "git_commit": commit,
                "mlflow_run": run.id if run else None,
                "search": search_in(search),
            }
            write_model(out, job, checkpoint, datasets[0], provenance, cluster.gpus_per_worker == 0)
            if run:
                run.log_files(*(out / name for name in (CARD, RUN_RECORD, HISTORY, SAMPLES)))
        location.remove("runs", job.key)

    summary = f"Saved {out} after {time.monotonic() - started:.0f} s"
    if best := checkpoint.state.best:
        metric, value = next(iter(best["metrics"].items()))
        summary += f": validation {metric} {value:.2f} at step {checkpoint.state.best_step}"
    tell(summary)
    if time.monotonic() - started > LONG_RUN_SECONDS:
        keep_export(out)


def _run_workers(
    job: Job,
    location: RunLocation,
    datasets: Sequence[Prepared],
    on_ray: bool,
    run: "TrackedRun | None",
) -> Checkpoint:
    """Train to the last step, in this process if one local worker is enough."""

    def report(event: Event) -> None:
        display.show(event)
        if run and isinstance(event, EpochEnded):
            logger.submit(_log_epoch, run, event.row)

    # Epochs are logged in a thread, so that a slow MLflow server does not hold up training.
    with Display() as display, ThreadPoolExecutor(1) as logger:
        if not (on_ray or needs_ray(location.cluster)):
            with keeping_freed_memory():
                return location.train(job, local_worker(location.cluster, report))
        with connected(location.cluster):
            from wasp_pose.cluster.train import share_data, train_on_ray

            train_on_ray(job, share_data(location, datasets), report)
    return location.checkpoint_after(job, job.settings.train.epochs)


def _log_epoch(run: "TrackedRun", row: dict[str, float]) -> None:
    try:
        run.log_epoch(row)
    except Exception as error:  # an outage must not end days of training; history.csv has the curve
        tell(f"MLflow missed epoch {row['epoch']} ({type(error).__name__}).")
