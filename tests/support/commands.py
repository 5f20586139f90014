"""Running commands in the test's own process, which saves the seconds that their imports take."""

import os
from contextlib import chdir, contextmanager
from functools import cache
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory
from unittest.mock import patch

from mlflow import MlflowClient
from s3fs import S3FileSystem
from typer.testing import CliRunner

from wasp_pose.cli import app
from wasp_pose.core.errors import UserError
from wasp_pose.registry.client import mlflow_client


@contextmanager
def environment(variables):
    """s3fs keeps its connections, which hold the credentials of the variables."""
    S3FileSystem.clear_instance_cache()
    with patch.dict(os.environ, variables):
        yield
    S3FileSystem.clear_instance_cache()


def wasp_here(*arguments, env=None, succeeds=True):
    """As `support.wasp`. Any exception but a user's mistake fails the test."""
    with environment(env or {}):
        result = CliRunner().invoke(app, list(map(str, arguments)))
    if not isinstance(result.exception, UserError | SystemExit | None):
        raise result.exception
    message = f"Error: {result.exception}\n" if isinstance(result.exception, UserError) else ""
    done = CompletedProcess(arguments, result.exit_code, result.stdout, result.stderr + message)
    assert (done.returncode == 0) == succeeds, done.stdout[-3000:] + done.stderr[-5000:]
    return done


def copy_empty_database():
    """MLflow takes seconds to create `mlflow.db`, so that is done once."""
    Path("mlflow.db").write_bytes(_empty_database())


@cache
def _empty_database():
    with TemporaryDirectory() as folder, chdir(folder), mlflow_client():
        return Path("mlflow.db").read_bytes()


def mlflow_runs():
    """The client and the runs of the current folder's database."""
    client = MlflowClient(*[f"sqlite:///{Path('mlflow.db').resolve()}"] * 2)
    return client, client.search_runs([client.get_experiment_by_name("wasp-pose").experiment_id])
