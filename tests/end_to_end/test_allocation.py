"""Ray's real autoscaler, whose nodes are local processes that declare 28 CPUs and four GPUs."""

import os
import secrets
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import Mock

import pytest
import ray
import torch
from ray.autoscaler._private.fake_multi_node import node_provider
from ray.train import ControllerError
from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError
from ray.util import placement_group, placement_group_table, remove_placement_group

from support import tiny_settings
from support.commands import environment
from support.servers import Background, free_port, wait_for
from wasp_pose.cluster import resources
from wasp_pose.cluster.resources import Allocation, allocate
from wasp_pose.cluster.start import ALWAYS, EMBEDDED, connected
from wasp_pose.cluster.train import share_data, train_on_ray
from wasp_pose.cluster.tune import Search, search_on_ray
from wasp_pose.core.errors import UserError
from wasp_pose.core.files import write_json
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.core.settings.tune import TuneSettings
from wasp_pose.training.job import plan_job
from wasp_pose.training.location import RunLocation
from wasp_pose.training.worker import local_worker

pytestmark = pytest.mark.slow
without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="the declared GPU would start")

HEAD, HEAD_ID = node_provider.FAKE_HEAD_NODE_TYPE, node_provider.FAKE_HEAD_NODE_ID
STORE = 80 * 2**20
NO_GPU = r"no GPU that it can start on .+ \(.+\)\. For a V100.*cu126.*gpus_per_worker=0"


def gpu_nodes():
    return sum("GPU" in node["Resources"] for node in ray.nodes() if node["Alive"])


@pytest.fixture(scope="module")
def autoscaler():
    """A function that sets the fewest and the most GPU nodes. This process has joined the head."""
    with TemporaryDirectory() as folder:  # a short path, for Ray's sockets
        config, address = Path(folder, "autoscaler.json"), f"127.0.0.1:{(port := free_port())}"

        def write_config(fewest, most):
            gpu = {"resources": {"CPU": 28, "GPU": 4, "object_store_memory": STORE}}
            kinds = {
                HEAD: {"resources": {"CPU": 2}, "max_workers": 0, "node_config": {}},
                "v100": gpu | {"min_workers": fewest, "max_workers": most, "node_config": {}},
            }
            provider = {
                "type": "external", "module": f"{node_provider.__name__}.FakeMultiNodeProvider",
                "gcs_address": address, "head_node_id": HEAD_ID,
                "use_node_id_as_ip": True, "disable_node_updaters": True,
                "disable_launch_config_check": True, "launch_multiple": True,
            }  # fmt: skip
            write_json(config, {
                "cluster_name": "test", "provider": provider, "available_node_types": kinds,
                "head_node_type": HEAD, "max_workers": 3, "idle_timeout_minutes": 60, "auth": {},
                "setup_commands": [], "head_setup_commands": [], "worker_setup_commands": [],
                "cluster_synced_files": [],
            })  # fmt: skip

        def scale(fewest, most):
            write_config(fewest, most)
            wait_for(lambda: fewest <= gpu_nodes() <= most)

        write_config(0, 0)
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        shared = ALWAYS | EMBEDDED | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
        own = {
            "HOME": folder, "RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "RAY_enable_autoscaler_v2": "1", "RAY_CLOUD_INSTANCE_ID": HEAD_ID,
            "RAY_enable_worker_prestart": "0",
            "AUTOSCALER_METRIC_PORT": str(free_port()),
        }  # fmt: skip
        start = (
            Path(sys.executable).with_name("ray"), "start", "--head", "--block", f"--port={port}",
            f"--autoscaling-config={config}", f"--temp-dir={folder}", "--num-cpus=2",
            "--num-gpus=0", f"--object-store-memory={4 * STORE}", "--include-dashboard=false",
            "--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0",
            f"--ray-client-server-port={free_port()}",
        )  # fmt: skip
        with environment(shared), Background(*start, log=f"{folder}/log", env=own) as head:
            head.await_output("Ray runtime started")
            with connected(ClusterSettings(address=address)):
                yield scale


def allocated(runs=1, **settings):
    return allocate(ClusterSettings(**settings), tiny_settings().train, True, runs)


def train(data, **settings):
    cluster = ClusterSettings(address="auto", storage=os.path.abspath("storage"), **settings)
    location = share_data(RunLocation.of(Path("model"), cluster, [data]), [data])
    train_on_ray(plan_job(tiny_settings(), [data]), location, print)


def test_a_search_gets_room_for_all_its_trials_from_nothing(autoscaler, capsys):
    autoscaler(0, 0)
    autoscaler(0, 3)
    assert allocated(runs=4, gpus_per_worker=1, max_workers=8) == Allocation(2, 7, 1, 4)
    assert gpu_nodes() == 2
    assert "room for 4 trials of 2 worker(s)" in capsys.readouterr().err


