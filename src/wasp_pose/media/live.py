"""Cameras and network streams. They do not wait, so a slow reader gets only the newest frame."""

import os
import re
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from threading import Condition, Event, Thread

import cv2

from wasp_pose.core.errors import URL, UserError
from wasp_pose.media.images import UnreadableImage
from wasp_pose.media.video import Frame, open_video

SCHEMES = ("rtsp", "rtsps", "http", "https")
# A stream is named by its host alone. With an @ after a slash, the host is not certain.
HOST = re.compile(r"(?:[^/?#]*@)?((?:[\w.-]+|\[[\da-fA-F:]+\])(?::\d+)?)(?:[/?#][^@]*)?")
TIMEOUT_SECONDS = 10
STREAM_OPTIONS = {
    "rtsp_flags": "prefer_tcp",  # UDP loses parts of frames
    "protocol_whitelist": "http,https,tcp,tls,udp,rtp,crypto,httpproxy",  # never local files
    "fpsprobesize": "0",  # start at once, without measuring the frame rate
}
UNTIMED_FORMATS = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")  # FFmpeg invents their times


@dataclass(frozen=True)
class LiveSource:
    location: int | str = field(repr=False)  # a camera's number, or a URL with its password
    name: str  # for messages and results. Cameras take passwords in the path too, so it has none.

    def __str__(self) -> str:
        return self.name


def live_source(source: object) -> LiveSource | None:
    """The camera or stream that `source` names, or None if it is a path or anything else."""
    if not isinstance(source, int | str | Path):
        return None
    text = str(source)
    if isinstance(source, int) or (re.fullmatch(r"\d{1,3}", text) and not os.path.exists(text)):
        return LiveSource(int(text), f"camera {text}")
    if not (url := URL.fullmatch(text)):
        return None
    scheme, host = url[1].rstrip(":/").lower(), HOST.fullmatch(url[2])
    name = f"{scheme}://{host[1] if host else 'stream'}"
    if scheme not in SCHEMES:
        raise UserError(
            f"{name} cannot be read. A stream's URL starts with {', '.join(SCHEMES)}. "
            "Download other files first."
        )
    return LiveSource(f"{scheme}://{url[2]}", name)


def refuse_url(option: str, value: object) -> None:
    """For options that take no URL. The message does not repeat it, as it may hold a password."""
    if URL.fullmatch(str(value)):
        raise UserError(f"{option} cannot be a URL. Name a file or a folder on this machine.")


def read_live(source: LiveSource, stop: Event | None = None) -> Iterator[Frame]:
    """The newest frame each time, until the source ends or `stop` is set.

    Frame numbers count every frame that arrived, so those that were dropped leave gaps.
    """
    stop, changed = stop or Event(), Condition()
    newest: deque[Frame] = deque(maxlen=1)
    ending: list[Exception | None] = []

    def receive() -> None:
        error = None
        try:
            with closing(_frames(source)) as frames:
                for frame, can_wait in frames:
                    with changed:
                        while can_wait and newest and not stop.is_set():
                            changed.wait(0.1)
                        newest.append(frame)
                        changed.notify()
                    if stop.is_set():
                        break
        except Exception as caught:  # it is raised again in the reader's thread
            error = caught
        with changed:
            ending.append(error)
            changed.notify()

    (receiver := Thread(target=receive, daemon=True)).start()
    try:
        while not stop.is_set() and (not ending or newest):
            with changed:
                changed.wait_for(lambda: newest or ending, 0.1)
                frame = newest.pop() if newest else None
                changed.notify()
            if frame is not None:
                yield frame
        if not stop.is_set() and ending[0] is not None:
            raise ending[0]
    finally:
        stop.set()
        receiver.join(1)  # so that the camera is free again. A stalled stream is not waited for.


def _frames(source: LiveSource) -> Generator[tuple[Frame, bool], None, None]:
    """Every frame as it arrives, and whether the source is a recording, which can wait."""
    clock = _seconds_since_first()
    if isinstance(source.location, int):
        camera = cv2.VideoCapture(source.location)
        try:
            for number in count():
                is_read, image = camera.read()
                if not is_read:
                    raise UnreadableImage(
                        f"{source} gives no picture. Check that it is connected, and that no "
                        "other program is using it."
                    )
                yield Frame(number, next(clock), cv2.cvtColor(image, cv2.COLOR_BGR2RGB)), False
        finally:
            camera.release()
    options = {"container_options": STREAM_OPTIONS, "timeout": TIMEOUT_SECONDS}
    with open_video(str(source.location), source.name, **options) as decoder:
        decoder.stream.thread_type = "SLICE"  # a thread for each frame would delay them all
        is_recording = decoder.container.size > 0 or bool(decoder.container.duration)
        is_untimed = decoder.container.format.name in UNTIMED_FORMATS and not is_recording
        for number, seconds, frame in decoder.frames():
            seconds = next(clock) if is_untimed else seconds
            yield Frame(number, seconds, decoder.displayed(frame)), is_recording
        if is_recording:
            decoder.require_undamaged()


def _seconds_since_first() -> Iterator[float]:
    start = time.monotonic()
    yield 0.0
    while True:
        yield time.monotonic() - start
