"""Results files: what other tools see in them, reading them back, and what they may replace."""

import json
import tracemalloc
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
import sleap_io as sio
from movement.io import load_poses

from support import labelled, poses_at, write_json
from support.layouts import write_picture, write_video
from wasp_pose.core.errors import UserError
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.data.annotations import Images
from wasp_pose.evaluation.predictions_file import read_predictions
from wasp_pose.evaluation.result import Predictions
from wasp_pose.evaluation.submission import require_writable, write_predictions
from wasp_pose.formats.coco_results import read_boxes
from wasp_pose.formats.predicted import Header, Source
from wasp_pose.formats.read import read_dataset
from wasp_pose.formats.writers import open_results, read_results, require_results_file

SKELETON = Skeleton(("=snout", "left_ear", "right_ear"), (("=snout", "left_ear"),))
POINTS = np.random.default_rng(0).uniform(5, 55, (6, 2, 3, 2)).round(2)  # frame, animal, joint
PRESENT = np.array([[0, 0], [1, 1], [0, 1], [0, 0], [1, 1], [0, 0]], bool)
FILES = [("r.json", None), ("r.csv", None), ("r.csv", "dlc"), ("r.h5", None), ("r.slp", None)]
THEIRS = FILES[2:]


@pytest.fixture
def video(tmp_path):
    write_video(tmp_path / "clip.mp4", np.zeros((6, 64, 80, 3), np.uint8))
    return Source(tmp_path / "clip.mp4", "clip.mp4", "clip.mp4", True)


def frame_poses(frame, present=PRESENT):
    tracks = np.flatnonzero(present[frame])
    poses = poses_at(SKELETON, POINTS[frame], 0.5)[tracks]
    return replace(poses, track_ids=tracks + 3, frame=frame, time=frame / 50)


def write_clip(out, format, video, present=PRESENT, frames=range(6)):
    with open_results(Path(out), format, Header(SKELETON, [video])) as write:
        for frame in frames:
            write(video, frame_poses(frame, present))
    return Path(out)


def write_photos(out, format, folder):
    paths = [write_picture(folder / f"-{n}.png", seed=n) for n in range(6)]
    sources = [Source(path, path.name, n, False) for n, path in enumerate(paths)]
    with open_results(Path(out), format, Header(SKELETON, sources)) as write:
        for n, source in enumerate(sources):
            write(source, replace(frame_poses(n), track_ids=None, frame=None, time=None))
    return Path(out)


def in_movement(path):
    """(frames, individuals, joints, 2)"""
    load = load_poses.from_sleap_file if path.suffix == ".slp" else load_poses.from_dlc_file
    return load(path).position.transpose("time", "individuals", "keypoints", "space")


def labels_in(files, frames=-1, splits="test"):
    """The labels of `POINTS` in six pictures, with the joints in another order."""
    skeleton = Skeleton(SKELETON.joints[::-1])
    data = labelled(skeleton, "oks", POINTS[PRESENT][:, ::-1], images=np.nonzero(PRESENT)[0])
    images = Images.of(range(6, 0, -1), files, np.broadcast_to(splits, 6).tolist(), frames=frames)
    return replace(data, images=images)


def assert_found(predictions, data):
    assert predictions.images.tolist() == data.instances.images.tolist()
    np.testing.assert_allclose(predictions.poses.keypoints, data.instances.keypoints, atol=1e-3)


@pytest.mark.parametrize(("name", "format"), THEIRS)
def test_movement_sees_every_frame_and_every_gap(video, name, format):
    positions = in_movement(write_clip(name, format, video))
    assert positions.individuals.values.tolist() == ["track_3", "track_4"]
    expected = np.where(PRESENT[..., None, None], POINTS, np.nan)
    np.testing.assert_allclose(positions, expected, atol=1e-3)


@pytest.mark.parametrize(("name", "format"), THEIRS[:2])
def test_one_animal_keeps_its_columns_when_it_is_lost_or_frames_are_dropped(name, format):
    present = np.array([[1, 0], [1, 0], [0, 0], [0, 0], [0, 1], [0, 0]], bool)
    camera = Source("0", "camera 0", "camera 0", True)
    positions = in_movement(write_clip(name, format, camera, present, frames=[0, 1, 4, 5]))
    assert positions.shape == (6, 1, 3, 2)
    np.testing.assert_allclose(positions[[0, 1, 4], 0], POINTS[present], atol=1e-3)
    assert np.isnan(positions[[2, 3, 5]]).all()


