"""The one video reader, and the writer for drawings. A file of many pages counts as a video.

PyAV is imported when it is first needed, so that work on images does not wait for FFmpeg.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from wasp_pose.core.files import replacing
from wasp_pose.media import images
from wasp_pose.media.images import (
    DRAWING_MARK,
    MAX_PIXELS,
    UnreadableImage,
    as_8_bit,
    count_pages,
    read_pages,
)

# What a folder is searched for. A file that the user names may have any suffix.
SUFFIXES = {
    ".264", ".265", ".3g2", ".3gp", ".asf", ".avi", ".dav", ".divx", ".dv", ".f4v", ".flv",
    ".h264", ".h265", ".hevc", ".ivf", ".m2t", ".m2ts", ".m2v", ".m4v", ".mj2", ".mjpeg", ".mjpg",
    ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".nut", ".ogv", ".qt", ".rm", ".rmvb",
    ".ts", ".vob", ".webm", ".wmv", ".y4m",
}  # fmt: skip
DEFAULT_FPS = 25  # for files that state no times, as FFmpeg assumes
TICK = Fraction(1, 90_000)  # seconds: the unit of time in the videos that we write


class Frame(NamedTuple):
    number: int  # from 0
    time: float  # seconds since the first frame
    image: np.ndarray  # RGB, as a player shows it: upright, and with square pixels


def is_video(path: Path) -> bool:
    """Whether to read the file with `read_frames`, and not with `read_image`."""
    suffix = path.suffix.lower()
    if suffix in SUFFIXES or suffix in (".jpg", ".jpeg"):  # the common cases need no look inside
        return suffix in SUFFIXES
    pages = count_pages(path, limit=2)
    return pages > 1 or (pages == 0 and suffix not in images.SUFFIXES and path.is_file())


def read_frames(path: Path, only: Collection[int] | None = None) -> Iterator[Frame]:
    """Every frame once, whatever the header claims, or `only` the frames with these numbers."""
    count = None if only is None else max(only, default=-1) + 1
    if _is_paged(path):
        time = 0.0
        for number, (image, duration) in enumerate(islice(read_pages(path), count)):
            if only is None or number in only:
                yield Frame(number, time, image)
            time += duration or 1 / DEFAULT_FPS
        return
    with open_video(str(path.resolve()), str(path)) as decoder:
        for number, time, frame in islice(decoder.frames(), count):
            if only is None or number in only:
                yield Frame(number, time, decoder.displayed(frame))
        decoder.require_undamaged()


def stated_frames(path: Path) -> int:
    """The number of frames by the header, which may be wrong. It is 0 for a broken file."""
    if _is_paged(path):
        return count_pages(path)
    with suppress(UnreadableImage), open_video(str(path.resolve()), str(path)) as decoder:
        seconds = (decoder.container.duration or 0) / 1e6
        return int(decoder.stream.frames or round(seconds * decoder.fps))
    return 0


def pixel_stretch(path: Path) -> np.ndarray:
    """(2,) how much `read_frames` stretches x and y: (1, 1) unless the pixels are not square.

    Other tools use the pixels as stored. Their point p lies at (p + 0.5) * stretch - 0.5 here.
    """
    with suppress(UnreadableImage), open_video(str(path.resolve()), str(path)) as decoder:
        for _, _, frame in decoder.frames():
            stretch = np.array([decoder.displayed_width(frame.width) / frame.width, 1])
            return stretch[::-1] if round(frame.rotation / 90) % 2 else stretch
    return np.ones(2)


def _is_paged(path: Path) -> bool:
    return path.suffix.lower() not in SUFFIXES and count_pages(path, limit=1) > 0


class Decoder:
    """The first video stream of an open file or URL."""

    def __init__(self, container: Any, name: str) -> None:
        from av.video.reformatter import VideoReformatter

        self.container, self.name, self.damaged_packets = container, name, 0
        self.stream: Any = next(iter(container.streams.video), None)
        is_text = container.format.name == "tty"  # FFmpeg can play a text file as a film
        if self.stream is None or self.stream.codec_context is None or is_text:
            raise UnreadableImage(f"{name} holds no video that can be decoded")
        self.fps = self.stream.guessed_rate or DEFAULT_FPS
        self.pixel_aspect = self.stream.sample_aspect_ratio or 1
        if self.stream.width * self.stream.height * max(self.pixel_aspect, 1) > MAX_PIXELS:
            raise UnreadableImage(f"{name} has over {MAX_PIXELS:,} pixels a frame")
        self.stream.thread_type = "AUTO"
        self.converter = VideoReformatter()  # one for each frame would take most of the time

    def frames(self) -> Iterator[tuple[int, float, Any]]:
        """Each frame's number, its seconds since the first frame, and PyAV's frame."""
        packets, start = self.container.demux(self.stream), None
        for number, frame in enumerate(f for packet in packets for f in self._decode(packet)):
            time = number / self.fps if frame.time is None else frame.time
            start = time if start is None else start
            yield number, float(time - start), frame

    def displayed(self, frame: Any) -> np.ndarray:
        """The RGB picture that a player shows for one of PyAV's frames."""
        if frame.format.components[0].bits < 16:
            image = self._as_array(frame, "rgb24")
        elif len(frame.format.components) == 1:
            grey = as_8_bit(self._as_array(frame, "gray16le"))
            image = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
        else:
            image = as_8_bit(self._as_array(frame, "rgb48le"))
        if (width := self.displayed_width(frame.width)) != frame.width:
            image = cv2.resize(image, (width, frame.height), interpolation=cv2.INTER_LINEAR)
        return np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90)))

    def displayed_width(self, stored_width: int) -> int:
        return max(round(stored_width * self.pixel_aspect), 1)

    def require_undamaged(self) -> None:
        if self.damaged_packets:
            raise UnreadableImage(
                f"{self.name} is damaged or cut short, and frames of it are missing"
            )

    def _as_array(self, frame: Any, format: str) -> np.ndarray:
        return self.converter.reformat(frame, format=format).to_ndarray()

    def _decode(self, packet: Any) -> list[Any]:
        import av

        try:
            self.damaged_packets += packet.is_corrupt
            return packet.decode()
        except av.InvalidDataError:
            self.damaged_packets += 1
            return []


