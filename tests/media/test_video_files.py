from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image, TiffImagePlugin

from wasp_pose.media import video
from wasp_pose.media.images import UnreadableImage, images_in
from wasp_pose.media.video import is_video, pixel_stretch, read_frames, stated_frames

FRAMES = [np.full((48, 64, 3), 40 * n + 20, np.uint8) for n in range(5)]


def encode(path, frames, codec="libx264", format=None, rotation=0, **settings):
    with av.open(str(path), "w", format) as container:
        stream = container.add_stream(codec, rate=10)
        stream.height, stream.width = frames[0].shape[:2]
        for name, value in settings.items():
            setattr(stream.codec_context, name, value)
        if rotation:
            stream.set_display_rotation(rotation)
        layout = "rgb24" if frames[0].ndim == 3 else "gray16le"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, layout)))
        container.mux(stream.encode())
    return path


def shades(frames):
    return [round((frame.image.mean() - 20) / 40) for frame in frames]


@pytest.mark.parametrize("suffix", ["h264", "ts", "m2ts", "flv", "3gp", "MKV"])
def test_a_folders_videos_are_found_and_read_whole(tmp_path, suffix):
    path = encode(tmp_path / f"a.{suffix}", FRAMES)
    assert images_in(tmp_path, video.SUFFIXES) == [path] and is_video(path)
    assert shades(frames := list(read_frames(path))) == [0, 1, 2, 3, 4]
    assert [frame.time for frame in frames] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])


def test_a_named_file_is_read_by_its_contents(tmp_path):
    path = encode(tmp_path / "recording.001", FRAMES, format="mpegts")
    assert is_video(path) and shades(read_frames(path)) == [0, 1, 2, 3, 4]
    Image.fromarray(FRAMES[0]).save(tmp_path / "photo", "PNG")
    assert not is_video(tmp_path / "photo")
    (tmp_path / "notes.txt").write_text("Some words.\n" * 200)
    with pytest.raises(UnreadableImage, match=r"notes\.txt"):
        list(read_frames(tmp_path / "notes.txt"))


@pytest.mark.parametrize(
    ("suffix", "step"), [("tif", 0.04), ("gif", 0.1), ("webp", 0.1), ("png", 0.1), ("avif", 0.1)]
)
def test_every_page_or_animation_frame_is_read(tmp_path, suffix, step):
    first, *rest = map(Image.fromarray, FRAMES)
    first.save(path := tmp_path / f"a.{suffix}", save_all=True, append_images=rest, duration=100)
    assert is_video(path) and stated_frames(path) == 5
    assert shades(frames := list(read_frames(path))) == [0, 1, 2, 3, 4]
    assert [frame.time for frame in frames] == pytest.approx(step * np.arange(5))
    assert shades(read_frames(path, only={3, 1})) == [1, 3]


def test_a_tiffs_thumbnail_is_no_page(tmp_path):
    with TiffImagePlugin.AppendingTiffWriter(tmp_path / "a.tif", new=True) as file:
        Image.fromarray(FRAMES[0]).save(file, "TIFF")
        file.newFrame()
        Image.fromarray(FRAMES[0][::4, ::4]).save(file, "TIFF", tiffinfo={254: 1})
    assert not is_video(tmp_path / "a.tif")


@pytest.mark.parametrize(("rotation", "stretch"), [(0, [2, 1]), (90, [1, 2])])
def test_pixels_that_are_not_square_are_stretched_as_a_player_does(tmp_path, rotation, stretch):
    shown = np.zeros((48, 128, 3), np.uint8)
    shown[8:24, 80:96] = 255
    stored = [np.ascontiguousarray(shown[:, ::2])]
    path = encode(tmp_path / "a.mp4", stored, rotation=rotation, sample_aspect_ratio=Fraction(2))
    (frame,) = read_frames(path)
    np.testing.assert_array_equal(frame.image > 128, np.rot90(shown, rotation // 90) > 128)
    assert pixel_stretch(path).tolist() == stretch
    assert pixel_stretch(encode(tmp_path / "b.mp4", stored)).tolist() == [1, 1]


def test_12_bits_stored_in_16_are_scaled_as_in_an_image(tmp_path):
    grey = np.tile(np.arange(0, 256, 4, dtype=np.uint16), (48, 1))
    (frame,) = read_frames(encode(tmp_path / "a.mkv", [16 * grey], "ffv1", pix_fmt="gray16le"))
    assert np.abs(frame.image - grey[..., None].astype(int)).max() <= 1


def test_reading_stops_after_the_last_wanted_frame(tmp_path):
    noise = list(np.random.default_rng(0).integers(0, 256, (60, 48, 64, 3), np.uint8))
    path = encode(tmp_path / "a.avi", noise, "mpeg4")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    assert [frame.number for frame in read_frames(path, only={2, 0})] == [0, 2]
    with pytest.raises(UnreadableImage, match="cut short"):
        list(read_frames(path, only={2, 59}))
