"""The connection to MLflow: MLFLOW_TRACKING_URI, or else `mlflow.db` in the current folder."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import gettempdir

from boto3.exceptions import Boto3Error
from botocore.exceptions import BotoCoreError, ClientError
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.tracking._tracking_service import utils as tracking_utils
from sqlalchemy.exc import SQLAlchemyError

from wasp_pose.core.errors import UserError
from wasp_pose.core.files import digest
from wasp_pose.registry.location import follow_move, local_database, registry_uri, tracking_uri

DEFAULT_EXPERIMENT = "wasp-pose"
FAILURES = MlflowException, SQLAlchemyError, sqlite3.Error, Boto3Error, BotoCoreError, ClientError


def machine_lock() -> FileLock:
    """A lock on this registry, shared by this user's processes on this machine."""
    return FileLock(
        Path(gettempdir(), f"wasp-pose-{digest([tracking_uri(), str(Path.home())])}.lock")
    )


@contextmanager
def mlflow_client() -> Iterator[MlflowClient]:
    """A client whose failures become messages without the credentials that a URI may hold."""
    try:
        with machine_lock():  # processes that create one database at once crash in its migration
            client = MlflowClient(tracking_uri(), registry_uri())
            if database := local_database():
                follow_move(database)
                # MLflow remembers each run's folder by its id, which a project's copies share.
                getattr(tracking_utils, "_artifact_repos_cache", {}).clear()
        yield client
    except FAILURES as error:
        message = f"MLflow at {tracking_uri()}: {str(error).splitlines()[0][:300]}"
        raise UserError(re.sub(r"://[^/\s]*@", "://", message)) from None


def experiment_id(client: MlflowClient) -> str:
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME", DEFAULT_EXPERIMENT)
    with machine_lock():
        if experiment := client.get_experiment_by_name(name):
            if experiment.lifecycle_stage == "deleted":  # a deleted one still holds the name
                client.restore_experiment(experiment.experiment_id)
            return str(experiment.experiment_id)
        return client.create_experiment(name, os.environ.get("WASP_POSE_ARTIFACT_ROOT"))
