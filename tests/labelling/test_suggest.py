"""Which frames `suggest` picks, what it writes for each tool, and what is read back."""

import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import sleap_io as sio
import yaml
from PIL import Image

import wasp_pose
from support import exports, labelled, poses_at, write_json
from support.commands import wasp_here
from support.layouts import write_picture, write_video
from wasp_pose.core.errors import UserError
from wasp_pose.core.files import read_json
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.formats.read import read_dataset
from wasp_pose.formats.uncorrected import marked, without_uncorrected
from wasp_pose.labelling import candidates
from wasp_pose.media.images import read_image
from wasp_pose.media.video import read_frames

pytestmark = pytest.mark.filterwarnings("ignore:serializing objects with pickle")

JOINTS = '<b>"nose"&', "left_ear", "right_ear"
SKELETON = Skeleton(JOINTS, ((JOINTS[0], JOINTS[1]), (JOINTS[0], JOINTS[2])))
POINTS = np.array([[10.3, 10.6], [30.2, 12.9], [20.5, 28.1]]) + np.array([0, 30])[:, None, None]
STEP = 8  # grey levels from one frame to the next


def grey_video(path, levels):
    return write_video(Path(path), [np.full((64, 80, 3), level, np.uint8) for level in levels])


@pytest.fixture
def clip():
    """Its frame n has the grey level `STEP` × n."""
    return grey_video("my clip.mp4", range(0, 30 * STEP, STEP))


@pytest.fixture
def suggested(clip, scripted):
    """format → a folder of three frames, each with two poses."""
    scripted(SKELETON, lambda picture: poses_at(SKELETON, POINTS))

    def make(format):
        return Path("out"), wasp_pose.suggest(clip, "out", model="m", count=3, format=format)

    return make


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_each_scene_gets_a_frame_however_short_it_is():
    levels = [20] * 40 + [120] * 3 + [220] * 7
    video = grey_video("scenes.mp4", levels)
    done = wasp_here("suggest", video, "--out", "out", "--count", 5, "--json")
    picked = json.loads(done.stdout)
    assert [levels[each["frame"]] for each in picked] == [20, 120, 220]
    assert "Found only 3" in done.stderr
    frames = [frame.image for frame in read_frames(video)]
    for each in picked:
        assert (read_image(Path("out", each["file"])) == frames[each["frame"]]).all()


def test_a_model_adds_the_jumping_and_the_uncertain_frames(scripted):
    def answer(picture):
        frame = round(picture.mean() / 25)
        points = POINTS + frame  # a subject that moves as a whole does not jump
        points[0, 0, 0] += 15 * (frame >= 6)
        return replace(
            poses_at(SKELETON, points), keypoint_scores=np.full((2, 3), 1 - 0.7 * (frame == 2))
        )

    scripted(SKELETON, answer)
    picked = wasp_pose.suggest(grey_video("a.mp4", range(0, 225, 25)), "out", model="m", count=3)
    reasons = {each.reason: each.frame for each in picked}
    assert reasons.keys() == {"jumping", "uncertain", "varied"}
    assert (reasons["jumping"], reasons["uncertain"]) == (6, 2)


@pytest.mark.parametrize("stated", [200, 25, 0])
def test_a_long_video_has_few_candidates_whatever_its_header_says(stated, scripted, monkeypatch):
    video, runs, kept = grey_video("long.mp4", range(200)), [], []
    scripted(SKELETON, lambda picture: runs.append(1) or poses_at(SKELETON, POINTS))
    original = candidates.Coverage.__init__
    monkeypatch.setattr(candidates, "stated_frames", lambda path: stated)
    monkeypatch.setattr(
        candidates.Coverage, "__init__", lambda s, c: kept.extend(c) or original(s, c)
    )
    monkeypatch.setattr("wasp_pose.api.suggest.CANDIDATES", 10)
    assert len(wasp_pose.suggest(video, "out", model="m", count=2)) == 2
    assert 10 <= len(kept) <= 20 and kept[-1].frame >= 180 and len(runs) <= 12


