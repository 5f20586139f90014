"""`people` against Transformers' own pipeline, on a stand-in for the published files."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file
from scipy.ndimage import gaussian_filter
from transformers import VitPoseImageProcessor
from transformers.models.vitpose import image_processing_vitpose

import wasp_pose
from support import tiny_settings, write_json
from support.vitpose import COCO_EXPERT, fit_readout, random_network, snapshot_in
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.data import PrepareSettings
from wasp_pose.core.settings.reading import read_yaml
from wasp_pose.core.settings.recipe import read_recipe
from wasp_pose.core.skeleton import COCO
from wasp_pose.pipeline import pace
from wasp_pose.pipeline.model_names import model_folder, starting_model
from wasp_pose.pipeline.provenance import write_params
from wasp_pose.runtime.card import network_digest
from wasp_pose.runtime.decoding import decode, mirror
from wasp_pose.runtime.estimator import crop_subject
from wasp_pose.tasks import vitpose_checkpoint
from wasp_pose.tasks.crop import encode
from wasp_pose.training.finish import write_model
from wasp_pose.training.job import plan_job
from wasp_pose.training.loop import Trainer

PUBLISHED_BYTES = 132_619_932  # of model.safetensors, whose header holds every name and shape
PROCESSOR = VitPoseImageProcessor()
PICTURE = cv2.resize(
    np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8),
    (640, 480),
    interpolation=cv2.INTER_CUBIC,
)
BOXES = [[80.3, 60.6, 120.2, 330.5], [400.7, 200.1, 150.4, 90.8]]  # a tall one and a wide one
CELLS = np.random.default_rng(1).uniform(8, [40, 56], (2, 17, 2)).astype("f4")
PEAKS = encode(torch.from_numpy(CELLS), torch.ones(2, 17, dtype=torch.bool), (64, 48), 2)[0].numpy()
# The centres and scales with which Transformers gives points in heatmap cells.
WHOLE_MAPS = np.tile([23.5, 31.5], (2, 1)), np.tile([47, 63], (2, 1)) / 200


@dataclass
class StandIn:
    files: Path
    network: Any  # Transformers'
    pixel_values: torch.Tensor
    model: Any  # ours


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    root, network = tmp_path_factory.mktemp("people"), random_network()
    crops = PROCESSOR(PICTURE, boxes=[BOXES], return_tensors="pt").pixel_values
    targets = np.concatenate([PEAKS, mirror(PEAKS, COCO.mirror_order)])
    fit_readout(network, torch.cat([crops, crops.flip(3)]), torch.from_numpy(targets))
    network.save_pretrained(files := snapshot_in(root / "hub"))
    PROCESSOR.save_pretrained(files)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WASP_POSE_CACHE", str(root / "cache"))
        patch.setattr(constants, "HF_HUB_CACHE", str(root / "hub"))
        model = wasp_pose.load("people", "fp32", detector=lambda image: BOXES)
        yield StandIn(files, network, crops, model)
    shutil.rmtree(root)


@pytest.fixture
def first_use(people, tmp_path, monkeypatch):
    """Empty caches, and the folder that the hub's files belong in."""
    monkeypatch.setenv("WASP_POSE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    return snapshot_in(tmp_path / "hub")


@pytest.fixture
def downloaded(people, first_use):
    for file in people.files.glob("*.json"):
        shutil.copy(file, first_use)
    (first_use / "model.safetensors").symlink_to(people.files / "model.safetensors")
    return first_use


def their_crops():
    plain = PROCESSOR(PICTURE, boxes=[BOXES], do_rescale=False, do_normalize=False)
    return np.stack(plain.pixel_values).transpose(0, 2, 3, 1).astype(np.uint8, order="C")


def test_the_stand_in_is_as_large_as_the_published_file(people):
    assert (people.files / "model.safetensors").stat().st_size == PUBLISHED_BYTES


def test_crops_are_transformers():
    """Its crops show 0.13% more width, which is an eighth of a pixel at their sides."""
    ours = [crop_subject(PICTURE, np.array(box), (256, 192)).pixels for box in BOXES]
    difference = np.abs(np.stack(ours).astype(int) - their_crops())
    assert difference.max() <= 5 and difference.mean() < 0.5


def test_heatmaps_are_transformers(people):
    with torch.no_grad():
        theirs = people.network(people.pixel_values, dataset_index=COCO_EXPERT).heatmaps
    ours = people.model.estimator.engine(their_crops(), 1, None).heatmaps
    np.testing.assert_allclose(ours, theirs, atol=1e-5, rtol=0)


def test_decoding_is_transformers_for_the_gaussians_that_it_learnt(people):
    points, scores = PROCESSOR.keypoints_from_heatmaps(PEAKS, *WHOLE_MAPS)
    ours = decode(PEAKS, people.model.card.model.target_sigma)
    np.testing.assert_allclose(ours[0], points, atol=1e-3, rtol=0)
    np.testing.assert_array_equal(ours[1], scores[..., 0])


def test_poses_are_transformers(people, monkeypatch):
    """Its DARK blurs with a sigma of 0.8. Ours, like the authors' own code, blurs with 2."""
    pairs = torch.from_numpy(np.stack([COCO.find(*pair) for pair in COCO.flip_pairs]))
    with torch.no_grad():
        output = people.network(people.pixel_values, COCO_EXPERT)
        mirrored = people.network(people.pixel_values.flip(3), COCO_EXPERT, flip_pairs=pairs)
    output.heatmaps = (output.heatmaps + mirrored.heatmaps) / 2
    ours = people.model.predict(PICTURE, BOXES)

    def theirs(key):
        (found,) = PROCESSOR.post_process_pose_estimation(output, [BOXES])
        return np.stack([each[key] for each in found])

    def blur(heatmap, sigma, **options):
        return gaussian_filter(heatmap, 2, **options)

    def distances(poses):
        return np.linalg.norm(poses.keypoints - theirs("keypoints"), axis=2)

    assert ours.skeleton == COCO
    np.testing.assert_allclose(ours.keypoint_scores, theirs("scores"), atol=0.002, rtol=0)
    assert distances(ours).max() < 4  # pixels of the picture: the smaller box's heatmap cell
    monkeypatch.setattr(image_processing_vitpose, "gaussian_filter", blur)
    assert np.median(distances(ours)) < 0.1 and distances(ours).max() < 1

    # Most of what is left is that our refinement moves a peak by one cell at most.
    maps = output.heatmaps.numpy()
    peaks, _ = image_processing_vitpose.get_keypoint_predictions(maps)
    refined, _ = PROCESSOR.keypoints_from_heatmaps(maps, *WHOLE_MAPS)
    limited = refined.clip(peaks - 1, peaks + 1)
    np.testing.assert_allclose(decode(maps, 2)[0], limited, atol=0.02, rtol=0)


def test_it_asks_a_detector_for_people(people):
    assert people.model.card.model.detect == "person"
    assert len(people.model.predict(PICTURE)) == len(BOXES)


def test_the_published_configuration_leaves_out_the_defaults(people, downloaded, monkeypatch):
    config = json.loads((downloaded / "config.json").read_text())
    stated = "hidden_size", "num_experts", "part_features", "out_indices"
    config["backbone_config"] = {key: config["backbone_config"][key] for key in stated}
    write_json(downloaded / "config.json", config)
    assert network_digest(model_folder("people")) == network_digest(people.model.estimator.folder)


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("config", '"num_attention_heads": 12', '"num_attention_heads": 6', "heads is 6"),
        ("config", '"gelu"', '"relu"', "hidden_act is relu"),
        ("config", '"out_indices": [', '"out_indices": [4], "was": [', "out_indices"),
        ("config", '"1": "L_Eye"', '"1": "R_Eye"', "COCO's joints"),
        ("config", '"backbone_config"', '"backbone"', "lacks 'backbone_config'"),
        ("preprocessor_config", "0.485", "0.5", "image_mean"),
    ],
)
def test_other_settings_are_refused(downloaded, file, old, new, cause):
    path = downloaded / f"{file}.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(UserError, match=f"not the model that this release reads.*{cause}"):
        wasp_pose.load("people")


