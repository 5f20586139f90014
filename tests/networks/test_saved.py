import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from support import tiny_settings
from wasp_pose.core.errors import UserError
from wasp_pose.core.skeleton import HUMAN36M, LSP
from wasp_pose.runtime.card import ModelCard
from wasp_pose.tasks.build import build_network, load_network, save_model
from wasp_pose.training.job import plan_job


def test_a_model_never_loads_in_part(saved, tmp_path):
    folder = shutil.copytree(saved(), tmp_path / "model")
    weights = load_file(saved() / "model.safetensors")
    del weights["head.readout.bias"]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(UserError, match=r"not the whole unipose-resnet18.*head\.readout\.bias"):
        load_network(folder)


def test_a_later_format_is_refused(saved, tmp_path):
    folder = shutil.copytree(saved(), tmp_path / "model")
    card = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(card | {"format_version": 99}))
    with pytest.raises(UserError, match="upgrade"):
        load_network(folder)


def test_fine_tuning_maps_joints_by_name_and_says_what_is_fresh(saved, prepared):
    settings = tiny_settings(model__name="unipose3d-resnet18")
    job, parent = (
        plan_job(settings, [prepared("figures3d")], saved()),
        load_network(saved()).state_dict(),
    )
    for ours, theirs in [(HUMAN36M.find("left_wrist")[0], LSP.find("left_wrist")[0]), (17, 14)]:
        assert torch.equal(
            job.weights["head.readout.weight"][ours], parent["head.readout.weight"][theirs]
        )
    assert torch.equal(
        job.weights["backbone.trunk.conv1.weight"], parent["backbone.trunk.conv1.weight"]
    )
    assert job.notes == (
        "Reused: backbone, head, 14 of 17 joints. Starting fresh: depth, pelvis, spine, nose.",
    )


def test_another_trunk_is_refused(saved, prepared):
    with pytest.raises(UserError, match="another trunk"):
        plan_job(tiny_settings(model__name="omnipose-w18"), [prepared()], saved())


def test_a_card_without_a_revision_is_of_the_first_and_fine_tuning_keeps_it(prepared, tmp_path):
    settings = tiny_settings(model__name="omnipose-w18")
    card = ModelCard(model=settings.model.model_copy(update={"revision": 1}), skeleton=LSP)
    weights = build_network(card).state_dict()
    save_model(tmp_path, card, weights)
    written = json.loads((tmp_path / "model.json").read_text())
    del written["model"]["revision"]
    (tmp_path / "model.json").write_text(json.dumps(written))

    assert (settings.model.revision, load_network(tmp_path).card.model.revision) == (2, 1)
    job = plan_job(settings, [prepared()], tmp_path)
    assert job.card.model.revision == 1
    assert all(torch.equal(job.weights[name], weights[name]) for name in weights)
