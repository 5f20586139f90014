import csv
import json
import tracemalloc
from fractions import Fraction

import av
import numpy as np
import pytest

import wasp_pose
from support import wasp, write_json
from support.layouts import write_video
from wasp_pose.media.images import read_image
from wasp_pose.media.video import read_frames
from wasp_pose.runtime.tracking import OneEuro, Tracker

TIMES = [0, 0.04, 0.05, 0.3, 0.34, 1.0]


@pytest.fixture(scope="module")
def figures(learnt):
    return [read_image(path) for path in sorted((learnt / "original" / "test").iterdir())[:2]]


def walking(figures, count):
    """Frames in which two figures walk past each other, and their boxes."""
    for frame in range(count):
        image, corners = np.zeros((200, 300, 3), np.uint8), [(4 * frame, 0), (200 - 4 * frame, 100)]
        for figure, (x, y) in zip(figures, corners, strict=True):
            image[y : y + 96, x : x + 96] = figure
        yield image, [[x + 9.6, y + 9.6, 76.8, 76.8] for x, y in corners]


def test_a_phone_video_gives_upright_frames_and_real_times(learnt, figures, tmp_path):
    upright = np.pad(figures[0], ((0, 32), (0, 0), (0, 0)))
    with av.open(str(path := tmp_path / "phone.MOV"), "w", "mov") as container:
        stream = container.add_stream("libx264", options={"crf": "5"})
        stream.height, stream.width = upright.shape[1::-1]
        stream.codec_context.time_base = Fraction(1, 100)
        stream.set_display_rotation(-90)
        for time in TIMES:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(np.rot90(upright)), "rgb24")
            frame.pts = round(100 * time)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())

    wasp_pose.predict(learnt / "model", path, out="poses.json", draw="drawn")
    records, still = (
        json.loads((tmp_path / "poses.json").read_text()),
        wasp_pose.load(learnt / "model").predict(upright),
    )
    assert [(r["frame"], r["time"], r["track_id"]) for r in records] == [
        (*each, 0) for each in enumerate(TIMES)
    ]
    assert (
        np.median(np.abs(np.reshape(records[-1]["keypoints"], (14, 3))[:, :2] - still.keypoints))
        < 1
    )
    drawn = list(read_frames(tmp_path / "drawn" / "phone.MOV.mp4"))
    assert [frame.time for frame in drawn] == pytest.approx(TIMES)
    assert 1 < np.abs(drawn[0].image.astype(int) - upright).mean() < 20


def test_the_command_shows_progress_and_can_leave_out_smoothing(learnt, figures, tmp_path):
    clip = write_video(tmp_path / "clip.mp4", [np.roll(figures[0], n % 2, 1) for n in range(4)])
    done = wasp(
        "predict",
        learnt / "model",
        clip,
        "--no-smooth",
        env={"TTY_COMPATIBLE": "1", "TERM": "xterm"},
    )
    assert "Predicting" in done.stderr and "4/4" in done.stderr and "smoothed" not in done.stderr
    last = np.reshape(json.loads(done.stdout)[-1]["keypoints"], (14, 3))[:, :2]
    for smooth in (False, True):
        *_, poses = wasp_pose.load(learnt / "model").track(clip, smooth=smooth)
        assert np.allclose(last, poses.keypoints[0], atol=0.02) != smooth


def test_a_wrong_frame_count_in_the_header_loses_no_frame(tmp_path):
    path = write_video(
        tmp_path / "a.avi", [np.full((32, 32, 3), 20 * n, np.uint8) for n in range(9)]
    )
    contents = bytearray(path.read_bytes())
    for tag, offset in ((b"avih", 24), (b"strh", 40)):
        contents[contents.index(tag) + offset] = 3
    path.write_bytes(contents)
    assert [round(frame.image.mean() / 20) for frame in read_frames(path)] == list(range(9))


def test_ids_survive_crossing_shuffling_and_a_short_gap():
    tracker, ids = Tracker(), []
    for frame in range(40):
        boxes = np.array([[10 * frame, 0, 50, 100, 1], [400 - 10 * frame, 0, 50, 100, 1]], float)
        order = [0] if 17 < frame < 23 else [frame % 2, 1 - frame % 2]
        ids += zip(
            order, (track.id for track in tracker.match(boxes[order], frame / 10)), strict=True
        )
    assert set(ids) == {(0, 0), (1, 1)}
    tracker.match(np.zeros((0, 5)), 4)
    assert [track.id for track in tracker.match(boxes, 9)] == [2, 3]


@pytest.mark.parametrize("fps", [10, 30, 120])
def test_smoothing_steadies_a_joint_at_rest_and_keeps_up_with_a_moving_one(fps):
    times, smooth = np.arange(0, 6, 1 / fps), OneEuro()
    truth = np.multiply.outer(times, [[0, 0], [400, 0]])  # two body sizes a second
    seen = truth + np.random.default_rng(0).normal(0, 1, truth.shape)
    errors = (
        np.array([smooth(each, time, 200) for each, time in zip(seen, times, strict=True)]) - truth
    )
    assert errors[fps:, 0].std() < 0.65
    assert np.abs(errors[fps:, 1]).mean() < 2


