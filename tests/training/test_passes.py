import pytest
import torch

from support import tiny_settings
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.training import passes
from wasp_pose.training.job import plan_job
from wasp_pose.training.loop import Trainer
from wasp_pose.training.worker import Worker

CPU = torch.device("cpu")


def trainer_for(data, worker, **changes):
    return Trainer(plan_job(tiny_settings(**changes), [data]), [data], worker)


def test_a_batch_that_does_not_fit_is_split_and_the_run_says_so(prepared, monkeypatch):
    """A CPU stands in for a GPU with room for three samples."""
    network = trainer_for(prepared(), Worker(CPU, 1)).network
    room = passes.RESERVED_BYTES + 2**30
    sample = 2**30 / passes.samples_that_fit(network, 1, torch.float32, room)
    weights = passes.COPIES_OF_WEIGHTS * sum(each.nbytes for each in network.parameters())
    memory = passes.RESERVED_BYTES + weights + 3.5 * sample * (1 - weights / 2**30)
    changes = {"train__batch_size": 8, "train__epochs": 1, "train__precision": "fp32"}
    by_hand = ClusterSettings(samples_per_pass=3)
    expected = trainer_for(prepared(), Worker(CPU, 1, cluster=by_hand), **changes).run()

    monkeypatch.setattr(passes, "gpu_memory", lambda device: memory)
    events = []
    found = trainer_for(prepared(), Worker(CPU, 1, report=events.append), **changes).run()
    assert events[0].hardware.endswith("with each batch in 3 passes")
    torch.testing.assert_close(found.weights, expected.weights, rtol=0, atol=0)
    whole = Worker(CPU, 1, cluster=ClusterSettings(samples_per_pass=8))
    assert trainer_for(prepared(), whole, **changes).passes == 1  # the user's number wins


def test_a_clip_needs_the_memory_of_all_its_frames(prepared):
    network = trainer_for(
        prepared("clips"), Worker(CPU, 1), model__name="unipose-lstm-resnet18"
    ).network
    one, five = (passes.samples_that_fit(network, n, torch.float32, 2**34) for n in (1, 5))
    assert five == pytest.approx(one / 5, rel=0.1)
    assert passes.samples_that_fit(network, 5, torch.float32, 0) == 1
