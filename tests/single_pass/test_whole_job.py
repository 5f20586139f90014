"""A single-pass model that has really learnt, through each way in which it is used."""

import json
from dataclasses import replace
from itertools import chain
from types import SimpleNamespace

import cv2
import mlflow
import numpy as np
import pandas as pd
import pytest

import wasp_pose
from support import exports, labelled
from support.layouts import write_video
from wasp_pose.evaluation.whole_pictures import find_in
from wasp_pose.media.video import Frame
from wasp_pose.networks.engine import TorchEngine
from wasp_pose.prediction import cached_export
from wasp_pose.prediction.loading import open_model
from wasp_pose.registry.versions import register
from wasp_pose.runtime.engines import OnnxEngine, OpenVinoEngine

JOINTS, LENGTH = ["head", "waist", "tail"], 28
NAME = "unipose-single-pass-mobilenet"
SETTINGS = {
    "augment": {"rotation": 180, "scale": 0.1},
    "init": "random",
    "model": {"subject_size": 32, "input_size": [64, 64], "wasp_width": 32},
    "train": {
        "epochs": 2, "samples_per_epoch": 1200, "batch_size": 8, "lr": 0.004, "peak_weight": 10,
        "optimiser": "muon",
    },
}  # fmt: skip


def tadpoles(places, angles, size=(128, 192)):
    """A picture, and the (N, 3, 2) joints of those in it."""
    image = np.random.default_rng(len(places)).integers(60, 100, (*size, 3), np.uint8)
    along = np.stack([np.cos(angles), np.sin(angles)], axis=-1)[:, None] * [[1], [0], [-1]]
    joints = (np.reshape(places, (-1, 1, 2)) + along * LENGTH / 2).round()
    for head, waist, tail in joints.astype(int):
        cv2.line(image, head, tail, (200, 200, 200), 3)
        for point, colour in ((head, (0, 0, 255)), (waist, (0, 255, 0)), (tail, (255, 0, 0))):
            cv2.circle(image, point, 4, colour, -1)
    return image, joints


