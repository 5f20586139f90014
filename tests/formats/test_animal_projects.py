"""DeepLabCut, Lightning Pose and SLEAP projects, written by pandas and sleap-io as the tools do."""

import pickle
import shutil
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
import sleap_io as sio
import yaml

from support import real_data
from support.layouts import write_picture, write_video
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.evaluation.predictions_file import read_for_scoring, read_predictions
from wasp_pose.evaluation.score import score
from wasp_pose.formats.read import read_dataset
from wasp_pose.media.images import read_image

pytestmark = pytest.mark.filterwarnings("ignore:serializing objects with pickle")

JOINTS = ["snout", "left_ear", "right_ear"]
POINTS = np.random.default_rng(0).uniform(5, 55, (4, 2, 3, 2)).round(2)  # frame, animal, joint


def dlc_table(video="m1", animals=None, index="posix", scorer="Ann", points=POINTS):
    levels = {"scorer": [scorer], "individuals": animals, "bodyparts": JOINTS, "coords": ["x", "y"]}
    levels = {name: values for name, values in levels.items() if values}
    paths = [("labeled-data", video, f"img{10 * n:03}.png") for n in range(len(points))]
    separator = "\\" if index == "windows" else "/"
    return pd.DataFrame(
        (points if animals else points[:, 0]).reshape(len(points), -1).copy(),
        pd.MultiIndex.from_tuples(paths) if index == "three" else [*map(separator.join, paths)],
        pd.MultiIndex.from_product(levels.values(), names=list(levels)),
    )


def save_table(root, table, video="m1", kind="csv", name="CollectedData_Ann"):
    folder = root / "labeled-data" / video
    for number in range(len(table)):
        write_picture(folder / f"img{10 * number:03}.png", seed=number + 10 * int(video[-1]))
    if kind == "csv":
        table.to_csv(file := folder / f"{name}.csv")
    else:
        table.to_hdf(file := folder / f"{name}.h5", key="df_with_missing", format=kind)
    return file


def save_config(root, **more):
    config = {"scorer": "Ann", "project_path": "D:\\old", "bodyparts": ["bodypart1"], **more}
    (root / "config.yaml").write_text(yaml.safe_dump(config))
    return root / "config.yaml"


def told(data, words):
    return any(words in note for note in data.notes)


@pytest.mark.parametrize("animals", [None, ["a", "b"]])
@pytest.mark.parametrize(
    ("kind", "index"),
    [("csv", "posix"), ("csv", "windows"), ("csv", "three"), ("table", "windows"),
     ("fixed", "posix"), ("fixed", "three")],
)  # fmt: skip
def test_a_deeplabcut_project_in_every_layout(tmp_path, animals, kind, index):
    table = dlc_table(animals=animals, index=index)
    table.iloc[0], table.iloc[1, 2:4] = np.nan, np.nan
    file = save_table(tmp_path, table, kind=kind)
    config = save_config(tmp_path, skeleton=[["snout", "left_ear"], ["snout", "gone"]])
    expected = POINTS[1:, : 2 if animals else 1].reshape(-1, 3, 2).copy()
    expected[0, 1] = 0
    for source in (tmp_path, config, file, file.parent, file.parent.parent):
        data = read_dataset(source)
        assert (data.format, data.subject, data.root) == ("deeplabcut", "animal", tmp_path)
        assert data.skeleton.joints == tuple(JOINTS)
        assert data.skeleton.links == (("snout", "left_ear"),)
        assert data.images.files.tolist() == [f"labeled-data/m1/img0{n}0.png" for n in (1, 2, 3)]
        assert (data.images.sizes > 0).all()
        np.testing.assert_allclose(data.instances.keypoints, expected, atol=1e-4)
        assert (~data.instances.labelled).sum() == 1
        assert told(data, "without any label, which are skipped: 1") and told(data, "snout to gone")


@pytest.mark.parametrize(("identity", "tracks"), [(True, 4), (False, 0)])
def test_recordings_and_identities_are_kept(tmp_path, identity, tracks):
    for video in ("m1", "m2"):
        table = dlc_table(video, ["a", "b"])
        table["Ann", "single", "corner", "x"] = table["Ann", "single", "corner", "y"] = 3.0
        save_table(tmp_path, table, video)
    data = read_dataset(save_config(tmp_path, identity=identity))
    assert data.images.groups.tolist() == ["m1"] * 4 + ["m2"] * 4
    assert len(set(data.instances.tracks) - {-1}) == tracks
    assert len(data.instances) == 16 and told(data, "no animal, which are not used: 1")


