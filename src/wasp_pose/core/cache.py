"""The folder where downloads, unpacked archives and other derived files are kept for reuse."""

import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock

from wasp_pose.core.files import digest, replacing, scratch_in


def cache_folder() -> Path:
    return Path(os.environ.get("WASP_POSE_CACHE") or Path.home() / ".cache" / "wasp-pose")


def cached(key: object, fill: Callable[[Path], object]) -> Path:
    """A cache folder for `key`. Of processes that ask at once, one fills it and the rest wait."""
    folder = cache_folder() / digest(key)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with replacing(folder) as draft:
                draft.mkdir()
                fill(draft)
    return folder


def is_cached(path: Path) -> bool:
    """Whether `path` lies in a folder that `cached` made. Those are named by a digest."""
    path, root = path.resolve(), cache_folder().resolve()
    names = path.relative_to(root).parts if path.is_relative_to(root) else ()
    return bool(names and re.fullmatch("[0-9a-f]{16}", names[0]))


def scratch_folder(prefix: str) -> AbstractContextManager[Path]:
    """A temporary folder in the cache. If this process is killed, a later one removes it."""
    return scratch_in(cache_folder(), prefix)
