from pathlib import Path
from typing import Annotated

from typer import Option

from wasp_pose.cli.options import Params, print_table
from wasp_pose.cli.train import Architecture, Init, Inputs, RunName


def tune(
    inputs: Inputs,
    out: Annotated[Path, Option(metavar="DIR", help="For the table, the plot and best.yaml.")],
    model: Architecture = None,
    init: Init = None,
    params: Params = None,
    run: RunName = None,
) -> None:
    """Search dilation rates, sigma or any other settings, on validation data."""
    from wasp_pose.config.recipe import changed, write_yaml
    from wasp_pose.config.tune import TuneSettings
    from wasp_pose.console import tell
    from wasp_pose.workflows.request import Request

    request = Request.parse(inputs, model, init, params, run)

    from wasp_pose.training.search import best_trial, table_of
    from wasp_pose.workflows.tune import BEST_PARAMS, tune

    settings, search = request.run.training(), request.run.tune or TuneSettings()
    with request.datasets(search) as datasets:
        trials = tune(settings, search, datasets, out, request.recipe.cluster, request.init)
    best = changed(settings, best_trial(trials).choice, "tune.space")
    write_yaml(out / BEST_PARAMS, best.model_dump(mode="json"))
    rows = table_of(trials)
    print_table(list(rows[0]), (list(row.values()) for row in rows))
    tell(f"To train with the best setting: wasp-pose train DATA --params {out / BEST_PARAMS} ...")
