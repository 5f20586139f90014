"""Copies of this repository to run DVC in."""

import re
import shutil
from contextlib import chdir
from unittest.mock import patch

from dvc.repo import Repo
from mlflow import MlflowClient

import wasp_pose
from support import REPOSITORY, run
from wasp_pose.core.settings.reading import write_yaml
from wasp_pose.core.settings.recipe import read_recipe

GIT = "git", "-c", "user.name=test", "-c", "user.email=test@example.com"
SMALL = {
    "init": "random",
    "model": {"input_size": [32, 32], "wasp_width": 16, "decoder_width": 16},
    "train": {"epochs": 2, "batch_size": 8},
}


def small_recipe(**run_keys):
    return {
        "synthetic": {"figures": {"train": 16, "val": 4, "test": 4, "size": 48}},
        "data": {"figures": "outputs/synthetic/figures"},
        "prepare": {"resolution": 48},
        "runs": {"a": SMALL | {"data": ["figures"], "registry": {"name": "a"}} | run_keys},
    }


def project(folder, params=None):
    """A committed project with the pipeline's files and a copy of the package."""
    for name in ("src", "pipelines", ".dvc"):
        ignored = shutil.ignore_patterns(
            "__pycache__", "outputs", "dvc.lock", "cache", "tmp", "ml*", "*.local"
        )
        shutil.copytree(REPOSITORY / name, folder / name, symlinks=True, ignore=ignored)
    for name in ("dvc.yaml", "params.yaml", ".gitignore", ".dvcignore"):
        shutil.copy(REPOSITORY / name, folder)
    if params is not None:
        write_yaml(folder / "params.yaml", params)
    run("git", "init", "--quiet", cwd=folder)
    commit(folder)
    return folder


def bare_project(folder, params):
    """A project as `wasp-pose init` writes it, with these parameters."""
    write_yaml(wasp_pose.init(folder) / "params.yaml", params)
    return folder


def registry_of(folder):
    return MlflowClient(f"sqlite:///{folder}/mlflow.db", f"sqlite:///{folder}/mlflow.db")


def versions(folder):
    found = registry_of(folder).search_model_versions()
    return sorted((version.name, int(version.version)) for version in found)


def commit(folder):
    run(*GIT, "add", "--all", cwd=folder)
    run(*GIT, "commit", "--quiet", "--message=Test", cwd=folder)


def override(folder, *overrides):
    recipe = read_recipe(folder / "params.yaml", overrides)
    write_yaml(folder / "params.yaml", recipe.model_dump(mode="json", exclude={"cluster"}))


def repro(folder, *arguments, env=None):
    """`dvc repro`. Returns the stages that ran, without those that always do."""
    own_code = {"PYTHONPATH": str(folder / "src")} if (folder / "src").is_dir() else {}
    output = run(
        "dvc", "repro", *arguments, cwd=folder, env=own_code | (env or {}), timeout=4000
    ).stdout
    return set(re.findall(r"> wasp-pose stage (\S+@\S+)", output))


def repro_here(folder, target="dvc.yaml"):
    """As `repro`, with DVC and the stages in this process, which saves their slow imports."""
    ran = []

    def run_command(executable, command, **options):
        ran.append(command.removeprefix("wasp-pose stage "))
        wasp_pose.stage(ran[-1])

    with chdir(folder), patch("dvc.stage.run._run", run_command), Repo() as repository:
        repository.reproduce([target])
    return {stage for stage in ran if "@" in stage}
