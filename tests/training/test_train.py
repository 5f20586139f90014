"""`wasp_pose.train` with one local worker, which trains in the test's own process."""

import asyncio
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import wasp_pose
from support import TINY, run
from support.commands import copy_empty_database, mlflow_runs
from support.projects import GIT, SMALL, commit
from wasp_pose.core.files import file_digest, read_json
from wasp_pose.core.settings.reading import read_yaml, write_yaml
from wasp_pose.core.settings.run import RunSettings
from wasp_pose.pipeline.choose_run import choose_run
from wasp_pose.pipeline.provenance import git_commit
from wasp_pose.pipeline.request import open_request
from wasp_pose.training.progress import Display, EpochEnded


@pytest.fixture
def database():
    copy_empty_database()


@pytest.fixture
def after_epoch(monkeypatch):
    """epoch → a function that is called once, when a run has saved and shown that epoch."""
    actions, show = {}, Display.show

    def show_and_act(display, event):
        show(display, event)
        if isinstance(event, EpochEnded):
            actions.pop(event.row["epoch"], lambda: None)()

    monkeypatch.setattr(Display, "show", show_and_act)
    return actions


def ctrl_c():
    raise KeyboardInterrupt


def weights_of(folder):
    return file_digest(Path(folder, "model.safetensors"))


def settings_for(data, settings=None, params=None, **options):
    with open_request(data, settings, params, None, **options) as request:
        return request.run.training()


@pytest.mark.usefixtures("database")
def test_it_returns_the_model_and_leaves_the_process_as_it_was(synthetic, monkeypatch):
    monkeypatch.setenv("WASP_POSE_CACHE", "cache")
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    threads, random_state = torch.get_num_threads(), torch.get_rng_state()
    with torch.no_grad():
        model = wasp_pose.train(
            synthetic(), out="model", settings=SMALL | {"cluster.cpus_per_worker": threads + 1}
        )
    assert (torch.get_num_threads(), torch.backends.cudnn.benchmark) == (threads, False)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert [*Path("cache").glob("*prepared*"), *Path(".wasp-pose/runs").iterdir()] == []

    photo = next((synthetic() / "test").iterdir())
    assert model.predict(photo).as_coco() == wasp_pose.load("model").predict(photo).as_coco()
    client, (tracked,) = mlflow_runs()
    assert read_json(Path("model/run.json"))["mlflow_run"] == tracked.info.run_id
    assert len(client.get_metric_history(tracked.info.run_id, "val_pck")) == 2

    # The params that were logged repeat the run: here from an event loop in another thread.
    async def again():
        params = client.download_artifacts(tracked.info.run_id, "params.yaml", ".")
        wasp_pose.train(
            synthetic(), "again", params=params, settings={"cluster.cpus_per_worker": threads + 1}
        )

    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, again()).result()
    assert weights_of("again") == weights_of("model")


def test_it_needs_neither_ray_nor_mlflow_nor_dvc_nor_boto(synthetic):
    program = f"""
import sys
sys.modules |= dict.fromkeys("ray mlflow dvc boto3 botocore s3fs optuna sqlalchemy".split())
import wasp_pose
data, settings = {str(synthetic())!r}, {SMALL!r}
print(len(wasp_pose.train(data, out="model", settings=settings).skeleton))
try:
    wasp_pose.train(data, out="two", settings=settings | {{"cluster.workers": 2}})
except wasp_pose.UserError as error:
    print(error)
"""
    joints, refusal = run(sys.executable, "-c", program).stdout.splitlines()
    assert joints == "14"
    assert "This needs ray" in refusal
    assert not Path("mlflow.db").exists()


@pytest.mark.usefixtures("database")
def test_runs_with_the_same_settings_keep_apart_and_resume_after_a_move(
    prepared, after_epoch, capsys
):
    def train(out):
        wasp_pose.train(prepared().folder, out, settings=SMALL | {"model.dropout": 0.2})

    def train_another_and_stop():
        train("runs/second")
        ctrl_c()

    after_epoch[1] = train_another_and_stop
    with pytest.raises(KeyboardInterrupt):
        train("runs/first")
    assert "resuming" not in capsys.readouterr().err
    statuses = {each.info.run_name: each.info.status for each in mlflow_runs()[1]}
    assert statuses == {"first": "FAILED", "second": "FINISHED"}

    Path("runs").rename("moved")
    train("moved/first")
    assert "resuming from step 3" in capsys.readouterr().err
    assert weights_of("moved/first") == weights_of("moved/second")
    assert [each.info.status for each in mlflow_runs()[1]] == ["FINISHED"] * 2


