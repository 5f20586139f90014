"""The gate on a real MLflow registry."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from mlflow import MlflowClient
from typer.testing import CliRunner

import wasp_pose
from support import write_json
from support.projects import small_recipe
from wasp_pose.cli import app
from wasp_pose.core.errors import UserError
from wasp_pose.core.files import file_digest
from wasp_pose.core.settings.recipe import Gate, Recipe
from wasp_pose.pipeline import stages
from wasp_pose.registry import history
from wasp_pose.registry.history import History
from wasp_pose.registry.promotion import promote, promote_in_pipeline, rollback
from wasp_pose.registry.versions import register, stored_validation


@pytest.fixture(scope="module")
def uri(tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    MlflowClient(uri := f"sqlite:///{folder}/mlflow.db").create_experiment("wasp-pose", str(folder))
    return uri


@pytest.fixture
def client(uri, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    return MlflowClient(uri, uri)


@pytest.fixture
def name(request):
    return request.node.name


@pytest.fixture
def add(client, name, saved, tmp_path):
    """Registers a new model with a validation score of `pck`."""

    def add(pck, gate=None, **changes):
        folder = shutil.copytree(saved(), tmp_path / str(len(list(tmp_path.iterdir()))))
        card, run, stored = (
            json.loads((folder / f"{n}.json").read_text()) for n in ("model", "run", "validation")
        )
        stored["tally"]["sums"] = [pck * count for count in stored["tally"]["counts"]]
        write_json(folder / "validation.json", stored | {"metrics": {"pck": float(pck)}} | changes)
        write_json(folder / "model.json", card | {"mean": [int(folder.name), 0, 0]})
        write_json(folder / "run.json", run | {"git_commit": "abc", "search": {"key": "k"}})
        return register(folder, name, {"metrics": {"pck": 100 - pck}, "protocol": "test"}, gate)

    return add


def test_only_a_better_validation_score_takes_the_alias(client, name, add):
    add(60)
    assert promote(name).promoted
    add(55)  # its reported score is the better one
    assert not promote(name).promoted
    assert History(client, name).aliases == {"champion": "1", "challenger": "2"}

    add(62, Gate(margin=3))
    assert "less than the margin of 3" in str(promote(name))
    shown = (
        CliRunner().invoke(app, ["promote", name, "--margin", "1"], catch_exceptions=False).stdout
    )
    assert "62.00" in shown and "60.00" in shown and "interval +2.00 to +2.00" in shown
    assert History(client, name).aliases == {"champion": "3"}

    tags = client.get_model_version(name, "3").tags
    assert (tags["git_commit"], tags["search"], tags["forced"]) == ("abc", '{"key": "k"}', "false")
    assert all(tags[f"validation.{key}"] for key in ("metrics.pck", "protocol", "data_fingerprint"))


def test_the_floor_holds_for_a_first_champion_and_force_is_recorded(client, name, add):
    add(40, Gate(floor=50))
    assert "misses the floor of 50" in str(promote(name))
    assert promote(name, force=True).promoted
    assert History(client, name).events[-1]["forced"]
    assert client.get_model_version(name, "1").tags["forced"] == "true"


@pytest.mark.parametrize(
    "changes", [{"data_fingerprint": "other"}, {"protocol": "other"}], ids=["data", "protocol"]
)
def test_other_data_is_not_compared_until_both_are_rescored(name, add, synthetic, changes):
    add(60)
    promote(name)
    add(90, **changes)
    with pytest.raises(UserError, match=r"not compared.*--version 2 --data DATA"):
        promote(name)
    decision = wasp_pose.promote(name, data=synthetic())
    assert [(s.instances, "val split" in s.protocol) for s in decision.scores.values()] == [
        (21, True)
    ] * 2


def test_rollback_repeats_and_the_pipeline_does_not_undo_it(client, name, add):
    for pck in (50, 60, 70):
        add(pck)
        promote(name)
    assert rollback(name) == ("3", "2")
    assert not promote(name, "3", once=True).promoted
    assert promote(name, "3").promoted
    assert [rollback(name), rollback(name)] == [("3", "2"), ("2", "1")]
    with pytest.raises(UserError, match="no earlier champion"):
        rollback(name)


@pytest.mark.slow
def test_promotions_at_once_leave_one_chain(client, name, add, tmp_path, monkeypatch):
    versions = [add(pck).version for pck in (50, 70, 60, 40)]
    client.create_registered_model(f"{name}.lock")  # all wait here, having seen no champion
    program = (
        f"from wasp_pose.registry.promotion import *; print(flush=True); promote({name!r}, '%s')"
    )
    racers = [
        subprocess.Popen([sys.executable, "-c", program % v], stdout=subprocess.PIPE)
        for v in versions[:3]
    ]
    for racer in racers:
        racer.stdout.readline()
    monkeypatch.setattr(history, "ABANDONED_SECONDS", 3)
    promote(name, versions[3])  # breaks the abandoned lock
    assert [racer.wait(120) for racer in racers] == [0] * 3
    events = History(client, name).events
    assert [event["from"] for event in events] == [None] + [event["to"] for event in events[:-1]]
    assert events[-1]["to"] == History(client, name).champion == "2"


def test_the_stage_tells_of_a_losing_candidate_and_succeeds(client, name, add, capsys):
    write_json(stages.DATA / "figures/prepared.json", {"fingerprint": "f"})
    for pck in (60, 55):
        write_json(
            stages.VERSIONS, [{"name": name, "version": add(pck).version, "data": "figures"}]
        )
        stages.promote(Recipe.model_validate(small_recipe()))
    assert "55.00" in capsys.readouterr().out
    assert History(client, name).aliases == {"champion": "1", "challenger": "2"}


def test_the_pipeline_decides_on_new_scores_and_scores_each_question_once(client, name, add):
    def decide(version, data, *pcks):
        def rescore(models):
            asked.append(models)
            return [replace(stored, metrics={"pck": pck}) for pck in pcks]

        return promote_in_pipeline(name, version, rescore, data)

    asked, stored = [], stored_validation(client, name, add(60).version)
    assert decide("1", "old").promoted and not asked
    add(90, data_fingerprint="new")
    for _ in range(2):
        assert "no better" in str(decide("2", "new", 50, 70))
        assert asked == [[f"models:/{name}/2", f"models:/{name}/1"]]
    assert decide("2", "newer", 70, 50).promoted
    assert History(client, name).events[-1]["scores"]["1"]["pck"] == 50
    assert wasp_pose.rollback(name) == ("2", "1")
    assert not decide("2", "newest", 70, 50).promoted and len(asked) == 2


def test_a_version_names_the_version_that_it_started_from(client, name, saved, tmp_path):
    parent, child = saved("unipose3d-resnet18"), shutil.copytree(saved(), tmp_path / "child")
    card = json.loads((child / "model.json").read_text())
    write_json(child / "model.json", card | {"parent": file_digest(parent / "model.safetensors")})
    for folder in (parent, child):
        register(folder, name)
    assert client.get_model_version(name, "2").tags["parent_version"] == f"models:/{name}/1"
