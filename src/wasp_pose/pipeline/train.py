"""A whole training run: planned here, trained on Ray, tracked in MLflow and saved as a model."""

import time
from collections.abc import Sequence
from pathlib import Path

from wasp_pose.cluster.start import connected, needs_ray
from wasp_pose.core.console import tell
from wasp_pose.core.garbage import keeping_freed_memory
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.core.settings.run import RunSettings
from wasp_pose.data.shards import Prepared
from wasp_pose.pipeline.provenance import git_commit, run_tags, search_in
from wasp_pose.registry.tracking import TrackedRun, tracked_run
from wasp_pose.runtime.card import CARD, HISTORY, RUN_RECORD, SAMPLES
from wasp_pose.training.display import Display
from wasp_pose.training.events import EpochEnded, Event
from wasp_pose.training.finish import holds_result_of, require_model_folder, write_model
from wasp_pose.training.job import plan_job
from wasp_pose.training.location import RunLocation
from wasp_pose.training.worker import local_worker


def train(
    settings: RunSettings,
    datasets: Sequence[Prepared],
    out: Path,
    cluster: ClusterSettings,
    init: Path | None = None,
    search: Path | None = None,
    on_ray: bool = False,
) -> None:
    """`search` is the folder of a search whose choice is among the settings."""
    started = time.monotonic()
    require_model_folder(out)
    location = RunLocation.of(out, cluster, datasets)
    job = plan_job(settings, datasets, init)
    if holds_result_of(out, job):
        tell(f"{out} already holds the model of these settings, data and code.")
        return
    for note in job.notes:
        tell(note)

    commit = git_commit()
    with tracked_run(out.resolve().name, job.key, run_tags(commit, datasets)) as run:
        run.log_params(settings.model_dump(mode="json"))
        with Display() as display:

            def report(event: Event) -> None:
                display.show(event)
                if isinstance(event, EpochEnded):
                    _log_epoch(run, event.row)

            location.claim("runs", job.key)
            if on_ray or needs_ray(cluster):
                with connected(cluster):
                    from wasp_pose.cluster.train import share_data, train_on_ray

                    train_on_ray(job, share_data(location, datasets), report)
                checkpoint = location.checkpoint_after(job, settings.train.epochs)
            else:
                with keeping_freed_memory():
                    checkpoint = location.train(job, local_worker(cluster, report))

        provenance = {"git_commit": commit, "mlflow_run": run.id, "search": search_in(search)}
        write_model(out, job, checkpoint, datasets[0], provenance)
        run.log_files(*(out / name for name in (CARD, RUN_RECORD, HISTORY, SAMPLES)))
    location.remove("runs", job.key)

    best, summary = (
        checkpoint.state.best,
        f"Saved {out} after {time.monotonic() - started:.0f} s",
    )
    if best:
        metric, value = next(iter(best["metrics"].items()))
        summary += f": validation {metric} {value:.2f} at step {checkpoint.state.best_step}"
    tell(summary)


def _log_epoch(run: TrackedRun, row: dict[str, float]) -> None:
    try:
        run.log_epoch(row)
    except Exception as error:  # an outage must not end days of training; history.csv has the curve
        tell(f"MLflow missed epoch {row['epoch']} ({type(error).__name__}).")
