"""Each paper's recipe, on a few pictures in its data set's layout."""

import json
import re
import shutil

import numpy as np
import pytest

from support import REPOSITORY, layouts, write_json
from support.projects import override, project, repro_here, versions
from wasp_pose.core.settings.recipe import read_recipe
from wasp_pose.pipeline import standard_boxes

RECIPES = sorted(path.parent.name for path in REPOSITORY.glob("pipelines/*/params.yaml"))
WRITERS = {
    "lsp": lambda root: layouts.lsp(root, 20),
    "lspet": layouts.lspet,
    "coco": layouts.coco,
    "mpii": layouts.mpii,
    "penn": layouts.penn_action,
    "h36m": layouts.human36m,
}


def smallest_of_its_family(model):
    if "unipose" in model:
        return re.sub("(resnet|hrnet).*", "resnet18", model)
    return "omnipose-single-pass-w18" if "single-pass" in model else "omnipose-w18"


@pytest.mark.slow
@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_runs_when_shrunk_by_overrides(tmp_path, name):
    folder = project(tmp_path) / "pipelines" / name
    for other in {*RECIPES, "lsp-ablation"} - {name}:  # DVC would parse them all
        shutil.rmtree(folder.with_name(other))
    recipe = read_recipe(folder / "params.yaml")
    for data, source in recipe.data.items():
        WRITERS[data]((folder / source).resolve())
    overrides = []
    for run_name, settings in recipe.runs.items():
        changes = ["model.input_size=[64,64]", "train.epochs=1", "train.batch_size=4"]
        changes.append(f"model.name={smallest_of_its_family(settings.model.name)}")
        changes += ["train.samples_per_epoch=8"] * bool(settings.train.samples_per_epoch)
        changes += ["init=random"] * (settings.init == "imagenet")
        if run_name == "coco":
            boxes = [{"image_id": 101, "bbox": [5, 5, 50, 50]}]
            write_json((folder / recipe.data["coco"]).resolve() / standard_boxes.FILE, boxes)
        overrides += [f"runs.{run_name}.{change}" for change in changes]
    override(folder, *overrides)

    ran = repro_here(folder)
    assert {f"evaluate@{run_name}" for run_name in recipe.runs} <= ran
    for run_name, settings in recipe.runs.items():
        metrics = json.loads((folder / "outputs" / "metrics" / f"{run_name}.json").read_text())
        assert np.isfinite(list(metrics.values())).all()
        assert len(metrics) == 1 + (run_name == "coco")
        assert (next(iter(metrics)) == "ap_detected_boxes") == (run_name == "coco")
        card = json.loads((folder / "outputs" / "models" / run_name / "model.json").read_text())
        assert card["model"]["name"] == smallest_of_its_family(settings.model.name)
        history = (folder / "outputs" / "models" / run_name / "history.csv").read_text()
        assert ("watched_" in history) == bool(settings.train.watch_every)
        assert (card["parent"] is not None) == (settings.init in recipe.runs)
    assert len(versions(folder)) == sum(run.registry is not None for run in recipe.runs.values())
