"""The longest test, in a file of its own so that the others can run beside it."""

import json

import numpy as np
import pytest

from support import code_blocks, run
from support.projects import project, repro, versions
from wasp_pose.core import bones
from wasp_pose.formats.read import read_dataset


@pytest.mark.slow
def test_every_model_of_the_default_recipe_learns(tmp_path):
    folder = project(tmp_path)
    repro(folder)
    scores = {p.stem: json.loads(p.read_text()) for p in folder.glob("outputs/metrics/*.json")}
    print(scores)

    data = read_dataset(folder / "outputs/data/figures3d")
    poses = {
        s: bones.from_root(data.instances.joints_3d[data.rows(s)], data.skeleton)
        for s in data.splits
    }
    mean_pose_error = np.linalg.norm(poses["test"] - poses["train"].mean(axis=0), axis=-1).mean()
    command = (
        "wasp-pose",
        "evaluate",
        "outputs/data/clips",
        "--model",
        "outputs/models/single",
        "--json",
    )
    single_frame = json.loads(run(*command).stdout)["metrics"]["pck"]

    assert scores["single"]["pck"] >= 85
    assert scores["depth"]["mpjpe"] <= 0.7 * mean_pose_error
    assert scores["multi"]["ap"] >= 50
    assert "no boxes given" in (folder / "outputs/scores/multi.json").read_text()
    assert scores["video"]["pck"] > single_frame
    assert len(versions(folder)) == 4
    (shown,) = (code for _, code in code_blocks("README.md", "sh") if "outputs/metrics" in code)
    assert "test split" in run("bash", "-ec", shown.replace(". .venv/bin/activate", "")).stdout
    assert repro(folder) == set()
