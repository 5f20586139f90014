"""A registered version behind `mlflow models serve`."""

import base64
import io
import re
import sys
import tomllib

import mlflow
import numpy as np
import pytest
import requests
from PIL import Image

import wasp_pose
from support import REPOSITORY
from support.servers import Background, free_port, wait_for
from wasp_pose.registry.packaging import requirements
from wasp_pose.registry.versions import register


def test_the_pyfunc_answers_its_own_example(saved, tmp_path):
    register(saved("unipose3d-resnet18"), "pose")
    (folder,) = (file.parent for file in tmp_path.glob("mlruns/**/MLmodel"))
    model = mlflow.pyfunc.load_model(folder)
    (poses,) = model.predict(model.input_example)["poses"]
    assert np.shape(poses[0]["keypoints_3d"]) == (17, 3)
    assert model.metadata.signature.inputs.input_names() == ["image", "boxes"]


def test_the_requirements_are_the_base_install_and_the_models_runtime(version_1):
    def names(lines):
        return {re.match(r"[\w.-]+", line)[0] for line in lines}

    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    base = names(project["dependencies"]) - {"typer", "onnxruntime"} | {"mlflow"}
    assert names(requirements(version_1 / "onnx")) == base | {"onnxruntime"}
    assert names(requirements(version_1 / "outputs/models/a")) >= base | {"torch", "timm"}
    assert all("==" in line for line in requirements(version_1 / "openvino"))


@pytest.mark.slow
@pytest.mark.online
def test_serving_in_an_environment_of_the_models_own_requirements(saved, synthetic, tmp_path):
    register(saved(), "pose")
    photo, url = next((synthetic() / "test").iterdir()), f"http://127.0.0.1:{(port := free_port())}"
    env = {
        "MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db", "PYTHONPATH": "",
        "MLFLOW_ENV_ROOT": str(tmp_path / "environments"), "UV_PYTHON_DOWNLOADS": "never",
        "PYTHONDONTWRITEBYTECODE": "",
    }  # fmt: skip

    def ask(*images, **columns):
        rows = [{"image": base64.b64encode(image).decode(), **columns} for image in images]
        return requests.post(f"{url}/invocations", json={"dataframe_records": rows}, timeout=60)

    command = "models", "serve", "-m", "models:/pose/1", "--env-manager", "uv", "--port", port
    with Background(sys.executable, "-m", "mlflow", *command, log="log", env=env) as server:
        wait_for(lambda: server.process.poll() is not None or requests.get(f"{url}/ping"), 900)
        installed = {path.name for path in tmp_path.glob("environments/*/lib/*/site-packages/*")}
        assert "torch" in installed and not installed & {"wasp_pose", "ray", "dvc"}

        Image.new("1", (16000, 16000)).save(vast := io.BytesIO(), "PNG")
        for answer, reason in (
            (ask(b"hello"), "not a JPEG"),
            (ask(photo.read_bytes(), photo.read_bytes()[:900]), "Row 2"),
            (ask(vast.getvalue()), "250,000,000 pixels"),
            (ask(photo.read_bytes(), boxes=[[1.0, 2.0]]), "left, top, width"),
        ):
            assert (answer.status_code, reason in answer.text) == (400, True), answer.text[-500:]

        model = wasp_pose.load(saved())
        for columns in ({}, {"boxes": [[5, 5, 40, 50.5], [0, 0, 64, 64]]}, {"boxes": []}):
            (served,) = ask(photo.read_bytes(), **columns).json()["predictions"]
            assert served["poses"] == model.predict(photo, **columns).as_coco()
