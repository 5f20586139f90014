import os
import re

import numpy as np
import pytest
import timm
import torch

from support import tiny_settings
from wasp_pose.core.errors import UserError
from wasp_pose.core.skeleton import COCO
from wasp_pose.pipeline.model_names import starting_model
from wasp_pose.runtime.card import ModelCard
from wasp_pose.training.job import plan_job


class Trap:
    def __init__(self, function, argument):
        self.call = function, (argument,)

    def __reduce__(self):
        return self.call


@pytest.fixture(scope="module")
def original():
    """The authors' keys: their classifier's trunk less its head and last fusions, and a readout."""
    trunk = timm.create_model("hrnet_w32", features_only=True, feature_location="").state_dict()
    weights = {k: v for k, v in trunk.items() if not re.match(r"stage4\.2\.fuse_layers\.[123]", k)}
    return weights | {
        "final_layer.weight": torch.randn(17, 32, 1, 1),
        "final_layer.bias": torch.randn(17),
    }


def test_the_authors_file_gives_its_trunk_and_the_joints_that_match(original, prepared, tmp_path):
    torch.save(
        {"state_dict": original, "perf": np.float64(76)},
        tmp_path / "pose.pth",
        _use_new_zipfile_serialization=False,
    )
    settings = tiny_settings(model__name="hrnet-w32")
    job = plan_job(settings, [prepared()], starting_model("pose.pth"))
    assert "12 of 14 joints. Starting fresh: neck, head_top." in job.notes[-1]
    assert torch.equal(job.weights["backbone.trunk.conv2.weight"], original["conv2.weight"])
    assert (
        job.weights["head.readout.bias"][0]
        == original["final_layer.bias"][COCO.find("right_ankle")[0]]
    )


def test_mmposes_file_names_its_joints_and_runs_no_code(original, tmp_path):
    weights = {("head." if "final" in key else "backbone.") + key: v for key, v in original.items()}
    names = {"keypoint_id2name": {n: f"paw{n}" for n in range(17)}, "sigmas": np.ones(17)}
    extras = {"meta": {"dataset_meta": names}, "message_hub": Trap(os.makedirs, "ran")}
    for extra, expected in ((extras, None), ({**extras, "message_hub": Trap(print, 1)}, "paw0")):
        torch.save({"state_dict": weights, **extra}, tmp_path / "pose.pth")
        if expected is None:
            with pytest.raises(UserError, match="no code in it is run"):
                starting_model("pose.pth")
        else:
            assert ModelCard.read(starting_model("pose.pth")).skeleton.joints[0] == expected
    assert not (tmp_path / "ran").exists()


def test_a_part_of_a_network_is_refused(original, tmp_path):
    torch.save({k: v for k, v in original.items() if "stage3.1" not in k}, tmp_path / "pose.pth")
    with pytest.raises(UserError, match="not a whole HRNet-W32"):
        starting_model("pose.pth")
