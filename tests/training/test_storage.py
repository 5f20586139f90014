import resource
import signal

import pytest
import torch

from wasp_pose.core.errors import UserError
from wasp_pose.training.checkpoint import Checkpoint, TrainState
from wasp_pose.training.storage import Storage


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
