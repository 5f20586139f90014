import json
import os
import re
import secrets
import shlex
import shutil
import tempfile
import tomllib
import urllib.request
from pathlib import Path

import jsonschema
import pytest
import yaml
from typer.testing import CliRunner

import wasp_pose
from support import REPOSITORY, real_data, run
from support.servers import Background, free_port, program, wait_for
from wasp_pose.cli import app

INFRA = REPOSITORY / "infra"
MANIFESTS = [
    d
    for path in sorted(INFRA.glob("kubernetes/*.yaml"))
    for d in yaml.safe_load_all(path.read_text())
]
COMPOSE = yaml.safe_load((INFRA / "compose.yaml").read_text())["services"]


def manifest(kind):
    (found,) = (document for document in MANIFESTS if document["kind"] == kind)
    return found


def nested(value):
    if isinstance(value, dict):
        yield value
    for child in (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    ):
        yield from nested(child)


@pytest.mark.parametrize("kind", ["RayCluster", "RayJob"])
def test_ray_manifests_fit_kuberays_schemas_strictly(kind):
    definition = yaml.load(
        (real_data("kuberay") / f"{kind.lower()}s.crd.yaml").read_text(), yaml.CSafeLoader
    )
    (schema,) = (
        v["schema"]["openAPIV3Schema"] for v in definition["spec"]["versions"] if v["name"] == "v1"
    )
    for node in list(nested(schema)):
        if node.get("type") == "object" and "properties" in node:
            node["additionalProperties"] = False
    validator = jsonschema.Draft4Validator(schema)
    validator.validate(manifest(kind))
    assert not validator.is_valid(
        manifest(kind) | {"spec": manifest(kind)["spec"] | {"rayVersoin": ""}}
    )


def test_what_the_schemas_do_not_check():
    cluster, job = manifest("RayCluster")["spec"], manifest("RayJob")["spec"]
    locked = {
        p["name"]: p["version"]
        for p in tomllib.loads((REPOSITORY / "uv.lock").read_text())["package"]
    }
    assert cluster["rayVersion"] == locked["ray"]
    assert (
        f"torch=={locked['torch']} torchvision=={locked['torchvision']}"
        in (INFRA / "Dockerfile").read_text()
    )
    assert cluster["authOptions"]["mode"] == "token"
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        assert (
            group.get("minReplicas", 0) <= group.get("replicas", 0) <= group.get("maxReplicas", 0)
        )
        pod = group["template"]["spec"]
        (container,) = pod["containers"]
        assert container["image"] == f"wasp-pose:{locked['wasp-pose']}"
        assert {m["name"] for m in container["volumeMounts"]} == {v["name"] for v in pod["volumes"]}
        assert "/dev/shm" in [mount["mountPath"] for mount in container["volumeMounts"]]
    assert all(
        isinstance(value, str)
        for value in yaml.safe_load(job["runtimeEnvYAML"])["env_vars"].values()
    )
    recipe = shlex.split(job["entrypoint"])[1].removeprefix("--chdir=/opt/wasp-pose/")
    assert (REPOSITORY / recipe / "params.yaml").is_file()


def pod_templates():
    return [node for node in nested(MANIFESTS) if "containers" in node.get("spec", {})]


def test_no_pod_gets_an_istio_sidecar():
    injected = [pod["metadata"]["labels"]["sidecar.istio.io/inject"] for pod in pod_templates()]
    assert injected == ["false"] * 5


def test_gpu_workers_scale_down_find_their_driver_and_see_the_shared_volume():
    cluster = manifest("RayCluster")["spec"]
    assert cluster["autoscalerOptions"]["version"] == "v2"
    assert "LD_LIBRARY_PATH=/usr/local/nvidia/lib64" in (INFRA / "Dockerfile").read_text()
    claim = {"claimName": manifest("PersistentVolumeClaim")["metadata"]["name"]}
    for group in cluster["workerGroupSpecs"]:
        pod = group["template"]["spec"]
        assert pod["restartPolicy"] == "Never"
        assert {"name": "shared", "persistentVolumeClaim": claim} in pod["volumes"]
        assert {"name": "shared", "mountPath": "/shared"} in pod["containers"][0]["volumeMounts"]


