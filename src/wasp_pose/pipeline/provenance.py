"""Which commit, settings and search a run came from."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from wasp_pose.core.files import read_json
from wasp_pose.core.settings.data import PrepareSettings
from wasp_pose.core.settings.reading import write_yaml
from wasp_pose.core.settings.run import FRESH_STARTS, RunSettings
from wasp_pose.core.settings.tune import BEST, RECORD
from wasp_pose.pipeline.model_names import is_people

COMMIT_VARIABLE = "WASP_POSE_GIT_COMMIT"  # for jobs and images, which have no `.git` folder
RECIPE = Path("params.yaml")
DIRTY = "-dirty"


def git_commit(params: Path | None = RECIPE) -> str | None:
    """The current commit, with `-dirty` unless its copy of `params` is the one in use.

    `params` is None if the settings do not all come from one file.
    """
    given = os.environ.get(COMMIT_VARIABLE)
    if not (commit := given or _git("rev-parse", "HEAD")):
        return None
    if params is None or not params.is_file():
        is_dirty = RECIPE.exists() or _git("rev-parse", f"HEAD:./{RECIPE}") is not None
    elif given:  # `submit` has compared the files that it sent
        is_dirty = False
    else:
        path = Path(os.path.relpath(params.resolve())).as_posix()
        is_dirty = _git("rev-parse", f"HEAD:./{path}") != _git("hash-object", "--", path)
    return commit.removesuffix(DIRTY) + DIRTY if is_dirty else commit


def _git(*arguments: str) -> str | None:
    """The command's output, or None if it fails."""
    if shutil.which("git") is None:
        return None
    done = subprocess.run(["git", *arguments], capture_output=True, text=True, check=False)
    return done.stdout.strip() if done.returncode == 0 else None


def write_params(
    path: Path, settings: RunSettings, prepare: PrepareSettings, start: str | Path | None
) -> None:
    """Write a file for `train --params` that repeats a run from any folder.

    `start` is the model that the run starts from.
    """
    values = settings.model_dump(mode="json")
    if start is not None:
        key = "pretrained" if settings.init in FRESH_STARTS else "init"
        is_name = is_people(start) or str(start).startswith("models:/")
        values[key] = start if is_name else _absolute(start)
    values["prepare"] = prepare.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    if prepare.skeleton:
        values["prepare"]["skeleton"] = _absolute(prepare.skeleton)
    write_yaml(path, values)


def _absolute(path: str | Path) -> str:
    return str(Path(path).expanduser().resolve())


def search_in(folder: Path | None) -> dict[str, Any] | None:
    """The search in `folder`. Its key is also the `wasp_pose.key` tag of its MLflow run."""
    if folder is None or not (folder / RECORD).is_file():
        return None
    return {"key": read_json(folder / RECORD)["key"], "choice": read_json(folder / BEST)}
