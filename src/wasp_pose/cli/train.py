from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wasp_pose.cli.options import DATA_HELP, MODEL_HELP, Params

Inputs = Annotated[
    list[str],
    Argument(
        metavar="DATA... [KEY=VALUE]...",
        help=f"{DATA_HELP} The first is validated on. Settings are as in params.yaml.",
    ),
]
Architecture = Annotated[str | None, Option(metavar="NAME", help="One of `wasp-pose models`.")]
Init = Annotated[str | None, Option(metavar="MODEL", help=f"Start from this. {MODEL_HELP}")]
RunName = Annotated[str | None, Option(metavar="NAME", help="Which of the recipe's runs.")]


def train(
    inputs: Inputs,
    out: Annotated[Path, Option(metavar="DIR", help="The model's folder.")],
    model: Architecture = None,
    init: Init = None,
    params: Params = None,
    run: RunName = None,
) -> None:
    """Train a model. After an interruption, the same command resumes."""
    from wasp_pose.workflows.request import Request

    request = Request.parse(inputs, model, init, params, run)

    from wasp_pose.workflows.train import train

    with request.datasets() as datasets:
        train(request.run.training(), datasets, out, request.recipe.cluster, request.init)
