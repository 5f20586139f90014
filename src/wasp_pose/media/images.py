"""The one image reader: any ordinary file becomes (height, width, 3) 8-bit RGB."""

import io
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

import cv2
import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageSequence

from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError

SUFFIXES = {
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".webp", ".tif", ".tiff", ".bmp", ".gif",
    ".avif", ".heic", ".heif", ".pgm", ".ppm",
}  # fmt: skip
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF", "PPM")
PAGED_FORMATS = ("PNG", "WEBP", "TIFF", "GIF", "AVIF")  # a JPEG's or HEIF's others are previews
MAX_PIXELS = 250_000_000  # phone cameras reach 200 million
DRAWING_MARK = "Drawn by wasp-pose"  # in the metadata of the pictures and videos that we write
FLOAT_OVERSHOOT = 1.5  # filters push values that are meant to end at 1 a little above it
TURNS = {
    2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE", 6: "ROTATE_270",
    7: "TRANSVERSE", 8: "ROTATE_90",
}  # fmt: skip

Picture = str | Path | np.ndarray | Image.Image | io.BytesIO

pi_heif.register_heif_opener()
# Pillow warns above this limit and refuses twice as much, before it decodes anything.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class UnreadableImage(UserError):
    """An image or a video that is missing, damaged or of an unknown format."""


def read_image(source: Path | BinaryIO, labelled_size: Iterable[int] | None = None) -> np.ndarray:
    """The upright picture, or the first page of a file that has several.

    `labelled_size` is the (height, width) that labels state. It decides whether they lie on the
    upright picture or on the pixels as stored. Labels without a size, (0, 0), lie on those.
    """
    with open_image(source) as image:
        stated = None if labelled_size is None else tuple(labelled_size)
        deep = _deep_colour(image)  # first, since the search for a PNG's EXIF data decodes it
        if stated in (None, _upright_size(image)):
            return _pixels(image, deep)
        if stated not in ((0, 0), image.size[::-1]):
            raise UnreadableImage(
                f"{_name(source)} is {image.width}×{image.height} pixels, but its labels are for "
                f"{'×'.join(map(str, stated[::-1]))}"
            )
        return _pixels(image, deep, upright=False)


def upright_size(path: Path) -> tuple[int, int] | None:
    """(height, width) from the header alone, or None if the file cannot be read."""
    with suppress(UnreadableImage), open_image(path) as image:
        return _upright_size(image)
    return None


def count_pages(source: Path | BinaryIO, limit: int | None = None) -> int:
    """The number of pages or animation frames, up to `limit`. It is 0 for an unreadable file."""
    with suppress(UnreadableImage), open_image(source) as image:
        return sum(1 for _ in islice(_pages(image), limit))
    return 0


def read_pages(path: Path) -> Iterator[tuple[np.ndarray, float | None]]:
    """Each upright page or animation frame, with its duration in seconds if the file has one."""
    with open_image(path) as image:
        for page in _pages(image):
            pixels, milliseconds = _pixels(page, _deep_colour(page)), page.info.get("duration")
            yield pixels, milliseconds / 1000 if milliseconds else None


def as_8_bit(values: np.ndarray) -> np.ndarray:
    """Scale an array of 16-bit, 32-bit or floating-point values to 8 bits.

    Cameras store 10, 12 or 14 bits in 16 and do not say so. White is therefore the top of the
    smallest even number of bits that holds the brightest area, or 1 for floats that end there.
    """
    least_bits = 2 if values.dtype.kind == "f" else 8
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    typical = cv2.medianBlur(values, 3)  # single hot or dead pixels do not count
    black = min(float(typical.min()), 0)
    peak = float(typical.max()) - black
    bits = max(2 * math.ceil(math.log2(peak + 1) / 2), least_bits)
    white = 1 if bits == 2 and peak <= FLOAT_OVERSHOOT else 2**bits - 1
    return ((values - black) * (255 / white)).clip(0, 255).round().astype(np.uint8)


def as_image(source: Picture) -> np.ndarray:
    """RGB pixels from a file, a Pillow image, or an array of 8-bit RGB, RGBA or grey values."""
    if isinstance(source, str | Path | io.BytesIO):
        file = Path(source) if isinstance(source, str) else source
        if count_pages(file, limit=2) > 1:
            raise UserError(f"{_name(file)} has several frames or pages. Use `track` for it.")
        return read_image(file)
    if isinstance(source, Image.Image):
        return _pixels(source, _deep_colour(source))
    array = np.asarray(source)
    if (
        array.dtype != np.uint8
        or array.ndim < 2
        or array.shape[2:] not in ((), (3,), (4,))
        or not array.size
    ):
        raise UserError(
            f"An image array must be uint8 RGB of shape (height, width, 3), "
            f"and this one is {array.dtype} of shape {array.shape}."
        )
    return array if array.shape[2:] == (3,) else _pixels(Image.fromarray(array))


