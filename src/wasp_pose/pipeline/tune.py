"""A whole search: run on Ray Tune, tracked in MLflow, and saved as a table, a plot and a choice."""

from collections.abc import Sequence
from pathlib import Path

from wasp_pose.cluster.start import connected
from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError
from wasp_pose.core.files import digest, replacing, require_replaceable
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.core.settings.recipe import changed
from wasp_pose.core.settings.run import RunSettings
from wasp_pose.core.settings.tune import BEST, BEST_PARAMS, PLOT, RECORD, TABLE, TuneSettings
from wasp_pose.data.shards import Prepared
from wasp_pose.pipeline.provenance import git_commit, run_tags
from wasp_pose.registry.tracking import tracked_run
from wasp_pose.training.job import plan_job
from wasp_pose.training.location import RunLocation
from wasp_pose.training.search import (
    Trial,
    best_trial,
    finished_trials,
    first_choices,
    write_results,
)


def tune(
    settings: RunSettings,
    search: TuneSettings,
    datasets: Sequence[Prepared],
    out: Path,
    cluster: ClusterSettings,
    init: Path | None = None,
) -> list[Trial]:
    require_replaceable(out, (BEST, RECORD, TABLE, PLOT, BEST_PARAMS))
    if datasets[0].annotations.validation_split is None:
        raise UserError("A search needs a validation split, and this data is too small for one.")
    settings, location = settings.shortened(search.epochs), RunLocation.of(out, cluster, datasets)
    first_choices(settings, search)
    key = digest([plan_job(settings, datasets, init).key, search.model_dump(mode="json")])
    if trials := finished_trials(out, key):
        tell(f"{out} already holds this search.")
        return trials

    with (
        tracked_run(f"tune {out.resolve().name}", key, run_tags(git_commit(), datasets)) as run,
        connected(cluster),
    ):
        from wasp_pose.cluster.train import share_data
        from wasp_pose.cluster.tune import Search, search_on_ray

        def finished(trial: Trial) -> None:
            name = ", ".join(f"{key}={value}" for key, value in trial.choice.items())
            outcome = "diverged" if trial.diverged else f"{trial.metric} {abs(trial.merit):.2f}"
            tell(f"{name}: {outcome} after {len(trial.history)} of {search.epochs} epochs")
            run.log_child(name, trial.choice, trial.history)

        run.log_params(settings.model_dump(mode="json") | {"tune": search.model_dump(mode="json")})
        location = share_data(location, datasets)
        location.claim("searches", key)
        tell(f"Searching with {search.trials} trials")
        trials = search_on_ray(
            Search(key, settings, search, location),
            lambda choice: plan_job(changed(settings, choice, "tune.space"), datasets, init),
            finished,
        )
        with replacing(out) as draft:
            write_results(draft, key, trials)
        best = best_trial(trials)
        run.log_metrics({best.metric: best.history[-1][best.metric]})
        run.log_files(*out.iterdir())
    location.remove("searches", key)
    return trials
