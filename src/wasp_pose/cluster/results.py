"""Bringing a submitted recipe's `dvc.lock`, metrics and curves back from its workspace.

Ray's Jobs API returns nothing but a job's output, so a second job runs this module to print them.
"""

import json
import os
import re
import sys
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING

from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError
from wasp_pose.core.files import replacing

if TYPE_CHECKING:
    from wasp_pose.cluster.jobs import Jobs

RESULTS = ("dvc.lock", "outputs/metrics/*.json", "outputs/curves/*/*.csv")
MARK = "wasp-pose results: "  # Ray writes lines of its own into a job's output


def workspace_folder(workspace: Path) -> Path:
    """Where a workspace is. Call this on the cluster."""
    return Path(os.environ.get("WASP_POSE_WORKSPACES") or Path.home() / "wasp-pose-jobs", workspace)


def reproduces_recipe(command: Sequence[str]) -> bool:
    """Whether the command runs `dvc repro`, perhaps in a shell, on the current folder's recipe."""
    return Path("dvc.yaml").is_file() and bool(re.search(r"\bdvc\b.* repro\b", " ".join(command)))


def fetch_results(jobs: "Jobs", workspace: str) -> None:
    """Write the workspace's results into the current folder."""
    output = jobs.output_of(["python", "-m", __name__, workspace])
    if MARK not in output:
        raise UserError(
            f"The job succeeded, but its results could not be read from {workspace} on the "
            "cluster. Submit it again: stages that are done do not run twice."
        )
    files: dict[str, str] = json.loads(output.partition(MARK)[2].partition("\n")[0])
    for name in filter(_is_result, files):
        if Path(name).is_symlink():  # into DVC's cache, which must not be written through
            Path(name).unlink()
        with replacing(Path(name)) as draft:
            draft.write_bytes(files[name].encode())
    if files:
        tell("dvc.lock, the metrics and the curves in this folder are now the job's.")


def _is_result(name: str) -> bool:
    return ".." not in Path(name).parts and any(fnmatch(name, each) for each in RESULTS)


def _print_results(folder: Path) -> None:
    files = (file for pattern in RESULTS for file in folder.glob(pattern))
    texts = {file.relative_to(folder).as_posix(): file.read_bytes().decode() for file in files}
    print(MARK + json.dumps(texts))


if __name__ == "__main__":
    _print_results(workspace_folder(Path(sys.argv[1])))