@contextmanager
def open_image(source: Path | BinaryIO) -> Iterator[Image.Image]:
    """Pillow's image. Its errors, also those while it is in use, become `UnreadableImage`."""
    name = _name(source)
    try:
        # By name, Pillow would map an uncompressed TIFF into memory, and turn it wrongly.
        file = source.open("rb") if isinstance(source, Path) else nullcontext(source)
        with file as stream, Image.open(stream, formats=FORMATS) as image:
            yield image
    except FileNotFoundError:
        raise UnreadableImage(f"{name} is missing") from None
    except Image.DecompressionBombError:
        raise UnreadableImage(f"{name} has over {MAX_PIXELS:,} pixels; scale it down") from None
    except Image.UnidentifiedImageError:
        raise UnreadableImage(f"{name} is not a {', '.join(FORMATS)} image") from None
    except (OSError, SyntaxError, ValueError, TypeError, EOFError, RuntimeError) as error:
        raise UnreadableImage(f"{name} cannot be read: {error}") from None


def _name(source: Path | BinaryIO) -> str:
    return str(source) if isinstance(source, Path) else "The image"


def _pages(image: Image.Image) -> Iterator[Image.Image]:
    yield image
    if image.format in PAGED_FORMATS:
        for page in islice(ImageSequence.Iterator(image), 1, None):
            is_thumbnail = getattr(page, "tag_v2", {}).get(ExifTags.Base.NewSubfileType, 0) & 1
            if not is_thumbnail:
                yield page


def _upright_size(image: Image.Image) -> tuple[int, int]:
    is_sideways = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return image.size if is_sideways and image.format != "TIFF" else image.size[::-1]


def _pixels(image: Image.Image, deep: np.ndarray | None = None, upright: bool = True) -> np.ndarray:
    image.load()  # which turns a TIFF upright, and clears its tag
    # ImageOps.exif_transpose also rewrites the EXIF data, and fails on some cameras' odd tags.
    turn = TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1)) if upright else None
    if deep is not None:
        alpha = image.getchannel("A") if image.mode == "RGBA" else None
        image = Image.fromarray(as_8_bit(deep))
        if alpha is not None:
            image.putalpha(alpha)
    elif image.mode.startswith(("I", "F")):  # deep grey, which Pillow would clip and not scale
        image = Image.fromarray(as_8_bit(np.asarray(image)))
    if turn is not None:
        image = image.transpose(Image.Transpose[turn])
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _deep_colour(image: Any) -> np.ndarray | None:
    """The values of a 16-bit colour PNG or TIFF, of which Pillow keeps only the high bytes."""
    tiles = getattr(image, "tile", None)
    if not (tiles and image.mode in ("RGB", "RGBA") and re.search(";16[BLN]", str(tiles[0].args))):
        return None
    image.fp.seek(0)
    is_in_memory = isinstance(image.fp, io.BytesIO)
    data = (
        np.frombuffer(image.fp.read(), np.uint8) if is_in_memory else np.memmap(image.fp, mode="r")
    )
    _, pages = cv2.imdecodemulti(data, cv2.IMREAD_UNCHANGED, None, (image.tell(), image.tell() + 1))
    if not pages:
        raise ValueError("its 16-bit pixels are damaged")
    return pages[0][..., 2::-1]


def visible_files(folder: Path, pattern: str) -> list[Path]:
    """The matching paths in order, without hidden ones such as macOS's `._a.jpg`."""
    return sorted(
        path
        for path in folder.glob(pattern)
        if not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    )


def grey_thumbnail(image: np.ndarray, side: int) -> np.ndarray:
    """(side²,) grey levels, by which pictures are compared."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA).ravel()


def images_in(source: Path, suffixes: set[str] = SUFFIXES) -> list[Path]:
    """A file itself, or a folder's images at any depth, with frame2 before frame10.

    The user is told how many other files the folder holds.
    """
    if not source.is_dir():
        return [source]
    files = [path for path in visible_files(source, "**/*") if not path.is_dir()]
    found = [path for path in files if path.suffix.lower() in suffixes]
    if not found:
        raise UserError(f"{source} holds no file that ends in {', '.join(sorted(suffixes))}.")
    if others := [path for path in files if path.suffix.lower() not in suffixes]:
        example = others[0].relative_to(source)
        tell(f"Skipped {len(others):,} file(s) of other types in {source}, such as {example}.")
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def image_ids(names: Sequence[str]) -> Sequence[int | str]:
    """The number in each file's name, as in LSP, MPII and COCO. If any repeats, the names."""
    matches = [re.search(r"(\d{1,15})\D*$", PurePosixPath(name).stem) for name in names]
    numbers = [int(match[1]) for match in matches if match]
    return numbers if len(set(numbers)) == len(names) else list(names)
