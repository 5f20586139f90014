"""What the formats of results share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from wasp_pose.core.poses import Poses


class Source(NamedTuple):
    """An image, a video or a live stream that poses are found in."""

    path: Path | str  # a str is a camera or a stream, without its credentials
    name: str  # relative to the folder that holds all the inputs
    image_id: int | str
    is_video: bool


# Called for each image and each frame, in order, also where nobody was found. A live source may
# skip frame numbers.
Write = Callable[[Source, Poses], None]


def open_text(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def as_text(cell: Any) -> Any:
    """A CSV cell. A spreadsheet would run text that starts like a formula, so it gets a quote."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell
