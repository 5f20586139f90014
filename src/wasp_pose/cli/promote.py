from functools import partial
from typing import Annotated

from typer import Argument, Option

from wasp_pose.cli.options import Category, SkeletonFile

Name = Annotated[str, Argument(metavar="NAME", help="The registered model's name.")]


def promote(
    name: Name,
    version: Annotated[int | None, Option(metavar="N", help="By default the challenger.")] = None,
    margin: Annotated[
        float | None, Option(help="The least gain that counts. By default the recipe's, or 0.")
    ] = None,
    floor: Annotated[
        float | None, Option(help="The worst score to accept. By default the recipe's.")
    ] = None,
    data: Annotated[
        str | None, Option("--data", metavar="DATA", help="Rescore both on its validation split.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Whatever the scores. It is recorded.")] = False,
    category: Category = None,
    skeleton: SkeletonFile = None,
) -> None:
    """Make a version the champion, if it beats the champion on the same validation data."""
    from wasp_pose.core.settings.data import LabelSettings
    from wasp_pose.pipeline.promote import rescore, show
    from wasp_pose.registry.promotion import promote

    gate = {k: v for k, v in (("margin", margin), ("floor", floor)) if v is not None}
    number = None if version is None else str(version)
    labels = LabelSettings(category=category, skeleton=skeleton)
    show(promote(name, number, gate, force, partial(rescore, data, labels) if data else None))


def rollback(name: Name) -> None:
    """Restore the champion before this one. Repeat it to go further back."""
    from wasp_pose.registry.promotion import rollback

    before, now = rollback(name)
    print(f"The champion of {name} is version {now} again, in place of {before or 'none'}.")
