"""Reading a table of numbers that pandas saved as HDF5.

pandas' own reader unpickles parts of the file, so a downloaded data set could run any code.
"""

import io
import pickle
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.extras import import_extra

Label = tuple[str, ...]  # of a row or a column, with one part for each level


class Sheet(NamedTuple):
    columns: list[Label]
    rows: list[Label]
    values: np.ndarray  # (rows, columns)


class _PlainData(pickle.Unpickler):
    """Loads lists, tuples and text, and nothing that could be called."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks to load {module}.{name}")


def read_h5(path: Path) -> Sheet | None:
    """The file's first table; None if it holds none."""
    h5py = import_extra("h5py", "formats")
    try:
        with h5py.File(path, "r") as file:
            for group in file.values():
                if (kind := group.attrs.get("pandas_type")) in (b"frame", b"frame_table"):
                    return _fixed(group) if kind == b"frame" else _appendable(group)
    except (OSError, KeyError, TypeError, ValueError, EOFError, pickle.UnpicklingError) as error:
        raise UserError(
            f"{path} cannot be read as a table of numbers: {error}. Use the same table as CSV."
        ) from None
    return None


def _fixed(group: Any) -> Sheet:
    """pandas' format="fixed": the columns lie in blocks, one for each number type."""

    def labels(key: str) -> list[Label]:
        if group.attrs[f"{key}_variety"] != b"multi":
            return [(text,) for text in _texts(group[key])]
        parts = (
            np.array(_texts(group[f"{key}_level{level}"]), object)[group[f"{key}_label{level}"][:]]
            for level in range(group.attrs[f"{key}_nlevels"])
        )
        return list(zip(*parts, strict=True))

    if "value_type" in group["block0_values"].attrs:  # pandas' mark of a table without rows
        return Sheet(columns := labels("axis0"), [], np.zeros((0, len(columns))))
    blocks = [
        (labels(f"block{number}_items"), group[f"block{number}_values"][:])
        for number in range(group.attrs["nblocks"])
    ]
    return _sheet(labels("axis0"), labels("axis1"), blocks)


def _appendable(group: Any) -> Sheet:
    """pandas' format="table": the blocks are the fields of one array, with pickled names."""

    def unpickled(node: Any, name: str) -> Any:
        return _PlainData(io.BytesIO(node.attrs[name])).load()

    def labels(columns: list[Any]) -> list[Label]:
        return [tuple(map(str, c)) if isinstance(c, tuple) else (str(c),) for c in columns]

    table = group["table"]
    blocks = [
        (labels(unpickled(table, f"{field}_kind")), table[field])
        for field in unpickled(group, "values_cols")
    ]
    rows: list[Label] = [(text,) for text in _texts(table["index"])]
    return _sheet(labels(unpickled(group, "non_index_axes")[0][1]), rows, blocks)


def _texts(array: Any) -> list[str]:
    if array.dtype.kind not in "Siu" and array.dtype != float:
        raise ValueError("its labels are pickled")
    return [v.decode() if isinstance(v, bytes) else str(v) for v in array[:].tolist()]


def _sheet(
    columns: list[Label], rows: list[Label], blocks: list[tuple[list[Label], np.ndarray]]
) -> Sheet:
    values, positions = np.empty((len(rows), len(columns))), {c: n for n, c in enumerate(columns)}
    for names, block in blocks:
        if block.dtype == object:
            raise ValueError("its values are pickled")
        values[:, [positions[name] for name in names]] = block.reshape(len(rows), len(names))
    return Sheet(columns, rows, values)
