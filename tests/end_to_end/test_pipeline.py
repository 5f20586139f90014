"""`dvc repro`, for real."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from mlflow import MlflowClient

from support import REPOSITORY, code_blocks, layouts, run, write_json
from support.projects import SMALL, commit, override, project, repro, small_recipe
from wasp_pose.core import bones
from wasp_pose.core.settings.recipe import read_recipe
from wasp_pose.formats.read import read_dataset

RECIPES = sorted(path.parent.name for path in REPOSITORY.glob("pipelines/*/params.yaml"))
WRITERS = {
    "lsp": lambda root: layouts.lsp(root, 20),
    "lspet": layouts.lspet,
    "coco": layouts.coco,
    "mpii": layouts.mpii,
    "penn": layouts.penn_action,
    "h36m": layouts.human36m,
}


def versions(folder):
    client = MlflowClient(f"sqlite:///{folder}/mlflow.db", f"sqlite:///{folder}/mlflow.db")
    return sorted(
        (version.name, int(version.version)) for version in client.search_model_versions()
    )


def smallest_of_its_family(model):
    return "omnipose-w18" if "omnipose" in model else re.sub("(resnet|hrnet).*", "resnet18", model)


def append_comment(path):
    path.write_text(path.read_text() + "# changed\n")


def test_a_recipe_runs_once(tmp_path):
    folder = project(tmp_path, small_recipe())
    assert repro(folder) == {
        "generate@figures",
        "prepare@figures",
        "tune@a",
        "train@a",
        "evaluate@a",
    }
    assert versions(folder) == [("a", 1)]
    (folder / "mlflow.db").unlink()
    assert repro(folder) == set()
    client = MlflowClient(f"sqlite:///{folder}/mlflow.db", f"sqlite:///{folder}/mlflow.db")
    champion = client.get_model_version_by_alias("a", "champion")
    assert "a.html" in [file.path for file in client.list_artifacts(champion.run_id)]
    assert "pck" in run("dvc", "metrics", "show", "outputs/metrics").stdout
    run("dvc", "plots", "show", "outputs/curves")
    assert "val_pck" in (folder / "dvc_plots" / "index.html").read_text()
    assert run("git", "status", "--porcelain").stdout == "?? dvc.lock\n"


@pytest.mark.slow
def test_a_change_reruns_exactly_what_it_affects(tmp_path):
    params = small_recipe()
    params["data"]["own"] = "data/own"
    params["runs"]["b"] = SMALL | {"data": ["own"], "init": "a"}
    layouts.lspet(tmp_path / "data" / "own")
    folder = project(tmp_path, params)
    repro(folder)

    override(
        folder, "runs.a.registry.name=renamed", "runs.b.train.lr=2e-3"
    )  # the default, spelt out
    assert {stage for stage in repro(folder) if stage.startswith(("train", "eval"))} == set()
    assert ("renamed", 1) in versions(folder)

    override(folder, "runs.b.train.lr=0.01")
    assert repro(folder) == {"train@b", "evaluate@b"}

    for number in range(1, 13):
        layouts.write_picture(folder / f"data/own/images/im{number:05d}.jpg", seed=99 + number)
    assert repro(folder) == {"prepare@own", "train@b", "evaluate@b"}

    append_comment(folder / "src/wasp_pose/evaluation/submission.py")
    append_comment(folder / "src/wasp_pose/data/readers/mpii.py")
    append_comment(folder / "src/wasp_pose/cli/predict.py")
    assert repro(folder) == {"prepare@figures", "prepare@own", "evaluate@a", "evaluate@b"}

    append_comment(folder / "src/wasp_pose/training/losses.py")
    assert {"train@a"} == repro(folder, "train@a") - {"tune@a"}


@pytest.mark.slow
def test_a_fresh_clone_pulls_from_s3_and_repeats_nothing(tmp_path, s3):
    folder = project(tmp_path / "first", small_recipe())
    env = s3.env | {
        "WASP_POSE_STORAGE": "s3://poses/ray",
        "WASP_POSE_ARTIFACT_ROOT": "s3://poses/mlflow",
    }
    run("dvc", "remote", "add", "--default", "store", "s3://poses/dvc", cwd=folder)
    repro(folder, env=env)
    assert any(key.endswith("model.safetensors") for key in s3.keys("mlflow/"))
    assert s3.secret.encode() not in (folder / "mlflow.db").read_bytes()
    run("dvc", "push", "dvc.yaml", cwd=folder, env=env)
    commit(folder)

    run("git", "clone", "--quiet", folder, clone := tmp_path / "second")
    run("dvc", "pull", "dvc.yaml", cwd=clone, env=env)
    assert repro(clone, env=env) == set()
    assert versions(clone) == [("a", 1)]
    photo = next(clone.glob("outputs/synthetic/figures/test/*"))
    assert (
        len(
            json.loads(run("wasp-pose", "predict", "models:/a/1", photo, cwd=clone, env=env).stdout)
        )
        == 1
    )


def shrink_and_repro(tmp_path, name):
    folder = project(tmp_path) / "pipelines" / name
    recipe = read_recipe(folder / "params.yaml")
    for data, source in recipe.data.items():
        WRITERS[data]((folder / source).resolve())
    overrides = []
    for run_name, settings in recipe.runs.items():
        changes = ["model.input_size=[64,64]", "train.epochs=1", "train.batch_size=4"]
        changes.append(f"model.name={smallest_of_its_family(settings.model.name)}")
        changes += ["init=random"] * (settings.init == "imagenet")
        if run_name == "coco":
            boxes = [{"image_id": 101, "bbox": [5, 5, 50, 50]}]
            changes.append(f"boxes={write_json(tmp_path / 'boxes.json', boxes)}")
        overrides += [f"runs.{run_name}.{change}" for change in changes]
    override(folder, *overrides)
    return (
        folder,
        recipe,
        repro(folder, env={"OMP_NUM_THREADS": "1", "WASP_POSE_CPUS_PER_WORKER": "1"}),
    )


@pytest.fixture(scope="module")
def shrunk(request, tmp_path_factory):
    """The chosen recipes, two at a time, since each is mostly start-up on one core."""
    own = (item for item in request.session.items if "shrunk" in item.fixturenames)
    names = [item.callspec.params["name"] for item in own]
    with ThreadPoolExecutor(2) as pool:
        return {n: pool.submit(shrink_and_repro, tmp_path_factory.mktemp(n), n) for n in names}


@pytest.mark.slow
@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_runs_when_shrunk_by_overrides(shrunk, name):
    folder, recipe, ran = shrunk[name].result()
    assert {f"evaluate@{run_name}" for run_name in recipe.runs} <= ran
    for run_name, settings in recipe.runs.items():
        metrics = json.loads((folder / "outputs" / "metrics" / f"{run_name}.json").read_text())
        assert np.isfinite(list(metrics.values())).all()
        assert len(metrics) == 1 + (run_name == "coco")
        card = json.loads((folder / "outputs" / "models" / run_name / "model.json").read_text())
        assert card["model"]["name"] == smallest_of_its_family(settings.model.name)
        assert (card["parent"] is not None) == (settings.init in recipe.runs)
    assert len(versions(folder)) == sum(run.registry is not None for run in recipe.runs.values())


@pytest.mark.slow
def test_every_model_of_the_default_recipe_learns(tmp_path):
    folder = project(tmp_path)
    repro(folder)
    scores = {p.stem: json.loads(p.read_text()) for p in folder.glob("outputs/metrics/*.json")}
    print(scores)

    data = read_dataset(folder / "outputs/data/figures3d")
    poses = {
        s: bones.from_root(data.instances.joints_3d[data.rows(s)], data.skeleton)
        for s in data.splits
    }
    mean_pose_error = np.linalg.norm(poses["test"] - poses["train"].mean(axis=0), axis=-1).mean()
    command = (
        "wasp-pose",
        "evaluate",
        "outputs/data/clips",
        "--model",
        "outputs/models/single",
        "--json",
    )
    single_frame = json.loads(run(*command).stdout)["metrics"]["pck"]

    assert scores["single"]["pck"] >= 85
    assert scores["depth"]["mpjpe"] <= 0.7 * mean_pose_error
    assert scores["multi"]["ap"] >= 50
    assert scores["video"]["pck"] > single_frame
    assert len(versions(folder)) == 4
    (shown,) = (code for _, code in code_blocks("README.md", "sh") if "outputs/metrics" in code)
    assert "test split" in run("bash", "-ec", shown.replace(". .venv/bin/activate", "")).stdout
    assert repro(folder) == set()
