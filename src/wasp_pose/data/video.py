"""The one video reader."""

from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wasp_pose.data.images import MAX_PIXELS, UnreadableImage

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

    try:
        with av.open(str(path.resolve())) as container:
            if not container.streams.video:
                raise UnreadableImage(f"{path} holds no video")
            stream = container.streams.video[0]
            if stream.width * stream.height > MAX_PIXELS:
                raise UnreadableImage(f"{path} has over {MAX_PIXELS:,} pixels a frame")
            stream.thread_type = "AUTO"
            start = None
            for number, frame in enumerate(container.decode(stream)):
                time = number / (stream.guessed_rate or 25) if frame.time is None else frame.time
                start = time if start is None else start
                if only is None or number in only:
                    image = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                    yield Frame(number, float(time - start), np.ascontiguousarray(image))
    except av.FFmpegError as error:
        raise UnreadableImage(f"{path} cannot be read: {error.strerror}") from None


def count_frames(path: Path) -> int:
    """Counted from the packets, since headers can be wrong; 0 for a broken file."""
    import av

    try:
        with av.open(str(path.resolve())) as container:
            return sum(packet.size > 0 for packet in container.demux(video=0))
    except (av.FFmpegError, IndexError):
        return 0