def test_a_search_goes_on_with_fewer_trials_once_no_node_is_coming(autoscaler, monkeypatch, capsys):
    monkeypatch.setattr(resources, "AUTOSCALER_SECONDS", 1)
    autoscaler(3, 3)
    assert allocated(runs=4, workers=4, wait_minutes=60) == Allocation(4, 7, 1, 3)
    assert "room for 3 of 4 trials" in capsys.readouterr().err


def test_a_job_leaves_the_other_gpus_their_cpus(autoscaler):
    autoscaler(3, 3)
    groups = []
    for workers in (2, 2, 8):  # three jobs, which together fill the nodes
        job = allocated(workers=workers)
        groups.append(placement_group([{"CPU": job.cpus, "GPU": job.gpus}] * job.workers, "PACK"))
        assert job == Allocation(workers, 7, 1, 1) and groups[-1].wait(30)
    for group in groups:
        remove_placement_group(group)
    wait_for(lambda: ray.available_resources().get("GPU") == 12)

    alone = placement_group([{"CPU": job.cpus, "GPU": job.gpus}] * job.workers, "PACK")
    assert alone.wait(30)
    nodes = Counter(placement_group_table(alone)["bundles_to_node_id"].values())
    remove_placement_group(alone)
    assert sorted(nodes.values()) == [4, 4]
    assert allocated(gpus_per_worker=0) == Allocation(1, 7, 0, 1)
    assert allocated(workers=2, cpus_per_worker=20) == Allocation(2, 20, 1, 1)


@without_gpu
def test_training_refuses_a_gpu_that_pytorch_cannot_start(autoscaler, prepared, capsys):
    autoscaler(1, 3)
    with pytest.raises(UserError, match=NO_GPU):
        train(prepared(), workers=1)
    assert "again" not in capsys.readouterr().err


@without_gpu
def test_a_search_refuses_a_gpu_that_pytorch_cannot_start(autoscaler, prepared):
    autoscaler(1, 3)
    cluster = ClusterSettings(address="auto", storage=os.path.abspath("storage"), workers=1)
    location = share_data(RunLocation.of(Path("search"), cluster, [prepared()]), [prepared()])
    search = Search("key", tiny_settings(), TuneSettings(trials=1, epochs=2), location)
    job = plan_job(tiny_settings(), [prepared()])
    with pytest.raises(UserError, match=NO_GPU):
        search_on_ray(search, lambda _: job, print)


def test_a_busy_cluster_is_called_lack_of_room(autoscaler, prepared, monkeypatch):
    monkeypatch.setenv("RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S", "0.5")
    autoscaler(1, 1)
    other_job = placement_group([{"GPU": 4}])
    assert other_job.wait(30)
    with pytest.raises(UserError, match="freed no room for 4 worker"):
        train(prepared(), retries=0, wait_minutes=0.005)
    remove_placement_group(other_job)


def test_other_errors_of_the_controller_are_named_and_only_they_use_up_retries(
    autoscaler, prepared, monkeypatch, capsys
):
    """The tests above show how Ray raises these. Each real attempt takes many seconds."""
    busy, broken = WorkerGroupStartupTimeoutError(1), OSError("no such interface")
    errors = map(ControllerError, [busy, busy, broken, broken])
    monkeypatch.setattr("wasp_pose.cluster.train._attempt", Mock(side_effect=errors))
    with pytest.raises(UserError, match=r"(?s)controller error.*no such interface"):
        train(prepared(), gpus_per_worker=0, retries=1)
    said = capsys.readouterr().err
    assert said.count("Waiting for Ray to free room") == 2
    assert said.count("Ray's controller failed (OSError)") == 1


def test_without_its_gpu_nodes_a_run_waits_for_them_and_never_takes_the_heads_cpus(autoscaler):
    autoscaler(1, 1)
    autoscaler(0, 0)
    with pytest.raises(UserError, match=r"1 GPU each, only for 0\..*gpus_per_worker=0"):
        allocated(wait_minutes=0.01)
    assert allocated(gpus_per_worker=0) == Allocation(1, 2, 0, 1)
    autoscaler(0, 1)
    assert allocated() == Allocation(4, 7, 1, 1)


@without_gpu
def test_a_local_run_says_why_it_leaves_the_gpu_unused(monkeypatch, tmp_path, capsys):
    with pytest.raises(UserError, match=NO_GPU):
        local_worker(ClusterSettings(gpus_per_worker=1), print)
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert local_worker(ClusterSettings(), print).device.type == "cpu"
    assert ("uses the CPU" in capsys.readouterr().err) == torch.backends.cuda.is_built()
