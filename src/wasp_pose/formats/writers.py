"""Results on their way out, as they come: JSON, CSV and MP4."""

import csv
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from itertools import chain, repeat
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError
from wasp_pose.core.files import replacing, require_lasting
from wasp_pose.core.poses import Poses
from wasp_pose.formats.coco_results import Record
from wasp_pose.formats.predicted import Source, Write
from wasp_pose.runtime.card import ModelCard

TICK = Fraction(1, 90_000)  # seconds


__all__ = ["Source", "Write", "require_results_file", "results_writer"]


def require_results_file(
    out: Path | None, format: str | None = None, boxes: Path | None = None
) -> None:
    """Refuse, before the work, an `out` that cannot be written or that must not be replaced."""
    if out is None:
        return
    require_lasting(out)
    if out.suffix.lower() not in (".json", ".csv") or out.is_dir():
        raise UserError(f"--out takes a file that ends in .json or .csv, not {out}.")
    if boxes is not None and out.resolve() == boxes.resolve():
        raise UserError(f"--out would overwrite the boxes in {boxes}. Name another file.")


@contextmanager
def results_writer(
    out: Path | None, format: str | None, card: ModelCard, sources: Sequence[Source]
) -> Iterator[Write]:
    """Yields `write(source, poses)`. Without `out`, JSON goes to standard output.

    Enter it before the work starts, because it refuses sources that the format cannot hold.
    If the work is cut short, the results so far stay in NAME.partial.
    """
    require_results_file(out, format)
    with ExitStack() as stack:
        if out is not None and out.suffix.lower() == ".csv":
            add = stack.enter_context(csv_writer(out, card, any(s.is_video for s in sources)))
        else:
            add = stack.enter_context(json_writer(out))

        def write(source: Source, poses: Poses) -> None:
            for record in poses.as_coco():
                add({"image_id": source.image_id, "file_name": source.name, **record})

        yield write


@contextmanager
def _growing(path: Path | None) -> Iterator[TextIO]:
    """NAME.partial, which takes the name once it is whole, and stays if the work is cut short."""
    if path is None:
        yield sys.stdout
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield file
    except BaseException:
        tell(f"The results so far are in {partial}.")
        raise
    partial.replace(path)


@contextmanager
def json_writer(path: Path | None) -> Iterator[Callable[[Record], None]]:
    with _growing(path) as file:
        separators = chain(["\n"], repeat(",\n"))
        file.write("[")
        try:
            yield lambda record: print(next(separators) + json.dumps(record), end="", file=file)
        finally:
            file.write("\n]\n")


@contextmanager
def csv_writer(path: Path, card: ModelCard, video: bool) -> Iterator[Callable[[Record], None]]:
    """A row for each pose."""
    single = ["image_id", "file_name", *["frame", "time", "track_id"] * video, "score"]
    header = [*single, *(f"box_{side}" for side in ("left", "top", "width", "height"))]
    header += [f"{joint}_{part}" for joint in card.skeleton.joints for part in ("x", "y", "score")]
    if card.skeleton_length_mm is not None:
        axes = "right", "down", "away"
        header += [f"{joint}_{axis}_mm" for joint in card.skeleton.joints for axis in axes]
    with _growing(path) as file:
        rows = csv.writer(file)
        rows.writerow(map(_as_text, header))
        yield lambda record: rows.writerow([
            *(_as_text(record.get(key)) for key in single), *record["bbox"], *record["keypoints"],
            *chain(*record.get("keypoints_3d", ())),
        ])  # fmt: skip


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell


@contextmanager
def video_writer(path: Path) -> Iterator[Callable[[np.ndarray, float], None]]:
    """Takes RGB frames with their times in seconds, and keeps those times."""
    import av

    with ExitStack() as stack:
        container = stack.enter_context(av.open(stack.enter_context(replacing(path)), "w", "mp4"))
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
