import resource
import signal

import pytest
import torch

from support import tiny_settings
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.training.checkpoint import Checkpoint, TrainState
from wasp_pose.training.job import plan_job
from wasp_pose.training.location import RunLocation
from wasp_pose.training.storage import Storage
from wasp_pose.training.worker import Worker


def test_a_write_that_runs_out_of_room_leaves_the_last_checkpoint_whole(tmp_path):
    storage, limits = Storage.at(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    storage.save_checkpoint("key", Checkpoint(TrainState(step=1), {"w": torch.ones(10)}, {}, {}))
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(UserError, match="free space"):
            storage.save_checkpoint(
                "key", Checkpoint(TrainState(step=2), {"w": torch.ones(10**6)}, {}, {})
            )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert storage.load_checkpoint("key").state.step == 1
    assert len(list((tmp_path / "runs" / "key").iterdir())) == 1


def test_published_data_is_fetched_once(prepared, tmp_path):
    storage, fingerprint = Storage.at(tmp_path / "shared"), prepared().fingerprint
    storage.publish(prepared())
    first = storage.fetch(fingerprint)
    storage.remove("data")
    assert storage.fetch(fingerprint).folder == first.folder
    assert first.annotations.labels_digest == prepared().annotations.labels_digest


def test_a_half_trained_checkpoint_does_not_pass_as_finished(prepared, tmp_path):
    job = plan_job(tiny_settings(train__epochs=2), [prepared()])
    location = RunLocation.of(tmp_path / "model", ClusterSettings(), [prepared()])
    with pytest.raises(UserError, match="checkpoint of epoch 1 is not in"):
        location.checkpoint_after(job, 1)
    location.train(job, Worker(), last_epoch=1)
    assert len(location.checkpoint_after(job, 1).state.history) == 1
    with pytest.raises(UserError, match="checkpoint of epoch 2 is not in"):
        location.checkpoint_after(job, 2)
