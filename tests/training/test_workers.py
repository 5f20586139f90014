"""Two real workers over gloo: the test's process, and this file run as a program."""

import os
import sys
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed

from support import REPOSITORY, tiny_settings
from support.servers import Background
from wasp_pose.cluster.start import LOOPBACK
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.data.shards import Prepared
from wasp_pose.training.job import plan_job
from wasp_pose.training.loop import Trainer
from wasp_pose.training.worker import Worker


def first_gradients(data, worker):
    """Of a batch that two workers cannot share equally."""
    trainer = Trainer(plan_job(tiny_settings(train__batch_size=11), [data]), [data], worker)
    trainer.network.eval()  # BatchNorm's statistics do depend on a worker's share
    loss = sum(worker.gather(trainer.step(trainer.batches[0])))
    return loss, {name: tensor.grad for name, tensor in trainer.network.named_parameters()}


def as_one_of_two(data, rank):
    rendezvous = Path("rendezvous").resolve().as_uri()
    distributed.init_process_group(
        "gloo", rendezvous, timedelta(minutes=2), rank=rank, world_size=2
    )
    try:
        cluster = ClusterSettings(samples_per_pass=3)
        return first_gradients(data, Worker(torch.device("cpu"), 1, rank, 2, cluster))
    finally:
        distributed.destroy_process_group()


def test_two_workers_give_the_gradients_of_one(prepared, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", LOOPBACK)
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY / "tests"), prepend=os.pathsep)
    with Background(sys.executable, __file__, prepared().folder, log="log") as second:
        alone = first_gradients(prepared(), Worker(torch.device("cpu"), 1))
        together = as_one_of_two(prepared(), 0)
        second.finish()
    torch.testing.assert_close(together[0], alone[0])
    for name, gradient in alone[1].items():
        assert (together[1][name] - gradient).norm() <= 1e-3 * gradient.norm(), name
    assert sum(gradient.norm() for gradient in alone[1].values()) > 0


if __name__ == "__main__":
    as_one_of_two(Prepared(Path(sys.argv[1])), 1)
