"""The targets, the loss and the grouping of a single-pass model, without a network."""

import numpy as np
import pytest
import torch

from support import labelled
from wasp_pose.core.geometry import transform_points
from wasp_pose.core.settings.run import ModelSettings, TrainSettings
from wasp_pose.core.skeleton import LSP, Skeleton
from wasp_pose.data.framing import is_seen_from_above
from wasp_pose.networks.network import Output
from wasp_pose.runtime import grouping
from wasp_pose.runtime.card import ModelCard
from wasp_pose.tasks.single_pass import SinglePassTask

MODEL = ModelSettings(name="unipose-single-pass-resnet18", input_size=(256, 256))
TASK = SinglePassTask(ModelCard(model=MODEL, skeleton=LSP), TrainSettings())
NOWHERE = np.full((2, 2), -1e3)


def crowd(rng, count=4):
    """(count, 14, 2) subjects whose extents overlap, in cells."""
    centres = np.array([[22, 22], [36, 24], [24, 38], [38, 40]])[:count, None]
    while True:
        joints = centres + rng.uniform(-8, 8, (count, len(LSP), 2))
        gaps = np.linalg.norm(joints[:, None] - joints[None], axis=-1)
        if gaps[~np.eye(count, dtype=bool)].min(initial=7) > 6:
            return joints


def ideal_maps(joints, offset_noise=0.0, rng=None):
    y, x = np.mgrid[:64, :64]
    grid, centres = np.dstack([x, y]), joints.mean(axis=1)
    points = np.concatenate([joints, centres[:, None]], axis=1)
    squared = ((grid - points[:, :, None, None]) ** 2).sum(axis=-1)
    heatmaps = np.exp(-squared / (2 * MODEL.target_sigma**2)).max(axis=0)
    owners = squared[:, -1].argmin(axis=0)
    offsets = joints[owners] - grid[:, :, None]
    if offset_noise:
        offsets += rng.uniform(-offset_noise, offset_noise, offsets.shape)
    offsets = offsets.reshape(64, 64, -1).transpose(2, 0, 1) / (MODEL.subject_size / 4)
    return np.concatenate([heatmaps, offsets]).astype("f4")


def grouped(maps):
    points = grouping.subjects_at(maps, grouping.find_centres(maps, 0.1), MODEL).points
    return points[np.argsort(points.mean(axis=1) @ [1, 3])]


@pytest.mark.parametrize("seed", range(8))
def test_rough_offsets_give_each_subject_its_exact_joints(seed):
    rng = np.random.default_rng(seed)
    joints = crowd(rng)
    found = grouped(ideal_maps(joints, 1.5, rng))
    assert found == pytest.approx(joints[np.argsort(joints.mean(axis=1) @ [1, 3])], abs=0.15)


def test_a_joint_far_from_its_usual_place_is_found_by_its_own_heatmap():
    usual = crowd(np.random.default_rng(0), count=1)
    spread = usual.copy()
    spread[0, 0, 0] += 0.45 * np.hypot(*np.ptp(usual[0], axis=0))
    maps = ideal_maps(usual)
    maps[0] = ideal_maps(spread)[0]
    assert grouped(maps) == pytest.approx(spread, abs=0.15)


def test_mirrored_maps_are_the_maps_of_the_mirrored_subjects():
    joints = crowd(np.random.default_rng(0), count=1)
    mirrored = joints[:, LSP.mirror_order] * [-1, 1] + [63, 0]
    (maps,) = grouping.mirror(ideal_maps(joints)[None], LSP.mirror_order)
    assert maps == pytest.approx(ideal_maps(mirrored), abs=1e-5)


def test_a_second_centre_on_one_subject_gives_no_second_pose():
    joints = crowd(np.random.default_rng(0), count=1)
    maps = ideal_maps(joints)
    grouping.centre_map(maps)[30, 30] = 0.6
    assert len(grouping.find_centres(maps, 0.1)) == 2
    assert grouped(maps) == pytest.approx(joints, abs=0.15)


def test_empty_maps_give_nobody():
    assert grouped(np.zeros((3 * len(LSP) + 1, 8, 8), "f4")).shape == (0, len(LSP), 2)


def gradients(joints, is_labelled, region=NOWHERE):
    """Of the loss by each cell of maps that are wrong everywhere."""
    to_pixels = np.linalg.inv(grouping.cell_transform(4))
    arrays = joints[None], is_labelled[None], region[None, None]
    targets = TASK.window_targets(
        transform_points(to_pixels, arrays[0]), arrays[1], transform_points(to_pixels, arrays[2])
    )
    maps = torch.full((1, 3 * len(LSP) + 1, 64, 64), 5.0, requires_grad=True)
    TASK.loss(Output(maps), [torch.from_numpy(each) for each in targets]).backward()
    return maps.grad[0].numpy()


def test_an_unlabelled_joint_is_free_near_its_subject_and_nowhere_else():
    is_labelled = np.arange(len(LSP))[None] != 3
    pulls = gradients(crowd(np.random.default_rng(0), 1), is_labelled, np.array([[9, 9], [35, 35]]))
    assert not pulls[3, 10:35, 10:35].any() and pulls[3, 36:].all() and pulls[2].all()
    offsets = pulls[len(LSP) + 1 :].reshape(len(LSP), -1)
    assert (offsets != 0).sum(axis=1).tolist() == (2 * 9 * is_labelled[0]).tolist()


def test_a_crowd_region_teaches_nothing_and_an_empty_window_teaches_emptiness():
    nobody = np.zeros((1, len(LSP), 2)), np.zeros((1, len(LSP)), bool)
    pulls = gradients(*nobody, np.array([[9, 9], [35, 35]]))
    assert not pulls[:, 10:35, 10:35].any() and pulls[: len(LSP) + 1, 36:].all()
    assert (gradients(*nobody)[: len(LSP) + 1] > 0).all()


@pytest.mark.parametrize(
    ("joints", "degrees", "faces_both_ways", "is_from_above"),
    [
        (("nose", "left_ear", "right_ear", "tail"), 180, False, True),
        (("nose", "left_ear", "right_ear", "tail"), 10, False, True),  # always its back
        (("nose", "left_ear", "right_ear", "tail"), 10, True, False),
        (("top", "a", "b", "bottom"), 10, False, False),
        (("top", "a", "b", "bottom"), 180, False, True),
    ],
)
def test_subjects_are_seen_from_above_or_upright(joints, degrees, faces_both_ways, is_from_above):
    rng = np.random.default_rng(0)
    shape = np.array([0 - 20j, -5 - 10j, 5 - 10j, 0 + 20j])
    shapes = np.where(faces_both_ways & (rng.random((60, 1)) < 0.5), -shape.conj(), shape)
    turned = shapes * np.exp(1j * np.radians(rng.uniform(-degrees, degrees, (60, 1))))
    points = np.dstack([turned.real, turned.imag]) + 50
    data = labelled(Skeleton(joints), "oks", points, split="train")
    assert is_seen_from_above(data) == is_from_above


@pytest.mark.parametrize(("images", "known"), [([0, 1, 4], 5), ([0, 4], 2)])
def test_pictures_without_labels_are_empty_unless_they_are_most(images, known):
    data = labelled(LSP, "oks", np.ones((len(images), len(LSP), 2)), images=images)
    assert len(data.known_images("test")) == known
