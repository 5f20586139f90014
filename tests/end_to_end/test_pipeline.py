"""`dvc repro`, for real."""

import json
import shutil
from contextlib import chdir

import pytest
import yaml

from support import exports, layouts, run, wasp
from support.projects import (
    SMALL,
    bare_project,
    commit,
    override,
    project,
    registry_of,
    repro,
    repro_here,
    small_recipe,
    versions,
)
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.core.versions import STAGE_VERSIONS
from wasp_pose.pipeline.promote import rescore
from wasp_pose.registry.history import History


def own_data_project(folder, source):
    return bare_project(
        folder, small_recipe(data=["own"]) | {"synthetic": {}, "data": {"own": source}}
    )


@pytest.mark.slow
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
    for stage, output in (("register", "already"), ("promote", "The champion is version 1")):
        done = wasp("stage", stage, env={"PYTHONPROFILEIMPORTTIME": "1"})
        assert output in done.stdout + done.stderr
        assert not {"mlflow", "numpy"} & set(done.stderr.split())  # nothing to do, so nothing slow
    (folder / "mlflow.db").unlink()
    assert repro(folder) == set()
    client = registry_of(folder)
    champion = client.get_model_version_by_alias("a", "champion")
    assert "a.html" in [file.path for file in client.list_artifacts(champion.run_id)]
    assert "pck" in run("dvc", "metrics", "show", "outputs/metrics").stdout
    run("dvc", "plots", "show", "outputs/curves")
    assert "val_pck" in (folder / "dvc_plots" / "index.html").read_text()
    assert run("git", "status", "--porcelain").stdout == "?? dvc.lock\n"


@pytest.mark.slow
def test_a_change_reruns_exactly_what_it_affects(tmp_path, monkeypatch):
    params = small_recipe()
    params["data"]["own"] = "data/own"
    params["runs"]["b"] = SMALL | {"data": ["own"], "init": "a"}
    layouts.lspet(tmp_path / "data" / "own")
    folder = project(tmp_path, params)
    shutil.rmtree(folder / "pipelines")  # DVC would parse them all, each time
    repro_here(folder)

    override(
        folder, "runs.a.registry.name=renamed", "runs.b.train.lr=2e-3"
    )  # the default, spelt out
    assert {stage for stage in repro_here(folder) if stage.startswith(("train", "eval"))} == set()
    assert ("renamed", 1) in versions(folder)

    override(folder, "runs.b.train.lr=0.01")
    assert repro_here(folder) == {"train@b", "evaluate@b"}

    for number in range(1, 13):
        layouts.write_picture(folder / f"data/own/images/im{number:05d}.jpg", seed=99 + number)
    assert repro_here(folder) == {"prepare@own", "train@b", "evaluate@b"}

    for module in folder.glob("src/**/*.py"):
        module.write_text(module.read_text("utf-8") + "# changed\n", "utf-8")
    assert repro(folder) == set()

    for stage, stale in (
        ("prepare", {"prepare@figures", "prepare@own"}),
        ("evaluate", {"evaluate@a", "evaluate@b"}),
    ):
        monkeypatch.setitem(STAGE_VERSIONS, stage, "changed")
        assert repro_here(folder) == stale
    monkeypatch.setitem(STAGE_VERSIONS, "train", "changed")
    assert repro_here(folder, "train@a") == {"train@a"}


@pytest.mark.slow
def test_after_labels_are_added_both_models_are_scored_on_the_new_data(tmp_path, capsys):
    items = exports.mice(tmp_path / "pictures", 24, subjects=1)
    for item in items[:4]:
        item.split = "val"
    exports.cvat(tmp_path / "labels", items[4:])
    folder = own_data_project(tmp_path / "project", "../labels")

    def repro_and_read(*overrides):
        override(folder, *overrides)
        capsys.readouterr()
        return repro_here(folder), "".join(capsys.readouterr())

    assert "The champion is version 1" in repro_and_read()[1]
    exports.cvat(tmp_path / "labels", items)
    ran, output = repro_and_read("runs.a.registry.margin=101")
    assert "train@a" in ran and "Scoring models:/a/2 and models:/a/1" in output
    assert "6 subjects" in output and "Candidate minus champion" in output
    assert "Not promoted" in output and "The champion is version 1" in output

    registry_of(folder).create_experiment("a change to the registry")
    ran, output = repro_and_read()
    assert not ran and "Scoring" not in output and "Not promoted" in output

    # Whichever of the two is better on the new data must end as champion.
    repro_and_read("runs.a.registry.margin=0")
    with chdir(folder):
        scores = rescore("../labels", LabelSettings(), ["models:/a/2", "models:/a/1"])
    better = "2" if scores[0].headline[1] > scores[1].headline[1] else "1"
    assert History(registry_of(folder), "a").champion == better

    exports.cvat(tmp_path / "labels", items, [*exports.MOUSE[:-1], "tail_tip"])
    output = repro_and_read()[1]
    assert all(
        way in output for way in ("tail_tip", "--version 3 --force", "registry.name", "--data")
    )
    assert f"The champion is version {better}" in output


@pytest.mark.parametrize("elsewhere", ["yolo path", "linked folder", "label file"])
def test_labels_and_images_that_dvc_cannot_see_make_prepare_stale(tmp_path, elsewhere):
    items, source = exports.mice(tmp_path / "pictures"), tmp_path / "source"
    if elsewhere == "label file":
        root = exports.label_studio(source, items)
        source = root / "result.json"
    else:
        root = exports.yolo(tmp_path / "disk", items)
        splits = {"train": "train/images", "val": "valid/images", "test": "test/images"}
        described = yaml.safe_load((root / "data.yaml").read_text()) | splits
        source.mkdir()
        (source / "data.yaml").write_text(yaml.safe_dump(described | {"path": str(root)}))
    if elsewhere == "linked folder":
        for split in ("train", "valid", "test"):
            (source / split).symlink_to(root / split)
    folder = own_data_project(tmp_path / "project", str(source))

    def is_stale():
        return repro_here(folder, "prepare@own") == {"prepare@own"}

    assert is_stale() and not is_stale()
    layouts.write_picture(next(root.rglob("mouse 0é.jpg")), seed=99)
    assert is_stale()
    if elsewhere != "label file":
        label = next(root.glob("train/labels/*"))
        label.write_text(label.read_text().partition("\n")[0])
        assert is_stale()


@pytest.mark.slow
def test_a_project_of_version_1_that_has_moved_trains_nothing(version_1):
    run("git", "init", "--quiet")
    run("dvc", "commit", "--force")  # the archive has no DVC cache
    assert repro_here(version_1) <= {"prepare@figures", "evaluate@a"}
    assert versions(version_1) == [("pose", 1)]
    assert len(History(registry_of(version_1), "pose").events) == 1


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
