"""A prepared data set: its labels, and a JPEG patch around each person in a few Arrow files."""

from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from simplejpeg import decode_jpeg

from wasp_pose.core.errors import UserError
from wasp_pose.core.files import digest, file_digest, read_versioned, write_json
from wasp_pose.core.geometry import Size, warp
from wasp_pose.core.settings.data import PrepareSettings
from wasp_pose.data.annotations import DESCRIPTION, IMAGES, INSTANCES, Annotations

FORMAT_VERSION = 1
MANIFEST = "prepared.json"
OWN_FILES = (MANIFEST, DESCRIPTION, IMAGES, INSTANCES, "crops-*.arrow")
SHARD_BYTES = 512 * 2**20
BATCH_ROWS = 128
SCHEMA = pa.schema({"row": pa.int64(), "transform": pa.list_(pa.float64(), 9), "jpeg": pa.binary()})


class Patch(NamedTuple):
    row: int  # of `Instances`
    transform: list[float]  # image → patch, flattened
    jpeg: bytes


def write_shards(folder: Path, patches: Iterable[Patch]) -> None:
    remaining = iter(patches)

    def next_batch() -> list[Patch]:
        return [patch for _, patch in zip(range(BATCH_ROWS), remaining, strict=False)]

    batch = next_batch()
    for number in count():
        if not batch:
            return
        path = folder / f"crops-{number:05d}.arrow"
        with path.open("wb") as file, pa.ipc.new_file(file, SCHEMA) as writer:
            while batch and file.tell() < SHARD_BYTES:
                writer.write(pa.record_batch(list(zip(*batch, strict=True)), schema=SCHEMA))
                batch = next_batch()


def write_manifest(folder: Path, settings: PrepareSettings, left_out: list[int]) -> None:
    """`left_out` are the rows of people that training must skip."""
    paths = sorted(folder.iterdir())
    manifest = {
        "format_version": FORMAT_VERSION,
        "fingerprint": digest([file_digest(path) for path in paths]),
        "settings": settings.model_dump(),
        "left_out": left_out,
        "files": {path.name: path.stat().st_size for path in paths},
    }
    write_json(folder / MANIFEST, manifest)


def is_prepared(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


class Prepared:
    """Shards are memory-mapped, so opening is quick and loader processes share their pages."""

    def __init__(self, folder: Path) -> None:
        manifest = read_versioned(folder / MANIFEST, FORMAT_VERSION)
        for name, size in manifest["files"].items():
            if not (folder / name).is_file() or (folder / name).stat().st_size != size:
                raise UserError(f"{folder / name} is missing or cut short. Prepare the data again.")
        self.folder = folder
        self.fingerprint: str = manifest["fingerprint"]
        self.settings = PrepareSettings.model_validate(manifest["settings"])
        self.annotations = Annotations.load(folder)
        self._left_out: list[int] = manifest.get("left_out", [])

        shards = [folder / name for name in manifest["files"] if name.endswith(".arrow")]
        table = pa.concat_tables(pa.ipc.open_file(pa.memory_map(str(s))).read_all() for s in shards)
        self._jpegs = table["jpeg"]
        self._positions = np.full(len(self.annotations.instances), -1)
        self._positions[table["row"].to_numpy()] = np.arange(len(table))
        to_patch = table["transform"].combine_chunks().flatten().to_numpy().reshape(-1, 3, 3)
        self._to_image = np.linalg.inv(to_patch)

    def __reduce__(self) -> tuple[Any, ...]:
        return Prepared, (self.folder,)  # another process maps the files again

    def training_rows(self, *splits: str) -> np.ndarray:
        return np.setdiff1d(self.annotations.rows(*splits), np.array(self._left_out, int))

    def crop(self, row: int, transform: np.ndarray, size: Size) -> np.ndarray:
        """What `transform`, from the original image to a crop, shows of person `row`."""
        position = self._positions[row]
        # Most of a sample's time. `fastupsample` repeats halved colour, which exact patches lack.
        try:
            patch = decode_jpeg(self._jpegs[position].as_py(), fastupsample=True)
        except ValueError:
            raise UserError(
                f"A shard in {self.folder} is damaged. Prepare the data again."
            ) from None
        return warp(patch, transform @ self._to_image[position], size)
