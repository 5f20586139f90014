"""Reading JSON, and writing so that a failure leaves what was there."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wasp_pose.core.errors import UserError


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON ({error}). Export or save it again.") from None


def read_versioned(path: Path, supported: int) -> dict[str, Any]:
    """One of our own descriptions, unless a later release wrote it."""
    description: dict[str, Any] = read_json(path)
    version = description.get("format_version") if isinstance(description, dict) else None
    if version != supported:
        raise UserError(
            f"{path} has format version {version}, and this release reads {supported}. "
            "If a later wasp-pose wrote it, upgrade."
        )
    return description


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value, indent=indent) + "\n")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft file or folder to write, which takes the place of `path` once it is whole."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{os.getpid()}-{path.name}")
    try:
        yield draft
        if draft.is_dir() and path.is_dir():
            shutil.rmtree(path)
        draft.replace(path)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def require_lasting(out: Path) -> None:
    """Refuse, before the work, an output path where the result would not be found again."""
    if out.parts[:1] in (("s3:",), ("http:",), ("https:",)):
        raise UserError(
            "--out takes a folder. To store results remotely, use `dvc push` or MLflow."
        )
    if "working_dir_files" in out.resolve().parts:
        raise UserError(
            f"Ray deletes {out.resolve()} when this job ends. Write to an absolute path, or "
            "start the command with `wasp-pose job --`."
        )


def require_replaceable(folder: Path, own_files: tuple[str, ...]) -> None:
    """Refuse to replace a folder, unless it is empty or all in it matches our own file patterns.

    The first pattern is the file that marks the folder as ours.
    """
    require_lasting(folder)
    if not folder.exists():
        return
    if not folder.is_dir():
        raise UserError(f"{folder} is a file. Name a folder for the output.")
    marked = (folder / own_files[0]).exists()
    for entry in folder.iterdir():
        if not (marked and any(entry.match(pattern) for pattern in own_files)):
            raise UserError(
                f"{folder} holds '{entry.name}', which would be lost. Use a new folder."
            )


def digest(value: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
