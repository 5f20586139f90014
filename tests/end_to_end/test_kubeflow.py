import sys
from importlib import import_module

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
def test_the_compiled_graph_is_dvcs(dvc_graph, folder, tmp_path, monkeypatch):
    params, image, out = (
        REPOSITORY / folder / "params.yaml",
        "example/wasp-pose:1",
        tmp_path / "p.yaml",
    )
    if folder == ".":  # the command once, since each process takes seconds to import Kubeflow
        command = "-m", "pipelines.kubeflow", params, "--image", image, "--out", out
        run(sys.executable, *command, cwd=REPOSITORY)
    else:
        monkeypatch.syspath_prepend(REPOSITORY)
        import_module("pipelines.kubeflow").main(params, image, out)
    tasks = next(yaml.safe_load_all(out.read_text()))["root"]["dag"]["tasks"]
    stages = {
        key: task["inputs"]["parameters"]["stage"]["runtimeValue"]["constant"]
        for key, task in tasks.items()
    }
    compiled = {
        stages[key]: {stages[k] for k in task.get("dependentTasks", [])}
        for key, task in tasks.items()
    }
    assert compiled == dvc_graph[folder]
