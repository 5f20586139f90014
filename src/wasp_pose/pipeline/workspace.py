"""A job's files: chosen on the user's machine, and set up in a lasting folder on the cluster."""

import configparser
import io
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from wasp_pose.cluster.results import workspace_folder
from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError

RECIPE_FILES = ("params.yaml", "dvc.yaml")
DVC_CONFIG = "dvc-config"
PUBLIC_DVC_KEYS = ("remote", "url", "endpointurl", "region", "use_ssl", "ssl_verify", "sse", "acl")


def default_workspace() -> Path:
    """The current folder's path within its project, under the project's name."""
    return Path.cwd().relative_to(_project_root().parent)


def _project_root() -> Path:
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / ".dvc").is_dir()), here)


def _files_to_send(command: Sequence[str]) -> list[Path]:
    """The recipe and scripts. Only listed files are sent, so data and secrets never are."""
    named = [Path(w.rpartition("=")[2]) for w in command if w.endswith((".py", ".yaml", ".yml"))]
    files = (*map(Path, RECIPE_FILES), *Path().glob("*.py"), *named)
    return [file for file in files if not file.is_absolute() and os.path.isfile(file)]


def pack(command: Sequence[str], folder: Path) -> None:
    for file in _files_to_send(command):
        if ".." in file.parts:
            raise UserError(f"{file} is outside this folder, so it cannot be sent. Copy it here.")
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / file)
    (folder / DVC_CONFIG).write_bytes(_dvc_config())


def _dvc_config() -> bytes:
    """DVC's configuration for a job: no git, and our remotes' addresses without their keys."""
    ours, theirs = configparser.RawConfigParser(), configparser.RawConfigParser()
    ours.read(_project_root() / ".dvc" / "config", encoding="utf-8")
    for section in ours.sections():
        values = ours[section].items()
        theirs[section] = {k: v for k, v in values if k in PUBLIC_DVC_KEYS and "@" not in v}
    theirs.read_dict({"core": {"no_scm": "true", "analytics": "false", "check_update": "false"}})
    theirs.write(text := io.StringIO())
    return text.getvalue().encode()


def run_in_workspace(command: Sequence[str], workspace: Path) -> int:
    """Run `command` in a copy of this job's files that outlives the job. Returns its status."""
    import fcntl  # clusters run Linux, but laptops that submit to them need not

    workspace = workspace_folder(workspace)
    if (workspace / ".dvc").exists() and not (workspace / ".job.lock").exists():
        raise UserError(f"{workspace} is a project, whose files a job would replace. Name another.")
    workspace.mkdir(parents=True, exist_ok=True)
    packed = Path(DVC_CONFIG).is_file()  # plain `ray job submit` brings none
    files = {workspace / file: file.read_bytes() for file in _files_to_send(command)}
    files[workspace / ".dvc" / "config"] = (
        Path(DVC_CONFIG).read_bytes() if packed else _dvc_config()
    )

    def differing() -> list[Path]:
        return [file for file in files if not file.is_file() or file.read_bytes() != files[file]]

    tell(f"Working in {workspace}, where the results stay.")
    with (workspace / ".job.lock").open("a+") as lock:
        # Jobs with the same files may share the folder. One with other files waits for them.
        fcntl.flock(lock, fcntl.LOCK_SH)
        while differing():
            fcntl.flock(lock, fcntl.LOCK_EX)
            for file in differing():
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(files[file])
            fcntl.flock(lock, fcntl.LOCK_SH)
        status = subprocess.run(command, cwd=workspace, check=False).returncode
    return status if status >= 0 else 128 - status
