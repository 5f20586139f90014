import copy
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import wasp_pose
from support import run, wasp, write_json
from wasp_pose.formats.read import read_dataset
from wasp_pose.media.images import image_ids
from wasp_pose.prediction.inputs import find_inputs


@pytest.fixture(scope="module")
def model(learnt):
    return wasp_pose.load(learnt / "model")


@pytest.fixture
def photo(learnt):
    return sorted((learnt / "original" / "test").iterdir())[0]


def test_evaluate_on_prepared_data_agrees_with_our_own_score_of_predict(learnt, tmp_path):
    wasp(
        "predict", learnt / "model", learnt / "original" / "test", "--out", tmp_path / "poses.json"
    )
    evaluated = json.loads(
        wasp("evaluate", learnt / "prepared", "--model", learnt / "model", "--json").stdout
    )
    from_file = wasp(
        "evaluate", learnt / "original", "--predictions", tmp_path / "poses.json", "--json"
    )

    truth, hits = read_dataset(learnt / "original").instances, []
    for record in json.loads((tmp_path / "poses.json").read_text()):
        joints, labelled = (
            truth.keypoints[record["image_id"] - 1],
            truth.labelled[record["image_id"] - 1],
        )
        errors = np.linalg.norm(np.reshape(record["keypoints"], (14, 3))[:, :2] - joints, axis=1)
        hits += list((errors <= 0.2 * np.linalg.norm(joints[2] - joints[9]))[labelled])
    assert evaluated["instances"] == 150
    assert evaluated["metrics"]["pck"] == pytest.approx(100 * np.mean(hits), abs=0.3)
    assert json.loads(from_file.stdout)["metrics"]["pck"] == pytest.approx(
        100 * np.mean(hits), abs=1e-3
    )


def test_poses_are_in_the_original_images_pixels(model, photo):
    image = Image.open(photo)
    alone = model.predict(photo)
    canvas = Image.new("RGB", (1200, 900))
    canvas.paste(image.resize((384, 384)), (500, 300))
    placed = model.predict(np.asarray(canvas), boxes=[[538.4, 338.4, 307.2, 307.2]])
    assert np.median(np.abs((placed.keypoints - [501.5, 301.5]) / 4 - alone.keypoints)) < 0.7


def test_unipose_reports_the_persons_own_box(model, learnt):
    data = read_dataset(learnt / "original")
    rows = data.rows("test")[:30]
    boxes = np.vstack([model.predict(data.root / data.images.files[row]).boxes for row in rows])
    truth = data.instances.keypoints[rows]
    assert np.median(np.abs(boxes - np.hstack([truth.min(1), np.ptp(truth, axis=1)]))) < 5


def test_no_boxes_means_no_poses(model, photo):
    poses = model.predict(photo, boxes=[])
    assert (len(poses), poses.keypoints.shape, poses.as_coco()) == (0, (0, 14, 2), [])


@pytest.mark.parametrize("boxes", [[[1, 2, 3]], [[0, 0, -5, 5]], [[0, 0, np.nan, 5]]])
def test_bad_boxes_are_refused(model, photo, boxes):
    with pytest.raises(wasp_pose.UserError, match="left, top, width and height"):
        model.predict(photo, boxes=boxes)


def test_3d_joints_are_millimetres_from_the_pelvis(saved, photo):
    poses = wasp_pose.load(saved("unipose3d-resnet18")).predict(photo)
    assert poses.joints_3d.shape == (1, 17, 3)
    assert poses.joints_3d[0, 0].tolist() == [0, 0, 0]
    assert 100 < np.abs(poses.joints_3d).max() < 4000


def test_a_boxes_file_decides_who_is_in_each_image(learnt, photo, tmp_path):
    for name in ("im1.jpg", "im2.jpg"):
        shutil.copy(photo, tmp_path / name)
    boxes = [{"image_id": n, "bbox": [5, 5, side, side]} for n, side in ((2, 80), (2, 20), (9, 80))]
    wasp_pose.predict(
        learnt / "model", tmp_path, boxes=write_json(tmp_path / "b.json", boxes), out="p.json"
    )
    records = json.loads((tmp_path / "p.json").read_text())
    assert [(r["image_id"], r["file_name"]) for r in records] == [(2, "im2.jpg")] * 2
    with pytest.raises(wasp_pose.UserError, match="1 unknown image ids"):
        find_inputs([tmp_path], write_json(tmp_path / "b.json", boxes[2:]))


