"""Labelling tools' exports, as users bring them."""

import json
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

from support import exports, real_data, run, wasp, write_json
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.data import LabelSettings, PrepareSettings
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.data.prepare import prepare
from wasp_pose.data.shards import Prepared
from wasp_pose.evaluation.predictions_file import read_predictions
from wasp_pose.evaluation.result import Predictions
from wasp_pose.evaluation.score import score
from wasp_pose.formats.layout import split_of
from wasp_pose.formats.read import read_dataset
from wasp_pose.pipeline.check import findings, surveyed

LABEL_STUDIO = [exports.label_studio, exports.label_studio_json, exports.label_studio_yolo]
TOOLS = [
    exports.cvat, exports.cvat_xml, exports.roboflow, exports.yolo, exports.labelme, *LABEL_STUDIO
]  # fmt: skip


@pytest.fixture
def mice(tmp_path):
    return exports.mice(tmp_path / "pictures")


@pytest.fixture
def edited(tmp_path, mice):
    """An export whose test labels `edit` has changed."""

    def make(edit):
        root = exports.roboflow(tmp_path / "export", mice)
        contents = json.loads((file := root / "test/_annotations.coco.json").read_text())
        edit(contents, contents["annotations"][0])
        write_json(file, contents)
        return root

    return make


def own_ap(data, shift=0.0):
    rows = data.rows(split := data.reported_split)
    poses = data.poses(rows)
    poses.keypoints[:] += shift
    return score(data, split, Predictions(poses, data.instances.images[rows])).metrics["ap"]


@pytest.mark.parametrize("tool", TOOLS)
def test_every_tool_gives_the_same_labels(tmp_path, mice, tool):
    for item in mice if tool is exports.label_studio_json else ():
        item.triplets[..., 2] = 2  # this format cannot mark a joint as hidden
    data = read_dataset(tool(tmp_path / "export", mice))
    assert data.skeleton.flip_pairs == (("LEar", "REar"), ("paw.L", "paw.R"))
    assert (data.subject, set(data.splits)) == ("mouse", {"train", "val", "test"})
    assert bool(data.carved) == (tool in LABEL_STUDIO)
    for item in mice:
        (row,) = (at for at, file in enumerate(data.images.files) if file.endswith(item.path.name))
        instances = data.instances[data.instances.images == row]
        np.testing.assert_allclose(instances.keypoints, item.triplets[..., :2], atol=1e-3)
        assert instances.visibility.tolist() == item.triplets[..., 2].tolist()
        assert data.carved or data.images.splits[row] == item.split
    assert findings(surveyed(data))["unreadable"] == []
    assert own_ap(data) == pytest.approx(100)


@pytest.mark.parametrize("tool", TOOLS)
def test_a_zip_of_a_wrapped_export_reads_alike(tmp_path, mice, tool):
    plain = read_dataset(tool(tmp_path / "outer" / "my export", mice))
    archive = shutil.make_archive(tmp_path / "export", "zip", tmp_path / "outer")
    assert read_dataset(archive).labels_digest == plain.labels_digest


@pytest.mark.parametrize("tool", TOOLS)
def test_a_wrapped_export_keeps_its_skeleton_file(tmp_path, mice, tool):
    root = tool(tmp_path / "outer" / "my export", mice)
    (root / "skeleton.yaml").write_text("sigmas: 0.5")
    assert read_dataset(tmp_path / "outer").skeleton.sigmas == (0.5,) * 6


