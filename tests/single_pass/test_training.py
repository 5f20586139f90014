"""Windows of whole pictures in the one training loop."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from support import exports, tiny_settings
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.data import PrepareSettings
from wasp_pose.data.augment import bent
from wasp_pose.data.prepare import prepare
from wasp_pose.data.shards import Prepared
from wasp_pose.formats.read import read_dataset
from wasp_pose.training.checkpoint import Checkpoint
from wasp_pose.training.job import plan_job
from wasp_pose.training.loop import Trainer
from wasp_pose.training.windows import Scenes, Windows
from wasp_pose.training.worker import Worker

SETTINGS = {
    "model__name": "unipose-single-pass-resnet18", "model__subject_size": 24,
    "augment__light": 0.2, "augment__blur": 0.5, "augment__bend": 0.05,
    "train__validate_every": 0,
}  # fmt: skip


@pytest.fixture(scope="module")
def scenes(synthetic, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes") / "prepared"
    prepare(read_dataset(synthetic("scenes")), folder, PrepareSettings(whole_pictures=True))
    return [Prepared(folder)]


def test_workers_share_the_windows_that_one_would_cut(scenes):
    job = plan_job(tiny_settings(**SETTINGS), scenes)
    whole = Windows(job.settings, job.card, scenes)[3]
    parts = [Windows(job.settings, job.card, scenes, rank, 3)[3] for rank in range(3)]
    assert torch.equal(torch.cat([part.crops for part in parts], dim=1), whole.crops)
    for at, target in enumerate(whole.targets):
        assert torch.equal(torch.cat([part.targets[at] for part in parts], dim=1), target)


def test_bending_moves_points_with_the_picture():
    points, shifts = np.random.default_rng(0).uniform(20, 108, (30, 2)), []
    coordinates = np.dstack(np.mgrid[:128, :128][::-1]).astype("f4")
    for seed in range(10):
        image, moved = bent(coordinates, points, 0.06, 96, [seed])
        seen = cv2.remap(image, moved[None].astype("f4"), None, cv2.INTER_LINEAR)[0]
        gaps = np.linalg.norm(seen - points, axis=1)
        assert np.median(gaps) < 0.25 and gaps.max() < 2
        shifts.append(np.abs(moved - points).mean())
    assert np.mean(shifts) > 1


def test_a_subject_that_sits_still_is_shown_less_often(tmp_path):
    items = exports.mice(tmp_path / "pictures", count=14)
    for item in items[1:10]:
        item.triplets[0] = items[0].triplets[0]
    prepare(
        read_dataset(exports.cvat(tmp_path / "export", items)),
        tmp_path / "data",
        PrepareSettings(whole_pictures=True),
    )
    data = Prepared(tmp_path / "data")
    scenes = Scenes(data, ("train",), plan_job(tiny_settings(**SETTINGS), [data]).card)
    draws = np.random.default_rng(0).random((100, 2))
    shown = np.array([scenes.novel(row, *draw) for row in scenes.rows for draw in draws])
    is_still = (scenes.joints[shown] == items[0].triplets[0, :, :2].astype("f4")).all(axis=(1, 2))
    assert is_still.mean() == pytest.approx(1.9 / 11.9, abs=0.05)


def test_a_second_data_set_has_a_scene_for_every_picture_that_it_trains_on(tmp_path):
    items = exports.mice(tmp_path / "pictures", count=20)
    data = read_dataset(exports.label_studio(tmp_path / "export", items))
    prepare(data, tmp_path / "data", PrepareSettings(whole_pictures=True))
    assert "test" in data.carved
    assert len(Prepared(tmp_path / "data").training_images("train", *data.carved)) == 20


def test_resuming_gives_the_same_bits(scenes, tmp_path):
    job, worker = plan_job(tiny_settings(**SETTINGS), scenes), Worker(torch.device("cpu"))
    saving = replace(worker, save=lambda each: each.save(tmp_path / str(len(each.state.history))))
    whole = Trainer(job, scenes, saving).run()
    resumed = Trainer(job, scenes, worker, Checkpoint.load(tmp_path / "1")).run()
    torch.testing.assert_close(resumed.weights, whole.weights, rtol=0, atol=0)


def test_data_without_whole_pictures_is_refused_with_the_remedy(prepared):
    with pytest.raises(UserError, match=r"prepare\.whole_pictures=true"):
        plan_job(tiny_settings(**SETTINGS), [prepared()])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_replayed_steps_on_cuda_lower_the_loss(scenes, precision):
    settings = tiny_settings(**SETTINGS, train__epochs=15, train__precision=precision)
    trainer = Trainer(plan_job(settings, scenes), scenes)
    losses = [row["loss"] for row in trainer.run().state.history]
    assert trainer.backward.recordings and np.mean(losses[-3:]) < 0.9 * losses[0]
