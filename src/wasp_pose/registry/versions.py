"""Models in MLflow's registry."""

from pathlib import Path
from typing import Any, NamedTuple

from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.exceptions import MlflowException

from wasp_pose.data.sources import cached
from wasp_pose.files import digest, file_digest, read_json
from wasp_pose.models.card import CARD, MODEL_FILES, RUN_RECORD, WEIGHTS, ModelCard
from wasp_pose.registry.client import experiment_id, machine_lock, mlflow_client
from wasp_pose.registry.tracking import TrackedRun, flattened

DIGEST_TAG = "digest"


class Registered(NamedTuple):
    name: str
    version: str
    is_new: bool

    def __str__(self) -> str:
        outcome = "Registered" if self.is_new else "Already registered"
        return f"{outcome}: models:/{self.name}/{self.version}"


def register(folder: Path, name: str, reported: dict[str, Any] | None = None) -> Registered:
    """Make the model a version of `name`, unless it is one already. `reported` is its score."""
    card = ModelCard.read(folder)
    record = read_json(folder / RUN_RECORD) if (folder / RUN_RECORD).is_file() else {}
    identity = digest([file_digest(folder / CARD), file_digest(folder / WEIGHTS)])
    scores = {
        role: {key: result[key] for key in ("metrics", "protocol")}
        for role, result in (("validation", record.get("validation")), ("reported", reported))
        if result
    }
    tags = flattened(scores) | {
        DIGEST_TAG: identity,
        "architecture": card.model.name,
        "data_fingerprint": ",".join(source.fingerprint for source in card.data),
        "git_commit": record.get("git_commit"),
        "parent": card.parent,
    }
    tags = {key: str(value) for key, value in tags.items() if value is not None}

    with mlflow_client() as client:
        experiment = experiment_id(client)
        with machine_lock():
            _ensure_registered_model(client, name)
            for version in client.search_model_versions(f"tags.{DIGEST_TAG} = '{identity}'"):
                if version.name == name:
                    for key in (key for key in tags if version.tags.get(key) != tags[key]):
                        client.set_model_version_tag(name, version.version, key, tags[key])
                    return Registered(name, str(version.version), is_new=False)

            run = TrackedRun(client, _run_for(client, experiment, record.get("mlflow_run"), name))
            if reported:
                run.log_metrics({f"reported_{key}": v for key, v in reported["metrics"].items()})
            for file in (folder / file for file in MODEL_FILES if (folder / file).is_file()):
                client.log_artifact(run.id, str(file), f"models/{identity}")
            source = f"{client.get_run(run.id).info.artifact_uri}/models/{identity}"
            version = client.create_model_version(name, source, run.id, tags)
            client.set_registered_model_alias(name, "challenger", version.version)
    return Registered(name, str(version.version), is_new=True)


def _ensure_registered_model(client: MlflowClient, name: str) -> None:
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise


def _run_for(client: MlflowClient, experiment: str, training_run: str | None, name: str) -> str:
    """The run that trained the model, or a new one if this MLflow never saw it."""
    try:
        if training_run and client.get_run(training_run).info.lifecycle_stage == "active":
            return training_run
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
    run_id: str = client.create_run(experiment, run_name=name).info.run_id
    client.set_terminated(run_id)
    return run_id


def download(uri: str) -> Path:
    """The folder of `models:/NAME@ALIAS` or `models:/NAME/VERSION`, fetched once."""
    path = uri.removeprefix("models:/")
    with mlflow_client() as client:
        if "@" in path:
            version = client.get_model_version_by_alias(*path.rsplit("@", 1))
        else:
            name, _, number = path.partition("/")
            version = client.get_model_version(name, number)

        def fill(folder: Path) -> None:
            download_artifacts(
                version.source, dst_path=str(folder), tracking_uri=client.tracking_uri
            )

        return next(cached(["model", version.source], fill).rglob(CARD)).parent
