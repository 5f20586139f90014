"""A real two-node cluster whose nodes share only S3."""

import asyncio
import json
import os
import re
import shutil
import socket
import sys

import pytest

import wasp_pose
from support import REPOSITORY, TINY, layouts, run, wasp
from support.commands import copy_empty_database, environment, wasp_here
from support.projects import bare_project, project, repro_here, small_recipe
from support.servers import Background, wait_for
from wasp_pose.core.files import file_digest
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.core.settings.reading import write_yaml
from wasp_pose.data.shards import Prepared
from wasp_pose.media.images import read_image
from wasp_pose.training.location import RunLocation

pytestmark = pytest.mark.slow


def on(cluster):
    return {
        **cluster.env, "WASP_POSE_ADDRESS": cluster.address, "WASP_POSE_STORAGE": "s3://poses/ray",
        "WASP_POSE_WORKERS": "2",
    }  # fmt: skip


def test_prepare_on_the_cluster_gives_the_same_shards(cluster, synthetic, prepared, tmp_path):
    wasp_here("prepare", synthetic("clips"), "--out", "out", env=on(cluster))
    assert Prepared(tmp_path / "out").fingerprint == prepared("clips").fingerprint


def test_no_failure_changes_a_bit_of_the_weights(cluster, s3, tmp_path):
    """One run loses a worker, then a node, then its storage, then its driver."""
    params = small_recipe(train={"epochs": 25, "batch_size": 6, "validate_every": 5})
    params["runs"]["a"]["model"] = params["runs"]["a"]["model"] | {"dropout": 0.2}
    whole, broken = (bare_project(tmp_path / name, params) for name in ("whole", "broken"))
    for folder in (whole, broken):
        repro_here(folder, "tune@a")
    with environment(on(cluster)):
        repro_here(whole, "train@a")
    shards = {path: path.stat().st_mtime_ns for path in cluster.folder.glob("node-*/*/crops-*")}
    assert len(shards) == 2

    def attempt():
        command = "dvc", "repro", "--single-item", "train@a"
        return Background(*command, cwd=broken, env=on(cluster), log=tmp_path / "log")

    def await_an_epoch(training, resumes):
        training.await_output(rf"(?s)(resuming from step.*){{{resumes}}}\nepoch")

    with attempt() as training:
        await_an_epoch(training, resumes=0)
        cluster.training_workers()[0].kill()
        await_an_epoch(training, resumes=1)
        cluster.tell("remove")
        cluster.tell("add")
        await_an_epoch(training, resumes=2)
        s3.stop()
        output = training.finish(succeeds=False)
    assert "The storage at s3://poses/ray failed" in output
    assert "Traceback" not in output

    s3.start()
    with attempt() as training:
        await_an_epoch(training, resumes=1)
    wait_for(lambda: not cluster.training_workers())
    with attempt() as training:
        assert int(re.search(r"resuming from step (\d+)", training.finish())[1]) >= 12

    weights = {file_digest(f / "outputs/models/a/model.safetensors") for f in (whole, broken)}
    assert len(weights) == 1
    assert all(path.stat().st_mtime_ns == time for path, time in shards.items())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["cluster.workers=16"], r"train\.batch_size=16 train\.lr=0\.00283"),
        (["cluster.workers=3", "cluster.wait_minutes=0.02"], "no room for 3 worker"),
    ],
)
def test_too_many_workers_are_refused(cluster, prepared, changes, message):
    copy_empty_database()
    done = wasp_here(
        "train", prepared().folder, "--out", "m", *TINY, *changes, env=on(cluster), succeeds=False
    )
    assert re.search(message, done.stderr)


