"""The one video reader."""

from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wasp_pose.media.images import MAX_PIXELS, UnreadableImage

SUFFIXES = {".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv"}


class Frame(NamedTuple):
    number: int  # from 0
    time: float  # seconds since the first frame
    image: np.ndarray  # upright RGB


def is_video(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def read_frames(path: Path, only: Container[int] | None = None) -> Iterator[Frame]:
    """Every frame once, whatever the header claims; `only` skips the work on the others."""
    import av  # here, so that work on pictures needs no FFmpeg

    damaged = 0

    def decoded(packet: av.Packet) -> list[Any]:
        nonlocal damaged
        try:
            damaged += packet.is_corrupt
            return packet.decode()
        except av.InvalidDataError:
            damaged += 1
            return []

    with _opened(path) as (container, stream):
        if stream.width * stream.height > MAX_PIXELS:
            raise UnreadableImage(f"{path} has over {MAX_PIXELS:,} pixels a frame")
        stream.thread_type, start = "AUTO", None
        for number, frame in enumerate(f for p in container.demux(stream) for f in decoded(p)):
            time = number / (stream.guessed_rate or 25) if frame.time is None else frame.time
            start = time if start is None else start
            if only is None or number in only:
                image = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                yield Frame(number, float(time - start), np.ascontiguousarray(image))
    if damaged:
        raise UnreadableImage(f"{path} is damaged or cut short, and frames of it are missing")


def stated_frames(path: Path) -> int:
    """From the header, since counting would read the whole file. 0 for a broken one."""
    with suppress(UnreadableImage), _opened(path) as (container, stream):
        seconds = (container.duration or 0) / 1e6
        return int(stream.frames or round(seconds * (stream.guessed_rate or 25)))
    return 0


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """The container and its first video stream."""
    import av

    try:
        with av.open(str(path.resolve()), metadata_errors="ignore") as container:
            stream = next(iter(container.streams.video), None)
            if stream is None or stream.codec_context is None:
                raise UnreadableImage(f"{path} holds no video that can be decoded")
            yield container, stream
    except av.FFmpegError as error:
        raise UnreadableImage(f"{path} cannot be read: {error.strerror}") from None
