from pathlib import Path
from typing import Annotated

from typer import Option

import wasp_pose
from wasp_pose.cli.options import (
    Architecture,
    Category,
    Init,
    Inputs,
    Params,
    RunName,
    SkeletonFile,
)
from wasp_pose.cli.train import split_inputs
from wasp_pose.core.console import print_table, tell


def tune(
    inputs: Inputs,
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for the table, the plot and best.yaml.")
    ],
    model: Architecture = None,
    init: Init = None,
    params: Params = None,
    run: RunName = None,
    category: Category = None,
    skeleton: SkeletonFile = None,
) -> None:
    """Search dilation rates, sigma or any other settings, on validation data."""
    data, settings = split_inputs(inputs)
    result = wasp_pose.tune(
        data, out, init=init, settings=settings, model=model, params=params, run=run,
        category=category, skeleton=skeleton,
    )  # fmt: skip
    print_table(list(result.trials[0]), (list(row.values()) for row in result.trials))
    tell(f"To train with the best settings: wasp-pose train DATA --params {result.params} ...")