def test_boxes_follow_the_joints_between_detections(learnt, figures):
    model, scenes, calls = wasp_pose.load(learnt / "model"), list(walking(figures, 20)), []

    def detector(image):
        calls.append(next(boxes for scene, boxes in scenes if scene is image))
        return np.column_stack([calls[-1], [1, 1]])

    model.detector = detector
    tracked = list(model.track((image for image, _ in scenes), detect_every=10, smooth=False))
    assert len(calls) == 2
    assert all(poses.track_ids.tolist() == [0, 1] for poses in tracked)
    assert np.median(np.abs(tracked[9].keypoints - model.predict(*scenes[9]).keypoints)) < 1.5


def test_a_slow_detector_skips_calm_frames_and_misses_no_newcomer(learnt, figures):
    model, scenes, calls = wasp_pose.load(learnt / "model"), [], []
    for frame in range(14):  # a step in every seventh frame
        *_, (image, boxes) = walking(figures, 1 + frame // 7)
        is_there = 3 <= frame < 10
        image[100:] *= is_there
        scenes.append((image, boxes[: 1 + is_there]))

    def detector(image):
        calls.append(next(at for at, (scene, _) in enumerate(scenes) if scene is image))
        return scenes[calls[-1]][1]

    model.detector = detector
    assert len([*model.track(image for image, _ in scenes)]) == len(calls) == 14
    detector.is_slow = True
    calls.clear()
    tracked = list(model.track((image for image, _ in scenes), fps=8, smooth=False))
    assert {0, 3, 10} < {*calls} and len(calls) <= 7
    for poses, scene in zip(tracked, scenes, strict=True):
        assert poses.track_ids.tolist() == [0, 1][: len(scene[1])]
        assert np.median(np.abs(poses.keypoints - model.predict(*scene).keypoints)) < 1.5


def test_a_slow_detector_that_misses_a_subject_is_asked_again_at_once(learnt, figures):
    model, calls, (image, boxes) = wasp_pose.load(learnt / "model"), [], next(walking(figures, 1))

    def detector(_):
        calls.append(len(calls))
        return boxes[: 1 if len(calls) == 2 else 2]

    detector.is_slow, model.detector = True, detector
    ids = [poses.track_ids.tolist() for poses in model.track([image] * 8, fps=8)]
    assert ids == [[0, 1]] * 4 + [[0]] + [[0, 1]] * 3 and len(calls) == 3


def test_each_track_has_a_memory_of_its_own(saved, figures):
    model, scenes = (
        wasp_pose.load(saved("unipose-lstm-resnet18"), "fp32"),
        list(walking(figures, 4)),
    )
    images, boxes = [image for image, _ in scenes], [boxes for _, boxes in scenes]
    together = {0: boxes[0][:1], 1: boxes[1][::-1], 2: boxes[2], 3: boxes[3][::-1]}
    *_, both = model.track(images, together, smooth=False)
    for row, (person, first) in enumerate([(1, 1), (0, 0)]):
        *_, alone = model.track(
            images, {n: [boxes[n][person]] for n in range(first, 4)}, smooth=False
        )
        np.testing.assert_allclose(both.keypoint_scores[row], alone.keypoint_scores[0], atol=1e-5)
    assert not np.allclose(
        alone.keypoint_scores, model.predict(images[3], boxes[3][:1]).keypoint_scores
    )


def test_a_long_video_streams_in_flat_memory(saved, tmp_path):
    model, peaks = wasp_pose.load(saved()), []
    for count in (1, 70, 700):
        path = write_video(tmp_path / f"{count}.mp4", [np.zeros((120, 160, 3), np.uint8)] * count)
        tracemalloc.start()
        assert sum(1 for _ in model.track(path)) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


def test_3d_video_to_csv_with_boxes_and_a_broken_neighbour(saved, figures, tmp_path):
    images, boxes = zip(*walking(figures, 3), strict=True)
    write_video(tmp_path / "in" / "=cmd().mp4", images)
    (tmp_path / "in" / "cut.mp4").write_bytes(b"not a video")
    records = [
        {"file_name": "=cmd().mp4", "frame": n, "bbox": box} for n in (0, 2) for box in boxes[n]
    ]
    with pytest.raises(wasp_pose.UserError, match=r"(?s)1 of 2 files.*cut\.mp4"):
        wasp_pose.predict(
            saved("unipose3d-resnet18"), "in", boxes=write_json(tmp_path / "b.json", records),
            out="poses.csv", draw="drawn",
        )  # fmt: skip
    rows = list(csv.DictReader((tmp_path / "poses.csv").open()))
    assert [row["frame"] + row["track_id"] for row in rows] == ["00", "01", "20", "21"]
    assert (rows[0]["file_name"], float(rows[0]["pelvis_away_mm"])) == ("'=cmd().mp4", 0)
    assert next(read_frames(tmp_path / "drawn" / "=cmd().mp4")).image.shape == (400, 1000, 3)


def test_a_video_that_is_cut_short_gives_its_frames_and_then_says_so(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (20, 64, 64, 3), np.uint8)
    path, frames = write_video(tmp_path / "a.avi", noise), []
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(wasp_pose.UserError, match="cut short"):
        frames.extend(read_frames(path))
    assert len(frames) > 10
