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


def train(
    inputs: Inputs,
    out: Annotated[Path, Option(metavar="DIR", help="The model's folder.")],
    model: Architecture = None,
    init: Init = None,
    params: Params = None,
    run: RunName = None,
    category: Category = None,
    skeleton: SkeletonFile = None,
) -> None:
    """Train a model. After an interruption, the same command resumes."""
    from wasp_pose.pipeline.request import Request

    request = Request.parse(
        inputs, params, run, model=model, init=init, category=category, skeleton=skeleton
    )

    from wasp_pose.core.settings.tune import BEST_PARAMS
    from wasp_pose.pipeline.train import train

    search = params.parent if params and params.name == BEST_PARAMS else None
    with request.datasets() as datasets:
        train(request.run.training(), datasets, out, request.recipe.cluster, request.init, search)
