"""COCO and YOLO files that depart from the standard: categories, repeats, links and clips."""

import numpy as np
import pytest

from support import exports, write_json
from support.layouts import write_picture
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.formats.read import read_dataset

JOINTS = ["nose", "left_paw", "right_paw"]
POINTS = [[40, 20], [70, 55], [20, 50]]
LINKS = (("nose", "left_paw"), ("nose", "right_paw"))


def pose(image=1, category=1, shift=0, **fields):
    keypoints = [value for x, y in POINTS for value in (x + shift, y, 2)]
    return {"image_id": image, "category_id": category, "keypoints": keypoints, **fields}


def category(number=1, name="cat", joints=JOINTS, links=()):
    return {"id": number, "name": name, "keypoints": joints, "skeleton": links}


def image(number, name=None, **fields):
    return {"id": number, "file_name": name or f"{number}.jpg", **fields}


@pytest.fixture
def coco(tmp_path):
    def read(annotations, categories=None, images=None, wanted=None):
        images = images or [image(1), image(2)]
        for each in images:
            write_picture(tmp_path / each["file_name"])
        contents = {"images": images, "annotations": annotations}
        write_json(tmp_path / "test.json", contents | {"categories": categories or [category()]})
        return read_dataset(tmp_path, LabelSettings(category=wanted))

    return read


def told(data, *words):
    return sum(all(word in note for word in words) for note in data.notes) == 1


def test_categories_that_share_a_skeleton_are_read_together(coco):
    files = [pose(1, 1), pose(2, 7)], [category(), category(7, "dog")]
    data = coco(*files)
    assert (len(data.instances), data.category_id, data.subject) == (2, None, "subject")
    assert told(data, "read together: cat, dog")
    data = coco(*files, wanted="dog")
    assert (data.instances.images.tolist(), data.category_id, data.subject) == ([1], 7, "dog")
    assert told(data, "other categories", "test.json, annotation 1")
    with pytest.raises(UserError, match=r"no category 'cow'.*cat, dog"):
        coco(*files, wanted="cow")


def test_a_category_with_no_pose_needs_no_choice(coco):
    data = coco([pose(category=2)], [category(1, "stick", ["a", "b"]), category(2)])
    assert (data.subject, data.category_id, len(data.skeleton)) == ("cat", 2, 3)


def test_a_category_that_is_not_listed_is_told(coco):
    data = coco([pose(), pose(2, 9)])
    assert len(data.instances) == 2 and told(data, "not listed", "annotation 2")
    data = coco([pose(), pose(2, 9)], [category(), category(2, "dog")])
    assert len(data.instances) == 1 and told(data, "left out", "annotation 2")


def test_label_files_that_disagree_on_the_joints_are_refused(tmp_path, coco):
    other = {"images": [image(3)], "annotations": [pose(3)]}
    write_json(tmp_path / "train.json", other | {"categories": [category(joints=JOINTS[::-1])]})
    with pytest.raises(UserError, match="give 'cat' different joints"):
        coco([pose()])


@pytest.mark.parametrize(
    ("description", "wanted", "count", "subject", "note"),
    [
        ({"names": ["sitting", "standing"]}, None, 24, "subject", "together: sitting, standing"),
        ({"names": ["sitting", "standing"]}, "standing", 12, "standing", "other categories"),
        ({"names": ["sitting"]}, None, 12, "sitting", "not listed, which are left out: 12"),
        ({"names": None}, None, 24, "subject", "together: class 0, class 1"),
    ],
)
def test_yolo_classes(tmp_path, description, wanted, count, subject, note):
    root = exports.yolo(tmp_path / "export", exports.mice(tmp_path / "pictures"), **description)
    for file in root.rglob("*.txt"):
        file.write_text(file.read_text().replace("\n0 ", "\n1 "))
    data = read_dataset(root, LabelSettings(category=wanted))
    assert (len(data.instances), data.subject) == (count, subject)
    assert data.skeleton.joints == tuple(exports.MOUSE) and told(data, note)


def test_repeated_yolo_lines_and_images_count_once(tmp_path):
    mice = exports.mice(tmp_path / "pictures")
    clean = read_dataset(exports.yolo(tmp_path / "clean", mice))
    root = exports.yolo(tmp_path / "export", mice, train=["train/images"] * 2)
    for file in root.rglob("*.txt"):
        file.write_text(f"{file.read_text()}\n" * 2)
    data = read_dataset(root)
    assert data.labels_digest == clean.labels_digest
    assert told(data, "repeat another", ": 24 ") and told(data, "more than once", ": 8 ")


def test_a_yolo_image_of_an_unknown_type_is_named(tmp_path):
    root = exports.yolo(tmp_path / "export", exports.mice(tmp_path / "pictures"))
    (picture := next(root.glob("test/images/*"))).rename(picture.with_suffix(".raw"))
    assert f"test/images/{picture.stem}.raw" in read_dataset(root).images.files


