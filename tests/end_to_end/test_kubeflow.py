import sys

import pytest
import yaml
from dvc.repo import Repo

from support import REPOSITORY, run
from support.projects import project

FOLDERS = [
    ".",
    *sorted(f"pipelines/{p.parent.name}" for p in REPOSITORY.glob("pipelines/*/params.yaml")),
]


@pytest.fixture(scope="module")
def dvc_graph(tmp_path_factory):
    root = project(tmp_path_factory.mktemp("project"))
    with Repo(str(root)) as repo:
        graph = {}
        for stage in repo.index.graph:
            folder = graph.setdefault(str(type(root)(stage.wdir).relative_to(root)), {})
            folder[stage.name] = {before.name for before in repo.index.graph.successors(stage)}
        return graph


@pytest.mark.parametrize("folder", FOLDERS)
def test_the_compiled_graph_is_dvcs(dvc_graph, folder, tmp_path):
    arguments = (
        f"{folder}/params.yaml",
        "--image",
        "example/wasp-pose:1",
        "--out",
        tmp_path / "p.yaml",
    )
    run(sys.executable, "-m", "pipelines.kubeflow", *arguments, cwd=REPOSITORY)
    tasks = next(yaml.safe_load_all((tmp_path / "p.yaml").read_text()))["root"]["dag"]["tasks"]
    stages = {
        key: task["inputs"]["parameters"]["stage"]["runtimeValue"]["constant"]
        for key, task in tasks.items()
    }
    compiled = {
        stages[key]: {stages[k] for k in task.get("dependentTasks", [])}
        for key, task in tasks.items()
    }
    assert compiled == dvc_graph[folder]
