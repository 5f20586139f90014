"""What released versions stored still opens, and gives the same results.

`fixtures/write_version_1.py` says what the project holds, and how `expected.json` was measured.
"""

import numpy as np
import pytest

import wasp_pose
from wasp_pose.core.files import read_json
from wasp_pose.core.settings.data import PrepareSettings
from wasp_pose.data.prepare import prepare
from wasp_pose.data.shards import Prepared
from wasp_pose.formats.read import read_dataset


@pytest.fixture
def expected(version_1):
    return read_json(version_1 / "expected.json")


@pytest.mark.parametrize("model", ["outputs/models/a", "onnx", "openvino"])
def test_a_model_and_its_exports_give_the_same_poses(expected, model):
    found = wasp_pose.load(model, "fp32").predict_many("outputs/synthetic/figures/test")
    for poses, record in zip(found, expected["poses"], strict=True):
        (ours,) = poses.as_coco()
        for key in ("keypoints", "bbox", "score"):
            np.testing.assert_allclose(ours[key], record[key], atol=0.011)


def test_prepared_data_gives_the_same_score(expected):
    assert wasp_pose.evaluate("outputs/data/figures", model="onnx").as_json() == expected["score"]


def test_the_same_files_are_prepared_to_the_same_fingerprint(version_1):
    """So that an upgrade leaves the models and checkpoints of that data valid."""
    original, again = read_dataset("outputs/synthetic/figures"), version_1 / "again"
    prepare(original, again, PrepareSettings(resolution=48))
    assert Prepared(again).fingerprint == Prepared(version_1 / "outputs/data/figures").fingerprint