def test_ray_data_predicts_what_one_process_does(cluster, saved, synthetic, tmp_path):
    shutil.copytree(synthetic() / "test", "in")
    layouts.write_video(
        tmp_path / "in/clip.mp4", [read_image(p) for p in sorted(synthetic().glob("val/*"))]
    )
    (tmp_path / "in/cut.jpg").write_text("")
    command = "predict", saved(), "in"
    alone = json.loads(wasp_here(*command, succeeds=False).stdout)
    done = wasp_here(*command, "--workers", 2, "--draw", "drawn", env=on(cluster), succeeds=False)
    assert "1 of 12 files" in done.stderr and len(list((tmp_path / "drawn").iterdir())) == 12
    for ours, theirs in zip(json.loads(done.stdout), alone, strict=True):
        assert (ours["file_name"], ours.get("frame")) == (theirs["file_name"], theirs.get("frame"))
        assert ours["keypoints"][2::3] == pytest.approx(theirs["keypoints"][2::3], abs=0.01)


def test_data_is_read_from_s3(s3, synthetic):
    for file in (path for path in synthetic().rglob("*") if path.is_file()):
        s3.client.upload_file(str(file), "poses", f"sets/figures/{file.relative_to(synthetic())}")
    assert (
        "train 24"
        in wasp_here("prepare", "s3://poses/sets/figures", "--out", "out", env=s3.env).stderr
    )


def submit(cluster, *arguments, **options):
    token = {"RAY_AUTH_TOKEN": cluster.env["RAY_AUTH_TOKEN"], "LOCAL_SECRET": "hunter2"}
    return wasp("submit", "--address", cluster.dashboard, *arguments, **{"env": token} | options)


def test_a_submitted_recipe_brings_its_code_and_leaves_its_results(cluster, tmp_path):
    params = small_recipe() | {"cluster": {"storage": "s3://poses/jobs", "workers": 2}}
    folder = project(tmp_path / "mine", params)
    done = submit(cluster, "--", "dvc", "repro", cwd=folder)
    assert "on 2 × cpu" in done.stdout
    assert "pck" in json.loads((cluster.folder / "jobs/mine/outputs/metrics/a.json").read_text())
    for name in ("dvc.lock", "outputs/metrics/a.json", "outputs/curves/a/loss.csv"):
        assert file_digest(folder / name) == file_digest(cluster.folder / "jobs/mine" / name)
    assert "pck" in run("dvc", "metrics", "show", "outputs/metrics/a.json", cwd=folder).stdout


