from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from support import layouts, tiny_settings
from wasp_pose.core import bones
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.data import PrepareSettings
from wasp_pose.core.settings.run import TrainSettings
from wasp_pose.core.skeleton import HUMAN36M, LSP
from wasp_pose.data.prepare import prepare
from wasp_pose.data.shards import Prepared
from wasp_pose.formats.read import read_dataset
from wasp_pose.training.batches import Batches, SampleOrder
from wasp_pose.training.job import plan_job


def batches_for(datasets, rank=0, workers=1, **changes):
    settings = tiny_settings(**changes)
    return Batches(settings, plan_job(settings, datasets).card, datasets, rank, workers)


def test_targets_lie_on_their_joints_and_swap_sides_in_a_mirror(tmp_path):
    """The left wrist is painted red and the right one green."""
    layouts.lspet(tmp_path / "data")
    data, wrists = read_dataset(tmp_path / "data"), LSP.find("left_wrist", "right_wrist")
    data.instances.keypoints[:, wrists] = [[22, 28], [40, 36]]
    data.instances.boxes[:] = [8, 8, 48, 48]
    image = np.zeros((64, 80, 3), np.uint8)
    cv2.circle(image, (22, 28), 4, (0, 0, 255), -1)
    cv2.circle(image, (40, 36), 4, (0, 255, 0), -1)
    for number, file in enumerate(data.images.files):
        image[-8:, -8:, 0] = 20 * number  # or the held-out pictures would be the training ones
        cv2.imwrite(str(data.root / file), image)
    prepare(data, tmp_path / "out", PrepareSettings())

    for mirror, colours in ((0.0, (0, 1)), (1.0, (1, 0))):
        batch = batches_for(
            [Prepared(tmp_path / "out")], augment__mirror=mirror, model__input_size=[64, 64]
        )[0]
        for crop, points in zip(batch.crops[0].numpy(), batch.targets[0][0].numpy(), strict=True):
            for joint, colour in zip(wrists, colours, strict=True):
                centroid = np.argwhere(crop[..., colour] > 128).mean(axis=0)[::-1]
                assert points[joint] == pytest.approx(centroid * 15 / 63, abs=0.12)


@pytest.mark.parametrize("workers", [2, 3])
def test_workers_share_one_batch(prepared, workers):
    whole = batches_for([prepared()])[5]
    parts = [batches_for([prepared()], rank, workers)[5] for rank in range(workers)]
    assert torch.equal(torch.cat([part.crops for part in parts], dim=1), whole.crops)


def test_each_lap_shows_every_sample_once_in_a_new_order():
    order = SampleOrder([7, 3], TrainSettings(batch_size=4))
    first, second = (
        np.concatenate([order.samples(step) for step in range(5)]).reshape(2, 10).tolist()
    )
    assert sorted(first) == sorted(second) == list(range(10))
    assert first != second


def test_batches_mix_3d_and_2d_samples_as_asked(prepared):
    batch = batches_for(
        [prepared("figures3d"), prepared()], model__name="unipose3d-resnet18", train__mix=[3, 1]
    )[0]
    _, labelled, joints = batch.targets
    assert joints[0, :, 1, 2].isfinite().tolist() == [True] * 6 + [False] * 2
    assert labelled[0, -1, :17].tolist() == [LSP.has(name) for name in HUMAN36M.joints]


@pytest.mark.parametrize(("workers", "passes"), [(4, 1), (1, 4), (2, 2)])
def test_every_worker_and_pass_gets_the_mix(prepared, workers, passes):
    datasets = [prepared("figures3d"), prepared()]
    changes = {"model__name": "unipose3d-resnet18", "train__mix": [1, 1]}
    crops = []
    for rank in range(workers):
        batches = batches_for(datasets, rank, workers, **changes)
        for part in batches[3].split(passes, batches.is_mixed):
            assert part.targets[2][0, :, 1, 2].isfinite().tolist() == [True, False]
            crops += [crop.numpy().tobytes() for crop in part.crops[0]]
    whole = batches_for(datasets, **changes)[3].crops[0]
    assert sorted(crops) == sorted(crop.numpy().tobytes() for crop in whole)


def test_short_epochs_go_on_through_the_data(prepared):
    batches = batches_for([prepared()], train__samples_per_epoch=7)
    assert batches.steps_per_epoch == 1
    assert sorted(np.concatenate([batches.order.samples(step) for step in range(3)])) == [
        *range(24)
    ]


def test_depth_targets_lift_back_to_the_true_skeleton(prepared):
    data = prepared("figures3d")
    batches = batches_for(
        [data], model__name="unipose3d-resnet18", augment__mirror=0, augment__rotation=0
    )
    truth = data.annotations.instances.joints_3d[batches.clips[batches.order.samples(0), 0]]
    for joints, person in zip(batches[0].targets[2][0].numpy(), truth[:, None], strict=True):
        length = bones.skeleton_lengths(person, HUMAN36M)[0]
        lifted = bones.lift(joints[None, :, :2], joints[None, :, 2], HUMAN36M, length)
        errors = np.linalg.norm(lifted - bones.from_root(person, HUMAN36M), axis=-1)
        assert errors.mean() < 45  # what ignoring perspective costs


def test_clips_are_consecutive_frames_of_one_track(prepared):
    batches = batches_for([prepared("clips")], model__name="unipose-lstm-resnet18")
    tracks = prepared("clips").annotations.instances.tracks[batches.clips]
    assert (np.diff(batches.clips) == 1).all()
    assert (tracks == tracks[:, :1]).all()
    assert batches[0].crops.shape == (5, 8, 32, 32, 3)


def test_held_out_people_are_trained_on_only_when_asked(prepared):
    data = prepared().annotations
    assert set(batches_for([prepared()]).clips[:, 0]) == set(data.rows("train"))
    everything = batches_for([prepared()], train__validate_every=0)
    assert set(everything.clips[:, 0]) == set(data.rows("train", "val"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model__name": "unipose3d-resnet18"}, "needs 3D labels"),
        ({"augment__scale": 0.9}, r"prepare\.context=3\.4"),
        ({"train__mix": [1, 1]}, "one number for each"),
    ],
)
def test_settings_that_do_not_fit_the_data_are_refused(prepared, changes, message):
    with pytest.raises(UserError, match=message):
        plan_job(tiny_settings(**changes), [prepared()])


def test_a_clip_follows_one_of_several_tracked_subjects(synthetic, tmp_path):
    data = read_dataset(synthetic("clips"))
    twice = data.instances[np.arange(len(data.instances)).repeat(2)]
    tracks = 2 * twice.tracks + np.arange(len(twice)) % 2
    prepare(data.with_instances(replace(twice, tracks=tracks)), tmp_path / "out", PrepareSettings())
    clips = batches_for([Prepared(tmp_path / "out")], model__name="unipose-lstm-resnet18").clips
    assert (tracks[clips] == tracks[clips[:, :1]]).all() and (np.diff(clips) == 2).all()
