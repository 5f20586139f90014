"""`wasp_pose.submit` and `wasp_pose.job`."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wasp_pose.cluster.jobs import jobs_at
from wasp_pose.cluster.results import fetch_results, reproduces_recipe
from wasp_pose.core.cache import scratch_folder
from wasp_pose.core.console import tell
from wasp_pose.pipeline.provenance import COMMIT_VARIABLE, git_commit
from wasp_pose.pipeline.workspace import default_workspace, pack, run_in_workspace

Command = str | Sequence[str | Path]


@dataclass(frozen=True)
class SubmittedJob:
    id: str  # for `ray job logs` and `ray job stop`
    exit_status: int | None  # None if the job was detached


def submit(
    command: Command, *, address: str, workspace: str | Path | None = None, detach: bool = False
) -> SubmittedJob:
    """Run a command, or a whole recipe, as a job on a Ray cluster, and print its output.

    The recipe and scripts of the current folder are sent with it. Data and credentials are not.
    After `dvc repro`, the job's `dvc.lock`, metrics and curves are written into this folder.

    Args:
        command: A list of words, or a text that is split into words. No shell runs it.
        address: URL of the Ray dashboard, such as http://127.0.0.1:8265.
        workspace: The folder on the cluster in which it runs. A relative path is under
            WASP_POSE_WORKSPACES. By default it is named after the current project and folder.
        detach: Return as soon as the job is submitted.

    Returns:
        The job's id and its exit status.

    Example:
        >>> wasp_pose.submit("dvc repro", address="http://127.0.0.1:8265").exit_status
        0
    """
    words, folder = _words(command), Path(workspace or default_workspace()).as_posix()
    wrapped = ["python", "-m", "wasp_pose", "job", "--workspace", folder, "--", *words]
    with jobs_at(address) as jobs:
        with scratch_folder("job-") as files:
            pack(words, files)
            job_id = jobs.submit(wrapped, files, {COMMIT_VARIABLE: git_commit() or ""})
        tell(f"Submitted {job_id}. It goes on if you disconnect. To end it, use `ray job stop`.")
        status = None if detach else jobs.follow(job_id)
        if status == 0 and reproduces_recipe(words):
            fetch_results(jobs, folder)
        return SubmittedJob(job_id, status)


def job(command: Command, *, workspace: str | Path = "default") -> int:
    """Inside a Ray job, run a command in a folder that is kept after the job ends.

    Args:
        command: As for `submit`.
        workspace: The folder. A relative path is under WASP_POSE_WORKSPACES.

    Returns:
        The command's exit status.

    Example:
        >>> wasp_pose.job("dvc repro", workspace="mine")
        0
    """
    return run_in_workspace(_words(command), Path(workspace))


def _words(command: Command) -> list[str]:
    return shlex.split(command) if isinstance(command, str) else list(map(str, command))
