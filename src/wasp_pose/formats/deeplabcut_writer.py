"""Writing results as DeepLabCut's CSV and H5, whose layout `deeplabcut.py` describes."""

import csv
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import product
from math import isnan
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError
from wasp_pose.core.extras import import_extra
from wasp_pose.formats.deeplabcut import LEVELS, read_results
from wasp_pose.formats.pandas_h5 import Label, Sheet
from wasp_pose.formats.predicted import (
    AUTHOR,
    Header,
    ResultsFormat,
    Source,
    Spool,
    as_text,
    first_bytes,
    open_text,
    spooling,
)

MOST_INDIVIDUALS = 50  # with more tracks than this, a table would be almost all gaps


def _require_csv(sources: Sequence[Source]) -> None:
    if len(sources) > 1 and any(source.is_video for source in sources):
        raise UserError(
            "A DeepLabCut table holds either one video or images, and there are "
            f"{len(sources):,} inputs. Run the command once for each video, or write .slp, .json "
            "or a plain .csv, which hold any inputs."
        )


def _require_h5(sources: Sequence[Source]) -> None:
    _require_csv(sources)
    for module in ("pandas", "tables"):
        import_extra(module, "formats")


@contextmanager
def _results_sheet(folder: Path, header: Header, spool: Spool) -> Iterator[Sheet]:
    """A video has a row for every frame from 0, also for those that a live source skipped."""
    video = next((source.name for source in header.sources if source.is_video), None)
    if video is None:
        rows = np.arange(len(spool.pictures))
        index: Any = [header.sources[source].name for source in spool.pictures["source"]]
    else:
        rows = spool.pictures["frame"]
        index = range(rows.max(initial=-1) + 1)
    slots, individuals = _individuals(spool)
    scorer = AUTHOR if video is None else f"{AUTHOR}@{video}"
    levels = [[scorer], *[individuals] * (len(individuals) > 1), header.skeleton.joints]
    columns = list(product(*levels, ("x", "y", "likelihood")))

    with TemporaryFile(dir=folder) as file:
        shape = max(len(index), 1), len(individuals), len(header.skeleton), 3
        values = np.memmap(file, np.float64, "w+", shape=shape)
        values[:] = np.nan
        values[rows[spool.poses["picture"]], slots] = spool.poses["triplets"]
        yield Sheet(columns, index, np.asarray(values).reshape(-1, len(columns))[: len(index)])


def _individuals(spool: Spool) -> tuple[np.ndarray, list[str]]:
    """Each pose's position among the individuals, and their names."""
    pictures, tracks = spool.poses["picture"], spool.poses["track"]
    if spool.pictures["count"].max(initial=0) <= 1:  # one animal, however often it was lost
        slots = np.zeros(len(tracks), int)
    elif (tracks < 0).any():
        slots = np.arange(len(pictures)) - np.searchsorted(pictures, pictures)
    else:
        ids, first, slots = np.unique(tracks, return_index=True, return_inverse=True)
        if len(ids) <= MOST_INDIVIDUALS:
            return slots, [f"track_{track}" for track in ids]
        last = np.zeros(len(ids), int)
        np.maximum.at(last, slots, pictures)
        slots = _shared_slots(pictures[first], last)[slots]
        tell(
            f"There are {len(ids):,} tracks, so a track takes the columns of one that has ended. "
            "To keep each track's number, write .slp, .json or a plain .csv."
        )
    return slots, [f"individual{number + 1}" for number in range(slots.max(initial=0) + 1)]


def _shared_slots(first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """For tracks that span these rows, the lowest slot that leaves a gap after its last track."""
    slots, ends = np.zeros(len(first), int), list[int]()
    for track in np.argsort(first, kind="stable"):
        slot = next((at for at, end in enumerate(ends) if end + 1 < first[track]), len(ends))
        ends[slot : slot + 1], slots[track] = [last[track]], slot
    return slots


def _level_names(columns: list[Label]) -> list[str]:
    return [name for name in LEVELS if name != "individuals" or len(columns[0]) == len(LEVELS)]


def _save_csv(path: Path, header: Header, spool: Spool) -> None:
    with _results_sheet(path.parent, header, spool) as sheet, open_text(path) as file:
        rows = csv.writer(file)
        for level in zip(_level_names(sheet.columns), *sheet.columns, strict=True):
            rows.writerow(map(as_text, level))
        for name, values in zip(sheet.rows, sheet.values, strict=True):
            cells = ("" if isnan(value) else value for value in values.round(4).tolist())
            rows.writerow([as_text(name), *cells])


def _save_h5(path: Path, header: Header, spool: Spool) -> None:
    """In pandas' fixed format, because its table format fails with many columns."""
    import pandas as pd

    with _results_sheet(path.parent, header, spool) as sheet:
        columns = pd.MultiIndex.from_tuples(sheet.columns, names=_level_names(sheet.columns))
        table = pd.DataFrame(sheet.values, sheet.rows, columns, copy=False)
        with warnings.catch_warnings():  # pandas pickles a few plain attributes of every table
            warnings.filterwarnings("ignore", "serializing objects with pickle")
            table.to_hdf(path, key="df_with_missing", mode="w")


def _is_our_csv(path: Path) -> bool:
    start = first_bytes(path)
    return bool(re.match(rb'scorer,"?%b[,@]' % AUTHOR.encode(), start))


def _is_our_h5(path: Path) -> bool:
    h5py = import_extra("h5py", "formats")
    with suppress(OSError, KeyError), h5py.File(path, "r") as file:
        scorer = file["df_with_missing/axis0_level0"][0]
        return len(file) == 1 and bytes(scorer).partition(b"@")[0] == AUTHOR.encode()
    return False


CSV = ResultsFormat(
    "dlc", ".csv", partial(spooling, save=_save_csv), read_results, _is_our_csv, _require_csv
)
H5 = ResultsFormat(
    "dlc", ".h5", partial(spooling, save=_save_h5), read_results, _is_our_h5, _require_h5
)
