"""The one image reader: any ordinary file becomes (height, width, 3) 8-bit RGB."""

import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image

from wasp_pose.core.errors import UserError

SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp"}
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP")
MAX_PIXELS = 250_000_000  # phone cameras reach 200 million
TURNS = {
    2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE", 6: "ROTATE_270",
    7: "TRANSVERSE", 8: "ROTATE_90",
}  # fmt: skip

Picture = str | Path | np.ndarray | Image.Image

# Pillow warns above this limit and refuses twice as much, before it decodes anything.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class UnreadableImage(UserError):
    pass


def read_image(source: Path | BinaryIO, labelled_size: Iterable[int] | None = None) -> np.ndarray:
    """The upright picture; or, given the (height, width) that labels state, as they see it.

    Labels that state no size, given as (0, 0), lie on the pixels as stored.
    """
    name = source if isinstance(source, Path) else "The image"
    try:
        with Image.open(source, formats=FORMATS) as image:
            stated = None if labelled_size is None else tuple(labelled_size)
            stored = image.height, image.width
            if stated in (None, stored[::-1] if _is_sideways(image) else stored):
                return _as_rgb(_upright(image))
            if stated not in ((0, 0), stored):
                raise UnreadableImage(
                    f"{name} is {image.width}×{image.height} pixels, but its labels are for "
                    f"{'×'.join(map(str, stated[::-1]))}"
                )
            return _as_rgb(image)
    except FileNotFoundError:
        raise UnreadableImage(f"{name} is missing") from None
    except Image.DecompressionBombError:
        raise UnreadableImage(f"{name} has over {MAX_PIXELS:,} pixels; scale it down") from None
    except Image.UnidentifiedImageError:
        raise UnreadableImage(f"{name} is not a {', '.join(FORMATS)} image") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise UnreadableImage(f"{name} cannot be read: {error}") from None


def upright_size(path: Path) -> tuple[int, int] | None:
    """(height, width) from the header alone; None where `read_image` would fail."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            return image.size if _is_sideways(image) else image.size[::-1]
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None


def _upright(image: Image.Image) -> Image.Image:
    """Pillow's own function also rewrites the EXIF data, and fails on a camera's odd tags."""
    image.load()  # which turns a TIFF, and clears its tag
    turn = TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return image if turn is None else image.transpose(Image.Transpose[turn])


def _is_sideways(image: Image.Image) -> bool:
    return image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)


def _as_rgb(image: Image.Image) -> np.ndarray:
    if image.mode.startswith(("I", "F")):  # deep grey, which Pillow would clip and not scale
        values = np.asarray(image)
        white = 65535 if image.mode != "F" else 1 if values.max() <= 1 else 255
        image = Image.fromarray((values * (255 / white)).clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def visible_files(folder: Path, pattern: str) -> list[Path]:
    """The matching paths in order, less hidden ones such as macOS's `._a.jpg`."""
    return sorted(
        path
        for path in folder.glob(pattern)
        if not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    )


def images_in(source: Path, suffixes: set[str] = SUFFIXES) -> list[Path]:
    """A file itself, or a folder's images at any depth, with frame2 before frame10."""
    if not source.is_dir():
        return [source]
    found = [path for path in visible_files(source, "**/*") if path.suffix.lower() in suffixes]
    if not found:
        raise UserError(f"{source} holds no file that ends in {', '.join(sorted(suffixes))}.")
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def image_ids(names: Sequence[str]) -> Sequence[int | str]:
    """The number in each file's name, as LSP, MPII and COCO have it; failing that, the names."""
    matches = [re.search(r"(\d{1,15})\D*$", PurePosixPath(name).stem) for name in names]
    numbers = [int(match[1]) for match in matches if match]
    return numbers if len(set(numbers)) == len(names) else list(names)


def as_image(source: Picture) -> np.ndarray:
    """A file, a Pillow image, or an array of 8-bit RGB, RGBA or grey values."""
    if isinstance(source, str | Path):
        return read_image(Path(source))
    if isinstance(source, Image.Image):
        return _as_rgb(_upright(source))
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
    return array if array.shape[2:] == (3,) else _as_rgb(Image.fromarray(array))
