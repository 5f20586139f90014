from typing import Annotated

from typer import Argument

import wasp_pose


def stage(
    name: Annotated[
        str, Argument(metavar="STAGE", help="The stage's name in DVC, such as train@lsp.")
    ],
) -> None:
    """Run one stage of the recipe in this folder. `dvc repro` calls this command."""
    wasp_pose.stage(name)
