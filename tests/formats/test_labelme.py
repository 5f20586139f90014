"""LabelMe, and through it the sorting of points into subjects that three tools share."""

import pytest

from support.exports import labelme_file
from support.exports import labelme_shape as shape
from support.layouts import write_picture
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.formats.read import read_dataset


@pytest.fixture
def read(tmp_path):
    def read_shapes(*images, category=None):
        for number, shapes in enumerate(images):
            labelme_file(write_picture(tmp_path / "test" / f"{number}.jpg"), shapes)
        return read_dataset(tmp_path, LabelSettings(category=category))

    return read_shapes


def subject(left, group=None, joints=("nose", "tail"), category=None):
    points = [shape(j, (left + 5 * n, 10 + 9 * n), group=group) for n, j in enumerate(joints)]
    return points + [shape(category, (left - 2, 2), (left + 20, 50), group=group)] * bool(category)


def test_a_subject_without_a_group_beside_one_with_a_group(read):
    data = read(subject(10) + subject(40, group=0))
    assert sorted(data.instances.keypoints[:, 0, 0]) == [10, 40]
    assert (data.subject, data.splits) == ("subject", ("test",))


def test_rectangles_keep_subjects_apart_and_become_their_boxes(read):
    data = read(subject(10, category="cat") + subject(40, category="cat"))
    assert data.instances.boxes.tolist() == [[8, 2, 22, 48], [38, 2, 22, 48]]
    assert (data.subject, data.instances.keypoints[:, 1, 0].tolist()) == ("cat", [15, 45])


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        (subject(10) + subject(40), "several 'nose' points"),
        (subject(10, group=1) + subject(40, group=1), "several 'nose' points"),
        ([*subject(10, group=1), shape("ear", (12, 12))], "'ear' is in no group"),
        (subject(10, category="cat") + subject(12, category="cat"), "lies in 2 rectangles"),
    ],
)
def test_unclear_subjects_are_refused(read, shapes, cause):
    with pytest.raises(UserError, match=rf"0\.json: .*{cause}.*Group ID"):
        read(shapes)


def test_visibility_in_place_of_the_group_is_refused(read):
    shapes = [shape("nose", (5, 5), group=2), shape("tail", (9, 9), group=1)]
    with pytest.raises(UserError, match="does not seem to number the subjects"):
        read(shapes, shapes, shapes)


def test_what_is_not_read_is_told(tmp_path, read):
    write_picture(tmp_path / "test" / "unlabelled.jpg")
    polygon = shape("floor", (1, 1), (2, 2), (1, 2)) | {"shape_type": "polygon"}
    data = read([*subject(10), *subject(10), polygon, shape("ball", (60, 1), (70, 9))])
    assert (len(data.instances), data.subject) == (1, "subject")
    for start in ("Shapes other", "Images with no label", "Points that repeat", "Rectangles with"):
        assert sum(note.startswith(start) for note in data.notes) == 1


def test_categories_share_a_skeleton_if_they_share_most_joints(read):
    cat, dog = subject(10, 1, ("nose", "ear", "tail"), "cat"), subject(40, 2, category="dog")
    assert read(cat + dog).instances.labelled.tolist() == [[1, 1, 1], [1, 0, 1]]
    arena = subject(40, 2, ("north", "south"), "arena")
    with pytest.raises(UserError, match="different joints: cat, arena"):
        read(cat + arena)
    assert read(cat + arena, category="arena").skeleton.joints == ("north", "south")


def test_numbers_as_names_are_in_their_order(read):
    assert read(subject(10, joints=("10", "2", "1"))).skeleton.joints == ("1", "2", "10")


@pytest.mark.parametrize("written", [r"..\images\a.jpg", r"C:\Users\me\a.jpg"])
def test_images_in_another_folder(tmp_path, written):
    file = labelme_file(write_picture(tmp_path / "images/a.jpg"), subject(10), imagePath=written)
    (tmp_path / "labels").mkdir()
    file.rename(tmp_path / "labels" / file.name)
    assert read_dataset(tmp_path).images.files.tolist() == ["images/a.jpg"]


def test_a_broken_file_among_the_others_is_named(tmp_path, read):
    read(subject(10), subject(20))
    (file := tmp_path / "test/1.json").write_text(file.read_text()[:40])
    with pytest.raises(UserError, match=r"1\.json is not valid JSON"):
        read_dataset(tmp_path)
