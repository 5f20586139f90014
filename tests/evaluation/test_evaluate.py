import json

import numpy as np
import pytest
from scipy.io import loadmat

import wasp_pose
from support import layouts, tiny_settings, write_json
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.data import PrepareSettings
from wasp_pose.data.prepare import prepare
from wasp_pose.data.shards import Prepared
from wasp_pose.evaluation.evaluate import evaluate_model
from wasp_pose.evaluation.predictions_file import read_predictions
from wasp_pose.evaluation.score import score
from wasp_pose.formats.read import read_dataset
from wasp_pose.tasks.build import save_model
from wasp_pose.training.job import plan_job


def untrained_for(tmp_path, *folders):
    for folder in folders:
        prepare(read_dataset(folder), tmp_path / f"{folder.name}-prepared", PrepareSettings())
    job = plan_job(tiny_settings(), [Prepared(tmp_path / f"{f.name}-prepared") for f in folders])
    save_model(tmp_path / "model", job.card, job.weights)
    return wasp_pose.load(tmp_path / "model").estimator


def test_a_saved_predictions_file_scores_as_the_model_did(saved, synthetic, tmp_path):
    for name, kind in [("omnipose-w18", "scenes"), ("unipose3d-resnet18", "figures3d")]:
        data, out = read_dataset(synthetic(kind)), tmp_path / "poses.json"
        result = evaluate_model(wasp_pose.load(saved(name)).estimator, data, out=out)
        again = score(data, "test", read_predictions(out, data, "test"))
        assert again.metrics == pytest.approx(result.metrics, abs=0.02)


def test_detected_boxes_are_labelled_and_checked(tmp_path):
    layouts.coco(root := tmp_path / "coco")
    estimator, data = untrained_for(tmp_path, root), read_dataset(root)

    def with_boxes(*image_ids):
        boxes = [
            {"image_id": n, "bbox": [5, 5, 50, 50], "score": 0.9, "category_id": 1}
            for n in image_ids
        ]
        return evaluate_model(estimator, data, boxes=write_json(tmp_path / "boxes.json", boxes))

    assert "true boxes" in evaluate_model(estimator, data).protocol
    assert "detected boxes" in with_boxes(102, 101, 101).protocol
    assert with_boxes().metrics["ap"] == 0
    with pytest.raises(UserError, match="2 unknown image ids"):
        with_boxes(1, 2, 2, 101)


def test_a_coco_test_dev_submission_has_official_ids(tmp_path):
    layouts.coco(root := tmp_path / "coco")
    boxes = [{"image_id": n, "bbox": [5, 5, 50, 50], "score": 0.9} for n in (205, 201, 201)]
    arguments = untrained_for(tmp_path, root), read_dataset(root), "test-dev"
    assert (
        evaluate_model(*arguments, write_json(tmp_path / "b.json", boxes), tmp_path / "s.json")
        is None
    )
    submission = json.loads((tmp_path / "s.json").read_text())
    assert [(r["image_id"], r["category_id"], len(r["keypoints"])) for r in submission] == [
        (201, 1, 51),
        (205, 1, 51),
    ]


def test_an_mpii_submission_mirrors_the_official_list(tmp_path):
    layouts.mpii(root := tmp_path / "mpii")
    arguments = untrained_for(tmp_path, root), read_dataset(root), "test"
    evaluate_model(*arguments, out=tmp_path / "pred.mat")
    evaluate_model(*arguments, out=tmp_path / "pred.json")
    pred = loadmat(tmp_path / "pred.mat", squeeze_me=True, struct_as_record=False)["pred"]
    assert [entry.image.name for entry in pred] == ["000000011.jpg", "000000012.jpg"]
    assert pred[0].annorect[0].annopoints.size == 0
    points = [(p.id, p.x, p.y) for p in pred[0].annorect[1].annopoints.point]
    ours = np.reshape(json.loads((tmp_path / "pred.json").read_text())[0]["keypoints"], (16, 3))
    np.testing.assert_allclose(points, np.column_stack([range(16), ours[:, :2] + 1]), atol=1e-3)


def test_training_data_is_not_scored_by_accident(tmp_path):
    layouts.penn_action(tmp_path / "penn")
    layouts.lspet(tmp_path / "lspet")
    layouts.mpii(tmp_path / "mpii")
    estimator, data = (
        untrained_for(tmp_path, tmp_path / "mpii", tmp_path / "lspet"),
        read_dataset(tmp_path / "lspet"),
    )
    with pytest.raises(UserError, match="was trained on the test split"):
        evaluate_model(estimator, data)
    assert "TRAINED ON" in evaluate_model(estimator, data, "test").protocol
    with pytest.raises(UserError, match=r"does not predict these joints .*: head\."):
        evaluate_model(estimator, read_dataset(tmp_path / "penn"))


def test_a_clip_scores_alike_in_any_batches_and_frame_by_frame(saved, synthetic, tmp_path):
    model, data = (
        wasp_pose.load(saved("unipose-lstm-resnet18"), "fp32"),
        read_dataset(synthetic("clips")),
    )
    model.estimator.engine.network.lstm.readout.weight *= 30  # so that memory shows
    clip = [data.root / file for file in data.images.files[data.image_rows("test")][6:12]]
    tracked = [poses.keypoint_scores[0] for poses in model.track(clip)]
    assert not np.allclose(tracked[-1], model.predict(clip[-1]).keypoint_scores[0], atol=1e-3)
    for model.estimator.batch_size in (4, 64):
        evaluate_model(model.estimator, data, out=tmp_path / "poses.json")
        records = json.loads((tmp_path / "poses.json").read_text())[6:12]
        np.testing.assert_allclose([r["keypoints"][2::3] for r in records], tracked, atol=1e-3)
