"""`wasp_pose.tune`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wasp_pose.core.settings.recipe import changed
from wasp_pose.core.settings.tune import BEST_PARAMS, TuneSettings
from wasp_pose.pipeline.provenance import write_params
from wasp_pose.pipeline.request import Overrides, Sources, open_request


@dataclass(frozen=True)
class SearchResult:
    best: dict[str, Any]  # the best value for each key of `tune.space`
    params: Path  # best.yaml, which `train` takes as `params`
    trials: list[dict[str, Any]]  # the rows of trials.csv


def tune(
    data: Sources,
    out: str | Path,
    *,
    init: str | Path | None = None,
    settings: Overrides | None = None,
    model: str | None = None,
    params: str | Path | None = None,
    run: str | None = None,
    category: str | None = None,
    skeleton: str | Path | None = None,
) -> SearchResult:
    """Search for the settings that score best on validation data, with Ray Tune.

    After an interruption, the same call resumes the search.

    Args:
        data: The data sets, as for `train`. The first one gives the validation data.
        out: The folder for the table, the plot and best.yaml. Other files in it stay.
        settings: As for `train`. The `tune` section describes the search.
        init: A model to start each trial from, or the file of an HRNet checkpoint.
        model: The architecture, which is one of the names that `models` lists.
        params: A recipe's params.yaml.
        run: Which of the recipe's runs to search, if it has several.
        category: Which category to read, if several have keypoints.
        skeleton: A YAML file that overrides joints, pairs, links or sigmas.

    Returns:
        The best choice, the path of best.yaml, and a row for each trial.

    Example:
        >>> search = {"trials": 4, "space": {"train.lr": [0.001, 0.004]}}
        >>> result = wasp_pose.tune("labels", out="runs/search", settings={"tune": search})
        >>> model = wasp_pose.train("labels", out="runs/tuned", params=result.params)
    """
    out = Path(out).expanduser()
    options = {"model": model, "init": init, "category": category, "skeleton": skeleton}
    with open_request(data, settings, params, run, **options) as request:
        from wasp_pose.pipeline.tune import tune  # imports PyTorch
        from wasp_pose.training.search import best_trial, table_of

        recipe, start = request.recipe, request.run.training()
        search = request.run.tune or TuneSettings()
        with request.datasets(search) as datasets:
            trials = tune(
                start, search, datasets, out, recipe.cluster, request.init, request.params
            )
    best = best_trial(trials).choice
    tuned = changed(start, best, "tune.space")
    write_params(out / BEST_PARAMS, tuned, recipe.prepare, request.start)
    return SearchResult(best, out / BEST_PARAMS, table_of(trials))