def test_a_project_that_has_been_reworked(tmp_path):
    """A renamed folder, a new joint, a second scorer, an old CSV, a repeated row and results."""
    first = dlc_table("old name")
    save_table(tmp_path, pd.concat([first, first.iloc[:1] + 1]), kind="fixed")
    save_table(tmp_path, first + 2)
    save_table(tmp_path, dlc_table(scorer="Bo") + 3, name="CollectedData_Bo")
    save_table(tmp_path, first + 4, name="machinelabels-iter0")
    save_table(tmp_path, dlc_table("m2").iloc[:, [4, 5, 0, 1]], "m2")
    data = read_dataset(save_config(tmp_path))
    np.testing.assert_allclose(data.instances.keypoints[:4], POINTS[:, 0], atol=1e-4)
    np.testing.assert_allclose(data.instances.keypoints[4:, ::2], POINTS[:, 0, ::2], atol=1e-4)
    assert all((tmp_path / file).is_file() for file in data.images.files)
    for words in ("CollectedData_Bo", "differ from the H5", "lists twice", "lack some"):
        assert told(data, words)
    (tmp_path / "config.yaml").write_text("a: [")
    with pytest.raises(UserError, match=r"Both .*Ann.h5 and .*Bo.csv label"):
        read_dataset(tmp_path)


def test_a_lightning_pose_project(tmp_path):
    root = tmp_path / "data"
    for video, name in (("m1", "CollectedData.csv"), ("m2", "CollectedData_new.csv")):
        table = dlc_table(video)
        for joint, flag in zip(JOINTS, (2, 1, 0), strict=True):
            table["Ann", joint, "visible"] = flag
        save_table(root, table, video).rename(root / name)
    (config := tmp_path / "model.yaml").write_text("data: {data_dir: data}")
    for source in (root, config):
        data = read_dataset(source)
        assert (data.images.splits == "test").tolist() == [False] * 4 + [True] * 4
        assert data.instances.visibility.tolist() == [[2, 1, 0]] * 8


def test_a_table_that_a_spreadsheet_saved(tmp_path):
    text = (file := save_table(tmp_path, dlc_table())).read_text()
    file.write_text(text.replace(",", ";").replace("\n", ";\r\n") + ";;;\r\n", "utf-8-sig")
    np.testing.assert_allclose(read_dataset(file).instances.keypoints, POINTS[:, 0], atol=1e-4)
    for wrong, message in (("ten", "line 4: .*'ten'"), ("1,2", "line 4 has more or fewer")):
        file.write_text(text.replace(str(POINTS[0, 0, 0, 0]), wrong))
        with pytest.raises(UserError, match=message):
            read_dataset(tmp_path)