def test_boxes_for_a_namesake_in_another_folder_are_not_taken(tmp_path):
    (tmp_path / "0001").mkdir()
    (tmp_path / "0001" / "1.jpg").touch()
    names = ["0001/1.jpg", "0002/1.jpg", "cat1.jpg"]
    boxes = [
        {"image_id": 1, "file_name": name, "bbox": [n, 0, 9, 9]} for n, name in enumerate(names)
    ]
    (found,) = find_inputs([tmp_path / "0001"], write_json(tmp_path / "b.json", boxes))
    assert found.boxes.tolist() == [[0, 0, 9, 9, 1]]


def test_a_broken_file_is_reported_and_the_others_finish(learnt, photo, tmp_path):
    (tmp_path / "in" / "más").mkdir(parents=True)
    for name in ("a b.JPG", "más/a b.JPG", "._a.jpg"):
        shutil.copy(photo, tmp_path / "in" / name)
    (tmp_path / "in" / "cut.jpg").write_bytes(photo.read_bytes()[:900])
    done = wasp("predict", learnt / "model", "in", "--draw", "drawn", succeeds=False)
    assert "cut.jpg" in done.stderr
    assert "Traceback" not in done.stderr
    assert [record["image_id"] for record in json.loads(done.stdout)] == ["a b.JPG", "más/a b.JPG"]
    drawn = np.asarray(Image.open(tmp_path / "drawn" / "más" / "a b.JPG")).astype(int)
    assert (np.abs(drawn - np.asarray(Image.open(photo))).max(axis=-1) > 60).sum() > 100


def test_drawing_never_overwrites_the_originals(learnt, photo, tmp_path):
    shutil.copy(photo, tmp_path / "a.jpg")
    with pytest.raises(wasp_pose.UserError, match="overwrite the originals"):
        wasp_pose.predict(learnt / "model", tmp_path, draw=tmp_path)
    for _ in range(2):  # nor are the first run's drawings the second's input
        wasp_pose.predict(learnt / "model", tmp_path, draw="drawn", out="p.json")
    assert [path.name for path in (tmp_path / "drawn").rglob("*.jpg")] == ["a.jpg"]
    shutil.copy(photo, tmp_path / "drawn" / "a.jpg")
    with pytest.raises(wasp_pose.UserError, match="overwrite the originals"):
        wasp_pose.predict(learnt / "model", tmp_path, draw="drawn")


def test_many_images_give_what_each_gives_alone(learnt, photo):
    model, paths = wasp_pose.load(learnt / "model", "fp32"), sorted(photo.parent.iterdir())[:70]
    boxes = [[[0, 0, 90, 90]] * (n % 3) for n in range(70)]
    for poses, *given in zip(model.predict_many(paths, boxes), paths, boxes, strict=True):
        np.testing.assert_allclose(poses.keypoints, model.predict(*given).keypoints, atol=0.01)


@pytest.mark.parametrize(
    ("names", "ids"),
    [
        (["im1001.jpg", "x/000785.jpg"], [1001, 785]),
        (["a/1.jpg", "b/1.jpg"], None),
        (["1.jpg", "me.jpg"], None),
    ],
)
def test_image_ids_are_numbers_where_those_are_unique(names, ids):
    assert image_ids(names) == (ids or names)


def test_a_local_model_needs_neither_ray_nor_mlflow_and_help_needs_no_torch(learnt, photo):
    program = f"""
import sys, wasp_pose.cli
assert not {{"torch", "numpy"}} & set(sys.modules)
assert len(wasp_pose.load({str(learnt / "model")!r}).predict({str(photo)!r})) == 1
assert not {{"ray", "mlflow", "dvc"}} & set(sys.modules)
"""
    run(sys.executable, "-c", program)


def test_a_model_answers_while_another_thread_loads_copies(saved):
    model, image = wasp_pose.load(saved()), np.zeros((64, 64, 3), np.uint8)
    expected = model.predict(image).as_coco()
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(lambda: [copy.deepcopy(model) for _ in range(3)])
        while not loading.done():
            assert model.predict(image).as_coco() == expected
    assert [each.predict(image).as_coco() for each in loading.result()] == [expected] * 3
