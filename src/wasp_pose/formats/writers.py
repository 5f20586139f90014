"""Choosing the format of a results file, and writing it without the loss of any other file."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError
from wasp_pose.core.files import require_lasting
from wasp_pose.formats import deeplabcut, deeplabcut_writer, results, sleap_writer
from wasp_pose.formats.pose_table import PoseTable
from wasp_pose.formats.predicted import Header, ResultsFormat, Source, Write
from wasp_pose.runtime.card import ModelCard

__all__ = ["Source", "Write", "read_results", "require_results_file", "results_writer"]

# Without --format, a file gets the first format that has its suffix.
FORMATS = (results.JSON, results.CSV, deeplabcut_writer.CSV, deeplabcut_writer.H5, sleap_writer.SLP)
PARTIAL = ".partial"


def require_results_file(
    out: Path | None, format: str | None = None, boxes: Path | None = None
) -> None:
    """Refuse, before the work, an `out` that cannot be written or that must not be replaced."""
    if out is None:
        if format not in (None, results.JSON.name):
            raise UserError(f"--format {format} needs a file to write. Name one with --out.")
        return
    format_of(out, format)
    if out.name.startswith(deeplabcut.LABELS_PREFIX):
        raise UserError(f"{out} is the name of a DeepLabCut label file. Give --out another name.")

    def is_ours(path: Path) -> bool:
        return any(each.is_ours(path) for each in FORMATS if each.suffix == out.suffix.lower())

    for path in (out, _partial(out)):
        if boxes is not None and path.resolve() == boxes.resolve():
            raise UserError(f"--out would overwrite the boxes in {boxes}. Name another file.")
        require_ours(path, is_ours)


def require_ours(path: Path, is_ours: Callable[[Path], bool]) -> None:
    """Refuse to replace anything but an empty file or our own earlier results."""
    require_lasting(path)
    if path.exists() and not (path.is_file() and (not path.stat().st_size or is_ours(path))):
        raise UserError(
            f"--out would overwrite {path}, which is not a results file as wasp-pose wrote it. "
            "Name another file, or remove that one first."
        )


def results_writer(
    out: Path | None, format: str | None, card: ModelCard, sources: Sequence[Source]
) -> AbstractContextManager[Write]:
    """Yields `write(source, poses)`. Without `out`, JSON goes to standard output.

    Enter it before the work starts, because it refuses sources that the format cannot hold.
    If the work is cut short, the results so far stay in NAME.partial.
    """
    header = Header(card.skeleton, sources, with_3d=card.skeleton_length_mm is not None)
    return open_results(out, format, header)


@contextmanager
def open_results(out: Path | None, format: str | None, header: Header) -> Iterator[Write]:
    """`results_writer`, for poses that do not come straight from a model."""
    require_results_file(out, format)
    if out is None:
        with results.json_stream(sys.stdout, header) as write:
            yield write
        return
    chosen, partial = format_of(out, format), _partial(out)
    chosen.require(header.sources)
    out.parent.mkdir(parents=True, exist_ok=True)
    try:
        with chosen.writer(partial, header) as write:
            yield write
    except BaseException:
        if partial.exists():
            tell(f"The results so far are in {partial}.")
        raise
    partial.replace(out)


def read_results(path: Path, category_id: object = None) -> PoseTable:
    """The poses in a results file of any format, whoever wrote it."""
    if not path.is_file():
        raise UserError(f"{path} does not exist. Name a file of results.")
    suffix = Path(path.name.removesuffix(PARTIAL)).suffix.lower()
    readers = [each.read for each in FORMATS if each.suffix == suffix and each != results.JSON]
    if not readers:  # only JSON has categories, and other tools give it any name
        return results.read_json_results(path, category_id)
    for read in readers:
        if (table := read(path)) is not None:
            return table
    raise UserError(
        f"{path} holds no results that wasp-pose knows. It reads COCO's results format, its own "
        "CSV, DeepLabCut's CSV and H5, and SLEAP's .slp."
    )


def _partial(out: Path) -> Path:
    return out.with_name(out.name + PARTIAL)


def format_of(out: Path, format: str | None) -> ResultsFormat:
    named = [each for each in FORMATS if format in (None, each.name)]
    if not named:
        names = ", ".join(dict.fromkeys(each.name for each in FORMATS))
        raise UserError(f"There is no format '{format}'. --format takes one of {names}.")
    for each in named:
        if each.suffix == out.suffix.lower() and not out.is_dir():
            return each
    suffixes = " or ".join(dict.fromkeys(each.suffix for each in named))
    option = f"With --format {format}, --out" if format else "--out"
    raise UserError(f"{option} takes a file that ends in {suffixes}, not {out}.")
