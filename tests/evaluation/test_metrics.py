import json

import h5py
import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.io import loadmat
from scipy.spatial.transform import Rotation

from support import labelled, layouts, poses_at, real_data, write_json
from wasp_pose.core import bones
from wasp_pose.core.errors import UserError
from wasp_pose.core.skeleton import HUMAN36M, LSP, PENN_ACTION
from wasp_pose.evaluation.mpjpe import procrustes
from wasp_pose.evaluation.predictions_file import read_predictions
from wasp_pose.evaluation.result import Predictions
from wasp_pose.evaluation.score import score
from wasp_pose.formats.read import read_dataset
from wasp_pose.runtime.duplicates import suppress_duplicates


def score_file(data, records, tmp_path):
    path, split = write_json(tmp_path / "poses.json", records), data.reported_split
    return score(data, split, read_predictions(path, data, split))


def record(image_id, keypoints, **more):
    triplets = np.column_stack([keypoints, np.ones(len(keypoints))])
    return {"image_id": image_id, "keypoints": triplets.ravel().tolist(), "score": 1.0, **more}


def test_pck_by_hand(tmp_path):
    """A torso of 50 pixels allows 10. One joint is unlabelled, and one person is not predicted."""
    truth, visibility = np.zeros((2, 14, 2)), np.full((2, 14), 2)
    truth[:, 9], visibility[0, 13] = (30, 40), 0
    guess = truth[0].copy()
    guess[[0, 1, 13], 0] += 9.9, 10.1, 500
    result = score_file(labelled(LSP, "pck", truth, visibility), [record(0, guess)], tmp_path)
    assert result.metrics == {"pck": pytest.approx(100 * 12 / 27)}
    assert (result.per_joint["right_ankle"], result.per_joint["right_knee"]) == (50, 0)
    assert "1 people have no prediction" in result.protocol


def test_penn_actions_pck_uses_the_box(tmp_path):
    truth = np.zeros((1, 13, 2))
    truth[0, 2] = 0, 50
    result = score_file(
        labelled(PENN_ACTION, "pck_box", truth, scales=100),
        [record(0, truth[0] + [19, 0])],
        tmp_path,
    )
    assert result.metrics == {"pck": 100, "pck_torso": 0}


def test_people_in_one_image_are_matched_in_any_order(tmp_path):
    truth = np.random.default_rng(0).uniform(0, 50, (3, 14, 2)) + 100 * np.arange(3)[:, None, None]
    data = labelled(LSP, "pck", truth, images=[0, 0, 0])
    assert (
        score_file(data, [record(0, truth[n]) for n in (2, 0, 1)], tmp_path).metrics["pck"] == 100
    )


def test_pckh_reproduces_a_published_result(tmp_path):
    root = real_data("mpii_scoring")
    truth, guesses = (
        loadmat(root / "gt_valid.mat"),
        loadmat(root / "hourglass_2stack_preds.mat")["preds"],
    )
    with h5py.File(root / "valid.h5") as file:
        names = [name.decode() for name in file["imgname"]]
    instances = zip(
        names, truth["pos_gt_src"].transpose(2, 0, 1), 1 - truth["jnt_missing"].T, strict=True
    )
    labels = [
        {
            "image": name,
            "joints": joints.tolist(),
            "joints_vis": seen.tolist(),
            "center": [1, 1],
            "scale": 1,
        }
        for name, joints, seen in instances
    ]
    write_json(tmp_path / "annot" / "valid.json", labels)
    (tmp_path / "annot" / "gt_valid.mat").symlink_to(root / "gt_valid.mat")
    records = [
        record(int(name[:-4]), joints - 1) for name, joints in zip(names, guesses, strict=True)
    ]

    result = score_file(read_dataset(tmp_path), records, tmp_path)

    published = {"head_top": 95.80, "shoulder": 94.57, "elbow": 88.12, "wrist": 83.31, "hip": 86.24,
                 "knee": 80.88, "ankle": 77.44}  # fmt: skip
    for part, expected in published.items():
        sides = [value for name, value in result.per_joint.items() if name.endswith(part)]
        assert np.mean(sides) == pytest.approx(expected, abs=0.01)
    assert result.metrics["pckh"] == pytest.approx(87.30, abs=0.01)
    assert result.instances == 2958
    assert "not comparable" not in result.protocol


