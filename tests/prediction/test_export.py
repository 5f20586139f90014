import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wasp_pose
from support import wasp
from wasp_pose.api.export import export
from wasp_pose.evaluation.evaluate import evaluate_model
from wasp_pose.formats.read import read_dataset
from wasp_pose.prediction import exporting


@pytest.mark.parametrize(
    ("name", "format"),
    [
        ("unipose3d-resnet18", "onnx"),
        ("unipose-lstm-resnet18", "openvino"),
        pytest.param("unipose-lstm-resnet18", "onnx", marks=pytest.mark.slow),
        pytest.param("unipose3d-resnet18", "openvino", marks=pytest.mark.slow),
        pytest.param("omnipose-w18", "openvino", marks=pytest.mark.slow),
    ],
)
def test_an_export_is_a_model_like_any_other(saved, synthetic, tmp_path, name, format):
    export(saved(name), out=tmp_path / "out", format=format)
    frames = sorted((synthetic("clips") / "test").iterdir())[:3]
    boxes = {n: [[0, 0, 64, 64]] * (1 + n) for n in range(3)}
    ours, theirs = (
        wasp_pose.load(m, "fp32").track(frames, boxes) for m in (tmp_path / "out", saved(name))
    )
    for exported, original in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(exported.keypoint_scores, original.keypoint_scores, atol=1e-4)
        assert np.median(np.abs(exported.keypoints - original.keypoints)) < 0.01
        if original.joints_3d is not None:
            assert np.median(np.abs(exported.joints_3d - original.joints_3d)) < 1
    model = pickle.loads(pickle.dumps(wasp_pose.load(tmp_path / "out")))

    def predict(frame):
        return model.predict(frame, boxes[0]).as_coco()

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(predict, frames * 9)) == list(map(predict, frames)) * 9
    assert not any(b"site-packages" in file.read_bytes() for file in (tmp_path / "out").iterdir())


def test_int8_keeps_the_score(learnt, tmp_path):
    wasp("export", learnt / "model", "--out", "out", "--int8", learnt / "original")
    data = read_dataset(learnt / "prepared")
    ours, theirs = (
        evaluate_model(wasp_pose.load(m).estimator, data) for m in ("out", learnt / "model")
    )
    assert ours.metrics["pck"] == pytest.approx(theirs.metrics["pck"], abs=1)
    assert json.loads((tmp_path / "out" / "export.json").read_text())["int8"]
    assert (tmp_path / "out/model.bin").stat().st_size < (
        learnt / "model/model.safetensors"
    ).stat().st_size / 3


@pytest.mark.slow
@pytest.mark.parametrize("format", ["onnx", "openvino"])
def test_a_video_model_exports_in_int8(saved, prepared, tmp_path, format):
    export(saved("unipose-lstm-resnet18"), out="out", format=format, int8=prepared("clips").folder)
    assert 1e-4 < json.loads((tmp_path / "out" / "export.json").read_text())["error"] < 0.25


def test_a_graph_that_differs_is_not_saved(saved, tmp_path, monkeypatch):
    def write_spoilt(network, *arguments):
        network.head.readout.weight.data *= 1.02
        write_graph(network, *arguments)

    write_graph = exporting.write_graph
    monkeypatch.setattr(exporting, "write_graph", write_spoilt)
    with pytest.raises(wasp_pose.UserError, match="off PyTorch's"):
        export(saved(), out=tmp_path / "out")
    assert not list(tmp_path.iterdir())
