from typing import Annotated

from typer import Argument, Option

import wasp_pose
from wasp_pose.cli.options import Category, Model, SkeletonFile

NAME_HELP = "The model's name in the registry."
Name = Annotated[str, Argument(metavar="NAME", help=NAME_HELP)]


def register(model: Model, name: Annotated[str, Option(help=NAME_HELP)]) -> None:
    """Add a model to MLflow's registry, as the next version and the challenger."""
    print(wasp_pose.register(model, name))


def promote(
    name: Name,
    version: Annotated[
        int | None, Option(metavar="N", help="The candidate's version. By default the challenger.")
    ] = None,
    margin: Annotated[
        float | None,
        Option(
            help="The smallest gain over the champion that counts. By default the recipe's, or 0."
        ),
    ] = None,
    floor: Annotated[
        float | None, Option(help="The worst score to accept. By default the recipe's.")
    ] = None,
    data: Annotated[
        str | None,
        Option("--data", metavar="DATA", help="Score both models on this data's validation split."),
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Promote even if the gate fails. The override is logged.")
    ] = False,
    category: Category = None,
    skeleton: SkeletonFile = None,
) -> None:
    """Make a version the champion, if it beats the champion on the same validation data."""
    decision = wasp_pose.promote(
        name, version=version, margin=margin, floor=floor, data=data, force=force,
        category=category, skeleton=skeleton,
    )  # fmt: skip
    decision.show()


def rollback(name: Name) -> None:
    """Restore the previous champion. Repeat the command to go further back."""
    before, now = wasp_pose.rollback(name)
    print(f"The champion of {name} is version {now} again, in place of {before or 'none'}.")