def test_the_manifests_leave_batch_norm_as_the_estimates_assume():
    variables = yaml.safe_load(manifest("RayJob")["spec"]["runtimeEnvYAML"])["env_vars"]
    assert "WASP_POSE_SYNC_BATCH_NORM" not in variables | manifest("ConfigMap")["data"]


@pytest.mark.skipif(os.geteuid() != 0, reason="the init container runs as root")
@pytest.mark.parametrize(("mode", "owner"), [(0o755, 1000), (0o777, 0)])
def test_the_head_takes_the_shared_volume_only_if_it_cannot_write_there(mode, owner):
    head = manifest("RayCluster")["spec"]["headGroupSpec"]["template"]["spec"]
    (container,) = head["initContainers"]
    with tempfile.TemporaryDirectory() as volume:
        Path(volume).chmod(mode)
        run(*(word.replace("/shared", volume) for word in container["command"]))
        assert Path(volume).stat().st_uid == owner


def test_no_default_passwords_and_no_open_ports():
    for node in nested(MANIFESTS):
        assert node.get("type", "") not in ("NodePort", "LoadBalancer")
        assert "hostPort" not in node
        if re.search("PASSWORD|TOKEN", str(node.get("name"))):
            assert "secretKeyRef" in node["valueFrom"]
    for service in COMPOSE.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        assert all(
            ":?" in value for key, value in service["environment"].items() if "PASSWORD" in key
        )


@pytest.fixture
def postgres():
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses root
    password, port = secrets.token_hex(8), free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)
        options = {"log": "postgres.log", "user": user, "cwd": folder}
        initdb = (
            program("initdb"),
            "data",
            "--username=mlflow",
            "--pwfile=password",
            "--auth=scram-sha-256",
        )
        with Background(*initdb, **options) as setup:
            setup.finish()
        with Background(
            program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", **options
        ):
            env = {
                "PGHOST": "127.0.0.1",
                "PGPORT": str(port),
                "PGUSER": "mlflow",
                "PGPASSWORD": password,
            }
            wait_for(lambda: run("createdb", "mlflow", env=env))
            yield env


@pytest.mark.slow
def test_the_manifests_mlflow_command_serves_from_postgres_and_s3(
    postgres, s3, saved, synthetic, monkeypatch
):
    command = manifest("Deployment")["spec"]["template"]["spec"]["containers"][0]["command"]
    assert command == COMPOSE["mlflow"]["command"]
    port = free_port()
    settings = {
        "MLFLOW_HOST": "127.0.0.1",
        "MLFLOW_PORT": str(port),
        "MLFLOW_ARTIFACTS_DESTINATION": "s3://poses/served",
        # Its job runners are not used, and each takes seconds to import MLflow.
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        # The manifests leave this off, but a server may offer URLs that its clients cannot reach.
        "MLFLOW_ENABLE_PROXY_MULTIPART_DOWNLOAD": "true",
    }
    with Background(*command, log="mlflow.log", env=postgres | s3.env | settings) as server:
        wait_for(lambda: urllib.request.urlopen(f"http://127.0.0.1:{port}/health").status == 200)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")  # and no AWS keys
        wasp_pose.register(saved(), "pose")
        command = ["predict", "models:/pose/1", str(synthetic() / "test")]
        assert "keypoints" in CliRunner().invoke(app, command, catch_exceptions=False).stdout
        assert postgres["PGPASSWORD"] not in server.output
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/api/3.0/mlflow/server-info") as info:
            assert json.load(info)["multipart_downloads_enabled"]
        assert re.search(r"GET \S+/artifacts/\S+model\.safetensors", server.output)
        assert "/presigned/" not in server.output
    assert (
        run("psql", "mlflow", "-Atc", "select name from model_versions", env=postgres).stdout
        == "pose\n"
    )
    assert any(key.endswith("model.safetensors") for key in s3.keys("served/"))