def test_ap_is_pycocotools_on_the_original_file(tmp_path):
    root, rng = real_data("coco"), np.random.default_rng(0)
    truth = COCO(root / "annotations" / "person_keypoints_val2017.json")
    records = []
    for person in list(truth.anns.values()) * 2:
        noise = rng.normal(0, 0.05 * person["area"] ** 0.5, (17, 2))
        joints = np.reshape(person["keypoints"], (17, 3))[:, :2] + noise
        records.append(record(person["image_id"], joints, score=rng.random(), category_id=1))
    ours = score_file(read_dataset(root), records, tmp_path)
    theirs = COCOeval(truth, truth.loadRes(str(tmp_path / "poses.json")), "keypoints")
    for step in (theirs.evaluate, theirs.accumulate, theirs.summarize):
        step()
    assert 10 < ours.metrics["ap"] < 90
    assert list(ours.metrics.values()) == pytest.approx(100 * theirs.stats, abs=1e-6)


@pytest.mark.parametrize("rename", [lambda n: n - 101, lambda n: f"frame/{n}"])
def test_truth_scores_100_whatever_its_ids_and_nothing_scores_0(tmp_path, rename):
    contents = layouts.coco(tmp_path)["val2017"]
    for image, person in zip(contents["images"], contents["annotations"], strict=True):
        image["id"] = person["image_id"] = person["id"] = rename(image["id"])
    write_json(tmp_path / "annotations" / "person_keypoints_val2017.json", contents)
    data = read_dataset(tmp_path)
    records = [person | {"score": 1} for person in contents["annotations"]]
    assert score_file(data, records, tmp_path).metrics["ap"] == pytest.approx(100)
    assert score_file(data, [], tmp_path).metrics["ap"] == 0


def test_nms_keeps_the_best_of_near_duplicates_within_an_image():
    person = np.random.default_rng(0).uniform(0, 100, (14, 2))
    poses = poses_at(LSP, [person, person + 1, person + 30, person], scores=[0.5, 0.9, 0.4, 0.1])
    assert suppress_duplicates(poses, np.array([0, 0, 0, 1]), np.full(4, 1e4)).tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([record(77, np.zeros((14, 2)))], "1 unknown image ids"),
        ([record(0, np.zeros((17, 2)))], "entry 1 needs 42 finite"),
        ([record(0, np.full((14, 2), np.nan))], "entry 1 needs 42 finite"),
        ({"annotations": []}, "must be a list"),
    ],
)
def test_bad_prediction_files_are_refused(tmp_path, records, message):
    with pytest.raises(UserError, match=message):
        score_file(labelled(LSP, "pck", np.ones((1, 14, 2))), records, tmp_path)


def test_mpjpe_by_hand(synthetic, tmp_path):
    """One of 17 joints is 34 mm off. Where the pelvis is does not matter."""
    data = read_dataset(synthetic("figures3d"))
    instances = data.instances[data.rows("test")]
    guesses = instances.joints_3d + 500
    guesses[:, 13, 2] += 34
    ids = data.images.ids[instances.images]
    records = [
        record(n, k, keypoints_3d=g.tolist())
        for n, k, g in zip(ids, instances.keypoints, guesses, strict=True)
    ]
    result = score_file(data, json.loads(json.dumps(records)), tmp_path)
    assert result.metrics["mpjpe"] == pytest.approx(2, abs=1e-3)
    assert result.per_joint["left_wrist"] == pytest.approx(34, abs=1e-2)


def test_back_projection_does_not_suffer_from_a_wrong_body_size(synthetic):
    data = read_dataset(synthetic("figures3d"))
    rows = data.rows("test")
    instances = data.instances[rows]
    depths = bones.pixel_depths(instances.keypoints, instances.joints_3d, HUMAN36M)
    lifted = bones.lift(instances.keypoints, depths, HUMAN36M, length_mm=6000)
    assert bones.skeleton_lengths(lifted, HUMAN36M) == pytest.approx(6000)
    poses = poses_at(HUMAN36M, instances.keypoints, joints_3d=lifted)
    metrics = score(data, "test", Predictions(poses, instances.images, rows)).metrics
    assert metrics["mpjpe_backprojected"] < 10 < 100 < metrics["mpjpe"]


def test_procrustes_undoes_any_similarity_but_no_reflection():
    rng = np.random.default_rng(0)
    joints = rng.normal(0, 300, (20, 17, 3))
    moved = joints @ Rotation.random(20, 0).as_matrix() * rng.uniform(0.5, 2, (20, 1, 1)) + 99
    np.testing.assert_allclose(procrustes(moved, joints), joints, atol=1e-6)
    assert np.linalg.norm(procrustes(joints * [-1, 1, 1], joints) - joints, axis=-1).mean() > 200
