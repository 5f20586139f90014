"""A whole search: it runs on Ray Tune, is logged, and is saved as a table, a plot and a choice."""

from collections.abc import Sequence
from pathlib import Path

from wasp_pose.cluster.start import connected
from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError
from wasp_pose.core.files import digest, replacing
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.core.settings.recipe import changed
from wasp_pose.core.settings.run import RunSettings
from wasp_pose.core.settings.tune import BEST, PLOT, RECORD, TABLE, TuneSettings
from wasp_pose.data.shards import Prepared
from wasp_pose.pipeline.provenance import RECIPE, git_commit
from wasp_pose.pipeline.tracking import tracked
from wasp_pose.training.job import plan_job
from wasp_pose.training.location import RunLocation, only_writer_of
from wasp_pose.training.search import (
    SEARCH_FILES,
    Trial,
    best_trial,
    finished_trials,
    first_choices,
    require_search_folder,
    write_results,
)


def tune(
    settings: RunSettings,
    search: TuneSettings,
    datasets: Sequence[Prepared],
    out: Path,
    cluster: ClusterSettings,
    init: Path | None = None,
    params: Path | None = RECIPE,
) -> list[Trial]:
    """Run a search into `out`, unless it is there already.

    `params` is the file that all settings come from, if there is one.
    """
    require_search_folder(out)
    settings, location = settings.shortened(search.epochs), RunLocation.of(out, cluster, datasets)
    first_choices(settings, search)  # refuses a bad space before Ray starts
    job = plan_job(settings, datasets, init)
    if not job.can_validate:
        raise UserError(
            "A search needs validation pictures that neither it nor its starting model trains on, "
            "and this data has none. Label more pictures, or add a split named val."
        )
    key = digest([job.key, search.model_dump(mode="json")])
    name, commit = f"tune {out.resolve().name}", git_commit(params)

    with only_writer_of(out):
        if trials := finished_trials(out, key):
            tell(f"{out} already holds this search.")
            return trials
        work_id = location.claim("searches", key)
        with tracked(name, key, work_id, commit, datasets) as run, connected(cluster):
            from wasp_pose.cluster.train import share_data
            from wasp_pose.cluster.tune import Search, search_on_ray

            def finished(trial: Trial) -> None:
                name = ", ".join(f"{key}={value}" for key, value in trial.choice.items())
                outcome = "diverged" if trial.diverged else f"{trial.metric} {abs(trial.score):.2f}"
                tell(f"{name}: {outcome} after {len(trial.history)} of {search.epochs} epochs")
                if run:
                    run.log_child(name, trial.choice, trial.history)

            if run:
                run.log_params(settings.model_dump(mode="json"))
                run.log_params({"tune": search.model_dump(mode="json")})
            tell(f"Searching with {search.trials} trials")
            trials = search_on_ray(
                Search(key, settings, search, share_data(location, datasets)),
                lambda choice: plan_job(changed(settings, choice, "tune.space"), datasets, init),
                finished,
            )
            with replacing(out, SEARCH_FILES) as draft:
                write_results(draft, key, trials)
            if run:
                best = best_trial(trials)
                run.log_metrics({best.metric: best.history[-1][best.metric]})
                run.log_files(*(out / file for file in (BEST, RECORD, TABLE, PLOT)))
        location.remove("searches", key)
    return trials
