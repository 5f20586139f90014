"""A project's own registry, after its folder was moved or copied."""

import shutil
from pathlib import Path

import mlflow
import numpy as np

import wasp_pose
from support.projects import registry_of
from wasp_pose.core.files import read_json
from wasp_pose.registry.history import History
from wasp_pose.registry.tracking import tracked_run
from wasp_pose.registry.versions import stored_validation


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_moved_project_of_version_1_keeps_its_champion_history_and_score(version_1):
    model = wasp_pose.load("models:/pose@champion", "fp32")
    found = model.predict_many("outputs/synthetic/figures/test")
    for poses, record in zip(found, read_json(Path("expected.json"))["poses"], strict=True):
        np.testing.assert_allclose(poses.as_coco()[0]["keypoints"], record["keypoints"], atol=0.011)

    client = registry_of(version_1)
    (event,) = History(client, "pose").events
    assert (event["to"], event["scores"]["1"]["pck"]) == ("1", 14.2857)
    stored, original = (
        stored_validation(client, "pose", "1"),
        read_json(Path("outputs/models/a/validation.json")),
    )
    assert (stored.metrics, stored.data) == (original["metrics"], original["data_fingerprint"])
    assert wasp_pose.register("outputs/models/a", "pose") == ("pose", "1", False)
    assert wasp_pose.register("onnx", "pose") == ("pose", "2", True)
    for version in ("1", "2"):  # where `mlflow models serve` looks
        place = client.get_model_version_download_uri("pose", version)
        assert Path(place).is_relative_to(version_1) and Path(place, "MLmodel").is_file()


def test_a_copy_and_a_move_leave_the_old_folder_alone(version_1, tmp_path, monkeypatch):
    wasp_pose.register("onnx", "pose")
    before = files_in(version_1)
    monkeypatch.chdir(copy := shutil.copytree(version_1, tmp_path / "a cópy"))
    wasp_pose.register("openvino", "pose")
    assert files_in(version_1) == before

    shutil.rmtree(version_1)
    monkeypatch.chdir(moved := copy.rename(tmp_path / "moved"))
    wasp_pose.register("data/start", "pose")
    assert len(list(moved.glob("mlruns/**/MLmodel"))) == 4
    assert not version_1.exists() and not copy.exists()
    served = mlflow.pyfunc.load_model(
        registry_of(moved).get_model_version_download_uri("pose", "3")
    )
    assert len(served.predict(served.input_example)) == 1


def test_a_project_that_stored_no_file_yet_also_follows_its_move(version_1):
    shutil.rmtree("mlruns")
    with tracked_run("new", "key", {}) as run:
        run.log_files(Path("params.yaml"))
    assert len(list(version_1.glob("mlruns/1/*/artifacts/params.yaml"))) == 1


def test_a_database_that_never_had_its_files_beside_it_is_left_as_it_is(version_1, monkeypatch):
    wasp_pose.load("models:/pose/1")
    Path("shared").mkdir()
    shutil.copy("mlflow.db", "shared")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{version_1}/shared/mlflow.db")
    wasp_pose.register("onnx", "pose")
    assert not Path("shared/mlruns").exists()
    assert len(list(version_1.glob("mlruns/**/MLmodel"))) == 2
