import json

import cv2
import numpy as np
import pytest
from scipy.io import loadmat, savemat

from support import layouts, real_data, write_json
from wasp_pose.core.errors import UserError
from wasp_pose.core.geometry import box_transforms
from wasp_pose.core.settings.data import PrepareSettings
from wasp_pose.data.prepare import prepare
from wasp_pose.data.shards import Prepared
from wasp_pose.formats.read import read_dataset


def counts(data):
    return {split: len(data.rows(split)) for split in data.splits}


def test_lsp_counts_hidden_joints_and_starts_at_zero(tmp_path):
    joints = layouts.lsp(tmp_path)
    data = read_dataset(tmp_path)
    np.testing.assert_array_equal(data.instances.keypoints, joints[..., :2] - 1)
    assert data.instances.visibility[0].tolist() == [1] + [2] * 13
    assert data.images.ids[data.image_rows("test")].tolist() == [1001, 1002, 1003, 1004]
    assert (data.reported_split, data.validation_split) == ("test", "val")


def test_lspet_masks_the_junk_of_invisible_joints(tmp_path):
    joints = layouts.lspet(tmp_path)
    data = read_dataset(tmp_path)
    assert data.instances.labelled[0].tolist() == [False] + [True] * 13
    np.testing.assert_array_equal(data.instances.boxes[:, :2], joints[:, 1:, :2].min(axis=1) - 1)


@pytest.mark.parametrize(
    ("name", "training", "reported"),
    [("lsp", 1000, 1000), ("coco", 150, 180), ("mpii", 82, 43)],
)
def test_real_data_sets_have_their_known_counts(name, training, reported):
    data = read_dataset(real_data(name))
    assert len(data.rows("train", data.validation_split)) == training
    assert len(data.rows(data.reported_split)) == reported


def test_real_penn_action_labels():
    root = real_data("penn_action")
    data = read_dataset(root)
    for clip in (1154, 1865, 1):
        raw, instances = (
            loadmat(root / "labels" / f"{clip:04d}.mat"),
            data.instances[data.instances.tracks == clip],
        )
        assert len(instances) == raw["nframes"].item()
        seen = raw["visibility"] > 0
        np.testing.assert_allclose(
            instances.keypoints[..., 0][seen], raw["x"][seen] - 1.0, atol=1e-3
        )
    assert data.instances.boxes[:, 2:].min() >= 0


def test_penn_action_repeats_a_missing_box_and_does_not_wrap(tmp_path):
    layouts.penn_action(tmp_path)
    data = read_dataset(tmp_path)
    assert (data.instances.boxes == [-1, 4, 60, 50]).all()
    assert counts(data) == {"test": 6, "train": 18, "val": 6}
    assert "0002.mat" in data.notes[0]


def test_official_mpii_with_its_quirks(tmp_path):
    joints = layouts.mpii(tmp_path)
    data = read_dataset(tmp_path)
    person = data.instances[data.rows("val")[0]]
    assert person.visibility[0].tolist() == [1, 1, 2, 2, 2, 0] + [2] * 10
    np.testing.assert_array_equal(person.keypoints[0, 6:], joints[0, 6:] - 1)
    assert person.scales[0] == pytest.approx(6)
    assert person.boxes[0] == pytest.approx([32 - 25, 29 + 3.75 - 25, 50, 50])
    assert person.numbers[0] == 2
    assert (counts(data)["val"], counts(data)["test"], data.reported_split) == (3, 2, "val")
    prepare(data, tmp_path / "out", PrepareSettings())  # the image without a file is never needed


def test_real_mpii_structs_give_the_published_ground_truth(tmp_path):
    root = real_data("mpii_scoring")
    entries = loadmat(root / "detections.mat")["annolist"][0]
    annolist = [
        {"image": {"name": f"{n}.jpg"}, "annorect": e["annorect"]} for n, e in enumerate(entries)
    ]
    release = {"annolist": layouts.structs(*annolist), "img_train": np.ones(len(entries))}
    savemat(tmp_path / "mpii_human_pose_v1_u12_1.mat", {"RELEASE": release})

    instances, truth = read_dataset(tmp_path).instances, loadmat(root / "gt_valid.mat")

    np.testing.assert_array_equal(instances.labelled, truth["jnt_missing"].T == 0)
    expected = truth["pos_gt_src"].transpose(2, 0, 1) - 1
    compared = instances.labelled & (expected != -1).all(axis=-1)  # that file zeroes 13 joints
    np.testing.assert_allclose(instances.keypoints[compared], expected[compared], atol=1e-3)
    diagonals = np.linalg.norm(truth["headboxes_src"][1] - truth["headboxes_src"][0], axis=0)
    np.testing.assert_allclose(instances.scales, 0.6 * diagonals, atol=1e-3)  # theirs is fp32


