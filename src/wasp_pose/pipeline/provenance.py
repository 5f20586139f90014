"""Which commit, data and search a run came from."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wasp_pose.core.files import read_json
from wasp_pose.core.settings.tune import BEST, RECORD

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


def run_tags(commit: str | None, datasets: Iterable["Prepared"]) -> dict[str, str | None]:
    fingerprints = ",".join(each.fingerprint for each in datasets)
    return {"mlflow.source.git.commit": commit, "data_fingerprint": fingerprints}


def search_in(folder: Path | None) -> dict[str, Any] | None:
    """Its key is also the `wasp_pose.key` tag of the search's run in MLflow."""
    if folder is None or not (folder / RECORD).is_file():
        return None
    return {"key": read_json(folder / RECORD)["key"], "choice": read_json(folder / BEST)}
