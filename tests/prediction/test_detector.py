import numpy as np
import pytest

import wasp_pose
from support import hub_model, real_data
from wasp_pose.formats.read import read_dataset
from wasp_pose.prediction.detector import Detector
from wasp_pose.runtime.tracking import _overlaps


def test_omnipose_finds_the_people_of_a_real_photograph(saved):
    data = read_dataset(real_data("coco"))
    rows = data.rows("val")
    large = rows[data.instances.scales[rows] > 6000]
    image = data.images.ids.tolist().index(233771)
    truth = data.instances.boxes[large[data.instances.images[large] == image]]
    model = wasp_pose.load(saved("omnipose-w18"), detector=hub_model("facebook/detr-resnet-50"))
    poses = model.predict(data.root / data.images.files[image])
    assert len(truth) == 6
    assert _overlaps(truth, poses.boxes).max(axis=1).min() > 0.7


def test_the_default_detectors_architecture_runs(tmp_path):
    """With random weights."""
    import transformers

    backbone = transformers.RTDetrResNetConfig(
        depths=[1] * 4, hidden_sizes=[16, 32, 64, 64], out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrV2Config(
        backbone_config=backbone, encoder_in_channels=[32, 64, 64], decoder_layers=2,
        id2label={0: "Person"}, initializer_bias_prior_prob=0.9, num_queries=20,
    )  # fmt: skip
    transformers.RTDetrV2ForObjectDetection(config).save_pretrained(tmp_path)
    transformers.RTDetrImageProcessor(size={"height": 96, "width": 96}).save_pretrained(tmp_path)
    boxes = Detector(str(tmp_path), "person")(np.zeros((50, 2000, 3), np.uint8))
    assert len(boxes) and (boxes[:, :2] + boxes[:, 2:4] <= [2000.01, 50.01]).all()
    with pytest.raises(wasp_pose.UserError, match=r"no class 'mouse'.*--detector.*--boxes"):
        Detector(str(tmp_path), "mouse")


def test_a_detector_that_cannot_load_names_the_remedies(saved, synthetic, tmp_path):
    with pytest.raises(wasp_pose.UserError, match=r"--detector.*--boxes"):
        wasp_pose.predict(
            saved("omnipose-w18"), synthetic() / "test", detector=str(tmp_path), out="a.json"
        )
    assert not list(tmp_path.iterdir())


def test_a_cached_detector_contacts_nobody(monkeypatch):
    hub_model(name := "facebook/detr-resnet-50")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr("socket.getaddrinfo", lambda host, *_, **__: pytest.fail(f"sought {host}"))
    assert Detector(name, "person").label == 1
