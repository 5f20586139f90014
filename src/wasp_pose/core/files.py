"""Reading JSON, and writing so that a failure leaves what was there."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from filelock import FileLock

from wasp_pose.core.errors import UserError

# Unfinished work lies in a hidden folder with this prefix, which holds these three entries.
DRAFT_PREFIX = ".draft-"
LOCK, SCRATCH, SET_ASIDE = "lock", "scratch", "set-aside"


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON ({error}). Export or save it again.") from None
    except RecursionError:
        raise nested_too_deeply(path) from None


def nested_too_deeply(path: Path) -> UserError:
    return UserError(f"{path} is nested too deeply to be read. Check that it is the right file.")


def read_versioned(path: Path, supported: int) -> dict[str, Any]:
    """Read a JSON file of ours, and refuse one that a later release wrote."""
    description: dict[str, Any] = read_json(path)
    version = description.get("format_version") if isinstance(description, dict) else None
    if version not in range(1, supported + 1):
        raise UserError(
            f"{path} has format version {version}, and this release reads up to {supported}. "
            "If a later wasp-pose wrote it, upgrade."
        )
    return description


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value, indent=indent) + "\n")


@contextmanager
def replacing(path: Path, own_files: tuple[str, ...] = ()) -> Iterator[Path]:
    """A draft file or folder to write, which takes the place of `path` once it is whole.

    In a folder that exists, the draft's entries replace those of the same names, and entries that
    match `own_files` (see `require_replaceable`) are removed. Every other file stays.
    """
    path = path.resolve()
    beside = path if path.is_dir() else path.parent  # on the same disk, so that renaming works
    _remove_leftovers_once(beside)
    with _locked_scratch(beside, "") as scratch:
        draft = scratch / path.name
        yield draft
        if draft.is_dir() and path.is_dir():
            _swap_entries(draft, path, own_files, scratch.with_name(SET_ASIDE))
        else:
            draft.replace(path)


def _swap_entries(draft: Path, folder: Path, own_files: tuple[str, ...], aside: Path) -> None:
    """Move our old entries aside and the new ones in. If that fails, move everything back."""

    def is_marker(entry: Path) -> bool:
        return entry.name in own_files[:1]

    # The marker file leaves first and arrives last, so that a mixed folder never passes as whole.
    new = sorted(draft.iterdir(), key=is_marker)
    old = [e for e in folder.iterdir() if (draft / e.name).exists() or _matches(e, own_files)]
    moves = [(entry, aside / entry.name) for entry in sorted(old, key=is_marker, reverse=True)]
    moves += [(entry, folder / entry.name) for entry in new]
    aside.mkdir()
    with ExitStack() as undo:
        undo.callback(aside.rmdir)
        for source, target in moves:
            source.rename(target)
            undo.callback(target.rename, source)
        undo.pop_all()
    aside.rename(draft / SET_ASIDE)  # to be removed with the draft


@contextmanager
def scratch_in(parent: Path, prefix: str = "") -> Iterator[Path]:
    """A temporary folder in `parent`. If this process is killed, a later one removes it."""
    _remove_leftovers(parent)
    with _locked_scratch(parent, prefix) as scratch:
        yield scratch


@contextmanager
def _locked_scratch(parent: Path, prefix: str) -> Iterator[Path]:
    # A lock ends with its process. Unlike a process id, it also works between containers.
    parent.mkdir(parents=True, exist_ok=True)
    holder = Path(mkdtemp(prefix=DRAFT_PREFIX + prefix, dir=parent.absolute()))
    try:
        with FileLock(holder / LOCK, thread_local=False):
            (holder / SCRATCH).mkdir()
            yield holder / SCRATCH
    finally:
        _discard(holder)


def _remove_leftovers(parent: Path) -> None:
    """Remove the drafts and temporary folders whose process has ended."""
    for scratch in parent.glob(f"{DRAFT_PREFIX}*/{SCRATCH}"):
        with suppress(OSError):  # it is in use (a timeout), or it is another user's
            with FileLock(scratch.with_name(LOCK), timeout=0):
                pass
            _discard(scratch.parent)


# Listing a folder for each of the files that are written into it would take quadratic time.
_remove_leftovers_once = cache(_remove_leftovers)


def _discard(holder: Path) -> None:
    # After a kill in the middle of a swap, this is the only copy of the old files and the new.
    if not (holder / SET_ASIDE).exists():
        shutil.rmtree(holder, ignore_errors=True)


def _matches(entry: Path, patterns: tuple[str, ...]) -> bool:
    return not entry.name.startswith(DRAFT_PREFIX) and any(map(entry.match, patterns))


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
        if not (entry.name.startswith(DRAFT_PREFIX) or (marked and _matches(entry, own_files))):
            raise UserError(
                f"{folder} holds '{entry.name}', which would be lost. Use a new folder."
            )


def digest(value: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
