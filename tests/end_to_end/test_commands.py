"""The commands on one machine, with real Ray and MLflow."""

import json
import re
import shutil
import signal
import subprocess
import sys
from functools import partial

import psutil
import pytest

import wasp_pose
from support import TINY, run, wasp
from support.commands import copy_empty_database, mlflow_runs, wasp_here
from support.projects import GIT, SMALL
from support.servers import Background, program, wait_for
from wasp_pose.core.settings.reading import read_yaml


def listening_addresses(process):
    ours = {process.pid, *(child.pid for child in psutil.Process(process.pid).children(True))}
    sockets = psutil.net_connections("tcp")  # once for all: each call reads the system's table
    return {each.laddr.ip for each in sockets if each.status == "LISTEN" and each.pid in ours}


@pytest.mark.slow
@pytest.mark.usefixtures("two_cores")
def test_train_register_and_load(synthetic, tmp_path):
    """With two workers, whose every listening socket must be on loopback."""
    run("git", "init", "--quiet")
    run(*GIT, "commit", "--allow-empty", "--message=Test")
    command = "wasp-pose", "train", synthetic(), synthetic("figures3d"), "--out", "model", *TINY
    addresses = set()
    with Background(*command, "train.epochs=2", "cluster.workers=2", log="log") as training:
        wait_for(
            lambda: (
                addresses.update(listening_addresses(training.process))
                or training.process.poll() is not None
            ),
            interval=0.25,
        )
        assert re.search(r"epoch 2  loss 0\.\d+  val_pck .* images/s", training.finish())
    assert addresses
    assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}

    record = json.loads((tmp_path / "model" / "run.json").read_text())
    assert record["validation"]["instances"] == 21
    client, (tracked,) = mlflow_runs()
    assert tracked.info.status == "FINISHED"
    assert tracked.data.params["train.batch_size"] == "8"
    assert (
        tracked.data.tags["mlflow.source.git.commit"]
        == run("git", "rev-parse", "HEAD").stdout.strip()
    )
    assert len(tracked.data.tags["data_fingerprint"].split(",")) == 2
    assert len(client.get_metric_history(tracked.info.run_id, "val_pck")) == 2
    assert "samples.jpg" in [file.path for file in client.list_artifacts(tracked.info.run_id)]

    assert "Registered: models:/pose/1" in wasp_here("register", "model", "--name", "pose").stdout
    assert (
        "Already registered: models:/pose/1"
        in wasp_here("register", "model", "--name", "pose").stdout
    )
    assert client.get_model_version("pose", "1").run_id == tracked.info.run_id
    photo = next((synthetic() / "test").iterdir())
    local, registered = (
        wasp_pose.load(m).predict(photo) for m in ("model", "models:/pose@challenger")
    )
    assert local.as_coco() == registered.as_coco()
    with pytest.raises(wasp_pose.UserError, match="champion"):
        wasp_pose.load("models:/pose@champion")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "absent", "--out", "m"], "absent does not exist"),
        (["train", ".", "--out", "m", "train.lrr=1"], "Did you mean 'lr'"),
        (
            ["train", ".", "--out", "m", "--model", "unipose-resnet19"],
            "Did you mean 'unipose-resnet18'",
        ),
        (["prepare", ".", "--out", "p", "https://me:hunter2@host/a"], "'https://host/a' is not"),
        (["evaluate", "."], "either --model"),
        (["register", "absent", "--name", "a"], "has no model.json"),
        (["stage", "plan"], "params.yaml does not exist"),
    ],
)
def test_mistakes_get_one_message(arguments, message):
    done = wasp(*arguments, succeeds=False)
    assert message in done.stderr
    assert (done.stdout, len(done.stderr.splitlines())) == ("", 1)


def test_models_lists_every_architecture():
    listed = {model["name"]: model for model in json.loads(wasp_here("models", "--json").stdout)}
    assert len(listed) == 44
    assert set(listed["omnipose-lite"]) == {"name", "parameters", "gmacs", "input_size"}


@pytest.mark.slow
def test_divergence_is_told_plainly_and_saves_no_model(prepared, tmp_path):
    copy_empty_database()
    done = wasp(
        "train", prepared().folder, "--out", "model", *TINY, "train.lr=1e20", succeeds=False
    )
    assert "not finite at step" in done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "model").exists()


@pytest.mark.slow
@pytest.mark.parametrize("on_ray", ["false", "true"])
def test_ctrl_c_fails_and_other_settings_never_resume_it(prepared, on_ray):
    copy_empty_database()
    command = "train", prepared().folder, "--out", "model", *TINY
    long_run = "train.epochs=500", f"on_ray={on_ray}"
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's `&` would ignore it
    with Background("wasp-pose", *command, *long_run, log="log", preexec_fn=heed) as training:
        training.await_output("epoch 2")
        training.process.send_signal(signal.SIGINT)
        assert "Traceback" not in training.finish(succeeds=False)
    assert "resuming" not in wasp_here(*command, "train.epochs=1").stderr


NOTEBOOK = """
import asyncio, os, threading
import ray
import wasp_pose

async def cell():
    data, settings = {data!r}, {settings!r}
    wasp_pose.train(data, "here", settings=settings)
    wasp_pose.train(data, "on-ray", settings=settings | dict(on_ray=True))
    search = dict(trials=1, epochs=1, space={{"train.lr": [0.002]}})
    print(wasp_pose.tune(data, "search", settings=settings | dict(tune=search)).best)
    wasp_pose.register("on-ray", name="m")
    wasp_pose.load("models:/m/1")
    print(ray.is_initialized(), [name for name in os.environ if name.startswith("RAY_AUTH")])

thread = threading.Thread(target=asyncio.run, args=[cell()])
thread.start()
thread.join()
"""


