"""What the formats of results share."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple, TextIO

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.files import replacing
from wasp_pose.core.poses import Poses
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.formats.pose_table import PoseTable
from wasp_pose.media.video import pixel_stretch

AUTHOR = "wasp-pose"  # marks our files, in the formats that other tools write too
FORMULA_STARTS = tuple("=+-@")


class Source(NamedTuple):
    """An image, a video or a live stream that poses are found in."""

    path: Path | str  # a str is a camera or a stream, without its credentials
    name: str  # relative to the folder that holds all the inputs
    image_id: int | str
    is_video: bool


class Header(NamedTuple):
    """What is known about a results file before its first pose."""

    skeleton: Skeleton
    sources: Sequence[Source]
    with_3d: bool = False
    category_id: Any = 1


# Called for each image and each frame, in order, also where nobody was found. A live source may
# skip frame numbers.
Write = Callable[[Source, Poses], None]


class ResultsFormat(NamedTuple):
    name: str  # for --format
    suffix: str
    writer: Callable[[Path, Header], AbstractContextManager[Write]]  # any exit leaves a valid file
    read: Callable[[Path], PoseTable | None]  # None if the file is not in this format
    is_ours: Callable[[Path], bool]  # whether we wrote the file, so that we may replace it
    # Raises UserError if the format cannot hold these sources, or lacks a library.
    require: Callable[[Sequence[Source]], object] = lambda sources: None


class Spool(NamedTuple):
    """All the results of a run, as two record arrays that stay on disk."""

    pictures: np.ndarray  # source (its position in the header), frame (-1 for an image), count
    poses: np.ndarray  # picture (its row above), track (-1 for none), score, triplets (K, 3)


@contextmanager
def spooling(
    path: Path, header: Header, save: Callable[[Path, Header, Spool], None]
) -> Iterator[Write]:
    """A writer for formats that must know all the tracks first. It calls `save` on any exit.

    These are other tools' formats, so a video's points are in its pixels as they are stored.
    """
    picture_type = np.dtype([("source", "i8"), ("frame", "i8"), ("count", "i8")])
    triplets = "triplets", "f4", (len(header.skeleton), 3)
    pose_type = np.dtype([("picture", "i8"), ("track", "i8"), ("score", "f4"), triplets])
    numbers = {source.name: number for number, source in enumerate(header.sources)}

    stretches = {
        source.name: pixel_stretch(source.path)
        for source in header.sources
        if source.is_video and isinstance(source.path, Path)
    }

    # Beside the output, because the system's temporary folder may lie in memory.
    with TemporaryFile(dir=path.parent) as pictures, TemporaryFile(dir=path.parent) as found:

        def write(source: Source, poses: Poses) -> None:
            rows = np.empty(len(poses), pose_type)
            rows["picture"], rows["score"] = pictures.tell() // picture_type.itemsize, poses.scores
            rows["track"] = -1 if poses.track_ids is None else poses.track_ids
            keypoints = (poses.keypoints + 0.5) / stretches.get(source.name, 1) - 0.5
            rows["triplets"] = np.dstack([keypoints, poses.keypoint_scores])
            found.write(rows.tobytes())
            picture = numbers[source.name], poses.frame if source.is_video else -1, len(poses)
            pictures.write(np.array(picture, picture_type).tobytes())

        try:
            yield write
        finally:
            done = _mapped(pictures, picture_type)
            spool = Spool(done, _mapped(found, pose_type)[: done["count"].sum()])
            with replacing(path) as draft:
                save(draft, header, spool)


def _mapped(file: IO[bytes], dtype: np.dtype) -> np.ndarray:
    file.flush()
    return np.memmap(file, dtype, "r") if file.tell() else np.zeros(0, dtype)


def open_text(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def first_bytes(path: Path) -> bytes:
    """Enough to recognise a text file by, less a byte order mark."""
    with path.open("rb") as file:
        return file.read(2**16).removeprefix(b"\xef\xbb\xbf")


def as_text(cell: Any) -> Any:
    """A CSV cell. A spreadsheet would run text that starts like a formula, so it gets a quote."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell


def from_text(cell: str) -> str:
    """The reverse of `as_text`."""
    return cell[1:] if cell == as_text(cell[1:]) and cell else cell.strip()


def csv_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with its line number. Spreadsheets may save `;` or tabs."""
    delimiter = max(
        ",;\t", key=first_bytes(path).lstrip().partition(b"\n")[0].decode("latin-1").count
    )
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
            yield from ((rows.line_num, row) for row in rows if any(map(str.strip, row)))
    except (UnicodeDecodeError, csv.Error) as error:
        raise UserError(f"{path} cannot be read ({error}). Save it as CSV in UTF-8.") from None


def csv_numbers(path: Path, line: int, cells: Sequence[str], count: int) -> np.ndarray:
    """(count,) the numbers in these cells of a row; NaN for an empty cell."""
    if len(cells) < count or any(map(str.strip, cells[count:])):
        raise UserError(f"{path}, line {line} has more or fewer cells than the header. Correct it.")
    try:
        return np.array([cell.strip() or "nan" for cell in cells[:count]], float)
    except ValueError as error:
        raise UserError(
            f"{path}, line {line}: {error}. Write numbers as 1234.5, and leave the cell of a "
            "missing joint empty."
        ) from None
