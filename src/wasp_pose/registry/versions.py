"""Models in MLflow's registry."""

import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.exceptions import MlflowException

from wasp_pose.core.cache import cached
from wasp_pose.core.files import digest, file_digest, read_versioned
from wasp_pose.core.settings.recipe import Gate
from wasp_pose.evaluation.result import Result
from wasp_pose.registry.client import experiment_id, mlflow_client
from wasp_pose.registry.history import CHALLENGER, create_model, registry_lock
from wasp_pose.registry.tracking import TrackedRun, flattened
from wasp_pose.runtime.card import (
    CARD,
    FORMAT_VERSION,
    VALIDATION,
    ModelCard,
    network_digest,
    record_of,
)

MODEL_FOLDER = "data/model"  # within the pyfunc


class Registered(NamedTuple):
    name: str
    version: str
    is_new: bool

    def __str__(self) -> str:
        outcome = "Registered" if self.is_new else "Already registered"
        return f"{outcome}: models:/{self.name}/{self.version}"


def register(
    folder: Path,
    name: str,
    reported: dict[str, Any] | None = None,
    gate: Gate | None = None,
    reports: Sequence[Path] = (),
) -> Registered:
    """Make the model a version of `name`, unless it is one. `reported` is its reported score."""
    card = ModelCard.read(folder)
    record = record_of(folder)
    tags = _tags(folder, card, record, reported, gate)
    with mlflow_client() as client:
        create_model(client, name)
        version = _version_with(client, name, tags["digest"])
        if version is None:
            run = _run_for(client, record.get("mlflow_run"), name)
            source = _upload(client, run, folder, tags["digest"])
            if parents := _tagged(client, "weights", tags.get("parent", "")):
                tags["parent_version"] = f"models:/{parents[0].name}/{parents[0].version}"
            with registry_lock(client, name):  # another machine may have been quicker
                if (version := _version_with(client, name, tags["digest"])) is None:
                    version = client.create_model_version(name, source, run, tags)
                    client.set_registered_model_alias(name, CHALLENGER, version.version)
                    _log_scores(client, run, reported, reports)
                    return Registered(name, str(version.version), is_new=True)

        changed = [key for key in tags if version.tags.get(key) != tags[key]]
        for key in changed:
            client.set_model_version_tag(name, version.version, key, tags[key])
        if changed:
            _log_scores(client, version.run_id, reported, reports)
    return Registered(name, str(version.version), is_new=False)


def _tags(
    folder: Path, card: ModelCard, record: dict[str, Any], reported: Any, gate: Gate | None
) -> dict[str, str]:
    scores = {
        role: {key: result.get(key) for key in ("metrics", "protocol", "data_fingerprint")}
        for role, result in (("validation", record.get("validation")), ("reported", reported))
        if result
    }
    weights = network_digest(folder)
    tags = flattened(scores) | {
        "digest": digest([file_digest(folder / CARD), weights]),
        "weights": weights,
        "architecture": card.model.name,
        "data_fingerprint": ",".join(source.fingerprint for source in card.data),
        "git_commit": record.get("git_commit"),
        "parent": record.get("parent", card.parent),
        "search": record.get("search") and json.dumps(record["search"]),
        "gate": gate and gate.model_dump_json(include=set(Gate.model_fields)),
    }
    return {key: str(value) for key, value in tags.items() if value is not None}


def _tagged(client: MlflowClient, key: str, value: str) -> list[Any]:
    return list(client.search_model_versions(f"tags.{key} = '{value}'")) if value.isalnum() else []


def _version_with(client: MlflowClient, name: str, identity: str) -> Any:
    return next((v for v in _tagged(client, "digest", identity) if v.name == name), None)


def _run_for(client: MlflowClient, training_run: str | None, name: str) -> str:
    """The run that trained the model, or a new one if this MLflow never saw it."""
    try:
        if training_run and client.get_run(training_run).info.lifecycle_stage == "active":
            return training_run
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
    run_id: str = client.create_run(experiment_id(client), run_name=name).info.run_id
    client.set_terminated(run_id)
    return run_id


def _upload(client: MlflowClient, run_id: str, folder: Path, identity: str) -> str:
    from wasp_pose.registry.packaging import save_pyfunc  # slow to import, and seldom needed

    with TemporaryDirectory() as scratch:
        client.log_artifacts(run_id, str(save_pyfunc(folder, Path(scratch))), f"models/{identity}")
    return f"{client.get_run(run_id).info.artifact_uri}/models/{identity}"


def _log_scores(client: MlflowClient, run_id: str, reported: Any, reports: Sequence[Path]) -> None:
    run = TrackedRun(client, run_id)
    run.log_files(*reports)
    if reported:
        run.log_metrics({f"reported_{key}": value for key, value in reported["metrics"].items()})


def versions_of(client: MlflowClient, name: str) -> list[str]:
    quote = '"' if "'" in name else "'"
    found = client.search_model_versions(f"name = {quote}{name}{quote}")
    return [str(version.version) for version in found if version.name == name]


def stored_gate(client: MlflowClient, name: str, version: str) -> dict[str, Any]:
    """The margin and floor of the recipe that registered the version."""
    return dict(json.loads(client.get_model_version(name, version).tags.get("gate", "{}")))


def stored_validation(client: MlflowClient, name: str, version: str) -> Result | None:
    found = client.get_model_version(name, version)
    if "validation.data_fingerprint" not in found.tags:
        return None
    with TemporaryDirectory() as scratch:
        file = _fetch(client, f"{found.source}/{MODEL_FOLDER}/{VALIDATION}", Path(scratch))
        return Result.from_record(read_versioned(file, FORMAT_VERSION))


def download(uri: str) -> Path:
    """The folder of `models:/NAME@ALIAS` or `models:/NAME/VERSION`, fetched once."""
    path = uri.removeprefix("models:/")
    with mlflow_client() as client:
        if "@" in path:
            version = client.get_model_version_by_alias(*path.rsplit("@", 1))
        else:
            name, _, number = path.partition("/")
            version = client.get_model_version(name, number)
        source = f"{version.source}/{MODEL_FOLDER}"
        folder = cached(["model", source], lambda draft: _fetch(client, source, draft))
    return next(folder.rglob(CARD)).parent


def _fetch(client: MlflowClient, source: str, folder: Path) -> Path:
    return Path(download_artifacts(source, dst_path=str(folder), tracking_uri=client.tracking_uri))
