"""`wasp-pose init`, short of running the project."""

import numpy as np
import pytest
import torch

import wasp_pose
from support import REPOSITORY, exports, run
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.recipe import read_recipe
from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.formats.read import read_dataset
from wasp_pose.pipeline.choose_run import CPU, choose_run, choose_student


def init(folder, data=None, recipe=None, start=None):
    assert wasp_pose.init(folder, data=data, recipe=recipe, init=start) == folder
    return read_recipe(folder / "params.yaml")


@pytest.mark.parametrize("subjects", [1, 2])
def test_the_run_suits_the_data(tmp_path, subjects):
    root = exports.cvat(tmp_path / "an export", exports.mice(tmp_path / "pictures", 20, subjects))
    recipe = init(tmp_path / "my mice", root)
    recipe.require_complete()
    assert recipe.data == {"labels": "../an export"}
    model, name = recipe.runs["pose"].model, recipe.runs["pose"].registry.name
    assert (model.detect, model.second_look, name) == (None, True, "my-mice")
    assert model.is_single_pass == recipe.prepare.whole_pictures == (subjects == 2)
    assert (tmp_path / "my mice/dvc.yaml").read_bytes() == (REPOSITORY / "dvc.yaml").read_bytes()


def test_the_trunk_follows_the_labels_and_the_hardware(synthetic, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    data, gpu = read_dataset(synthetic()), torch.device("cuda")

    def name(data, device=CPU, **options):
        return choose_run(data, device=device, **options)["model"]["name"]

    assert name(data) == name(data, gpu) == "unipose-dinov2-small"
    assert name(data, is_pretrained=False) == "unipose-resnet18"
    assert name(read_dataset(synthetic("scenes"))) == "unipose-single-pass-mobilenet"
    many = data.with_instances(data.instances[np.arange(len(data.instances)).repeat(500)])
    assert name(many) == "unipose-dinov2-small" and "dinov2" not in name(many, gpu)

    teachers = ModelSettings(name="unipose-dinov2-base"), ModelSettings(input_size=(64, 64))
    students = [choose_student(each, data, 100, CPU)["model"]["name"] for each in teachers]
    assert students == ["unipose-dinov2-small", "unipose-resnet18"]
    named = choose_student(teachers[0], data, 100, CPU, named=ModelSettings(name="omnipose-w18"))
    assert (named["model"]["name"], named["train"]["freeze"]) == ("omnipose-w18", "layer1")


def test_minutes_set_the_length_by_the_measured_pace(tmp_path, monkeypatch, capsys):
    root = exports.cvat(tmp_path / "export", exports.mice(tmp_path / "pictures"))
    monkeypatch.setattr("wasp_pose.pipeline.pace.samples_per_second", lambda *_: 50)
    wasp_pose.init("new", data=root, minutes=20)
    train = read_recipe(tmp_path / "new/params.yaml").runs["pose"].train
    assert train.epochs * train.samples_per_epoch == 20 * 60 * 50
    assert "about 20 minutes" in capsys.readouterr().err
    for wrong in ({"minutes": 0}, {"minutes": float("nan")}, {"minutes": 5, "recipe": "lsp-cpu"}):
        with pytest.raises(UserError, match="--minutes"):
            wasp_pose.init("other", data=root, **wrong)


def test_a_label_file_stands_for_its_folder_unless_that_reads_differently(tmp_path):
    items = exports.mice(tmp_path / "pictures", 20)
    root = exports.yolo(tmp_path / "export", items)
    assert init(tmp_path / "a", root / "data.yaml").data == {"labels": "../export"}
    (root / "older.yaml").write_bytes((root / "data.yaml").read_bytes())
    assert init(tmp_path / "b", root / "data.yaml").data == {"labels": "../export/data.yaml"}


def test_a_starting_model_keeps_its_architecture(tmp_path, saved, synthetic):
    pose = init(tmp_path / "new", synthetic(), start=saved("omnipose-w18")).runs["pose"]
    assert (pose.model.name, pose.model.detect, pose.init) == ("omnipose-w18", None, "random")
    assert (tmp_path / "new" / pose.pretrained).resolve() == saved("omnipose-w18")


def test_a_packaged_recipe_takes_the_data(tmp_path, synthetic):
    recipe = init(tmp_path / "new", synthetic(), "lsp-cpu")
    assert (tmp_path / "new" / recipe.data["lsp"]).resolve() == synthetic()
    assert recipe.data["lspet"] == "data/lspet"
    assert recipe.runs == read_recipe(REPOSITORY / "pipelines/lsp-cpu/params.yaml").runs
    assert "promote" in run("dvc", "stage", "list", cwd=tmp_path / "new").stdout


def test_nothing_is_overwritten_and_bad_data_writes_nothing(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    init(tmp_path)
    assert (tmp_path / ".gitignore").read_text().startswith("mine\n")
    with pytest.raises(UserError, match="overwrites nothing"):
        init(tmp_path, recipe="lsp-cpu")

    root = exports.cvat(tmp_path / "export", exports.mice(tmp_path / "pictures"))
    next(root.glob("images/Train/*")).unlink()
    with pytest.raises(UserError, match="is missing"):
        init(tmp_path / "new", root)
    assert not (tmp_path / "new").exists()
