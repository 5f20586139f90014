"""A score on a user's own data foretells what `predict` gives."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import wasp_pose
from support import exports, labelled, poses_at, tiny_settings, write_json
from wasp_pose.core.settings.data import PrepareSettings
from wasp_pose.core.skeleton import COCO, Skeleton
from wasp_pose.data.prepare import prepare
from wasp_pose.data.shards import Prepared
from wasp_pose.evaluation.compare import score_together
from wasp_pose.evaluation.gate import NotComparable
from wasp_pose.evaluation.learnt import Learnt, learnt_images
from wasp_pose.evaluation.result import Predictions
from wasp_pose.evaluation.score import score
from wasp_pose.formats.read import read_dataset
from wasp_pose.runtime.card import ModelCard, TrainingData
from wasp_pose.training.finish import write_model
from wasp_pose.training.job import plan_job
from wasp_pose.training.loop import Trainer


def trained(export, init=None, **changes):
    """The folder of a model of this export, and the prepared data."""
    prepare(read_dataset(export), export.with_suffix(".prepared"), PrepareSettings())
    data = Prepared(export.with_suffix(".prepared"))
    job = plan_job(tiny_settings(train__epochs=1, **changes), [data], init)
    write_model(export.with_suffix(".model"), job, Trainer(job, [data]).run(), data, {})
    return export.with_suffix(".model"), data


def mice(tmp_path, lone, pairs=0):
    """The last pair is a validation picture, and the others are training pictures."""
    items = exports.mice(tmp_path / "pictures", lone + pairs)
    for item in items[max(pairs - 1, 0) :]:
        item.triplets = item.triplets[:1]
    if pairs:
        items[-3].triplets = items[0].triplets[::-1]
    return items


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize("subjects", [1, 2])
def test_prepared_data_scores_exactly_as_its_original_files(tmp_path, suffix, subjects):
    items, rng = exports.mice(tmp_path / "pictures", subjects=subjects), np.random.default_rng(0)
    for item in items:
        item.path, item.triplets = item.path.with_suffix(suffix), item.triplets * [4, 4, 1]
        Image.fromarray(rng.integers(0, 256, (256, 320, 3), np.uint8)).save(item.path)
    model, prepared = trained(root := exports.cvat(tmp_path / "export", items))
    ours, originals = (wasp_pose.evaluate(data, model=model) for data in (prepared.folder, root))
    assert ours.as_record() == originals.as_record()


def test_a_whole_image_model_is_validated_and_scored_as_it_predicts(tmp_path):
    root = exports.cvat(tmp_path / "export", mice(tmp_path, lone=28, pairs=2))
    model, _ = trained(root, model__name="omnipose-w18", train__precision="auto")
    assert ModelCard.read(model).model.detect is None

    wasp_pose.predict(model, root / "images/Validation", out="poses.json")
    predicted = wasp_pose.evaluate(root, predictions="poses.json", split="val")
    validated = json.loads((model / "run.json").read_text())["validation"]
    assert validated["instances"] == 3 and "the whole image as the box" in validated["protocol"]
    assert validated["metrics"] == pytest.approx(predicted.metrics, abs=0.01)


def test_a_model_that_needs_boxes_does_not_replace_one_that_needs_none(tmp_path):
    champion, _ = trained(exports.cvat(tmp_path / "before", mice(tmp_path, lone=12)))
    after = exports.cvat(tmp_path / "after", mice(tmp_path, lone=12, pairs=4))
    candidate, prepared = trained(after, model__detect=None)
    assert ModelCard.read(candidate).model.detect == "mouse"
    with pytest.raises(NotComparable, match="version 2 was trained on crops"):
        score_together({"version 2": candidate, "version 1": champion}, prepared.annotations)
    whole, crops = score_together({"a": champion, "b": candidate}, prepared.annotations)
    assert whole.protocol == crops.protocol and "no boxes given" in whole.protocol
    assert "error_px" in whole.metrics and crops.metrics["recall"] == 0


def test_no_score_includes_a_picture_that_a_model_learnt_from(tmp_path):
    items = mice(tmp_path, lone=12)
    champion, _ = trained(exports.cvat(tmp_path / "before", items))
    renamed, recompressed, corrected = items[:3]
    renamed.path = shutil.copy(renamed.path, tmp_path / "other name.jpg")
    Image.open(recompressed.path).save(recompressed.path, quality=40)
    corrected.triplets[..., :2] += 2
    renamed.split, recompressed.split, corrected.split = "val", "val", "test"
    root = exports.cvat(tmp_path / "after", items)
    candidate, prepared = trained(root)

    for data in (prepared.annotations, read_dataset(root)):
        results = score_together({"new": candidate, "old": champion}, data)
        assert [(r.instances, "without 2 pictures" in r.protocol) for r in results] == [
            (2, True)
        ] * 2
    assert wasp_pose.evaluate(root, model=champion).instances == 2
    assert wasp_pose.evaluate(root, model=candidate).instances == 3

    child, _ = trained(shutil.copytree(root, tmp_path / "tuned"), init=champion)
    assert json.loads((child / "run.json").read_text())["validation"]["instances"] == 2
    assert wasp_pose.evaluate(root, model=child).instances == 2


def test_a_model_of_version_1_is_not_scored_on_what_its_own_split_gave_it(tmp_path):
    """Version 1 held out these numbers of `frame_N.jpg`, and gave the labels this digest."""
    items = exports.mice(tmp_path / "pictures", 40)
    for number, item in enumerate(items):
        item.path = item.path.rename(item.path.with_name(f"frame_{number}.jpg"))
    data = read_dataset(exports.label_studio(tmp_path / "export", items))
    held_out, digest = {9, 2, 4, 25}, "27c972f65006f105"
    source = TrainingData(format="coco", fingerprint="", labels=digest, splits=("train",))
    card = ModelCard(model=tiny_settings().model, skeleton=data.skeleton, data=(source,))
    for split in ("val", "test"):
        expected = set(data.image_rows(split).tolist()) - held_out
        assert set(learnt_images([Learnt(card)], data, split).tolist()) == expected != set()


def test_a_changed_skeleton_is_named(tmp_path):
    champion, _ = trained(exports.cvat(tmp_path / "before", items := mice(tmp_path, lone=12)))
    after = read_dataset(exports.cvat(tmp_path / "after", items, [*exports.MOUSE[:-1], "rump"]))
    with pytest.raises(NotComparable, match="skeleton has changed: version 1 lacks rump"):
        score_together({"version 1": champion}, after)


def test_an_animals_joint_names_do_not_change_its_score(tmp_path):
    items, scores = mice(tmp_path, lone=12), set()
    records = [
        {"file_name": i.path.name, "keypoints": (i.triplets + 3).ravel().tolist(), "score": 1}
        for i in items
    ]
    for number, joints in enumerate(
        [
            list("abcdef"),
            exports.MOUSE,
            ["nose", "left_ear", "right_ear", "left_hip", "right_hip", "x"],
        ]
    ):
        root = exports.cvat(tmp_path / str(number), items, joints)
        result = wasp_pose.evaluate(root, predictions=write_json(tmp_path / "p.json", records))
        scores.add(result.metrics["ap"])
    assert len(scores) == 1 and 0 < scores.pop() < 100


def test_people_keep_cocos_sigmas_whatever_their_category_is_called(tmp_path):
    items = mice(tmp_path, lone=12)
    for item in items:
        item.triplets = np.resize(item.triplets, (1, 17, 3))
    for joints, nose in ((COCO.joints, 0.026), (("nose", "tail", *COCO.joints[2:]), 0.079)):
        assert (
            read_dataset(exports.cvat(tmp_path / joints[1], items, joints)).skeleton.oks_sigmas[0]
            == nose
        )


def test_pixel_errors_by_hand():
    """Of a pair of 100 px subjects, one is missed, and a pose is invented. A lone one is off."""
    skeleton, subject = Skeleton(("a", "b")), np.array([[0.0, 0], [100, 0]])
    truth = [subject, subject + 300, subject]
    data = labelled(skeleton, "oks", truth, images=[0, 0, 1], boxes=100, scales=100)
    found = poses_at(skeleton, [subject - 900, subject + [[3, 4], [0, 0]], subject + [0, 40]])  # noqa: RUF005
    result = score(data, "test", Predictions(found, np.array([0, 0, 1])))
    expected = {"error_px": 21.25, "median_px": 22.5, "rmse_px": (3225 / 4) ** 0.5}
    expected |= {"recall": 100 / 3, "precision": 100 / 3}
    assert {key: result.metrics[key] for key in expected} == pytest.approx(expected)
    assert result.as_json()["per_joint_px"] == {"a": 22.5, "b": 20}


def test_a_report_replaces_only_a_report(tmp_path):
    root, nothing = (
        exports.cvat(tmp_path / "export", mice(tmp_path, 12)),
        write_json(tmp_path / "p.json", []),
    )
    for _ in range(2):
        wasp_pose.evaluate(root, predictions=nothing, report="report.html")
    (tmp_path / "notes.html").write_text("mine")
    with pytest.raises(wasp_pose.UserError, match="would be lost"):
        wasp_pose.evaluate(root, predictions=nothing, report="notes.html")


@pytest.mark.parametrize("option", ["model", "predictions", "skeleton"])
def test_a_urls_password_is_never_echoed(tmp_path, option):
    root = exports.cvat(tmp_path / "export", mice(tmp_path, 12))
    options = {"model" if option == "model" else "predictions": "absent.json"}
    with pytest.raises(wasp_pose.UserError) as failure:
        wasp_pose.evaluate(root, **options | {option: "https://me:hunter2@127.0.0.1/a.json"})
    assert "hunter2" not in str(failure.value)
    assert "models:/a@champion" in str(wasp_pose.UserError("models:/a@champion"))
