"""The folder where downloads, unpacked archives and other derived files are kept for reuse."""

import os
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


def scratch_folder(prefix: str) -> AbstractContextManager[Path]:
    """A temporary folder in the cache. If this process is killed, a later one removes it."""
    return scratch_in(cache_folder(), prefix)
