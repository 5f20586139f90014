import gc
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import wasp_pose
from support import labelled, poses_at
from wasp_pose.core.geometry import transform_points
from wasp_pose.core.skeleton import COCO, Skeleton
from wasp_pose.evaluation.report.pictures import SIDE, subject_crops
from wasp_pose.media.drawing import draw_poses, drawn_crop, joint_colours, palette_colour
from wasp_pose.media.summary import VideoSummary

MOUSE = Skeleton(("snout", "leftear", "rightear", "tailbase"))
JOINTS = np.array([[0, 0], [15, 12], [-8, 18], [40, 90]], float)
FLOOR = np.full((480, 640, 3), 128, np.uint8)


def mouse(x, y, scale=1, **fields):
    return replace(poses_at(MOUSE, [scale * JOINTS + [x, y]]), **fields)


def has_colour(image, colour):
    return (image == colour).all(axis=-1)


def test_marks_grow_with_the_subject_and_not_with_its_box():
    def area(poses):
        return (draw_poses(FLOOR, poses) != FLOOR).any(axis=-1).sum()

    assert area(mouse(200, 50, 4)) > 2 * area(mouse(200, 50)) > 2 * 4 * 40
    assert area(mouse(200, 50, boxes=np.array([[0, 0, 640, 480]]))) == area(mouse(200, 50))


@pytest.mark.parametrize("y", [5, 200])
def test_a_track_has_its_colour_and_its_tag_is_off_the_subject(y):
    poses = mouse(300, y, track_ids=np.array([7]))
    tracked, plain = draw_poses(FLOOR, poses), draw_poses(FLOOR, mouse(300, y))
    body = np.s_[y - 4 : y + 95, 288:345]
    np.testing.assert_array_equal(tracked[body], plain[body])
    assert has_colour(tracked, palette_colour(7)).sum() > 300


def test_the_legend_has_the_colour_of_each_joints_dot():
    picture = wasp_pose.draw(FLOOR, poses := mouse(300, 200))
    dots = {tuple(picture[y, x]) for x, y in poses.keypoints[0].astype(int)}
    assert dots == {colour for _, colour in joint_colours(MOUSE)} and len(dots) == 4
    assert all(has_colour(picture[:30], colour).any() for colour in dots)
    assert len(dict(joint_colours(COCO))) == 9  # the links show the sides
    assert (wasp_pose.draw(FLOOR[:60, :60], poses) == 128).all()  # it would hide the picture


def test_a_crop_names_joints_that_have_no_links():
    crop, poses = FLOOR[:256, :256], mouse(110, 80)
    named, plain = drawn_crop(crop, np.eye(3), poses, 256), draw_poses(crop, poses)
    for _, colour in joint_colours(MOUSE):
        near = [
            (np.abs(each - np.array(colour)) < 70).all(axis=-1).sum() for each in (named, plain)
        ]
        assert near[0] > near[1] + 10


def test_a_line_leads_to_a_prediction_outside_the_crop():
    tile = drawn_crop(FLOOR[:256, :256], np.eye(3), mouse(900, 80), 256, truth=mouse(110, 80))
    assert tile[80, 120:].min() > 200 and (tile[:, :90] == 128).all()


def test_a_reports_case_is_zoomed_to_the_subject(tmp_path):
    arena = np.zeros_like(FLOOR)
    arena[200:290, 292:340] = 255
    Image.fromarray(arena).save("0.jpg")
    data = labelled(MOUSE, "oks", mouse(300, 200).keypoints, boxes=np.array([[0, 0, 640, 480]]))
    (crop,) = subject_crops(replace(data, root=tmp_path), np.array([0]))
    points = transform_points(crop.transform, data.instances.keypoints[0])
    assert np.ptp(points[:, 1]) > SIDE / 2 and (points > 0).all() and (points < SIDE).all()
    assert (crop.pixels > 128).mean() > 0.15


def test_a_summary_shows_paths_and_gaps_in_constant_memory():
    summary, held = VideoSummary(FLOOR, MOUSE), []
    tracemalloc.start()
    for frame in range(3000):
        poses = mouse(50 + frame / 6, 200, track_ids=np.array([frame // 10]), time=frame / 3)
        poses = replace(poses, keypoint_scores=np.array([[1, 0.5, 0.25, frame / 3000]]))
        summary.add(poses[:0] if 1000 <= frame < 2000 else poses)
        if frame in (500, 2999):
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] < held[0] + 20_000
    expected = [[1, 0.5, 0.25, 0], [np.nan] * 4, [1, 0.5, 0.25, 1]]
    np.testing.assert_allclose(summary.confidences(3), expected, atol=0.01)
    thirds = [part.std(axis=-1).max() > 20 for part in np.array_split(summary.paths, 9, axis=1)]
    assert thirds[1] and not thirds[4] and thirds[6]
    assert has_colour(summary.picture()[-100:], joint_colours(MOUSE)[3][1]).any()
