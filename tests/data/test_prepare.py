import pickle
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from support import layouts, write_json
from wasp_pose.core.errors import UserError
from wasp_pose.core.geometry import warp
from wasp_pose.core.settings.data import PrepareSettings, SyntheticSettings
from wasp_pose.core.settings.run import AugmentSettings
from wasp_pose.data import shards
from wasp_pose.data.augment import Draws, augmented_transforms, context_needed
from wasp_pose.data.prepare import prepare
from wasp_pose.data.shards import Prepared
from wasp_pose.data.synthetic.body import LIMITS, Body, random_angles
from wasp_pose.data.synthetic.generate import generate
from wasp_pose.formats.read import read_dataset
from wasp_pose.media.images import read_image


@pytest.mark.parametrize("size", [(64, 64), (64, 48), (48, 64)])
def test_patches_hold_all_that_augmentation_shows(tmp_path, size):
    """Small people in large bright pictures: a patch that ends too soon would show black."""
    rng = np.random.default_rng(0)
    layouts.lspet(tmp_path / "data")
    for path in (tmp_path / "data" / "images").iterdir():
        Image.fromarray(rng.integers(120, 256, (12, 12, 3), np.uint8)).resize((1500, 1500)).save(
            path
        )
    data = read_dataset(tmp_path / "data")
    boxes = np.hstack([rng.uniform(600, 700, (12, 2)), rng.uniform(60, 200, (12, 2))])
    keypoints = boxes[:, None, :2] + rng.random((12, 14, 2)) * boxes[:, None, 2:]
    data = replace(data, instances=replace(data.instances, boxes=boxes))
    augment = AugmentSettings(scale=0.35, rotation=45, shift=0.1, half_body=0.5)
    context = context_needed(augment, size)
    prepare(data, tmp_path / "out", PrepareSettings(resolution=96, context=context))
    prepared = Prepared(tmp_path / "out")

    originals = [read_image(data.root / file) for file in data.images.files]
    for _ in range(10):
        transforms = augmented_transforms(
            Draws.sample(augment, 12, rng, True), boxes, np.full((12, 2), 1500), keypoints,
            data.instances.labelled, data.skeleton, size, context,
        )  # fmt: skip
        for row, transform in enumerate(transforms):
            crop = prepared.crop(row, transform, size).astype(int)
            assert np.abs(crop - warp(originals[row], transform, size)).max() < 16


def test_preparing_repeats_exactly_and_keeps_the_labels(synthetic, prepared, tmp_path):
    original = read_dataset(synthetic("figures3d"))
    prepare(original, tmp_path / "again", PrepareSettings())
    again = pickle.loads(pickle.dumps(Prepared(tmp_path / "again")))
    assert again.fingerprint == prepared("figures3d").fingerprint
    assert again.annotations.labels_digest == original.labels_digest
    np.testing.assert_array_equal(
        again.annotations.instances.joints_3d, original.instances.joints_3d
    )


def test_several_shards_read_as_one(synthetic, prepared, tmp_path, monkeypatch):
    whole = prepared()
    monkeypatch.setattr(shards, "SHARD_BYTES", 30_000)
    monkeypatch.setattr(shards, "BATCH_ROWS", 4)
    prepare(read_dataset(synthetic()), tmp_path / "out", PrepareSettings())
    assert len(list((tmp_path / "out").glob("*.arrow"))) > 2
    split = Prepared(tmp_path / "out")
    for row in range(len(whole.annotations.instances)):
        np.testing.assert_array_equal(*(p.crop(row, np.eye(3), (64, 64)) for p in (split, whole)))


def test_every_bad_image_is_named_and_the_old_output_stays(tmp_path):
    layouts.lspet(tmp_path / "data")
    prepare(read_dataset(tmp_path / "data"), tmp_path / "out", PrepareSettings())
    before = Prepared(tmp_path / "out").fingerprint
    (tmp_path / "data/images/im00002.jpg").unlink()
    (cut := tmp_path / "data/images/im00007.jpg").write_bytes(cut.read_bytes()[:700])
    with pytest.raises(UserError, match=r"(?s)im00002\.jpg is missing.*im00007\.jpg"):
        prepare(read_dataset(tmp_path / "data"), tmp_path / "out", PrepareSettings())
    assert Prepared(tmp_path / "out").fingerprint == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "out"]


def test_a_folder_with_other_files_is_never_replaced(tmp_path):
    layouts.lspet(tmp_path / "data")
    with pytest.raises(UserError, match="would be lost"):
        prepare(read_dataset(tmp_path / "data"), tmp_path / "data", PrepareSettings())


def test_damaged_and_newer_prepared_data_is_refused(synthetic, tmp_path):
    prepare(read_dataset(synthetic()), tmp_path / "out", PrepareSettings())
    (tmp_path / "out" / "crops-00000.arrow").write_bytes(b"short")
    with pytest.raises(UserError, match="cut short"):
        Prepared(tmp_path / "out")
    write_json(tmp_path / "out" / "prepared.json", {"format_version": 3})
    with pytest.raises(UserError, match="upgrade"):
        Prepared(tmp_path / "out")


def test_synthetic_pictures_depend_on_seed_split_and_number_alone(tmp_path):
    def pictures(name, **settings):
        generate(SyntheticSettings(val=1, test=1, **settings), tmp_path / name)
        return [path.read_bytes() for path in sorted((tmp_path / name).rglob("*.jpg"))]

    few, more, other = (
        pictures("a", train=2),
        pictures("b", train=4),
        pictures("c", train=2, seed=1),
    )
    assert set(few) < set(more)
    assert len(set(more)) == 6
    assert not set(few) & set(other)


def test_synthetic_bodies_are_rigid_limited_and_handed():
    rng, (least, _, most) = np.random.default_rng(0), np.array(list(LIMITS.values())).T
    for _ in range(200):
        body, angles = Body.sample(rng), random_angles(rng)
        at = body.posed(angles)
        assert ((least <= angles) & (angles <= most)).all()
        assert np.linalg.norm(at["left_knee"] - at["left_ankle"]) == pytest.approx(
            body.bones["shin"]
        )
        forward = np.cross(at["left_hip"] - at["right_hip"], at["spine"])  # left × up
        assert forward @ at["belly"] > 0


def test_synthetic_3d_joints_project_onto_their_keypoints(synthetic):
    instances = read_dataset(synthetic("figures3d")).instances
    rays = instances.joints_3d[..., :2] / instances.joints_3d[..., 2:]
    projected = rays * instances.cameras[:, None, :2] + instances.cameras[:, None, 2:]
    np.testing.assert_allclose(projected, instances.keypoints, atol=1e-3)