def test_exports_are_read_without_the_libraries_of_other_formats(tmp_path, mice):
    code = """
import pathlib, sys
from wasp_pose.formats.read import EXPORTED, PUBLISHED, LabelSettings
for root in map(pathlib.Path, sys.argv[1:]):
    assert any(reader.read(root, LabelSettings()) for reader in PUBLISHED + EXPORTED)
print(*sys.modules)
"""
    roots = [tool(tmp_path / tool.__name__, mice) for tool in TOOLS]
    imported = set(run(sys.executable, "-c", code, *roots).stdout.split())
    assert not imported & {"fsspec", "h5py", "scipy", "pandas", "sleap_io", "av", "torch"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("tool", [exports.roboflow, exports.yolo, exports.labelme, *LABEL_STUDIO])
def test_files_as_windows_saves_them(tmp_path, mice, tool, encoding):
    clean = read_dataset(root := tool(tmp_path / "export", mice))
    for file in (f for f in root.rglob("*.*") if f.suffix != ".jpg"):
        text = f"{file.read_text()}\n\n".replace("\n", " \r\n")
        file.write_bytes(text.encode("utf-8-sig" if file.suffix == ".txt" else encoding))
    (root / "._a.json").write_bytes(b"\0\5")
    (root / "train").mkdir(exist_ok=True)
    (root / "train" / "._a.json").write_bytes(b"\0\5")
    assert read_dataset(root).labels_digest == clean.labels_digest


@pytest.mark.parametrize(
    ("file", "split"),
    [
        ("annotations/person_keypoints_Validation.json", "val"),
        ("valid/_annotations.coco.json", "val"),
        ("mouseTest.json", "test"),
        *((f"{name}.json", "train") for name in ("latest", "festival", "trainval", "default")),
    ],
)
def test_splits_come_from_whole_words(tmp_path, file, split):
    assert split_of(tmp_path / "test_export", tmp_path / "test_export" / file) == split


def test_a_lone_split_is_honoured(tmp_path, mice):
    root = exports.roboflow(tmp_path / "export", mice)
    for source in (root / "valid", root / "valid" / "_annotations.coco.json"):
        assert read_dataset(source).splits == ("val",)


def test_roboflows_copies_of_a_picture_stay_in_one_split(tmp_path):
    items = exports.mice(tmp_path / "pictures", 90)
    for n, item in enumerate(items):
        item.path = item.path.rename(item.path.with_name(f"m{n // 3}_jpg.rf.{n:08x}.jpg"))
    splits = read_dataset(exports.label_studio(tmp_path / "export", items)).images.splits
    assert len(set(splits)) == 3
    assert (splits.reshape(-1, 3) == splits[::3, None]).all()


@pytest.mark.parametrize(
    "changes",
    [
        {"bbox": None, "area": None},
        {"bbox": [0, 0, 0, 0], "area": 0, "num_keypoints": 0},
        {"bbox": [500, 500, 3, 3], "area": 9},
        {"area": 1},
        {"area": 1e7},
        {"iscrowd": 1},
        {"keypoints": [30, 30, 2] + [0] * 15, "bbox": [30, 30, 0, 0], "area": 0},
        {"keypoints": [30, 5, 2, 30, 50, 2] * 3, "bbox": [30, 5, 1, 45], "area": 45},
    ],
)  # fmt: skip
def test_missing_and_stale_values_leave_ap_right(edited, changes):
    data = read_dataset(edited(lambda contents, first: first.update(changes)))
    assert len(data.rows("test")) == 4
    assert (own_ap(data, shift=0.05), own_ap(data, shift=25)) == pytest.approx((100, 0))
    assert any("test/_annotations.coco.json, annotation 0" in note for note in data.notes)


@pytest.mark.parametrize("rename", [str, float, lambda n: f"id-{n}", lambda n: 10**18 - n, int])
def test_ids_of_any_kind_come_back(tmp_path, edited, rename):
    def edit(contents, _):
        for key, records in (("id", contents["images"]), ("image_id", contents["annotations"])):
            for record in records:
                record[key] = rename(record[key])

    root = edited(edit)
    data, truth = read_dataset(root), json.loads((root / "test/_annotations.coco.json").read_text())
    file = write_json(tmp_path / "own.json", [r | {"score": 1} for r in truth["annotations"]])
    assert data.images.ids[data.image_rows("test")].tolist() == [rename(0), rename(1)]
    assert score(data, "test", read_predictions(file, data, "test")).metrics["ap"] == pytest.approx(
        100
    )


def test_several_categories_need_a_choice(tmp_path, mice):
    contents = exports.coco_contents(mice, exports.MOUSE)
    contents["categories"].append({"id": 2, "name": "arena", "keypoints": ["a", "b"]})
    contents["annotations"].append(
        {"image_id": 1, "category_id": 2, "keypoints": [5, 5, 2, 9, 9, 2]}
    )
    write_json(tmp_path / "pictures" / "labels.json", contents)
    with pytest.raises(UserError, match=r"mouse, arena.*--category"):
        read_dataset(tmp_path / "pictures")
    for name, instances in (("mouse", 24), ("arena", 1), ("2", 1)):
        assert (
            len(read_dataset(tmp_path / "pictures", LabelSettings(category=name)).instances)
            == instances
        )


def test_unlabelled_and_outside_points_are_masked_and_not_moved(edited):
    points = [9, 9, 0, 200, 9, 2, -3, 9, 1, 10, 10, 2, 40, 50, 1, 0, 0, 0]
    data = read_dataset(edited(lambda contents, first: first.update(keypoints=points)))
    assert data.instances.visibility[data.rows("test")[0]].tolist() == [0, 0, 0, 2, 1, 0]
    assert sum("masked: 1 " in note for note in data.notes) == 2


def test_labels_with_no_joint_or_in_fractions_are_refused(tmp_path, mice):
    for scale, message in (([1, 1, 0], "no labelled joint"), ([0.01, 0.01, 1], "between 0 and 1")):
        contents = exports.coco_contents(mice, exports.MOUSE)
        for record in contents["annotations"]:
            record["keypoints"] = (
                (np.reshape(record["keypoints"], (-1, 3)) * scale).ravel().tolist()
            )
        with pytest.raises(UserError, match=message):
            read_dataset(write_json(tmp_path / "pictures" / "labels.json", contents))


@pytest.mark.parametrize(
    "joints",
    [("lwrist", "rwrist"), ("paw_FL", "paw_FR"), ("LF hoof", "RF hoof"), ("earleft", "earright")],
)
def test_sides_in_other_spellings(joints):
    assert Skeleton((*joints, "tail", "upright")).flip_pairs == (joints,)


def test_real_yolo_labels_equal_their_coco_originals():
    yolo, coco = read_dataset(real_data("yolo")), read_dataset(real_data("coco"))
    assert (yolo.skeleton.joints[0], len(yolo.skeleton.flip_pairs)) == ("joint_0", 8)
    for row in yolo.rows(*yolo.splits):
        ours = yolo.instances[row]
        theirs = coco.instances[
            coco.images.ids[coco.instances.images] == yolo.images.ids[ours.images[0]]
        ]
        assert np.abs(theirs.keypoints - ours.keypoints).max(axis=(1, 2)).min() < 0.01


def test_yolo_with_two_values_no_names_and_an_identity_flip(tmp_path, mice):
    mice[0].triplets[0, 0] = 0
    data = read_dataset(exports.yolo(tmp_path / "export", mice, values=2, kpt_names=[]))
    assert data.instances.labelled.sum() == 24 * 6 - 1
    assert not data.skeleton.can_mirror
    assert any("mirroring is off" in note for note in data.notes)


def test_yolo_lists_paths_from_elsewhere_and_a_val_that_is_train(tmp_path, mice):
    changes = {
        "path": "/home/someone/set",
        "train": "train.txt",
        "val": "train.txt",
        "test": "absent",
    }
    root = exports.yolo(tmp_path / "export", mice, **changes)
    lines = [f"data\\train\\images\\{item.path.name}" for item in mice[:8]]
    (root / "train.txt").write_text("\n".join(lines), "utf-8")
    data = read_dataset(root)
    assert (len(data.instances), data.carved) == (16, ("test", "val"))


def test_yolo_labels_lie_on_the_upright_picture(tmp_path, mice):
    upright = read_dataset(root := exports.yolo(tmp_path / "export", mice))
    (exif := Image.Exif())[0x0112] = 6
    for path in root.rglob("*.jpg"):
        Image.open(path).rotate(90, expand=True).save(path, exif=exif)
    assert read_dataset(root).labels_digest == upright.labels_digest


@pytest.mark.parametrize(
    ("line", "message"),
    [("0 .5 .5 .1 .1 .5 .5 2", "line 2 has 8 values"), ("0 0,5 0,5", "line 2.*Write numbers as")],
)
def test_a_bad_yolo_line_is_named(tmp_path, mice, line, message):
    root = exports.yolo(tmp_path / "export", mice)
    next(root.glob("valid/labels/*")).write_text(f"\n{line}")
    with pytest.raises(UserError, match=message):
        read_dataset(root)


def test_a_yaml_file_overrides_the_skeleton(tmp_path, mice):
    root = exports.yolo(tmp_path / "export", mice, kpt_names=[], flip_idx=[0, 2, 1, 3, 4, 5])
    (root / "skeleton.yaml").write_text(
        "joints: [a, b, c, d, e, f]\nlinks: [[a, f]]\nsigmas: {f: 2e-1}\n"
    )
    skeleton = read_dataset(root).skeleton
    assert (skeleton.flip_pairs, skeleton.links) == ((("b", "c"),), (("a", "f"),))
    assert skeleton.oks_sigmas.tolist() == [0.079] * 5 + [0.2]

    (own := tmp_path / "own.yaml").write_text("flip_pairs: [[joint_4, joint_3]]")
    skeleton = read_dataset(root, LabelSettings(skeleton=str(own))).skeleton
    assert (skeleton.mirror_order.tolist(), skeleton.sides[4]) == ([0, 1, 2, 4, 3, 5], "left")
    for text, message in (
        ("sigma: 1", "Did you mean 'sigmas'"),
        ("links: [[joint_0, x]]", "no joint 'x'"),
    ):
        own.write_text(text)
        with pytest.raises(UserError, match=message):
            read_dataset(root, LabelSettings(skeleton=str(own)))


def test_lone_subjects_get_the_whole_image_as_prediction_does(tmp_path):
    root = exports.cvat(tmp_path / "export", exports.mice(tmp_path / "pictures", subjects=1))
    assert read_dataset(root).are_whole_images(np.arange(12)).all()
    (root / "skeleton.yaml").write_text("whole_image: false")
    assert not read_dataset(root).are_whole_images(np.arange(12)).any()


def test_training_leaves_out_pictures_that_are_also_held_out(tmp_path, mice):
    Image.open(mice[-1].path).save(mice[0].path, "PNG")
    data = read_dataset(exports.cvat(tmp_path / "export", mice))
    assert findings(surveyed(data))["overlapping"] == [
        "images/Train/mouse 0é.jpg is images/Test/mouse 11é.jpg of the test split"
    ]
    prepare(data, tmp_path / "out", PrepareSettings())
    prepared = Prepared(tmp_path / "out")
    assert prepared.training_rows("train").tolist() == data.rows("train")[2:].tolist()
    assert prepared.annotations.labels_digest == data.labels_digest


@pytest.mark.parametrize("tool", [exports.roboflow, exports.yolo])
def test_check_names_every_bad_image_and_still_tells_the_rest(tmp_path, mice, tool):
    root = tool(tmp_path / "export", mice)
    first, second = sorted(root.glob("train/**/*.jpg"))[:2]
    first.unlink()
    second.write_bytes(second.read_bytes()[:-300])
    done = wasp("check", root, "--json", "--draw", "sheet.png", succeeds=False)
    found = json.loads(done.stdout)
    assert (found["joints"], found["flip_pairs"][0]) == (exports.MOUSE, ["LEar", "REar"])
    assert found["splits"]["val"] == {"images": 2, "instances": 4}
    assert (found["labelled"]["tail"], len(found["unreadable"])) == (24, 2)
    assert first.name in done.stderr and second.name in done.stderr
    assert np.asarray(Image.open(tmp_path / "sheet.png")).std() > 20


def test_a_stale_copy_of_the_labels_is_refused_and_other_files_do_not_matter(tmp_path, mice):
    root = exports.label_studio(tmp_path / "export", mice)
    (root / "log.json").write_text("{}\n{}")
    assert len(read_dataset(root).instances) == 24
    shutil.copy(root / "result.json", root / "result (1).json")
    with pytest.raises(UserError, match=r"Both .*result \(1\).json and"):
        read_dataset(root)


def test_predictions_for_another_split_with_the_same_ids_are_refused(tmp_path, mice):
    data = read_dataset(root := exports.roboflow(tmp_path / "export", mice))
    records = json.loads((root / "train/_annotations.coco.json").read_text())["annotations"]
    with pytest.raises(UserError, match="6 unknown image ids"):
        read_predictions(write_json(tmp_path / "p.json", records), data, "test")


def test_given_pairs_add_to_those_of_the_names():
    skeleton = Skeleton(("left_eye", "right_eye", "a", "b"), pairs=(("a", "b"),))
    assert (skeleton.can_mirror, skeleton.mirror_order.tolist()) == (True, [1, 0, 3, 2])