def test_many_short_tracks_share_columns_and_leave_no_objects_behind(video, capsys):
    poses, sizes = frame_poses(1), []
    with open_results(Path("r.h5"), None, Header(SKELETON, [video])) as write:
        tracemalloc.start()
        for frame in range(4000):
            write(video, replace(poses, frame=frame, track_ids=np.arange(2) + frame // 10 * 2))
            sizes += [tracemalloc.get_traced_memory()[0]] if frame in (1000, 3999) else []
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 20_000
    positions = in_movement(Path("r.h5"))
    assert positions.shape[:2] == (4000, 4) and np.isfinite(positions).sum() == 4000 * 12
    assert "800 tracks" in capsys.readouterr().err


def test_sleap_opens_several_inputs(tmp_path, video):
    photo = Source(write_picture(tmp_path / "a.png"), "a.png", 0, False)
    other = video._replace(name="again.mp4")
    with open_results(Path("r.slp"), None, Header(SKELETON, [photo, video, other])) as write:
        write(photo, poses_at(SKELETON, POINTS[0]))
        for source in (video, other):
            for frame in range(6):
                write(source, frame_poses(frame))
    labels = sio.load_slp("r.slp")
    assert [len(frame) for frame in labels] == [2, *PRESENT.sum(axis=1), *PRESENT.sum(axis=1)]
    assert len({track.name for track in labels.tracks}) == 4 and not labels.user_labeled_frames
    assert labels[0].image.shape[2] == 3 and labels[2].image.shape == (64, 80, 3)
    assert labels.skeleton.edge_names == [("=snout", "left_ear")]
    assert labels[2][0].score == 0.5
    with (
        pytest.raises(UserError, match="once for each video"),
        open_results(Path("r.h5"), None, Header(SKELETON, [photo, video])),
    ):
        pass
    assert not list(tmp_path.glob("r.h5*"))


def test_a_table_of_images_has_a_row_for_each_and_no_formula(tmp_path):
    table = pd.read_hdf(write_photos("r.h5", None, tmp_path))
    assert table.index.tolist() == [f"-{n}.png" for n in range(6)]
    assert table.notna().sum(axis=1).tolist() == (9 * PRESENT.sum(axis=1)).tolist()
    text = write_photos("r.csv", "dlc", tmp_path).read_text()
    assert ",'=snout" in text and "\n'-0.png" in text


@pytest.mark.parametrize(("name", "format"), FILES)
def test_every_file_can_be_scored(tmp_path, video, name, format):
    data = labels_in(["videos/clip.mp4"] * 6, frames=range(6))
    assert_found(read_predictions(write_clip(name, format, video), data, "test"), data)
    with pytest.raises(UserError, match="no labelled video that is certainly the same"):
        read_predictions(Path(name), labels_in(["other.mp4"] * 6, range(6)), "test")
    data = labels_in([f"photos/-{n}.png" for n in range(6)])
    file = write_photos(name, format, tmp_path / "photos")
    assert_found(read_predictions(file, data, "test"), data)


@pytest.mark.parametrize(("name", "format"), FILES)
@pytest.mark.parametrize("in_video", [False, True])
def test_evaluate_writes_every_format(name, format, in_video):
    files = ["clip.mp4"] * 6 if in_video else [f"{n}.png" for n in range(6)]
    data = labels_in(files, range(10, 70, 10) if in_video else -1)
    predictions = Predictions(data.poses(data.rows("test")), data.instances.images)
    for _ in range(2):
        require_writable(Path(name), data, None, format)
        write_predictions(Path(name), data, "test", predictions, format)
    assert_found(read_predictions(Path(name), data, "test"), data)


@pytest.mark.parametrize(("name", "format"), FILES)
@pytest.mark.parametrize("in_video", [False, True])
def test_results_are_labels_only_when_they_are_named(tmp_path, video, name, format, in_video):
    folder = tmp_path / "photos"
    file = write_clip(name, format, video) if in_video else write_photos(name, format, folder)
    data = read_dataset(file)
    assert data.skeleton.joints == SKELETON.joints
    np.testing.assert_allclose(data.instances.keypoints, POINTS[PRESENT], atol=1e-3)
    assert data.images.frames.tolist() == ([1, 2, 4] if in_video else [-1] * 3)
    assert all((data.root / file).is_file() for file in data.images.files)
    assert "model-labelled" in data.notes[0] and "MODEL-LABELLED" in data.caveats[0]
    with pytest.raises(UserError, match="would overwrite the labels"):
        require_writable(file, data, None, format)
    with pytest.raises(UserError, match="not a data set"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(("name", "format"), FILES)
@pytest.mark.parametrize("done", [0, 3])
def test_an_interruption_keeps_the_old_file_and_the_results_so_far(video, name, format, done):
    def frames():
        yield from range(done)
        raise KeyboardInterrupt

    old = write_clip(name, format, video).read_bytes()
    with pytest.raises(KeyboardInterrupt):
        write_clip(name, format, video, frames=frames())
    assert Path(name).read_bytes() == old
    so_far = read_results(Path(f"{name}.partial"))
    np.testing.assert_allclose(
        so_far.triplets[..., :2].ravel(), POINTS[:done][PRESENT[:done]].ravel(), atol=1e-3
    )
    write_clip(name, format, video)
    assert {path.name for path in Path().iterdir()} == {name, "clip.mp4"}


def test_only_our_own_results_are_replaced(tmp_path, video):
    (record, *_) = json.loads(write_clip("r.json", None, video).read_text())
    write_json(tmp_path / "model.json", {"format_version": 1})
    write_json(tmp_path / "theirs.json", [record])
    Path("notes.csv").write_text("a,b\n")
    Path("next.csv.partial").write_text("mine")
    Path("theirs.csv").write_text(
        write_clip("r.csv", "dlc", video).read_text().replace("wasp-pose", "DLC")
    )
    pd.DataFrame({"x": [1.0]}).to_hdf("theirs.h5", key="df_with_missing")
    corrected = sio.load_slp(write_clip("r.slp", None, video))
    corrected.tracks[0].name = "female"
    corrected.save("renamed.slp")
    corrected[0].instances.append(sio.Instance.from_numpy(POINTS[0, 0], corrected.skeleton))
    corrected.save("corrected.slp")
    theirs = "theirs.json", "theirs.csv", "theirs.h5", "renamed.slp", "corrected.slp"
    for name in ("model.json", "notes.csv", "next.csv", *theirs):
        with pytest.raises(UserError, match="would overwrite"):
            write_clip(name, None, video)
    for arguments, message in [
        ((Path("r.json"), None, tmp_path / "r.json"), "overwrite the boxes"),
        ((Path("CollectedData_Ann.csv"), "dlc"), "label file"),
        ((Path("r.json"), "dlc"), r"ends in \.csv or \.h5"),
        ((Path("r.csv"), "excel"), "no format 'excel'"),
        ((None, "dlc"), "needs a file"),
    ]:
        with pytest.raises(UserError, match=message):
            require_results_file(*arguments)
    Path("theirs.mat").write_text("labels")
    with pytest.raises(UserError, match="would overwrite"):
        require_writable(Path("theirs.mat"), replace(labels_in("abcdef"), format="mpii"), None)


@pytest.mark.parametrize(("name", "format"), FILES)
def test_other_tools_get_the_pixels_as_they_are_stored(tmp_path, name, format):
    with av.open(tmp_path / "wide.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, width=40, height=64)
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        for frame in [av.VideoFrame(40, 64, "yuv420p") for _ in range(6)] + [None]:
            container.mux(stream.encode(frame))
    file = write_clip(name, format, Source(tmp_path / "wide.mp4", "wide.mp4", 0, True))
    if (name, format) in THEIRS:
        np.testing.assert_allclose(
            in_movement(file)[1], (POINTS[1] + 0.5) / [2, 1] - 0.5, atol=1e-3
        )
    np.testing.assert_allclose(read_dataset(file).instances.keypoints, POINTS[PRESENT], atol=1e-3)
    data = labels_in(["wide.mp4"] * 6, range(6))
    assert_found(read_predictions(file, data, "test"), data)


def records_for(*files, **more):
    return [{"file_name": f, "keypoints": [1] * 9, "score": 1, **more} for f in files]


def test_the_category_filters_predictions(tmp_path):
    other = records_for("a", category_id=2, keypoints=[1] * 6)
    file = write_json(tmp_path / "p.json", other + records_for("b", "c", category_id=1))
    assert read_predictions(file, labels_in("abcdef"), "test").images.tolist() == [1, 2]
    with pytest.raises(UserError, match="ids 1, 2, and not 7"):
        read_predictions(file, replace(labels_in("abcdef"), category_id=7), "test")
    write_json(file, records_for("a", category_id=2) + records_for("b", category_id=1))
    together = replace(labels_in("abcdef"), category_id=None)
    assert read_predictions(file, together, "test").images.tolist() == [0, 1]
    write_json(file, [{"image_id": 1, "bbox": [1] * 4, "category_id": n} for n in (1, 2, 2)])
    assert [len(read_boxes(file, *given)[0]) for given in ([], [2], [None])] == [1, 2, 3]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        (records_for("0.png", image_id=6), "1 unknown"),  # in two folders, whatever the id says
        (records_for("day1/a/0.png", "day2/a/0.png"), "either could be"),
        (records_for("1.png", "2.png"), "1 unknown"),  # 2.png shows that it is for train
        (records_for("clip.mp4", frame=0, image_id=6), "no labelled video"),
    ],
)
def test_a_doubtful_match_is_refused(tmp_path, records, message):
    files = ["a/0.png", "b/0.png", "a/1.png", "c/1.png", "c/2.png", "c/3.png"]
    data = labels_in(files, splits=["test"] * 3 + ["train"] * 3)
    with pytest.raises(UserError, match=message):
        read_predictions(write_json(tmp_path / "p.json", records), data, "test")


def test_unlabelled_images_and_missing_joints_are_told(tmp_path, video, capsys):
    file = write_json(tmp_path / "p.json", records_for(*"abcz"))
    assert read_predictions(file, labels_in("abcdef"), "test").images.tolist() == [0, 1, 2]
    assert "not scored: 1 (first: z)" in capsys.readouterr().err
    text = write_clip("r.csv", "dlc", video).read_text()
    Path("r.csv").write_text(text.replace(f",{POINTS[1, 0, 0, 0]},", ",,"))
    found = read_predictions(Path("r.csv"), labels_in(["clip.mp4"] * 6, range(6)), "test")
    assert "1 missing joints" in found.origin and np.isfinite(found.poses.keypoints).all()
