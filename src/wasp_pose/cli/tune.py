from pathlib import Path
from typing import Annotated

from typer import Option

from wasp_pose.cli.options import (
    Architecture,
    Category,
    Init,
    Inputs,
    Params,
    RunName,
    SkeletonFile,
)


def tune(
    inputs: Inputs,
    out: Annotated[Path, Option(metavar="DIR", help="For the table, the plot and best.yaml.")],
    model: Architecture = None,
    init: Init = None,
    params: Params = None,
    run: RunName = None,
    category: Category = None,
    skeleton: SkeletonFile = None,
) -> None:
    """Search dilation rates, sigma or any other settings, on validation data."""
    from wasp_pose.core.console import print_table, tell
    from wasp_pose.core.settings.reading import write_yaml
    from wasp_pose.core.settings.recipe import changed
    from wasp_pose.core.settings.tune import BEST_PARAMS, TuneSettings
    from wasp_pose.pipeline.request import Request

    request = Request.parse(
        inputs, params, run, model=model, init=init, category=category, skeleton=skeleton
    )

    from wasp_pose.pipeline.tune import tune
    from wasp_pose.training.search import best_trial, table_of

    settings, search = request.run.training(), request.run.tune or TuneSettings()
    with request.datasets(search) as datasets:
        trials = tune(settings, search, datasets, out, request.recipe.cluster, request.init)
    best = changed(settings, best_trial(trials).choice, "tune.space")
    write_yaml(out / BEST_PARAMS, best.model_dump(mode="json"))
    rows = table_of(trials)
    print_table(list(rows[0]), (list(row.values()) for row in rows))
    tell(f"To train with the best setting: wasp-pose train DATA --params {out / BEST_PARAMS} ...")
