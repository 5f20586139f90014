"""Which files and boxes `predict` takes, which it may replace, and what it says."""

import io
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import wasp_pose
from support import run, write_json
from support.layouts import write_picture, write_video
from wasp_pose import UserError
from wasp_pose.prediction.inputs import find_inputs
from wasp_pose.registry.serving import ServedModel

FRAMES = list(np.random.default_rng(0).integers(0, 256, (3, 64, 64, 3), np.uint8))
BOX = [5, 5, 50, 50]


def files(*names):
    Path("in").mkdir()
    for name in names:
        Path("in", name).touch()
    return ["in"]


def boxes_file(ids, **fields):
    records = [{"image_id": n, "bbox": [n, 0, 9, 9], **fields} for n in ids]
    return write_json(Path("boxes.json"), records)


def test_every_file_of_a_mixed_folder_is_answered_and_drawn(saved, tmp_path, capsys):
    first, *rest = map(Image.fromarray, FRAMES)
    write_video(tmp_path / "in/c.ts", FRAMES)
    first.save("in/stack.tif", append_images=rest)
    for name in ("a.avif", "b.bmp", "d.png", "e.tif", "f.webp", "g.jfif"):
        first.save(f"in/{name}")
    Path("in/notes.txt").touch()
    for _ in range(2):  # the second run replaces the first one's drawings
        counts = wasp_pose.predict(saved(), "in", out="p.json", draw="drawn")
    names = [record["file_name"] for record in json.loads(Path("p.json").read_text())]
    assert (len(set(names)), len(names), counts.images, counts.poses) == (8, 12, 12, 12)
    drawn = {path.name for path in Path("drawn").iterdir()}
    assert len(drawn) == 10 and {"b.bmp.jpg", "stack.tif.mp4", "c.ts.summary.jpg"} <= drawn
    assert "Skipped 1 file" in (told := capsys.readouterr().err) and "smoothed" in told


@pytest.mark.parametrize("name", ["a.jpg", "clip.mp4", "clip.mp4.summary.jpg"])
def test_drawing_never_replaces_a_file_that_we_did_not_write(saved, tmp_path, name):
    write_video(tmp_path / "day1/clip.mp4", FRAMES)
    write_picture(tmp_path / "day1/a.jpg")
    wasp_pose.predict(saved(), "day1", draw="day2", out="p.json")
    shutil.copy("day1/a.jpg" if name.endswith(".jpg") else "day1/clip.mp4", f"day2/{name}")
    before = {path: path.read_bytes() for path in Path("day2").iterdir()}
    with pytest.raises(UserError, match=f"overwrite the originals, such as day2/{name},"):
        wasp_pose.predict(saved(), "day1", draw="day2")
    assert {path: path.read_bytes() for path in Path("day2").iterdir()} == before


def test_two_inputs_do_not_share_a_drawing():
    with pytest.raises(UserError, match=r"both be drawn as drawn/a\.avi\.mp4"):
        find_inputs(files("a.avi", "a.avi.mp4"), draw=Path("drawn"))


def test_an_input_that_cannot_be_opened_leaves_the_earlier_results(saved):
    with pytest.raises(UserError, match=r"typo\.mp4"):
        wasp_pose.predict(saved(), "typo.mp4", out=write_json(Path("p.json"), []))
    assert [path.name for path in Path().iterdir()] == ["p.json"]


@pytest.mark.parametrize(
    ("numbers", "ids"),
    [
        (range(20), range(1, 21)),  # the tool counts from 1
        (range(1, 21), range(20)),
        (range(20), range(20)),  # perhaps in another order
        (range(80, 100), range(81, 101)),  # one split of an export
        (range(10, 50, 10), range(1, 101)),  # some images of an export
        (range(20), [3, 17]),  # few images have a box
    ],
)
def test_ids_that_may_be_a_tools_own_are_refused(numbers, ids):
    sources = files(*(f"frame_{n:06}.jpg" for n in numbers))
    with pytest.raises(UserError, match='Add a "file_name"'):
        find_inputs(sources, boxes_file(ids))


def test_file_names_decide_whatever_the_ids_are():
    names = [f"frame_{n:06}.jpg" for n in range(4)]
    records = [
        {"image_id": n + 1, "file_name": name, "bbox": [n, 0, 9, 9]} for n, name in enumerate(names)
    ]
    found = find_inputs(files(*names), write_json(Path("boxes.json"), records))
    assert [each.boxes[:, 0].tolist() for each in found] == [[0], [1], [2], [3]]


