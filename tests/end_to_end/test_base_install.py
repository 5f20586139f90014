"""The install without extras, from a wheel and with the libraries that pip chooses today."""

import json
import sys

import pytest

from support import REPOSITORY, layouts, run
from wasp_pose.core.files import read_json
from wasp_pose.media.images import read_image


@pytest.mark.slow
@pytest.mark.online
def test_it_is_small_and_predicts_from_an_onnx_export(version_1, tmp_path):
    run("uv", "venv", "--python", sys.executable, environment := tmp_path / "env")
    run("uv", "pip", "install", "--compile-bytecode", "--python", environment, REPOSITORY)
    (packages,) = environment.glob("lib/*/site-packages")
    assert sum(file.stat().st_size for file in packages.rglob("*") if file.is_file()) < 500e6
    assert not (packages / "torch").exists()

    def wasp(*arguments, **options):
        return run(environment / "bin/wasp-pose", *arguments, env={"PYTHONPATH": ""}, **options)

    photos = version_1 / "outputs/synthetic/figures/test"
    found = json.loads(wasp("predict", "onnx", photos).stdout)
    for ours, recorded in zip(found, read_json(version_1 / "expected.json")["poses"], strict=True):
        assert ours["keypoints"] == pytest.approx(recorded["keypoints"], abs=0.011)
    clip = layouts.write_video(tmp_path / "clip.mp4", [read_image(p) for p in photos.iterdir()])
    wasp("predict", "onnx", clip, "--out", "poses.csv", "--format", "dlc", "--draw", "drawn")
    assert len((version_1 / "poses.csv").read_text().splitlines()) == 3 + 4
    assert (version_1 / "drawn/clip.mp4").is_file()

    for extra, command in [
        ("train", ["train", photos, "--out", "model"]),
        ("train", ["predict", "outputs/models/a", photos]),
        ("train", ["predict", "models:/pose@champion", photos]),
        ("export", ["export", "outputs/models/a", "--out", "again"]),
        ("openvino", ["predict", "openvino", photos]),
        ("formats", ["predict", "onnx", clip, "--out", "poses.h5"]),
        ("detect", ["predict", "onnx", photos, "--detector", "any"]),
    ]:
        message = wasp(*command, succeeds=False).stderr
        assert f"`{extra}` extra" in message and "Traceback" not in message
