"""A prepared data set: its labels, a JPEG patch around each subject, and its held-out pictures.

Training reads the patches, or for a single-pass model the scenes, which are whole pictures as
JPEGs. Scoring reads the held-out pictures, which are kept without any loss.
"""

import io
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from simplejpeg import decode_jpeg

from wasp_pose.core.errors import UserError
from wasp_pose.core.files import digest, file_digest, read_versioned, write_json
from wasp_pose.core.geometry import Size, warp
from wasp_pose.core.settings.data import PrepareSettings
from wasp_pose.data.annotations import DESCRIPTION, IMAGES, INSTANCES, MANIFEST, Annotations
from wasp_pose.data.annotations import is_prepared as is_prepared
from wasp_pose.data.identity import UNKNOWN, read_ids
from wasp_pose.media.images import read_image

FORMAT_VERSION = 2  # version 1 has neither pictures nor their ids
PIXEL_IDS = "pixel-ids.safetensors"
TRAINING_FILES = ("crops-*.arrow", "scenes-*.arrow", DESCRIPTION, IMAGES, INSTANCES)
OWN_FILES = (MANIFEST, *TRAINING_FILES, "pictures-*.arrow", PIXEL_IDS)
SHARD_BYTES = 512 * 2**20
BATCH_ROWS, BATCH_BYTES = 128, 128 * 2**20
SCHEMAS = {
    # The row of `Instances`, and the flattened transform from the image to the patch.
    "crops": {"row": pa.int64(), "transform": pa.list_(pa.float64(), 9), "jpeg": pa.binary()},
    # The same for a whole picture, with its row of `Images`.
    "scenes": {"row": pa.int64(), "transform": pa.list_(pa.float64(), 9), "jpeg": pa.binary()},
    # The row of `Images`, and the height and width that its labels state.
    "pictures": {"row": pa.int64(), "size": pa.list_(pa.int64(), 2), "file": pa.large_binary()},
}


class ShardWriter(ExitStack):
    """Writes the rows of one of `SCHEMAS` to numbered Arrow files."""

    def __init__(self, folder: Path, kind: str) -> None:
        super().__init__()
        self.paths = (folder / f"{kind}-{number:05d}.arrow" for number in count())
        self.schema = pa.schema(SCHEMAS[kind])
        self.rows: list[tuple[Any, ...]] = []
        self.writer: Any = None

    def add(self, *row: Any) -> None:
        self.rows.append(row)
        if len(self.rows) == BATCH_ROWS or sum(len(row[-1]) for row in self.rows) > BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        if not self.rows:
            return
        if self.writer is None or self.file.tell() >= SHARD_BYTES:
            self.close()
            self.file: BinaryIO = self.enter_context(next(self.paths).open("wb"))
            self.writer = self.enter_context(pa.ipc.new_file(self.file, self.schema))
        self.writer.write(pa.record_batch(list(zip(*self.rows, strict=True)), schema=self.schema))
        self.rows.clear()


def write_manifest(folder: Path, settings: PrepareSettings, left_out: list[int]) -> None:
    """`left_out` are the rows of the instances that training must skip."""
    paths = sorted(folder.iterdir())
    trained_on = [path for path in paths if any(map(path.match, TRAINING_FILES))]
    manifest = {
        "format_version": FORMAT_VERSION,
        "fingerprint": digest([file_digest(path) for path in trained_on]),
        "settings": settings.model_dump(),
        "left_out": left_out,
        "files": {path.name: path.stat().st_size for path in paths},
    }
    write_json(folder / MANIFEST, manifest)


def has_whole_pictures(data: Annotations) -> bool:
    """Whether the held-out pictures can be had, and not only a patch around each subject."""
    return not is_prepared(data.root) or any(data.root.glob("pictures-*.arrow"))


class Jpegs:
    """Parts of the original images. `positions` gives each row's place in `table`, or -1."""

    def __init__(self, folder: Path, table: pa.Table, positions: np.ndarray) -> None:
        self.folder, self.positions, self._jpegs = folder, positions, table["jpeg"]
        to_part = table["transform"].combine_chunks().flatten().to_numpy().reshape(-1, 3, 3)
        self._to_image = np.linalg.inv(to_part)

    def crop(self, row: int, transform: np.ndarray, size: Size) -> np.ndarray:
        part, to_image = self.decode(row)
        return warp(part, transform @ to_image, size)

    def decode(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """A part's pixels, and the (3, 3) transform from it to the original image."""
        position = self.positions[row]
        assert position >= 0
        # Most of a sample's time. `fastupsample` repeats halved colour, which exact patches lack.
        try:
            part = decode_jpeg(self._jpegs[position].as_py(), fastupsample=True)
        except ValueError:
            raise UserError(
                f"A shard in {self.folder} is damaged. Prepare the data again."
            ) from None
        return part, self._to_image[position]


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
        self.annotations = data = Annotations.load(folder)
        self._left_out: list[int] = manifest.get("left_out", [])
        ids = read_ids(folder / PIXEL_IDS)
        self.pixel_ids = np.full(len(data.images), UNKNOWN, np.int64) if ids is None else ids

        def opened(kind: str, rows: int) -> tuple[pa.Table, np.ndarray]:
            """The shards as one table, and the position of each row in it, or -1."""
            shards = (folder / name for name in manifest["files"] if name.startswith(f"{kind}-"))
            tables = [pa.ipc.open_file(pa.memory_map(str(shard))).read_all() for shard in shards]
            table = pa.concat_tables(tables or [pa.schema(SCHEMAS[kind]).empty_table()])
            positions = np.full(rows, -1)
            positions[table["row"].to_numpy()] = np.arange(len(table))
            return table, positions

        self.patches = Jpegs(folder, *opened("crops", len(data.instances)))
        self.scenes = Jpegs(folder, *opened("scenes", len(data.images)))
        self._pictures, self._picture_positions = opened("pictures", len(data.images))

    def __reduce__(self) -> tuple[Any, ...]:
        return Prepared, (self.folder,)  # another process maps the files again

    def training_rows(self, *splits: str) -> np.ndarray:
        return np.setdiff1d(self.annotations.rows(*splits), np.array(self._left_out, int))

    def training_images(self, *splits: str) -> np.ndarray:
        """Those that are kept whole, with or without subjects."""
        data = self.annotations
        images = np.setdiff1d(data.image_rows(*splits), data.instances.images[self._left_out])
        return images[self.scenes.positions[images] >= 0]

    def has_pictures(self, images: np.ndarray) -> np.ndarray:
        """Whether each of these images is kept as its original file gives it."""
        return self._picture_positions[images] >= 0

    def picture(self, image: int) -> np.ndarray:
        """A held-out picture, exactly as its original file gives it."""
        (row,) = self._pictures.slice(self._picture_positions[image], 1).to_pylist()
        return read_image(io.BytesIO(row["file"]), row["size"])

    def crop(self, row: int, transform: np.ndarray, size: Size) -> np.ndarray:
        """What `transform`, from the original image to a crop, shows of instance `row`."""
        return self.patches.crop(row, transform, size)
