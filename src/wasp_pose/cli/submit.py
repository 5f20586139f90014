from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import wasp_pose

Command = Annotated[
    list[str], Argument(metavar="-- COMMAND...", help="The command to run, such as `dvc repro`.")
]
ADDRESS_HELP = "URL of the Ray dashboard, such as http://127.0.0.1:8265."
WORKSPACE_HELP = "The folder on the cluster. A relative path is under WASP_POSE_WORKSPACES."


def submit(
    command: Command,
    address: Annotated[str, Option(metavar="URL", help=ADDRESS_HELP)],
    workspace: Annotated[Path | None, Option(metavar="DIR", help=WORKSPACE_HELP)] = None,
    detach: Annotated[
        bool, Option("--detach", help="Print the job's id, and do not wait for the job.")
    ] = False,
) -> None:
    """Run a command, or a whole recipe, as a job on a Ray cluster."""
    submitted = wasp_pose.submit(command, address=address, workspace=workspace, detach=detach)
    if submitted.exit_status is None:
        print(submitted.id)
    raise Exit(submitted.exit_status or 0)


def job(
    command: Command,
    workspace: Annotated[Path, Option(metavar="DIR", help=WORKSPACE_HELP)] = Path("default"),
) -> None:
    """Inside a Ray job, run a command in a folder that is kept after the job ends."""
    raise Exit(wasp_pose.job(command, workspace=workspace))
