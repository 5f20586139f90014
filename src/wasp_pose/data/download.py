"""Downloading one file over HTTP, however long it takes and however often the connection breaks.

Requests follows redirects, sends a URL's login, and honours HTTPS_PROXY and NO_PROXY.
"""

import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Self

import requests

from wasp_pose.core.console import console, progress_bar, tell
from wasp_pose.core.errors import UserError

SILENT_SECONDS = 60  # the longest wait for the next bytes. The whole download has no limit.
PAUSES = (0, 2, 10, 30, 60)  # seconds before each new attempt, while none of them gets further
SECONDS_BETWEEN_LINES = 30  # in a log, which cannot show a bar
CHUNK_BYTES, MB = 2**16, 10**6
UNCOMPRESSED = {"Accept-Encoding": "identity"}


@dataclass(frozen=True)
class WebFile:
    url: str
    size: int | None
    etag: str | None
    modified: str | None
    md5: str | None

    @classmethod
    def at(cls, url: str) -> Self:
        """Ask for the file's size and version. Signed URLs and some servers refuse HEAD."""
        with suppress(requests.HTTPError, requests.ConnectionError):
            if (file := cls._described_by("HEAD", url)).size is not None:
                return file
        return cls._described_by("GET", url)

    @classmethod
    def _described_by(cls, method: str, url: str) -> Self:
        with _request(method, url, {}) as response:
            version = map(response.headers.get, ("ETag", "Last-Modified", "Content-MD5"))
            return cls(url, _size_of(response), *version)

    def download(self, partial: Path, name: str) -> None:
        """Complete `partial`, which may hold the start of this version. `name` is safe to show."""
        partial.touch()
        furthest, failures = partial.stat().st_size, 0
        if (self.size or 0) - furthest > shutil.disk_usage(partial.parent).free:
            raise UserError(f"{name} does not fit in {partial.parent}. Set WASP_POSE_CACHE.")
        while True:
            try:
                return self._fetch_rest(partial, name)
            except requests.RequestException as error:
                if partial.stat().st_size > furthest:
                    furthest, failures = partial.stat().st_size, 0
                if failures == len(PAUSES) or not _is_temporary(error):
                    kept = " The same command resumes it." if furthest and self._version else ""
                    raise UserError(
                        f"The download of {name} stopped ({cause_of(error)}).{kept}"
                    ) from None
                tell(f"The download broke off ({cause_of(error)}). Trying again.")
                time.sleep(PAUSES[failures])
                failures += 1

    @property
    def _version(self) -> str | None:
        """What tells the server which version we hold a part of. Without it, we cannot resume."""
        strong_etag = self.etag if self.etag and not self.etag.startswith("W/") else None
        return (strong_etag or self.modified) if self.size else None

    def _fetch_rest(self, partial: Path, name: str) -> None:
        start = partial.stat().st_size if self._version else 0
        if start and start == self.size:
            return
        rest = {"Range": f"bytes={start}-", "If-Range": str(self._version)} if start else {}
        with _request("GET", self.url, rest) as response:
            # A server that ignores ranges, or whose file has changed, sends the whole file.
            resumes = response.status_code == HTTPStatus.PARTIAL_CONTENT
            size = self.size if resumes else _size_of(response) or self.size
            tell(f"Downloading {name}" + f", resuming from {start / MB:,.0f} MB" * resumes)
            with partial.open("ab" if resumes else "wb") as file:
                chunks = response.iter_content(CHUNK_BYTES)
                file.writelines(_with_progress(chunks, file.tell(), size))
        if partial.stat().st_size < (size or 0):
            raise requests.ConnectionError


def cause_of(error: Exception) -> str:
    """An error's text may repeat a URL's credentials, so only its status or its type is shown."""
    status = _status_of(error)
    return f"HTTP {status}" if status else type(error).__name__


def _status_of(error: Exception) -> int | None:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return error.response.status_code
    return None


def _is_temporary(error: Exception) -> bool:
    status = _status_of(error)
    return status is None or status >= 500 or status == HTTPStatus.TOO_MANY_REQUESTS


def _request(method: str, url: str, headers: dict[str, str]) -> requests.Response:
    response = requests.request(
        method, url, headers=UNCOMPRESSED | headers, stream=True, timeout=SILENT_SECONDS
    )
    if not response.ok:
        response.close()
    response.raise_for_status()
    return response


def _size_of(response: requests.Response) -> int | None:
    """None if the server does not say, or if it compresses the file although we asked it not to."""
    is_compressed = response.headers.get("Content-Encoding", "") not in ("", "identity")
    length = response.headers.get("Content-Length", "")
    return int(length) if length.isdigit() and not is_compressed else None


def _with_progress(chunks: Iterable[bytes], done: int, size: int | None) -> Iterator[bytes]:
    told_at = time.monotonic()
    with progress_bar() as bar:
        task = bar.add_task("MB", total=size and size / MB, completed=done // MB)
        for chunk in chunks:
            yield chunk
            done += len(chunk)
            bar.update(task, completed=done / MB)
            if not console.is_terminal and time.monotonic() - told_at > SECONDS_BETWEEN_LINES:
                tell(f"  {done / MB:,.0f}" + (f" of {size / MB:,.0f}" if size else "") + " MB")
                told_at = time.monotonic()