def test_labelled_frames_are_skipped_under_any_name_and_compression(clip):
    items = []
    for frame in read_frames(clip, range(27)):
        Image.fromarray(frame.image).save(path := Path(f"shot {99 - frame.number}.jpg"))
        items.append(exports.Labelled(path, "train", np.dstack([POINTS, np.full((2, 3), 2)])))
    labels = exports.label_studio_json(Path("labels"), items, JOINTS)
    picked = wasp_pose.suggest(clip, "out", labels=labels)
    assert [each.frame for each in picked] == [27, 28, 29]
    interface = ElementTree.parse("out/label-studio.xml")  # the labels' tool, with their joints
    assert [each.get("value") for each in interface.iter("Label")] == ["mouse", *JOINTS]


@pytest.mark.parametrize("format", ["cvat", "label-studio", "dlc", "sleap"])
def test_a_second_round_adds_other_frames_and_replaces_no_file(format, suggested, clip):
    out, first = suggested(format)
    with pytest.raises(UserError, match=r"no label|nobody has corrected"):
        read_dataset(out)
    for path in contents(out):
        if path.suffix not in (".png", ".zip") and path.name != "suggested.json":
            path.write_text("by: a person")
    before = contents(out)
    second = wasp_pose.suggest(clip, out, model="m", count=3)
    assert len({each.frame for each in first + second}) == 6
    assert len(read_json(out / "suggested.json")["pictures"]) == 6
    del before[out / "suggested.json"]
    assert before.items() <= contents(out).items()


def assert_only_the_corrected_pose_is_a_label(out, file):
    data = read_dataset(out)
    (row,) = data.rows(*data.splits)
    assert list(data.images.files) == [file] and data.skeleton.joints == JOINTS
    assert data.instances.keypoints[row, 0] == pytest.approx([5, 6], abs=0.01)
    assert data.instances.keypoints[row, 1:] == pytest.approx(POINTS[0, 1:], abs=0.5)
    return data


def test_cvat_round_trip(suggested):
    out, picked = suggested("cvat")
    document = ElementTree.parse(out / "round-1.xml")
    names = [image.get("name") for image in document.iter("image")]
    assert ZipFile(out / "round-1.zip").namelist() == names == [Path(p.file).name for p in picked]
    (label,) = read_json(out / "cvat-labels.json")
    drawing = ElementTree.fromstring(f"<svg>{label['svg']}</svg>")
    assert tuple(each.get("data-label-name") for each in drawing.iter("circle")) == JOINTS

    for element in document.iter():  # CVAT forgets where an imported shape came from
        element.attrib.pop("source", None)
    document.find(".//points").set("points", "5.00,6.00")
    document.write(out / "round-1.xml")
    data = assert_only_the_corrected_pose_is_a_label(out, picked[0].file)
    assert data.instances.crowds.tolist() == [False, True]  # so it is not learnt as background
    assert data.skeleton.links == SKELETON.links
    assert any("no joint was moved" in note and ": 5 " in note for note in data.notes)


def test_the_mark_survives_an_export_in_another_format(suggested):
    out, picked = suggested("cvat")
    points = [
        each.get("points").split(",")
        for each in ElementTree.parse(out / "round-1.xml").iter("points")
    ]
    triplets = np.append(np.array(points, float), np.full((18, 1), 2), axis=1).reshape(3, 2, 3, 3)
    items = [
        exports.Labelled(out / p.file, "train", t) for p, t in zip(picked, triplets, strict=True)
    ]
    for layout in (exports.cvat, exports.yolo):
        with pytest.raises(UserError, match="nobody has corrected"):
            read_dataset(layout(Path(layout.__name__), items, JOINTS))


def test_single_points_that_have_the_mark_by_chance_stay_labels():
    points = np.random.default_rng(0).uniform(0, 500, (30_000, 1, 2)).round(2)
    assert np.isclose(marked(points), points, atol=1e-4, rtol=0).all(axis=-1).any()
    data = labelled(Skeleton(("centre",)), "oks", points)
    assert without_uncorrected(data) is data


def test_label_studio_round_trip(suggested):
    out, picked = suggested("label-studio")
    tasks = read_json(out / "round-1.json")
    for task in tasks:  # as "Create annotations from predictions" does
        task["annotations"] = task.pop("predictions")
    tasks[0]["annotations"][0]["result"][1]["value"] |= {"x": 500 / 80, "y": 600 / 64}
    write_json(out / "project-1.json", tasks)
    assert_only_the_corrected_pose_is_a_label(out, picked[0].file)