@pytest.mark.parametrize(
    ("pattern", "numbers", "ids"),
    [
        ("{:012}.jpg", [1, 2, 785], [1, 2, 3, 785]),
        ("COCO_val2014_{:012}.jpg", [1, 2], [1, 2, 3]),
        ("im{}.jpg", [1001, 1002], [1001, 1002]),
    ],
)
def test_the_ids_of_published_sets_match_their_files(pattern, numbers, ids):
    found = find_inputs(files(*map(pattern.format, numbers)), boxes_file(ids))
    assert [each.boxes[:, 0].tolist() for each in found] == [[n] for n in numbers]


def test_weak_boxes_are_left_out_and_a_run_without_a_subject_says_so(saved, tmp_path, capsys):
    write_picture(tmp_path / "a.jpg")
    boxes = boxes_file(range(3), file_name="a.jpg", score=0.02)
    assert wasp_pose.predict(saved(), "a.jpg", boxes=boxes).poses == 0
    results, told = capsys.readouterr()
    assert json.loads(results) == []
    assert "Left out 3 of the 3 boxes" in told and "No subject was found" in told


def test_overlapping_boxes_give_one_pose_wherever_a_model_runs(learnt):
    model, photo = wasp_pose.load(learnt / "model"), min((learnt / "original/test").iterdir())
    boxes = [[0, 0, 96, 96, 0.6], [1, 0, 95, 96, 0.9], [0, 0, 30, 30, 0.7]]
    poses = model.predict(photo, boxes)
    assert len(poses) == 2
    assert poses.scores[0] == pytest.approx(model.predict(photo, boxes[1:2]).scores[0], abs=0.01)
    assert next(model.predict_many([photo], [boxes])).as_coco() == poses.as_coco()
    served = ServedModel(model).predict(
        pd.DataFrame([{"image": photo.read_bytes(), "boxes": boxes}])
    )
    assert served["poses"][0] == poses.as_coco()
    records = [{"file_name": photo.name, "bbox": box[:4], "score": box[4]} for box in boxes]
    given = write_json(Path("boxes.json"), records)
    assert wasp_pose.predict(learnt / "model", photo, boxes=given, out="p.json").poses == 2
    tracked = model.track([photo] * 3, dict.fromkeys(range(3), boxes))
    assert [each.track_ids.tolist() for each in tracked] == [[0, 2]] * 3


def test_serving_refuses_a_file_of_many_pages_as_predict_does(saved):
    first, *rest = map(Image.fromarray, FRAMES)
    first.save(file := io.BytesIO(), "TIFF", append_images=rest)
    with pytest.raises(Exception, match=r"Row 1.*several frames"):
        ServedModel(wasp_pose.load(saved())).predict(pd.DataFrame({"image": [file.getvalue()]}))


def test_detect_every_is_refused_with_boxes(saved):
    with pytest.raises(UserError, match=r"--detect-every.*--boxes"):
        wasp_pose.predict(saved(), "clip.mp4", boxes="boxes.json", detect_every=5)
    with pytest.raises(UserError, match=r"--detect-every.*--boxes"):
        wasp_pose.load(saved()).track(FRAMES, {0: [BOX]}, detect_every=5)


BASE_INSTALL = """
import sys
from importlib.metadata import packages_distributions, requires
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

def closure(name):
    needed = (Requirement(text) for text in requires(name) or [])
    always = (r.name for r in needed if not r.marker or r.marker.evaluate({"extra": ""}))
    return {canonicalize_name(name)}.union(*map(closure, always))

base = closure("wasp-pose")
for module, owners in packages_distributions().items():
    if base.isdisjoint(map(canonicalize_name, owners)) and module not in sys.modules:
        sys.modules[module] = None  # importing it now fails
"""


def test_an_onnx_export_needs_only_the_base_install(version_1):
    write_video(version_1 / "in/clip.mp4", FRAMES)
    write_picture(version_1 / "in/a.jpg")
    program = """
import wasp_pose
from wasp_pose.cli import app

assert [sys.modules[name] for name in ("torch", "scipy", "pandas", "fsspec")] == [None] * 4
model = wasp_pose.load("onnx")
assert wasp_pose.draw("in/a.jpg", model.predict("in/a.jpg")).ndim == 3
assert [poses.track_ids.tolist() for poses in model.track("in/clip.mp4")] == [[0]] * 3
assert wasp_pose.predict("onnx", "in", out="p.json", draw="drawn").poses == 4
app("predict onnx in --out p.csv".split(), standalone_mode=False)
app("predict onnx in/clip.mp4 --out dlc.csv --format dlc".split(), standalone_mode=False)
try:
    wasp_pose.predict("onnx", "in", workers=2)
except wasp_pose.UserError as error:
    print(error)
"""
    assert "`train` extra" in run(sys.executable, "-c", BASE_INSTALL + program).stdout
    assert len(Path("p.csv").read_text().splitlines()) == 5
    assert len(list(Path("drawn").iterdir())) == 3