@pytest.mark.usefixtures("database")
def test_a_second_run_into_the_same_folder_waits_for_the_first(prepared, after_epoch, monkeypatch):
    def train():
        wasp_pose.train(prepared().folder, "model", settings=SMALL)

    def start_another():
        others.append(pool.submit(train))
        assert is_waiting.wait(60)

    others, is_waiting = [], threading.Event()
    monkeypatch.setattr("wasp_pose.training.location.tell", lambda _: is_waiting.set())
    after_epoch[1] = start_another
    with ThreadPoolExecutor() as pool:
        train()
        others[0].result()
    assert [each.info.status for each in mlflow_runs()[1]] == ["FINISHED"]


@pytest.mark.usefixtures("database")
def test_with_no_model_named_it_chooses_as_init_does(prepared, saved):
    folder, chosen = prepared().folder, choose_run(prepared().annotations)
    assert settings_for(folder) == RunSettings.model_validate(chosen)

    own = settings_for(folder, {"init": "random", "train": {"epochs": 3}, "model.sigma": 2})
    assert (own.train.epochs, own.train.validate_every, own.train.freeze) == (3, 1, "none")
    fresh = choose_run(prepared().annotations, is_pretrained=False)["model"]
    assert (own.model.sigma, list(own.model.input_size)) == (2, fresh["input_size"])

    fine_tuned = settings_for(folder, init=saved())
    assert (fine_tuned.model.input_size, fine_tuned.train.optimiser) == ((64, 64), "muon")


@pytest.mark.usefixtures("database")
def test_a_named_or_sized_model_or_a_recipe_gets_no_extras(prepared):
    folder = prepared().folder
    write_yaml(Path("recipe.yaml"), {"train": {"lr": 0.5, "epochs": 7}})
    assert settings_for(folder, model="unipose-resnet18") == RunSettings()
    assert settings_for(folder, SMALL) == RunSettings.model_validate(SMALL)
    assert settings_for(folder, TINY).augment == RunSettings().augment
    merged = settings_for(folder, {"train": {"epochs": 1}}, "recipe.yaml")
    assert merged == RunSettings.model_validate({"train": {"lr": 0.5, "epochs": 1}})


@pytest.mark.parametrize(
    "options",
    [
        {"init": "https://me:hunter2@127.0.0.1:1/model"},
        {"settings": SMALL | {"cluster.storage": "s3://me:hunter2@bucket/ray"}},
        {"settings": SMALL | {"cluster.address": "ray://me:hunter2@127.0.0.1:1"}},
    ],
)
@pytest.mark.usefixtures("database")
def test_a_password_is_not_repeated(prepared, options):
    with pytest.raises(wasp_pose.UserError, match=r"URL|credentials") as refusal:
        wasp_pose.train(prepared().folder, "model", **options)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.usefixtures("database")
def test_a_commit_is_marked_unless_its_params_are_the_ones_that_trained(prepared, tmp_path):
    assert git_commit() is None
    run("git", "init", "--quiet")
    write_yaml(params := Path("params.yaml"), SMALL)
    commit(tmp_path)
    head = run(*GIT, "rev-parse", "HEAD").stdout.strip()
    assert git_commit() == git_commit(params.resolve()) == head
    assert git_commit(Path(shutil.copy(params, "untracked.yaml"))) == f"{head}-dirty"

    wasp_pose.train(prepared().folder, "model", params=params, settings={"train.epochs": 1})
    assert read_json(Path("model/run.json"))["git_commit"] == f"{head}-dirty"
    write_yaml(params, SMALL | {"init": "imagenet"})
    assert git_commit() == f"{head}-dirty"


def test_a_checkpoint_of_version_1_resumes(version_1, capsys):
    wasp_pose.train("outputs/data/figures", "resumed", params="resumed.yaml")
    assert "resuming from step 116" in capsys.readouterr().err
    rows = Path("resumed/history.csv").read_text().splitlines()[1:]
    expected = read_json(version_1 / "expected.json")["losses"]
    assert [float(row.split(",")[2]) for row in rows] == pytest.approx(expected, rel=1e-3)
    assert list(Path(".wasp-pose/runs").iterdir()) == []


def test_a_search_of_version_1_is_not_repeated(version_1, capsys, monkeypatch):
    out = Path("outputs/searches/a")
    result = wasp_pose.tune("outputs/data/figures", out, params="params.yaml")
    assert "already holds this search" in capsys.readouterr().err
    assert (result.best, len(result.trials)) == (read_json(out / "best.json"), 2)

    params = result.params.resolve()
    monkeypatch.chdir("..")
    with open_request(version_1 / "outputs/data/figures", None, params, None) as request:
        assert request.init == version_1 / "data/start"
    assert read_yaml(params)["prepare"] == {"resolution": 48}