@contextmanager
def open_video(location: str, name: str, **options: Any) -> Iterator[Decoder]:
    """Open a file or a URL. Messages show `name`, since a URL may hold a password."""
    import av

    try:
        with av.open(location, metadata_errors="ignore", **options) as container:
            yield Decoder(container, name)
    except av.ExitError:
        raise UnreadableImage(f"{name} does not answer") from None
    except av.FFmpegError as error:
        raise UnreadableImage(f"{name} cannot be read: {error.strerror}") from None


@contextmanager
def video_writer(path: Path) -> Iterator[Callable[[np.ndarray, float], None]]:
    """Write H.264 in MP4. The function takes an RGB frame and its time in seconds."""
    import av

    with replacing(path) as draft, av.open(draft, "w", "mp4") as container:
        container.metadata["comment"] = DRAWING_MARK
        stream = container.add_stream("libx264", options={"preset": "veryfast", "bf": "0"})
        stream.codec_context.time_base, stream.thread_type, last = TICK, "AUTO", -1

        def write(image: np.ndarray, time: float) -> None:
            nonlocal last
            if image.shape[0] % 2 or image.shape[1] % 2:  # H.264 needs even sides
                image = np.pad(
                    image, [(0, side % 2) for side in image.shape[:2]] + [(0, 0)], "edge"
                )
            if last < 0:
                stream.height, stream.width = image.shape[:2]
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts = last = max(round(time / TICK), last + 1)
            frame.time_base = TICK
            container.mux(stream.encode(frame))

        yield write
        container.mux(stream.encode())