def scene(seed, size=(128, 192)):
    """Up to one subject in each square of 64 pixels. Every sixth scene is empty."""
    rng = np.random.default_rng(seed)
    squares = np.argwhere(rng.random((size[1] // 64, size[0] // 64)) < 0.6 * bool(seed % 6))
    places = 64 * squares + rng.uniform(20, 44, squares.shape)
    return tadpoles(places, rng.uniform(0, 7, len(places)), size)


def assert_found(poses, joints, within=3):
    assert len(poses) == len(joints)
    gaps = np.linalg.norm(poses.keypoints[None] - joints[:, None], axis=-1).mean(axis=-1)
    assert gaps.min(axis=1).max() < within


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, items = tmp_path_factory.mktemp("tadpoles"), []
    for seed, split in enumerate(["train"] * 30 + ["val"] * 6 + ["test"] * 6):
        image, joints = scene(seed)
        cv2.imwrite(str(path := folder / f"{seed}.png"), image[..., ::-1])
        triplets = np.pad(joints, ((0, 0), (0, 0), (0, 1)), constant_values=2)
        items.append(exports.Labelled(path, split, triplets))
    exports.roboflow(folder / "labels", items, JOINTS)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        wasp_pose.train(folder / "labels", folder / "model", model=NAME, settings=SETTINGS)
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return wasp_pose.load(folder / "model", "fp32")


def test_it_finds_every_subject_and_nobody_in_an_empty_picture(model):
    assert model.card.model.is_single_pass and 0.1 <= model.card.min_score < 0.6
    image, joints = scene(101)
    poses = model.predict(image)
    assert_found(poses, joints)
    assert (np.diff(poses.scores) <= 0).all() and (poses.boxes[:, 2:].max(axis=1) > 15).all()
    assert len(model.predict(scene(102)[0])) == 0


def test_a_larger_picture_may_show_more_subjects_or_finer_pixels(model):
    image, joints = scene(103, size=(512, 768))
    assert len(joints) > 40
    assert_found(model.predict(image), joints)
    image, joints = scene(101)
    assert_found(model.predict(cv2.resize(image, None, fx=4, fy=4)), 4 * joints + 1.5, within=12)


def test_tiles_give_each_subject_once(model, monkeypatch):
    monkeypatch.setattr("wasp_pose.runtime.finders.TILE", 96)
    image, joints = scene(103, size=(256, 448))
    assert_found(model.predict(image), joints)


def test_the_stored_validation_score_is_that_of_the_saved_model(folder):
    stored = json.loads((folder / "model/run.json").read_text())["validation"]["metrics"]
    again = wasp_pose.evaluate(folder / "labels", model=folder / "model", split="val").metrics
    assert again == pytest.approx(stored, abs=0.5)


def test_boxes_and_a_detector_function_choose_the_subjects(model, folder):
    image, joints = scene(101)
    boxes = [[*(joints[1, 1] - 16), 32, 32]]
    assert_found(model.predict(image, boxes), joints[1:2])
    with_detector = wasp_pose.load(folder / "model", detector=lambda picture: boxes)
    assert_found(with_detector.predict(image), joints[1:2])


def test_a_box_need_not_have_the_subjects_centre_in_its_middle(model):
    image, joints = tadpoles([(90, 60)], np.array([0.4]))
    for shift in (-10, 10):
        poses = model.predict(image, [[74 + shift, 44, 32, 32]])
        assert_found(poses, joints)
        assert (poses.keypoint_scores > 0.3).all()


def test_evaluate_scores_the_whole_job(folder, tmp_path):
    metrics = wasp_pose.evaluate(folder / "labels", model=folder / "model", report="r.html").metrics
    assert (metrics["missed"], metrics["invented"]) == (0, 0) and metrics["error_px"] < 2
    assert "missed" in (tmp_path / "r.html").read_text("utf-8").lower()

    wasp_pose.predict(folder / "model", folder / "labels/test", out="poses.json")
    poses = json.loads((tmp_path / "poses.json").read_text())
    poses[0] |= {"file_name": "36.png", "image_id": 0}  # moved to the empty picture
    (tmp_path / "poses.json").write_text(json.dumps(poses))
    metrics = wasp_pose.evaluate(folder / "labels", predictions="poses.json").metrics
    assert (metrics["missed"], metrics["invented"]) == (1, 1)


def test_subjects_that_pass_each_other_keep_their_ids(folder, tmp_path):
    walks = [[(30 + 6 * n, 50), (160 - 6 * n, 72)] for n in range(22)]
    write_video(tmp_path / "clip.mp4", [tadpoles(at, np.array([0, np.pi]))[0] for at in walks])
    wasp_pose.predict(folder / "model", "clip.mp4", out="poses.json", subjects=2)
    records = json.loads((tmp_path / "poses.json").read_text())
    assert len(records) == 2 * len(walks)
    assert len({(r["track_id"], r["keypoints"][4] < 61) for r in records}) == 2


def followed(model, monkeypatch, walks, **options):
    """Each frame's poses and true joints, and the frames that were searched whole."""
    scenes = [tadpoles(at, np.zeros(len(at)), (256, 448)) for at in walks]
    search, searched, found = model.estimator.search, [], []

    def record(*arguments):
        searched.append(len(found))
        return search(*arguments)

    monkeypatch.setattr(model.estimator, "search", record)
    for poses in model.track((image for image, _ in scenes), smooth=False, fps=8, **options):
        found.append(poses)
    return found, [joints for _, joints in scenes], searched


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, [0, 4, 8]), ({"detect_every": 5}, [0, 5]), ({"subjects": 2}, [0])],
)
def test_most_frames_are_searched_only_around_the_subjects(model, monkeypatch, options, expected):
    walks = [[(16 + 7 * n, 16), (100 - 7 * n, 38)] for n in range(10)]  # their windows overlap
    found, joints, searched = followed(model, monkeypatch, walks, **options)
    assert searched == expected
    for poses, truth in zip(found, joints, strict=True):
        assert_found(poses, truth)
    assert {each for poses in found for each in poses.track_ids} == {0, 1}


@pytest.mark.parametrize(("options", "first"), [({}, 4), ({"subjects": 2}, 2)])
def test_a_newcomer_waits_half_a_second_unless_it_is_expected(model, monkeypatch, options, first):
    walks = [[(50, 50), (300, 200)][: 1 + (n >= 2)] for n in range(6)]
    found, _, _ = followed(model, monkeypatch, walks, **options)
    assert [len(poses) for poses in found] == [1] * first + [2] * (6 - first)


def test_a_subject_that_jumps_or_hides_is_looked_for_at_once(model, monkeypatch):
    others = [[(300, 200)], [(300, 200)], [(300, 60)], [], [(150, 200)]]
    walks = [[(50, 50), *other] for other in others]
    found, joints, _ = followed(model, monkeypatch, walks, detect_every=100)
    for poses, truth in zip(found, joints, strict=True):
        assert_found(poses, truth)