@pytest.mark.slow
def test_nothing_outside_is_contacted_from_a_notebook(prepared, tmp_path):
    """Ray starts twice, after the user's own import, from an event loop in another thread.

    It runs in a network of its own, so that a fault could reach nobody.
    """
    if subprocess.run([program("unshare"), "--net", "true"], check=False).returncode:
        pytest.skip("may not make a network namespace")
    script = (
        'ip link set lo up && strace -f --seccomp-bpf -e trace=connect,sendto,bind -o trace "$@"'
    )
    notebook = NOTEBOOK.format(data=str(prepared().folder), settings=SMALL)
    unset = "env", "-u", "MLFLOW_DISABLE_TELEMETRY", "-u", "PYTEST_CURRENT_TEST", "-u", "CI"
    program("strace")
    done = run("unshare", "--net", "sh", "-c", script, "sh", *unset, sys.executable, "-c", notebook)
    assert done.stdout.splitlines() == ["{'train.lr': 0.002}", "False []"], done.stderr
    weights = {(tmp_path / out / "model.safetensors").read_bytes() for out in ("here", "on-ray")}
    assert len(weights) == 1

    calls = [line for line in (tmp_path / "trace").read_text().splitlines() if "AF_INET" in line]
    outward = [
        c
        for c in calls
        if "bind(" not in c and ("htons(53)" in c or not re.search(r'127\.0\.0\.1"|"::1"', c))
    ]
    assert len(calls) > 20
    assert outward == []


def read_search(folder):
    return (folder / "trials.csv").read_text(), json.loads((folder / "best.json").read_text())


@pytest.mark.slow
def test_a_search_prunes_repeats_and_resumes(prepared, tmp_path):
    copy_empty_database()
    command = "tune", prepared().folder, *TINY, "tune={trials: 6, epochs: 4}"
    handler = signal.getsignal(signal.SIGINT)
    wasp_here(*command, "--out", "whole")
    assert signal.getsignal(signal.SIGINT) == handler
    table, best = read_search(tmp_path / "whole")
    assert table.splitlines()[1].startswith('1,"[6, 12, 18, 24]",3')
    assert (table.count("best"), len(table.splitlines())) == (1, 7)
    assert "stopped" in table
    _, runs = mlflow_runs()
    assert sum("mlflow.parentRunId" in each.data.tags for each in runs) == 6

    with Background("wasp-pose", *command, "--out", "killed", log="log") as search:
        wait_for(lambda: search.output.count("of 4 epochs") >= 3)
    stored = (path for path in tmp_path.glob(".wasp-pose/searches/*/*") if path.name != "id.json")
    records = {path: path.stat().st_mtime_ns for path in stored}
    with Background("wasp-pose", *command, "--out", "killed", log="log") as search:
        wait_for(lambda: search.output.count("of 4 epochs") >= 3)
        assert sum(path.stat().st_mtime_ns == time for path, time in records.items()) >= 3
        search.finish()
    assert read_search(tmp_path / "killed") == (table, best)
    assert len(mlflow_runs()[1]) == 14

    tuned = "--params", "whole/best.yaml", "train.epochs=1"
    wasp_here("train", prepared().folder, *tuned, "--out", "model")
    model = json.loads((tmp_path / "model" / "model.json").read_text())["model"]
    assert {"model.rates": model["rates"], "model.sigma": model["sigma"]} == best
    assert json.loads((tmp_path / "model" / "run.json").read_text())["search"]["choice"] == best


@pytest.mark.slow
@pytest.mark.usefixtures("two_cores")
def test_trials_can_have_all_the_cpus_as_workers_and_can_diverge(prepared, tmp_path):
    copy_empty_database()
    search = "tune={trials: 2, epochs: 1, concurrent: 2, space: {train.lr: [1.0e+20]}}"
    wasp_here("tune", prepared().folder, *TINY, search, "cluster.workers=2", "--out", "search")
    table, best = read_search(tmp_path / "search")
    assert best == {"train.lr": 0.002}
    assert len(table.splitlines()) == 3


@pytest.mark.slow
def test_a_search_keeps_other_files_and_its_best_params_work_elsewhere(
    synthetic, saved, tmp_path, monkeypatch
):
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    copy_empty_database()
    shutil.copytree(saved(), "start")
    (folder / "joints.yaml").write_text("sigmas: 0.1")
    (folder / "trials.csv").write_text("mine")
    search = "tune={trials: 1, epochs: 1, space: {train.lr: [0.002]}}"
    options = "--out", ".", "--init", "start", "--skeleton", "joints.yaml", "--category", "person"
    command = "tune", synthetic(), *options, "model.input_size=[32,32]", search
    assert "trials.csv that would be lost" in wasp_here(*command, succeeds=False).stderr

    (folder / "trials.csv").rename("notes.csv")
    wasp_here(*command)
    assert (folder / "notes.csv").read_text() == "mine"
    client, runs = mlflow_runs()
    assert [each.info.status for each in runs] == ["FINISHED"] * 2
    logged = {file.path for each in runs for file in client.list_artifacts(each.info.run_id)}
    assert logged == {"best.json", "search.json", "trials.csv", "trials.png"}
    assert "already holds" in wasp_here(*command).stderr

    params = read_yaml(folder / "best.yaml")
    assert params["init"] == str(folder / "start")
    assert params["prepare"] == {"category": "person", "skeleton": str(folder / "joints.yaml")}
