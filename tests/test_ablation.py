"""The recipe in `pipelines/lsp-ablation`, and the statistics of its table."""

import json
import runpy
import shutil
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from dvc.repo import Repo

import wasp_pose
from support import REPOSITORY, layouts, run
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.reading import read_yaml, write_yaml
from wasp_pose.core.settings.recipe import read_recipe
from wasp_pose.evaluation.bootstrap import MeanTally
from wasp_pose.evaluation.result import Result

ABLATION = REPOSITORY / "pipelines" / "lsp-ablation"
RECIPE = read_recipe(ABLATION / "training" / "params.yaml")


@pytest.fixture(scope="module")
def table():
    return runpy.run_path(str(ABLATION / "table.py"))


def test_compared_runs_have_three_seeds_and_differ_in_one_model_setting(table):
    RECIPE.require_complete()
    assert (ABLATION / "training" / "dvc.yaml").resolve() == (REPOSITORY / "dvc.yaml").resolve()
    rows = table["read_rows"](ABLATION / "rows.yaml", RECIPE)
    names = {name: table["runs_of"](row, RECIPE) for name, row in rows.items()}
    assert {run for runs in names.values() for run in runs.values()} == set(RECIPE.runs)
    for name, row in rows.items():
        assert list(names[name]) == [0, 1, 2]
        for seed in names[name] if row.against else ():
            own, other = (RECIPE.runs[names[each][seed]] for each in (name, row.against))
            assert own.model_copy(update={"model": other.model}) == other
            changed = {key for key, value in own.model if value != getattr(other.model, key)}
            changed -= {"revision"} if "modulation" in changed else set()
            assert len(changed) == (row.decode == rows[row.against].decode)


@pytest.mark.parametrize(
    ("row", "message"),
    [({"runs": "wsap"}, "needs runs named wsap-SEED"), ({"against": "b"}, "compared with 'b'")],
)
def test_mistakes_in_the_rows_are_named(table, row, message):
    write_yaml(Path("rows.yaml"), {"a": {"title": "A", "runs": "wasp"} | row})
    with pytest.raises(UserError, match=message):
        table["read_rows"](Path("rows.yaml"), RECIPE)


def test_the_intervals_are_paired(table):
    """Photographs and seeds both vary by far more than the gains of 1, 2 and 3 points."""

    def result(scores):
        return Result({"pck": scores.mean()}, {}, 50, "", MeanTally(np.ones(50), scores))

    seeds = np.random.default_rng(0).uniform(0, 60, 50) + np.array([[0], [30], [10]])
    better = seeds + np.array([[1], [2], [3]])
    figures = table["summary"]([*map(result, better)], [*map(result, seeds)])
    assert (figures["difference"], figures["over_photographs"]) == (2, [2, 2])
    assert figures["over_seeds"] == [-0.48, 4.48]  # Student's t for two degrees of freedom is 4.303


@pytest.mark.slow
def test_dvc_repro_trains_the_variants_and_writes_the_table(tmp_path):
    folder = tmp_path / "pipelines" / ABLATION.name
    ignored = shutil.ignore_patterns("outputs", "dvc.lock", "ml*")
    shutil.copytree(ABLATION, folder, symlinks=True, ignore=ignored)
    shutil.copy(REPOSITORY / "dvc.yaml", tmp_path)
    shutil.copy(REPOSITORY / "params.yaml", tmp_path)
    run("git", "init", "--quiet", cwd=tmp_path)
    Repo.init(str(tmp_path)).close()
    layouts.lsp(tmp_path / "data" / "lsp", 20)
    layouts.lspet(tmp_path / "data" / "lspet")

    rows = {name: read_yaml(folder / "rows.yaml")[name] for name in ("plain", "wasp", "argmax")}
    write_yaml(folder / "rows.yaml", rows)
    names = [f"{variant}-{seed}" for variant in ("plain", "wasp") for seed in (0, 1)]
    small = "init=random", "model.input_size=[32,32]", "train.epochs=1", "train.batch_size=8"
    small += ("train.samples_per_epoch=16",)
    changes = [f"runs.{name}.{change}" for name in names for change in small]
    params = read_recipe(folder / "training" / "params.yaml", changes).model_dump(mode="json")
    params["runs"] = {name: params["runs"][name] for name in names}
    write_yaml(folder / "training" / "params.yaml", params)

    def run_here(executable, command, cwd, **options):  # a process for each stage would be slow
        with chdir(cwd):
            if command == "python table.py":
                runpy.run_path("table.py", run_name="__main__")
            else:
                wasp_pose.stage(command.removeprefix("wasp-pose stage "))

    with chdir(folder), patch("dvc.stage.run._run", run_here), Repo() as repository:
        repository.reproduce(["dvc.yaml"])

    figures = json.loads((folder / "outputs" / "table.json").read_text())["test"]
    outputs = folder / "training" / "outputs"
    scored = wasp_pose.evaluate(outputs / "data" / "lsp", model=outputs / "models" / "wasp-1")
    assert figures["wasp"]["seeds"][1] == round(scored.metrics["pck"], 2)
    gain = figures["wasp"]["score"] - figures["plain"]["score"]
    assert figures["wasp"]["difference"] == pytest.approx(gain, abs=0.02)
    text = (folder / "outputs" / "table.md").read_text(encoding="utf-8")
    assert [text.count(f"\n| {row['title']} |") for row in rows.values()] == [2, 2, 2]
