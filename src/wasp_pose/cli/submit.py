from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, Exit, Option

Command = Annotated[list[str], Argument(metavar="-- COMMAND...", help="Such as `dvc repro`.")]
WORKSPACE_HELP = "Where it runs on the cluster; a relative path is under WASP_POSE_WORKSPACES."


def submit(
    command: Command,
    address: Annotated[str, Option(metavar="URL", help="The Ray dashboard's.")],
    workspace: Annotated[Path | None, Option(metavar="DIR", help=WORKSPACE_HELP)] = None,
    detach: Annotated[bool, Option("--detach", help="Print the job's id, and return.")] = False,
) -> None:
    """Run a command, or a whole recipe, as a job on a Ray cluster."""
    from wasp_pose.cluster.jobs import Jobs
    from wasp_pose.core.console import tell
    from wasp_pose.pipeline.provenance import COMMIT_VARIABLE, git_commit
    from wasp_pose.pipeline.workspace import default_workspace, pack

    jobs, folder = Jobs(address), (workspace or default_workspace()).as_posix()
    wrapped = ["python", "-m", "wasp_pose", "job", "--workspace", folder, "--", *command]
    with TemporaryDirectory() as files:
        pack(command, Path(files))
        job = jobs.submit(wrapped, Path(files), {COMMIT_VARIABLE: git_commit() or ""})
    tell(f"Submitted {job}. It goes on without this terminal; `ray job logs` and `stop` reach it.")
    if detach:
        print(job)
    else:
        raise Exit(jobs.follow(job))


def job(
    command: Command,
    workspace: Annotated[Path, Option(metavar="DIR", help=WORKSPACE_HELP)] = Path("default"),
) -> None:
    """Inside a Ray job: run a command in a folder that outlives the job."""
    from wasp_pose.pipeline.workspace import run_in_workspace

    raise Exit(run_in_workspace(command, workspace))
