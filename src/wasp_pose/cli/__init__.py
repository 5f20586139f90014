"""The `wasp-pose` command. Each command imports what it needs when it runs, so help is instant."""

import sys

import typer

from wasp_pose.cli import (
    check,
    distill,
    evaluate,
    export,
    init,
    models,
    predict,
    prepare,
    registry,
    stage,
    submit,
    suggest,
    train,
    tune,
)
from wasp_pose.core.errors import UserError, without_passwords
from wasp_pose.core.memory import collect_seldom

app = typer.Typer(
    help="Train, evaluate, register and run the pose models UniPose+ and OmniPose.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they can print local variables, and so credentials
    rich_markup_mode=None,
)
for command in (
    init.init,
    check.check,
    prepare.prepare,
    train.train,
    tune.tune,
    distill.distill,
    evaluate.evaluate,
    registry.register,
    registry.promote,
    registry.rollback,
    predict.predict,
    suggest.suggest,
    export.export,
    models.models,
    submit.submit,
    submit.job,
    stage.stage,
):
    app.command()(command)


def main() -> None:
    collect_seldom()
    try:
        app(prog_name="wasp-pose")
    except (UserError, OSError) as error:
        sys.exit(without_passwords(f"Error: {error}"))
