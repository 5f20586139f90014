import io
import struct
import zlib

import av
import cv2
import numpy as np
import pytest
from av.video.reformatter import ColorRange
from PIL import Image, ImageOps

from support.layouts import write_picture
from wasp_pose import UserError
from wasp_pose.media.images import UnreadableImage, as_image, images_in, read_image, upright_size

GREY = np.tile(np.arange(0, 240, 6, dtype=np.uint8), (30, 1))
COLOUR = np.dstack([GREY, GREY[:, ::-1], np.full_like(GREY, 90)])


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("RGB", "JPG"), ("RGB", "webp"), ("RGB", "bmp"), ("RGBA", "png"), ("P", "png"),
     ("CMYK", "jpg"), ("CMYK", "tif"), ("LAB", "tif"), ("RGB", "avif"), ("RGB", "jfif"),
     ("P", "gif"), ("RGB", "ppm")],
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
    assert upright_size(path) == expected.shape[:2]
    np.testing.assert_array_equal(read_image(path, upright_size(path)), expected)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize(
    ("picture", "dtype", "suffix"),
    [(GREY, np.uint16, "png"), (GREY, np.uint16, "tif"), (GREY, np.float32, "tif"),
     (COLOUR, np.uint16, "png"), (COLOUR, np.uint16, "tif")],
)  # fmt: skip
def test_a_cameras_bit_depth_gives_the_same_picture(tmp_path, bits, picture, dtype, suffix):
    values = np.atleast_3d(picture).astype(dtype) * 2 ** (bits - 8)
    cv2.imwrite(path := tmp_path / f"a.{suffix}", values[..., ::-1])
    for source in (path, io.BytesIO(path.read_bytes())):
        assert np.abs(read_image(source).astype(int) - np.atleast_3d(picture)).max() <= 1


@pytest.mark.parametrize(
    ("values", "odd"),
    [(GREY * np.uint16(16), 65535), (GREY / np.float32(255), np.nan), (GREY / np.float32(255), 9)],
)
def test_one_odd_pixel_does_not_darken_the_picture(tmp_path, values, odd):
    values[5, 5] = odd
    Image.fromarray(values).save(tmp_path / "a.tif")
    assert (np.abs(read_image(tmp_path / "a.tif")[..., 0].astype(int) - GREY) > 1).sum() == 1


def test_a_heic_photograph_is_read(tmp_path):
    (path := tmp_path / "IMG_1.HEIC").write_bytes(heic(np.pad(COLOUR, [(0, 34), (0, 24), (0, 0)])))
    assert images_in(tmp_path) == [path]
    assert np.abs(read_image(path)[:28, :38].astype(int) - COLOUR[:28, :38]).mean() < 3


def test_a_folders_other_files_are_counted(tmp_path, capsys):
    for name in ("a.avif", "notes.txt", "raw.cr2", ".hidden"):
        (tmp_path / name).touch()
    assert images_in(tmp_path) == [tmp_path / "a.avif"]
    assert "Skipped 2 file(s)" in (told := capsys.readouterr().err) and "notes.txt" in told


def test_many_pages_are_not_taken_for_one_image(tmp_path):
    Image.fromarray(COLOUR).save(tmp_path / "a.tif", append_images=[Image.fromarray(GREY)])
    with pytest.raises(UserError, match="several frames or pages"):
        as_image(tmp_path / "a.tif")


def heic(image):
    """A HEIF file of one HEVC frame, put together here because pi-heif only reads."""

    def box(kind, *parts, version=None):
        body = (b"" if version is None else bytes([version, 0, 0, 0])) + b"".join(parts)
        return struct.pack(">I4s", 8 + len(body), kind) + body

    with av.open(file := io.BytesIO(), "w", "mp4") as container:
        options = {"x265-params": "log-level=none:qp=2:pools=none:bframes=0"}
        stream = container.add_stream("libx265", options=options)
        stream.height, stream.width = image.shape[:2]
        stream.codec_context.color_range = ColorRange.MPEG
        container.mux(stream.encode(av.VideoFrame.from_ndarray(image)) + stream.encode())
    movie = file.getvalue()
    starts = [movie.rindex(kind) - 4 for kind in (b"hvcC", b"mdat")]
    config, data = (movie[at : at + int.from_bytes(movie[at : at + 4])] for at in starts)
    size = box(b"ispe", struct.pack(">II", *image.shape[1::-1]), version=0)
    links = box(b"ipma", struct.pack(">IHBBB", 1, 1, 2, 0x81, 2), version=0)
    head = box(b"ftyp", b"heic\0\0\0\0mif1heic")
    place = struct.pack(">HHHHHII", 0x4400, 1, 1, 0, 1, len(head) + 8, len(data) - 8)
    meta = [
        box(b"hdlr", bytes(4), b"pict", bytes(13), version=0),
        box(b"pitm", b"\0\1", version=0),
        box(b"iloc", place, version=0),
        box(b"iinf", b"\0\1", box(b"infe", b"\0\1\0\0hvc1\0", version=2), version=0),
        box(b"iprp", box(b"ipco", config, size), links),
    ]
    return head + data + box(b"meta", *meta, version=0)
