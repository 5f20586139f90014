from xml.etree.ElementTree import SubElement

import numpy as np
import pytest

from support import exports
from support.layouts import write_picture, write_video
from wasp_pose.core.errors import UserError
from wasp_pose.data.originals import one_file, pictures
from wasp_pose.formats.read import read_dataset

JOINTS = ["nose", "tail"]
IMAGE = '<image id="0" name="a.jpg" width="80" height="64">{}</image>'


@pytest.fixture
def read(tmp_path):
    def read_xml(body):
        write_picture(tmp_path / "images/a.jpg")
        (tmp_path / "test.xml").write_text(f"<annotations>{body}</annotations>")
        return read_dataset(tmp_path)

    return read_xml


def test_links_and_joints_that_are_outside(tmp_path):
    mice, links = exports.mice(tmp_path / "pictures"), (("snout", "tail"), ("REar", "LEar"))
    mice[0].triplets[0, 2, 2] = 0
    data = read_dataset(exports.cvat_xml(tmp_path / "export", mice, links=links))
    assert data.skeleton.links == links
    assert data.instances.labelled[0].tolist() == [True, True, False, True, True, True]


def test_a_points_shape_with_the_box_of_its_group(read):
    shapes = """<points label="cat" points="40,20;60,50" occluded="1" group_id="1"/>
        <box label="cat" xtl="30" ytl="20" xbr="70" ybr="50" rotation="90" group_id="1"/>
        <points label="cat" points="5,5;20,30"/>"""
    data = read(IMAGE.format(shapes))
    assert (data.subject, data.skeleton.joints) == ("cat", ("joint_0", "joint_1"))
    assert data.instances.visibility.tolist() == [[1, 1], [2, 2]]
    np.testing.assert_allclose(data.instances.boxes, [[35, 15, 30, 40], [5, 5, 15, 25]])


def test_single_points_are_joints_and_groups_are_subjects(read):
    shapes = (
        f'<points label="{joint}" points="{10 * group},{y}" group_id="{group}"/>'
        for joint, y in (("nose", 5), ("tail", 40))
        for group in (1, 2)
    )
    data = read(IMAGE.format("".join(shapes)))
    assert data.skeleton.joints == ("nose", "tail")
    assert data.instances.keypoints.tolist() == [[[10, 5], [10, 40]], [[20, 5], [20, 40]]]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            IMAGE.format('<points label="c" points="1,2;3,4"/><points label="c" points="5,6"/>'),
            r"a\.jpg: 'c' has 1 points",
        ),
        (IMAGE.format('<points label="c" points="1,x;3,4"/>'), "not in CVAT's XML format"),
        (IMAGE.format('<points label="c"'), "not valid XML"),
        ('<track id="0" label="c"><points frame="0" points="1,2;3,4"/></track>', "CVAT for images"),
    ],
)
def test_bad_files_are_named(read, body, message):
    with pytest.raises(UserError, match=message):
        read(body)


def test_images_that_are_only_named_like_frames_are_not_matched_by_number(tmp_path, read):
    for number in (1, 2):
        write_picture(tmp_path / f"images/frame_{number:06d}.jpg")
    with pytest.raises(UserError, match="CVAT for images"):
        read('<track id="0" label="c"><points frame="1" points="1,2;3,4"/></track>')


def video_project(root):
    """Two videos of 6 frames with two tracks each. CVAT numbers the second's frames from 6."""
    tasks = [
        {"mode": "interpolation", "subset": "Test", "size": 6, "source": f"{name}.mp4"}
        for name in "ab"
    ]
    document = exports.cvat_project(tasks, JOINTS)
    # Each state is (x, visibility, keyframe). The first track is never ended, and the second is.
    states = (
        [(10, 2, 1), (12, 2, 0), (14, 2, 1), (14, 2, 0), (14, 2, 0)],
        [(50, 2, 1), (50, 2, 0), (50, 0, 1)],
    )
    for task in (0, 1):
        for number, own in enumerate(states):
            about = {"id": str(2 * task + number), "label": "mouse", "task_id": str(task + 1)}
            track = SubElement(document, "track", about)
            for frame, (x, flag, key) in enumerate(own, start=6 * task + 1):
                triplets = [(x, 10, flag), (x + 9, 40, flag)]
                exports.cvat_skeleton(track, triplets, JOINTS, frame=str(frame), keyframe=str(key))
    return exports.write_xml(root / "annotations.xml", document)


def test_tracks_on_exported_frames(tmp_path):
    for frame in range(12):
        write_picture(tmp_path / f"images/Test/frame_{frame:06d}.PNG")
    data = read_dataset(video_project(tmp_path))
    assert data.images.files.tolist() == [
        f"images/Test/frame_{frame:06d}.PNG" for frame in (1, 2, 3, 7, 8, 9)
    ]
    assert data.images.groups.tolist() == ["a.mp4"] * 3 + ["b.mp4"] * 3
    assert data.instances.keypoints[:, 0, 0].tolist() == [10, 50, 12, 50, 14] * 2
    assert data.instances.tracks.tolist() == [0, 1, 0, 1, 0, 2, 3, 2, 3, 2]
    assert sum(": 4 (first" in note for note in data.notes) == 2  # interpolated, and copied


def test_tracks_on_the_videos_themselves(tmp_path):
    file = video_project(tmp_path)
    with pytest.raises(UserError, match=r"a\.mp4, which are not there.*Save images"):
        read_dataset(file)
    for name in "ab":
        frames = [np.full((64, 80, 3), 40 * frame, np.uint8) for frame in range(6)]
        write_video(tmp_path / f"{name}.mp4", frames)
    data = read_dataset(file)
    assert data.images.files.tolist() == ["a.mp4"] * 3 + ["b.mp4"] * 3
    levels = [picture.mean() for picture in pictures(one_file(data, np.arange(5, 10)))]
    assert levels == pytest.approx([40, 80, 120], abs=4)


def test_a_jobs_video_exported_for_images_has_only_its_labelled_frames(tmp_path, read):
    write_video(tmp_path / "clip.mp4", [np.zeros((64, 80, 3), np.uint8)] * 3)
    data = read(
        """<meta><job><id>3</id><mode>interpolation</mode></job></meta>
        <image id="0" name="frame_000000" width="80" height="64"/>
        <image id="2" name="frame_000002" width="80" height="64">
        <points label="cat" points="5,5;20,30"/></image>"""
    )
    assert (data.images.files.tolist(), data.images.frames.tolist()) == (["clip.mp4"], [2])