@pytest.mark.parametrize(
    ("name", "tensor", "cause"),
    [
        ("backbone.encoder.layer.11.mlp.experts.0.bias", None, "lacks.*layer.11"),
        ("backbone.encoder.layer.3.layer_scale", torch.ones(384), "also holds.*layer_scale"),
        ("head.conv.bias", torch.ones(16), "size mismatch"),
    ],
)
def test_other_tensors_are_refused(downloaded, monkeypatch, name, tensor, cause):
    def changed(file):
        return {k: v for k, v in (load_file(file) | {name: tensor}).items() if v is not None}

    monkeypatch.setattr(vitpose_checkpoint, "load_file", changed)
    with pytest.raises(UserError, match=cause):
        wasp_pose.load("people")


def test_a_damaged_download_is_refused(downloaded):
    (downloaded / "model.safetensors").unlink()
    (downloaded / "model.safetensors").write_text("<html>Sign in to this network</html>")
    with pytest.raises(UserError, match=r"Delete \S*models--usyd-community--vitpose-plus-small "):
        wasp_pose.load("people")


def test_a_failed_download_is_one_error_and_caches_nothing(first_use, tmp_path):
    with pytest.raises(UserError, match=r"plus-small could not be downloaded.*Check the network"):
        wasp_pose.load("people")
    assert [each for each in (tmp_path / "cache").iterdir() if each.is_dir()] == []


