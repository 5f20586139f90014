"""Which commit and data a run came from."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wasp_pose.data.shards import Prepared

COMMIT_VARIABLE = "WASP_POSE_GIT_COMMIT"  # for jobs and images, which travel without `.git`


def git_commit() -> str | None:
    if commit := os.environ.get(COMMIT_VARIABLE):
        return commit
    if shutil.which("git") is None:
        return None
    found = subprocess.run(
        ["git", "rev-parse", "HEAD"], capture_output=True, text=True, check=False
    )
    return found.stdout.strip() if found.returncode == 0 else None


def run_tags(datasets: Iterable["Prepared"]) -> dict[str, str | None]:
    fingerprints = ",".join(each.fingerprint for each in datasets)
    return {"mlflow.source.git.commit": git_commit(), "data_fingerprint": fingerprints}