def test_an_export_that_rounds_the_mark_away_is_refused(suggested):
    out, picked = suggested("label-studio")
    triplets = np.dstack([POINTS.round(), np.full((2, 3), 2)])
    items = [exports.Labelled(out / each.file, "train", triplets) for each in picked]
    write_json(out / "result.json", exports.coco_contents(items, JOINTS))
    with pytest.raises(UserError, match="export as JSON"):
        read_dataset(out)


def test_a_later_round_keeps_the_individuals_of_deeplabcuts_project(suggested, clip, capsys):
    wasp_pose.suggest(clip, "out", count=2, format="dlc")
    suggested("dlc")
    table = pd.read_hdf("out/labeled-data/my_clip/machinelabels-iter1.h5")
    assert table.shape == (3, 3 * len(JOINTS)) and "has room for 1" in capsys.readouterr().err


def test_deeplabcut_round_trip(suggested):
    out, picked = suggested("dlc")
    table = pd.read_hdf(out / "labeled-data/my_clip/machinelabels-iter0.h5")
    config = yaml.safe_load((out / "config.yaml").read_text())
    assert list(table.index) == [each.file for each in picked]
    assert list(table.columns.unique("individuals")) == config["individuals"]
    assert list(table.columns.unique("bodyparts")) == config["multianimalbodyparts"]

    table = table.drop(columns="likelihood", level="coords").astype("f4")  # it saves every row
    table.iloc[0, :2] = 5, 6
    table = table.rename(columns={"wasp-pose": config["scorer"]})
    table.to_hdf(out / f"labeled-data/my_clip/CollectedData_{config['scorer']}.h5", key="keypoints")
    assert_only_the_corrected_pose_is_a_label(out, picked[0].file)


def test_sleap_round_trip(suggested):
    out, picked = suggested("sleap")
    labels = sio.load_slp(str(out / "round-1.slp"))
    assert [len(frame.predicted_instances) for frame in labels] == [2, 2, 2]
    assert labels[1].image[0, 0, 0] == read_image(out / picked[1].file)[0, 0, 0]
    points = labels[0].instances[0].numpy()
    points[0] = 5, 6
    labels[0].instances.append(sio.Instance.from_numpy(points, labels.skeleton))
    labels.save(str(out / "round-1.slp"), embed=False)
    assert_only_the_corrected_pose_is_a_label(out, picked[0].file)


def test_pictures_with_one_name_stay_apart_and_a_broken_one_is_named():
    for seed, name in enumerate(["a/x.jpg", "a/x.png", "b/x.jpg"]):
        write_picture(Path("photos", name), seed=seed)
    Path("photos/broken.jpg").write_text("no picture")
    with pytest.raises(UserError, match=r"1 of 4 files.*\n.*broken\.jpg"):
        wasp_pose.suggest("photos", "out", format="sleap")
    assert sorted(p.name for p in Path("out/images").iterdir()) == [
        "a-2_x.png",
        "a_x.png",
        "b_x.png",
    ]
    assert len(sio.load_slp("out/round-1.slp").video) == 3


def test_mistakes_are_refused_before_anything_is_written(clip):
    write_picture(Path("mine/a.png"))
    wasp_pose.suggest(clip, "earlier", count=1)
    before = contents(".")
    for inputs, options, message in [
        (clip, {"out": "mine"}, "did not write it"),
        (clip, {"out": clip}, "did not write it"),
        (clip, {"out": "earlier", "format": "dlc"}, "is for cvat"),
        (clip, {"format": "slaep"}, "Did you mean 'sleap'"),
        (clip, {"count": 0}, "1 or more"),
        (clip, {"model": "mine"}, r"no model\.json"),
        ("missing.mp4", {}, r"missing\.mp4"),
        (0, {}, "is live"),
    ]:
        with pytest.raises(UserError, match=message):
            wasp_pose.suggest(inputs, **{"out": "new"} | options)
    assert contents(".") == before and not Path("new").exists()


def test_a_saved_model_fills_in_what_it_predicts(version_1):
    photos = Path("outputs/synthetic/figures/test")
    picked = wasp_pose.suggest(photos, "out", model="onnx", count=2, format="sleap")
    model = wasp_pose.load("onnx")
    for each, frame in zip(picked, sio.load_slp("out/round-1.slp"), strict=True):
        written, poses = frame.numpy(), model.predict(photos / each.source)
        placed = np.isfinite(written)
        assert placed.any() and written[placed] == pytest.approx(poses.keypoints[placed], abs=1e-3)