def test_evaluation_follows_neighbouring_frames_as_predict_does(model, tmp_path):
    scenes = [tadpoles([(50 + 5 * n, 50)], np.zeros(1), (256, 448)) for n in range(6)]
    write_video(tmp_path / "clip.mp4", [image for image, _ in scenes])
    data = labelled(model.skeleton, "oks", np.concatenate([joints for _, joints in scenes]))
    frames = replace(data.images, files=np.full(6, "clip.mp4", object), frames=np.arange(6))
    data = replace(data, root=tmp_path, images=frames)
    parts = [[*find_in(model.estimator, data, np.arange(6), part, 2)] for part in range(2)]
    for ours, theirs in zip(chain(*parts), model.track("clip.mp4", smooth=False), strict=True):
        np.testing.assert_array_equal(ours.keypoints, theirs.keypoints)


@pytest.mark.parametrize("int8", [False, True])
def test_an_export_takes_pictures_of_any_size(folder, exported, int8):
    out = (
        wasp_pose.export(folder / "model", out="out", int8=folder / "labels") if int8 else exported
    )
    for image, joints in (scene(101), scene(103, size=(256, 448))):
        assert_found(wasp_pose.load(out).predict(image), joints)


@pytest.fixture(scope="module")
def exported(folder):
    return wasp_pose.export(folder / "model", out=folder / "onnx")


@pytest.mark.parametrize("engine", [None, OnnxEngine, OpenVinoEngine])
def test_pictures_side_by_side_give_what_they_give_in_turn(folder, exported, monkeypatch, engine):
    monkeypatch.setenv("_WASP_POSE_CORES", "3")
    monkeypatch.setattr("wasp_pose.runtime.engines.FIXED_GRAPHS", 2)
    model = open_model(folder / "model", "fp32", engine=engine and engine(exported, "fp32"))
    # Crowds are searched whole and in advance, and then a lone subject in a window.
    images = [scene(seed, (256, 448))[0] for seed in (1, 2, 3, 4, 5, 7, 8)]
    images += [tadpoles([(50 + n, 50)], np.zeros(1), (256, 448))[0] for n in range(12)]
    frames = [Frame(n, n / 4, image) for n, image in enumerate(images)]
    tracked = ([p for _, p in model.follow(frames, None, True, None, live)] for live in (0, 1))
    for ahead, in_turn in (tracked, (model.predict_many(images), map(model.predict, images))):
        for ours, theirs in zip(ahead, in_turn, strict=True):
            np.testing.assert_allclose(ours.keypoints, theirs.keypoints, atol=0.01)
            np.testing.assert_array_equal(ours.track_ids, theirs.track_ids)


def test_a_turned_second_look_keeps_each_joint_with_its_subject(model):
    assert model.card.knows_any_turn
    image, joints = tadpoles([(60, 50), (66, 64), (140, 70)], np.array([0, 0, 2.0]))
    first = model.predict(image)
    assert_found(model.estimator.look_again(image, first), joints, within=2)


def test_a_much_used_model_runs_from_an_export_in_the_cache(folder, model, tmp_path, monkeypatch):
    monkeypatch.setenv("WASP_POSE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cached_export, "sys", SimpleNamespace(modules={}))  # as in a new process
    monkeypatch.setattr("shutil.which", lambda name: None)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    loaded = [wasp_pose.load(folder / "model") for _ in range(4)]
    engines = [type(each.estimator.engine) for each in loaded]
    assert engines == [TorchEngine, TorchEngine, OpenVinoEngine, OpenVinoEngine]
    assert_found(loaded[-1].predict(scene(101)[0]), scene(101)[1])
    short_job = cached_export.open_fastest(folder / "model", images=1)
    assert isinstance(short_job.estimator.engine, OnnxEngine)
    ours, theirs = (each.predict(scene(101)[0]) for each in (short_job, model))
    np.testing.assert_allclose(ours.keypoints, theirs.keypoints, atol=0.01)

    (graph,) = tmp_path.glob("cache/*/model.onnx")
    graph.write_bytes(b"damaged")
    assert isinstance(wasp_pose.load(folder / "model").estimator.engine, TorchEngine)


def test_a_registered_version_is_served_without_boxes(folder, tmp_path):
    register(folder / "model", "pose")
    (served,) = (file.parent for file in tmp_path.glob("mlruns/**/MLmodel"))
    request = pd.DataFrame({"image": [(folder / f"{n}.png").read_bytes() for n in (37, 36)]})
    found, nobody = mlflow.pyfunc.load_model(served).predict(request)["poses"]
    assert len(found) == len(scene(37)[1]) > 0 and nobody == []
