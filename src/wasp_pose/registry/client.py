"""The connection to MLflow: MLFLOW_TRACKING_URI, or else `mlflow.db` in the current folder."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import gettempdir

from boto3.exceptions import Boto3Error
from botocore.exceptions import BotoCoreError, ClientError
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from wasp_pose.core.errors import UserError
from wasp_pose.core.files import digest

DEFAULT_EXPERIMENT = "wasp-pose"


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{Path('mlflow.db').resolve()}"


def machine_lock() -> FileLock:
    """Held by one process of this user and machine at a time, for each registry."""
    return FileLock(
        Path(gettempdir(), f"wasp-pose-{digest([tracking_uri(), str(Path.home())])}.lock")
    )


@contextmanager
def mlflow_client() -> Iterator[MlflowClient]:
    """A client whose failures become messages without the credentials that a URI may hold."""
    try:
        with machine_lock():  # processes that create one database at once crash in its migration
            client = MlflowClient(
                tracking_uri(), os.environ.get("MLFLOW_REGISTRY_URI") or tracking_uri()
            )
        yield client
    except (MlflowException, SQLAlchemyError, Boto3Error, BotoCoreError, ClientError) as error:
        message = f"MLflow at {tracking_uri()}: {str(error).splitlines()[0][:300]}"
        raise UserError(re.sub(r"://[^/\s]*@", "://", message)) from None


def experiment_id(client: MlflowClient) -> str:
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME", DEFAULT_EXPERIMENT)
    with machine_lock():
        if experiment := client.get_experiment_by_name(name):
            if experiment.lifecycle_stage == "deleted":  # which keeps the name taken
                client.restore_experiment(experiment.experiment_id)
            return str(experiment.experiment_id)
        return client.create_experiment(name, os.environ.get("WASP_POSE_ARTIFACT_ROOT"))