def test_nothing_in_an_h5_file_is_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with h5py.File(save_table(tmp_path, dlc_table(), kind="table"), "a") as file:
        file["df_with_missing"].attrs["values_cols"] = np.bytes_(pickle.dumps(Touch(), 0))
    with pytest.raises(UserError, match="asks to load"):
        read_dataset(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_deeplabcuts_results_meet_the_frames_that_it_extracted(tmp_path):
    for video in ("m1", "m2", "m3"):
        save_table(tmp_path, dlc_table(video), video)
    data = read_dataset(tmp_path)
    splits = np.where(data.images.groups == (video := "m2"), "test", "train")
    data = replace(data, images=replace(data.images, splits=splits))
    values = np.full((31, 3, 3), -1.0)
    values[::10] = np.dstack([POINTS[:, 0], np.ones((4, 3))])[:, ::-1]
    columns = pd.MultiIndex.from_product([["DLC_net"], JOINTS[::-1], ["x", "y", "likelihood"]])
    for stem in (video, "other"):
        table = pd.DataFrame(values.reshape(31, 9), columns=columns)
        table.to_hdf(tmp_path / f"{stem}DLC_net.h5", key="df_with_missing", format="table")
    found = read_predictions(tmp_path / f"{video}DLC_net.h5", data, "test")
    assert score(data, "test", found).metrics["ap"] == pytest.approx(100)
    with pytest.raises(UserError, match=r"is for other\.mp4"):
        read_predictions(tmp_path / "otherDLC_net.h5", data, "test")


def sleap_labels(video, frames=(7, 1, 3, 5)):
    """Two labelled flies in each frame, with a prediction beside them and one in frame 0."""
    skeleton = sio.Skeleton(JOINTS, [("snout", "left_ear")], [("right_ear", "left_ear")])
    tracks = [sio.Track("female"), sio.Track("male")]

    def guess():
        return sio.PredictedInstance.from_numpy(np.full((3, 2), 9.0), skeleton, np.ones(3), 0.5)

    labelled = [sio.LabeledFrame(video, 0, [guess()])]
    for frame, points in zip(frames, POINTS, strict=False):
        flies = [sio.Instance.from_numpy(points[n], skeleton, tracks[n]) for n in (0, 1)]
        flies[1].points["visible"][0] = False
        labelled.append(sio.LabeledFrame(video, frame, [guess(), *flies]))
    return sio.Labels(labelled)


def clip(path):
    frames = np.zeros((9, 64, 80, 3), np.uint8)
    frames[..., 0] = 25 * np.arange(9)[:, None, None]  # red tells the frame
    write_video(path, frames)
    return sio.load_video(str(path), grayscale=False)


def assert_flies(data):
    expected = POINTS[[1, 2, 3, 0]].copy()
    expected[:, 1, 0] = 0
    np.testing.assert_allclose(data.instances.keypoints, expected.reshape(8, 3, 2), atol=1e-4)
    assert data.instances.tracks.tolist() == [0, 1] * 4
    assert data.images.sizes.tolist() == [[64, 80]] * 4
    assert len(set(data.images.groups)) == 1


def test_sleap_labels_whose_video_has_moved(tmp_path):
    labels = sleap_labels(clip(tmp_path / "clip.mp4"))
    labels.videos[0].replace_filename("C:\\Users\\ann\\clip.mp4", open=False)
    labels.videos[0].close()
    labels.videos[0].backend_metadata["filename"] = "C:\\Users\\ann\\clip.mp4"
    labels.save(str(tmp_path / "labels.slp"))
    sio.Labels(labels.labeled_frames[:1]).save(str(tmp_path / "predictions.slp"))
    for source in (tmp_path, tmp_path / "labels.slp"):
        assert_flies(data := read_dataset(source))
        assert data.images.files.tolist() == ["clip.mp4"] * 4
        assert data.images.frames.tolist() == [1, 3, 5, 7]
        assert data.skeleton.links == (("snout", "left_ear"),) and data.skeleton.can_mirror
        assert told(data, "which are not labels: 5") and not data.caveats
    assert "MODEL-LABELLED" in read_dataset(tmp_path / "predictions.slp").caveats[0]
    shutil.copy(tmp_path / "labels.slp", tmp_path / "labels.v2.slp")
    with pytest.raises(UserError, match=r"Both .* label .*clip.mp4, frame 7"):
        read_dataset(tmp_path)


def test_sleap_frames_that_are_embedded(tmp_path):
    labels = sleap_labels(clip(tmp_path / "clip.mp4"))
    labels.save(str(tmp_path / "labels.pkg.slp"), embed="user", verbose=False)
    labels.save(str(plain := tmp_path / "elsewhere.slp"))
    (tmp_path / "clip.mp4").unlink()
    assert_flies(data := read_dataset(tmp_path / "labels.pkg.slp"))
    colours = [read_image(data.root / file)[30, 30] for file in data.images.files]
    np.testing.assert_allclose(colours, [[25 * n, 0, 0] for n in (1, 3, 5, 7)], atol=6)
    assert read_predictions(plain, data, "test").images.tolist() == data.image_rows("test").tolist()


def test_sleap_images_an_empty_frame_and_two_skeletons(tmp_path):
    paths = [str(write_picture(tmp_path / "old" / f"{n}.png", seed=n)) for n in range(8)]
    labels = sleap_labels(video := sio.load_video(paths))
    labels.append(sio.LabeledFrame(video, 2, is_negative=True))
    labels.skeletons[0].name = "fly"
    labels.save(str(tmp_path / "labels.slp"))
    (tmp_path / "new").mkdir()
    for name in ("old", "labels.slp"):
        (tmp_path / name).rename(tmp_path / "new" / name)
    data = read_dataset(tmp_path / "new")
    assert data.images.files.tolist() == [f"old/{n}.png" for n in (1, 2, 3, 5, 7)]
    assert data.instances.images.tolist() == [0, 0, 2, 2, 3, 3, 4, 4]

    wasp = sio.Instance.from_numpy(POINTS[0, 0, :2], sio.Skeleton(["a", "b"], name="wasp"))
    labels.append(sio.LabeledFrame(video, 4, [wasp]))
    labels.save(str(file := tmp_path / "new" / "labels.slp"))
    with pytest.raises(UserError, match="fly, wasp"):
        read_dataset(file)
    assert read_dataset(file, LabelSettings(category="wasp")).skeleton.joints == ("a", "b")


def test_a_broken_sleap_file_is_named(tmp_path):
    (tmp_path / "labels.slp").write_text("cut short")
    with pytest.raises(UserError, match=r"labels\.slp cannot be read as a SLEAP file"):
        read_dataset(tmp_path)


def test_the_real_mouse_project():
    root = real_data("openfield")
    for name in (
        "",
        "config.yaml",
        *(f"labeled-data/m4s1/CollectedData_Pranav.{s}" for s in ("csv", "h5")),
    ):
        data = read_dataset(root / name)
        assert data.instances.keypoints.shape == (116, 4, 2) and not told(data, "differ")
        np.testing.assert_allclose(data.instances.keypoints[0, 0], [21.521, 265.428], atol=1e-3)


def test_the_real_flies_and_their_predictions():
    data = read_dataset(root := real_data("flies"))
    theirs = sio.load_slp(root / "clip.slp", open_videos=False)
    points = np.nan_to_num([fly.numpy() for frame in theirs for fly in frame])
    np.testing.assert_allclose(data.instances.keypoints, points, atol=1e-3)
    data, found = read_for_scoring(root / "clip.predictions.slp", data, "test")
    assert data.skeleton.joints == ("head", "thorax")
    result = score(data, "test", found)
    assert "2 OF THE 13 JOINTS" in result.protocol and 0 < result.metrics["recall"] < 100
    frames = sio.load_slp(root / "clip.predictions.slp", open_videos=False)
    tested = data.images.frames[data.image_rows("test")]
    points = np.array(
        [fly.numpy() for frame in frames if frame.frame_idx in tested for fly in frame]
    )
    np.testing.assert_allclose(
        found.poses.keypoints[np.isfinite(points)], points[np.isfinite(points)]
    )