def test_once_converted_it_needs_nothing_of_the_hub(people, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    assert model_folder("people") == people.model.estimator.folder


def test_only_a_model_of_that_name_hides_it(people, tmp_path):
    (tmp_path / "people").mkdir()
    cv2.imwrite("people/photo.jpg", PICTURE)
    assert model_folder("people") == starting_model("people") == people.model.estimator.folder
    assert model_folder("./people") == Path("people")
    shutil.copy(people.model.estimator.folder / "model.json", "people")
    assert model_folder("people") == starting_model("people") == Path("people")


def test_projects_and_searches_keep_its_name(people, synthetic, monkeypatch):
    monkeypatch.setattr(pace, "samples_per_second", lambda *_: 10)
    project = wasp_pose.init("project", data=synthetic(), init="people")
    (run,) = read_recipe(project / "params.yaml").runs.values()
    assert (run.pretrained, run.model.name) == ("people", "vitpose-small")
    write_params(Path("best.yaml"), run.training(), PrepareSettings(), run.pretrained)
    assert read_yaml(Path("best.yaml"))["pretrained"] == "people"


def test_it_is_fine_tuned_at_another_size_and_exported(people, prepared, tmp_path):
    settings = tiny_settings(model__name="vitpose-small", model__backbone_blocks=1, train__epochs=1)
    job = plan_job(settings, [prepared()], starting_model("people"))
    assert "Reused: backbone, head, 12 of 14 joints." in job.notes[-1]
    (folder := tmp_path / "model").mkdir()
    write_model(folder, job, Trainer(job, [prepared()]).run(), prepared(), {})

    start, end = (load_file(f / "model.safetensors") for f in (starting_model("people"), folder))
    moved = {name: (end[name] - start[name]).abs().max() for name in end if "backbone" in name}
    trunk, decoder = "backbone.trunk.layer1.attn.qkv.weight", "backbone.enlarge.0.0.weight"
    assert 0 < moved[trunk] < moved[decoder] / 10
    record = wasp_pose.export(folder, out="exported") / "export.json"
    assert json.loads(record.read_text())["error"] < 1e-4


def test_its_weights_go_to_no_other_trunk_and_it_has_no_others(people, prepared):
    dinov2 = tiny_settings(model__name="unipose-dinov2-small", model__backbone_blocks=2)
    with pytest.raises(UserError, match="another trunk"):
        plan_job(dinov2, [prepared()], starting_model("people"))
    with pytest.raises(UserError, match=r"no ImageNet weights.*--init people"):
        plan_job(tiny_settings(model__name="vitpose-small", init="imagenet"), [prepared()])