def test_only_code_travels_and_the_exit_status_returns(cluster, tmp_path):
    folder = project(tmp_path / "secretive")
    for name in (".env", "data/photo.jpg", "labels.json", "secrets.yaml"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("hunter2")
    run("dvc", "remote", "add", "store", "s3://poses/dvc", cwd=folder)
    run("dvc", "remote", "modify", "store", "secret_access_key", "hunter2", cwd=folder)
    (folder / "look.py").write_text(
        "import os, sys, wasp_pose\n"
        "print(wasp_pose.__file__, sys.argv, os.environ.get('LOCAL_SECRET'))\n"
        "sys.exit(3)"
    )
    done = submit(cluster, "--", "python", "look.py", "a b; $(echo c)", cwd=folder, succeeds=False)
    assert done.returncode == 3
    assert re.search(r"py_modules_files.*'a b; \$\(echo c\)'\] None", done.stdout)
    arrived = b"".join(
        p.read_bytes() for p in (cluster.folder / "jobs/secretive").rglob("*") if p.is_file()
    )
    assert b"s3://poses/dvc" in arrived
    assert b"hunter2" not in arrived


def test_a_detached_job_goes_on(cluster):
    job = submit(cluster, "--detach", "--workspace", "detached", "--", "touch", "done").stdout
    assert job.startswith("raysubmit_")
    wait_for((cluster.folder / "jobs/detached/done").exists)


def test_a_notebook_can_follow_a_job(cluster, monkeypatch, capsys):
    async def cell():
        return wasp_pose.submit("sh -c 'echo hello; exit 4'", address=cluster.dashboard)

    monkeypatch.setenv("RAY_AUTH_TOKEN", cluster.env["RAY_AUTH_TOKEN"])
    assert asyncio.run(cell()).exit_status == 4
    assert "hello\n" in capsys.readouterr().out


def test_unowned_work_in_s3_goes_to_the_first_run_that_claims_it(s3, tmp_path):
    s3.client.put_object(Bucket="poses", Key="old/runs/key/checkpoint.safetensors", Body=b"x")
    cluster = ClusterSettings(storage="s3://poses/old")
    first, second = (RunLocation.of(tmp_path / name, cluster, []) for name in "ab")
    with environment(s3.env):
        assert first.claim("runs", "key") is None
        assert second.claim("runs", "key") == second.claim("runs", "key") is not None
        second.remove("runs", "key")
    assert s3.keys("old") == [f"old/runs/{first.name_of('key')}/checkpoint.safetensors"]


def test_a_wrong_token_is_told_plainly(cluster):
    done = submit(cluster, "--", "true", env={"RAY_AUTH_TOKEN": "wrong"}, succeeds=False)
    assert "RAY_AUTH_TOKEN" in done.stderr
    assert "Traceback" not in done.stderr


def test_plain_ray_job_submit(cluster, prepared, tmp_path):
    (tmp_path / "upload").mkdir()
    (tmp_path / "upload" / "note.txt").write_text("")
    job = "ray", "job", "submit", "--address", cluster.dashboard, "--working-dir", "upload", "--"
    train = (
        "wasp-pose",
        "train",
        prepared().folder,
        *TINY,
        "train.epochs=1",
        "cluster.storage=s3://poses/plain",
    )
    assert (
        "Ray deletes" in run(*job, *train, "--out", "model", env=cluster.env, succeeds=False).stdout
    )
    run(*job, "wasp-pose", "job", "--", *train, "--out", "model", env=cluster.env)
    assert (cluster.folder / "jobs/default/model/model.json").is_file()


def test_a_recipe_runs_under_kubeflows_local_runner(cluster, tmp_path):
    write_yaml(
        tmp_path / "params.yaml", small_recipe() | {"cluster": {"storage": "s3://poses/kfp"}}
    )
    program = f"""
from pathlib import Path
from kfp import local
from pipelines.kubeflow import build_pipeline
local.init(local.SubprocessRunner(use_venv=False))
pipeline = build_pipeline(Path("params.yaml"), "unused")
pipeline(workspace={str(tmp_path / "w")!r}, ray_address={cluster.dashboard!r})
"""
    code = os.pathsep.join(map(str, [REPOSITORY, REPOSITORY / "src"]))
    env = {"PYTHONPATH": code, "RAY_AUTH_TOKEN": cluster.env["RAY_AUTH_TOKEN"]}
    done = run(sys.executable, "-c", program, env=env)
    output = done.stdout + done.stderr
    assert output.count("Submitted raysubmit_") == 3
    assert "Registered: models:/a/1" in output
    assert "The champion is version 1" in output


def test_the_job_of_a_killed_kubeflow_step_ends(cluster, tmp_path):
    """The stage waits for a download. Its connection shows for how long it lives."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/labels.zip"
        write_yaml(tmp_path / "params.yaml", {"data": {"d": url}, "runs": {"a": {"data": ["d"]}}})
        arguments = "prepare@d", str(tmp_path), cluster.dashboard, "", 5
        step = sys.executable, "-c", f"import components; components.run_stage{arguments}"
        token = {"RAY_AUTH_TOKEN": cluster.env["RAY_AUTH_TOKEN"]}
        server.settimeout(180)
        with Background(*step, log=tmp_path / "log", env=token, cwd=REPOSITORY):
            connection = server.accept()[0]
            connection.settimeout(6)
            assert connection.recv(4096).startswith(b"HEAD")
            with pytest.raises(TimeoutError):  # it outlives a lease that is renewed
                connection.recv(1)
        with connection:
            connection.settimeout(30)
            assert connection.recv(1) == b""