def test_human36m_takes_every_fifth_frame_of_the_sound_takes(tmp_path):
    truth = layouts.human36m(tmp_path / "h36m")
    data = read_dataset(tmp_path / "h36m")
    assert counts(data) == {"test": 4, "train": 8, "val": 4}
    assert len(set(data.images.groups[data.image_rows("val")])) == 1
    assert "2 (first: S11/Directions" in data.notes[0]
    rows = data.rows("test")
    np.testing.assert_allclose(
        data.instances.joints_3d[rows], truth["S9", "Walking 1"][:19:5], atol=0.01
    )
    assert data.instances.cameras[rows[0]] == pytest.approx([120, 118, 33, 31], abs=1e-3)

    prepare(data, tmp_path / "out", PrepareSettings())
    prepared = Prepared(tmp_path / "out")
    transforms = box_transforms(data.instances.boxes[rows], np.full((4, 2), 64), (32, 32))
    levels = [
        prepared.crop(row, t, (32, 32))[16, 16, 1] for row, t in zip(rows, transforms, strict=True)
    ]
    assert levels == pytest.approx([0, 50, 100, 150], abs=4)


def test_a_human36m_video_that_is_cut_short_is_named_and_not_shortened(tmp_path):
    layouts.human36m(root := tmp_path / "h36m")
    noise = np.random.default_rng(0).integers(0, 256, (19, 64, 64, 3), np.uint8)
    video = layouts.write_video(
        root / "S5/Videos/Walking.54138969.mp4", noise, movflags="faststart"
    )
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    with pytest.raises(UserError, match=r"Walking\.54138969\.mp4 is damaged or cut short"):
        prepare(read_dataset(root), tmp_path / "out", PrepareSettings())


def test_the_fitted_camera_matches_a_real_distorting_one(tmp_path):
    calibration = json.loads((real_data("h36m_cameras") / "camera-parameters.json").read_text())
    camera = calibration["intrinsics"]["54138969"]
    matrix, distortion = np.array(camera["calibration_matrix"]), np.array(camera["distortion"])

    def project(joints):
        pixels, _ = cv2.projectPoints(
            joints.reshape(-1, 3), np.zeros(3), np.zeros(3), matrix, distortion
        )
        return pixels.reshape(*joints.shape[:-1], 2)

    layouts.human36m(tmp_path, project=project)
    instances = read_dataset(tmp_path).instances
    rays = (instances.keypoints - instances.cameras[:, None, 2:]) / instances.cameras[:, None, :2]
    errors_mm = rays * instances.joints_3d[..., 2:] - instances.joints_3d[..., :2]
    assert np.linalg.norm(errors_mm, axis=-1).mean() < 2


def edited_coco(root, edit):
    contents = layouts.coco(root)["val2017"]
    edit(contents, contents["annotations"][0])
    write_json(root / "annotations" / "person_keypoints_val2017.json", contents)
    return root


def test_coco_derives_what_is_missing_and_masks_what_is_outside(tmp_path):
    def edit(contents, person):
        person["keypoints"] = [10, 20, 2, 30, 60, 1, 999, 5, 2, 7, 7, 0] + [0] * 39
        for key in ("bbox", "area", "iscrowd", "num_keypoints"):
            del person[key]

    data = read_dataset(edited_coco(tmp_path, edit))
    person = data.instances[data.rows("val")[0]]
    assert person.visibility[0, :4].tolist() == [2, 1, 0, 0]
    assert person.boxes[0].tolist() == [10, 20, 20, 40]
    assert person.scales[0] == pytest.approx(0.53 * 800)
    assert sum("annotation 1101)" in note for note in data.notes) == 4


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            lambda contents, person: person["keypoints"].pop(),
            "annotation 1101 has 50 values under 'keypoints'",
        ),
        (lambda contents, person: person.update(image_id=9), "annotation 1101 is for an image"),
        (lambda contents, person: contents["images"][0].pop("id"), "not in COCO's keypoint format"),
        (lambda contents, person: contents["images"][1].update(id=101), "the id 101"),
    ],
)
def test_bad_coco_labels_are_named(tmp_path, edit, message):
    with pytest.raises(UserError, match=message):
        read_dataset(edited_coco(tmp_path, edit))


def test_what_is_no_data_set_is_refused(tmp_path):
    with pytest.raises(
        UserError, match=r"(?s)not a data set.*Label Studio.*CVAT.*LabelMe.*SLEAP.*LSP"
    ):
        read_dataset(tmp_path)
    (tmp_path / "joints.mat").write_text("<html>")
    with pytest.raises(UserError, match=r"joints\.mat cannot be read"):
        read_dataset(tmp_path)