def test_repeated_coco_images_and_annotations_count_once(coco):
    images = [image(1), image(2), image(1), image(3, "2.jpg")]
    data = coco([pose(1), pose(1), pose(2), pose(3), pose(3, shift=5)], images=images)
    assert (data.images.ids.tolist(), data.instances.images.tolist()) == ([1, 2], [0, 1, 1])
    assert told(data, "repeat another", ": 2 ") and told(data, "more than once", ": 2 ")


def test_two_paths_are_never_taken_for_one_image(tmp_path):
    write_picture(tmp_path / "0.jpg")
    contents = {"images": [image(1, "a/0.jpg"), image(2, "b/0.jpg")], "annotations": [pose()]}
    with pytest.raises(UserError, match=r"both a/0\.jpg and b/0\.jpg"):
        read_dataset(write_json(tmp_path / "labels.json", contents))


@pytest.mark.parametrize(
    "links",
    [
        [[1, 2], [1, 3]],
        [[0, 1], [0, 2]],
        [[1, 3], [1, 4]],
        [["1", "2"], ["1", "3"]],
        ["1-2", "1-3"],
        LINKS,
    ],
)
def test_links_however_they_are_written(coco, links):
    assert coco([pose()], [category(links=links)]).skeleton.links == LINKS


@pytest.mark.parametrize(
    "links", [[[2, 3], [3, 6], [5, 9]], [["nose", "tail"]], [[1, 2, 3]], [1, 2], ["nose"]]
)
def test_links_of_another_skeleton_are_not_used(coco, links):
    data = coco([pose()], [category(links=links)])
    assert data.skeleton.links == () and told(data, "links do not fit")


def test_more_names_than_points_and_further_fields(coco):
    listed = [category(joints=[*JOINTS, "tail"], links=[[1, 2], [1, 3], [1, 4]])]
    data = coco([pose(n, keypoints_4=[0] * 12, foot_kpts=[1, 1, 2]) for n in (1, 2)], listed)
    assert (data.skeleton.joints, data.skeleton.links) == (tuple(JOINTS), LINKS)
    assert told(data, "no points", "tail") and told(data, "not used: keypoints_4, foot_kpts")
    with pytest.raises(UserError, match="annotation 1 has 9 values"):
        coco([pose(), pose(2, keypoints=[5, 5, 2] * 4)], listed)


@pytest.mark.parametrize("joints", [JOINTS, None])
@pytest.mark.parametrize("shape", [(-1,), (3, 2)])
def test_points_with_no_flag(coco, joints, shape):
    poses = [POINTS, [[0, 0], *POINTS[1:]]]
    annotations = [pose(keypoints=np.reshape(each, shape).tolist()) for each in poses]
    instances = coco(annotations, [category(joints=joints)]).instances
    assert instances.keypoints.tolist() == poses
    assert instances.visibility.tolist() == [[2, 2, 2], [0, 2, 2]]


def test_two_points_with_flags_are_not_three_without(coco):
    data = coco([pose(keypoints=[40, 20, 2, 70, 55, 1])])
    assert data.instances.keypoints.tolist() == [POINTS[:2]]


@pytest.mark.parametrize("path", ["images/{split}/{clip}/{frame}.jpg", "{frame}.jpg"])
def test_a_file_for_each_clip(tmp_path, path):
    """PoseTrack's clips have `test` in their names, whatever their split."""
    for split, clip in (("train", "1_test"), ("train", "2_test"), ("val", "3_test")):
        names = [path.format(split=split, clip=clip, frame=frame) for frame in range(3)]
        images = [image(n, name, is_labeled=n < 2) for n, name in enumerate(names)]
        poses = [pose(n, shift=track, track_id=track) for n in (0, 1) for track in (0, 1)]
        for frame in range(3):
            write_picture(tmp_path / f"images/{split}/{clip}/{frame}.jpg")
        contents = {"images": images, "annotations": poses, "categories": [category()]}
        write_json(tmp_path / f"annotations/{split}/{clip}.json", contents)
    data = read_dataset(tmp_path)
    assert data.images.files[data.image_rows("val")].tolist() == [
        f"images/val/3_test/{frame}.jpg" for frame in (0, 1)
    ]
    assert data.images.groups[::2].tolist() == ["train/1_test", "train/2_test", "val/3_test"]
    assert data.instances.tracks.tolist() == [0, 1, 0, 1, 2, 3, 2, 3, 4, 5, 4, 5]
    assert len(set(data.images.ids)) == 6
    assert told(data, "marked as not labelled", ": 3 ")


def test_video_ids_name_the_recordings(coco):
    images = [image(n, vid_id=video) for n, video in enumerate("aab")]
    data = coco([pose(n, track_id=4) for n in range(3)], images=images)
    assert data.images.groups.tolist() == ["test/a", "test/a", "test/b"]
    assert data.instances.tracks.tolist() == [0, 0, 1]
