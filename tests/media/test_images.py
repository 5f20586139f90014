import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from support.layouts import write_picture
from wasp_pose.media.images import UnreadableImage, read_image, upright_size

GREY = np.tile(np.arange(0, 240, 6, dtype=np.uint8), (30, 1))
COLOUR = np.dstack([GREY, GREY[:, ::-1], np.full_like(GREY, 90)])


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("RGB", "JPG"), ("RGB", "webp"), ("RGB", "bmp"), ("RGBA", "png"), ("P", "png"),
     ("CMYK", "jpg"), ("CMYK", "tif"), ("LAB", "tif")],
)  # fmt: skip
def test_colour_formats_give_the_same_picture(tmp_path, mode, suffix):
    path = tmp_path / f"é 写真.{suffix}"
    Image.fromarray(COLOUR).convert(mode, palette=Image.Palette.ADAPTIVE).save(path, quality=98)
    assert np.abs(read_image(path).astype(int) - COLOUR).mean() < 3


@pytest.mark.parametrize(
    ("values", "suffix"),
    [(GREY, "png"), (GREY.astype(np.uint16) * 257, "png"), (GREY.astype(np.uint16) * 257, "tif"),
     (GREY.astype(np.float32) / 255, "tif"), (np.dstack([GREY, GREY * 0 + 255]), "png")],
)  # fmt: skip
def test_grey_formats_give_the_same_picture(tmp_path, values, suffix):
    Image.fromarray(values).save(tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(read_image(tmp_path / f"a.{suffix}"), np.dstack([GREY] * 3))


def test_exif_turns_the_picture_unless_labels_lie_on_the_stored_pixels(tmp_path):
    exif, stored = Image.Exif(), np.rot90(COLOUR)
    exif[0x0112] = 6
    Image.fromarray(stored).save(path := tmp_path / "a.png", exif=exif)
    for labelled_size, expected in [
        (None, COLOUR),
        ((30, 40), COLOUR),
        ((40, 30), stored),
        ((0, 0), stored),
    ]:
        np.testing.assert_array_equal(read_image(path, labelled_size), expected)
    with pytest.raises(UnreadableImage, match="labels are for 80×60"):
        read_image(path, (60, 80))


def test_bad_files_are_named(tmp_path):
    whole = write_picture(tmp_path / "cut.jpg").read_bytes()
    (tmp_path / "cut.jpg").write_bytes(whole[:-200])
    (tmp_path / "text.jpg").write_text("hello")
    for name, cause in [("cut", "truncated"), ("text", "not a JPEG"), ("absent", "missing")]:
        with pytest.raises(UnreadableImage, match=f"{name}.jpg.*{cause}"):
            read_image(tmp_path / f"{name}.jpg")


def test_a_vast_image_is_refused_from_its_header():
    file = io.BytesIO()
    Image.new("L", (1, 1)).save(file, "png")
    header = b"IHDR" + struct.pack(">II", 16000, 16000) + file.getvalue()[24:29]
    vast = (
        file.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + file.getvalue()[33:]
    )
    with pytest.raises(UnreadableImage, match="over 250,000,000 pixels"):
        read_image(io.BytesIO(vast))


@pytest.mark.parametrize("suffix", ["jpg", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_turns_as_pillow_turns_it(tmp_path, orientation, suffix):
    (exif := Image.Exif())[0x0112] = orientation
    Image.fromarray(COLOUR).save(path := tmp_path / f"a.{suffix}", exif=exif)
    with path.open("rb") as file:
        expected = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    np.testing.assert_array_equal(read_image(path, upright_size(path)), expected)
