import numpy as np
import pytest
import torch

from wasp_pose.core import geometry
from wasp_pose.core.skeleton import LSP
from wasp_pose.runtime import decoding
from wasp_pose.tasks.crop import box_points, encode


def through_codec(cells, size, sigma, modulate=True):
    points = torch.tensor(cells, dtype=torch.float32)
    maps, _ = encode(points, torch.ones(points.shape[:2], dtype=bool), size, sigma)
    return decoding.decode(maps.numpy(), sigma, modulate)[0]


@pytest.mark.parametrize(
    ("crop_size", "stride", "sigma"),
    [
        ((64, 64), 4, 1),
        ((128, 96), 4, 1),
        ((256, 192), 4, 2),
        ((384, 288), 4, 3),
        ((368, 368), 8, 3),
    ],
)
def test_joints_return_within_a_tenth_of_a_cell(crop_size, stride, sigma):
    """Anywhere on the map, its border included, with rotation and mirroring."""
    rng, count = np.random.default_rng(0), 60
    size = crop_size[0] // stride, crop_size[1] // stride
    boxes = rng.uniform(20, 400, (count, 4))
    heights = geometry.window_heights(boxes, np.full((count, 2), 900), crop_size)
    to_map = geometry.heatmap_transform(crop_size, size) @ geometry.crop_transforms(
        geometry.box_centres(boxes), heights, crop_size, rng.uniform(-180, 180, count),
        rng.random(count) < 0.5,
    )  # fmt: skip
    joints = boxes[:, None, :2] + rng.uniform(-0.3, 1.3, (count, 40, 2)) * boxes[:, None, 2:]
    cells = geometry.transform_points(to_map, joints)
    shown = ((cells >= 0) & (cells <= np.array(size[::-1]) - 1)).all(axis=-1)

    back = geometry.transform_points(np.linalg.inv(to_map), through_codec(cells, size, sigma))

    errors = np.linalg.norm(back - joints, axis=-1) / (heights[:, None] / (size[0] - 1))
    assert shown.sum() > 1000
    assert errors[shown].max() < 0.1


@pytest.mark.parametrize("seed", range(12))
def test_pixels_move_as_points_do(seed):
    """Also when the crop shrinks the image many times over."""
    rng, (y, x) = np.random.default_rng(seed), np.mgrid[:900, :1000]
    point, height = rng.uniform(400, 500, 2), rng.uniform(40, 700)
    blob = np.exp(-((x - point[0]) ** 2 + (y - point[1]) ** 2) / (2 * (height / 30) ** 2))
    centre = point + rng.uniform(-0.15, 0.15, (1, 2)) * height
    (transform,) = geometry.crop_transforms(
        centre, np.array([height]), (64, 48), rng.uniform(-90, 90), seed % 2 == 1
    )

    crop = geometry.warp((255 * blob).round().astype(np.uint8), transform, (64, 48)).astype(float)

    centroid = (np.mgrid[:64, :48][::-1] * crop).sum(axis=(1, 2)) / crop.sum()
    assert centroid == pytest.approx(geometry.transform_points(transform, point[None])[0], abs=0.06)


def test_shrinking_does_not_alias():
    stripes = np.tile(np.uint8([0, 255]), (800, 400))
    (transform,) = geometry.crop_transforms(np.array([[400.0, 400]]), np.array([530.0]), (64, 64))
    assert np.ptp(geometry.warp(stripes, transform, (64, 64))) < 5


@pytest.mark.parametrize(
    ("box", "height"),
    [([10, 10, 30, 80], 100), ([10, 10, 60, 20], 100), ([0, 0, 300, 400], 400), ([5, 5, 0, 0], 1)],
)
def test_windows_are_padded_up_to_the_image(box, height):
    heights = geometry.window_heights(np.array([box], float), np.array([[400, 300]]), (256, 192))
    assert heights == pytest.approx([height])


def test_a_mirrored_crop_gives_mirrored_maps():
    """What the flip test relies on; the box's corners swap too."""
    joints, labelled = np.random.default_rng(0).uniform(30, 70, (1, 14, 2)), np.ones((1, 19), bool)

    def maps(mirrored):
        to_crop = geometry.crop_transforms(
            np.array([[45.0, 52]]), np.array([90.0]), (64, 48), 0, mirrored
        )
        cells = geometry.transform_points(
            geometry.heatmap_transform((64, 48), (16, 12)) @ to_crop, joints
        )
        cells = cells[:, LSP.mirror_order] if mirrored else cells
        points = np.hstack([cells, box_points(cells, labelled[:, :14], (16, 12))])
        return encode(torch.tensor(points), torch.tensor(labelled), (16, 12), 1.0)[0].numpy()

    np.testing.assert_allclose(
        decoding.mirror(maps(True), LSP.mirror_order), maps(False), atol=1e-7
    )


def test_modulation_beats_the_quarter_cell_rule_on_noisy_maps():
    generator = torch.Generator().manual_seed(0)
    points = 8 + 16 * torch.rand(50, 10, 2, generator=generator)
    maps, _ = encode(points, torch.ones(50, 10, dtype=bool), (32, 32), 2.0)
    maps += 0.03 * torch.randn(maps.shape, generator=generator)
    dark, plain = (
        np.linalg.norm(decoding.decode(maps.numpy(), 2.0, m)[0] - points.numpy(), axis=-1).mean()
        for m in (True, False)
    )
    assert dark < 0.1 < 0.2 < plain < 0.5


@pytest.mark.parametrize("value", [0.0, -1.0, 0.7])
def test_flat_maps_decode_to_finite_points(value):
    points, scores = decoding.decode(np.full((1, 2, 8, 6), value), 1.0)
    assert np.isfinite(points).all()
    assert scores.tolist() == [[pytest.approx(value)] * 2]


def test_targets_peak_at_one_and_far_joints_are_masked():
    points = torch.tensor([[[3.0, 5], [-2.9, 5], [-3.1, 5], [3, 5]]])
    maps, mask = encode(points, torch.tensor([[True, True, True, False]]), (8, 8), 1.0)
    assert maps[0, 0, 5, 3:5].tolist() == pytest.approx([1, np.exp(-0.5)])
    assert mask.tolist() == [[True, True, False, False]]


def test_boxes_return_from_their_five_points():
    joints = np.array([[[2.0, 3], [9, 12], [5, 5], [0, 0]]])
    points = box_points(joints, np.array([[True, True, True, False]]), (16, 16))
    assert decoding.fit_boxes(points)[0] == pytest.approx([2, 3, 7, 9])
