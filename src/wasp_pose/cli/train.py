import os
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


def train(
    inputs: Inputs,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to save the model in.")],
    model: Architecture = None,
    init: Init = None,
    params: Params = None,
    run: RunName = None,
    category: Category = None,
    skeleton: SkeletonFile = None,
) -> None:
    """Train a model. After an interruption, the same command resumes."""
    data, settings = split_inputs(inputs)
    wasp_pose.train(
        data, out, init=init, settings=settings, model=model, params=params, run=run,
        category=category, skeleton=skeleton,
    )  # fmt: skip


def split_inputs(inputs: list[str]) -> tuple[list[str], list[str]]:
    """The DATA arguments, and the KEY=VALUE ones."""
    from wasp_pose.core.settings.recipe import OVERRIDE

    data = [text for text in inputs if not OVERRIDE.match(text) or os.path.exists(text)]
    return data, [text for text in inputs if text not in data]
