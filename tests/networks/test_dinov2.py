import numpy as np
import pytest
import torch

import wasp_pose
from support import hub_model, tiny_settings
from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.core.skeleton import LSP
from wasp_pose.networks.trunks.base import timm_model
from wasp_pose.runtime.card import ModelCard
from wasp_pose.tasks.build import build_network, save_model
from wasp_pose.training.job import plan_job
from wasp_pose.training.loop import Trainer

BACKBONE = "vit_small_patch14_dinov2.lvd142m"


def pretrained(name, **settings):
    hub_model(f"timm/{BACKBONE}")
    card = ModelCard(model=ModelSettings(name=name, **settings), skeleton=LSP)
    return build_network(card, pretrained=True).eval().requires_grad_(False)


def test_the_trunk_gives_the_tokens_of_timms_network():
    trunk = pretrained("unipose-dinov2-small", input_size=(96, 64)).backbone
    reference = timm_model(BACKBONE, True, patch_size=16, img_size=(96, 64)).eval()
    images = torch.randn(2, 3, 96, 64)
    expected = reference.forward_features(images)[:, 1:]
    torch.testing.assert_close(trunk(images)[1].flatten(2).mT, expected, atol=1e-3, rtol=1e-3)


def test_a_whole_picture_is_cut_into_training_windows_in_an_export_too(tmp_path):
    network = pretrained("unipose-single-pass-dinov2-small", input_size=(64, 96), backbone_blocks=1)
    images = torch.randn(2, 3, 160, 224)
    whole, window = network.backbone(images)[1], network.backbone(images[..., 64:128, 96:192])[1]
    assert whole.shape[2:] == (10, 14)
    torch.testing.assert_close(whole[..., 4:8, 6:12], window, atol=1e-4, rtol=1e-4)

    save_model(tmp_path, network.card, network.state_dict())
    engine = wasp_pose.load(wasp_pose.export(tmp_path, out="exported")).estimator.engine
    picture = torch.randint(0, 256, (1, 160, 224, 3), dtype=torch.uint8)
    expected = network(picture).heatmaps
    np.testing.assert_allclose(engine(picture.numpy(), 1, None).heatmaps, expected, atol=1e-4)


def test_a_resnet_refuses_to_freeze_more_layers_than_it_has(prepared):
    with pytest.raises(wasp_pose.UserError, match="has 3 layers"):
        Trainer(plan_job(tiny_settings(train__freeze=9), [prepared()]), [prepared()])


def test_frozen_blocks_stay_and_earlier_blocks_learn_more_slowly(prepared):
    settings = tiny_settings(
        model__name="unipose-dinov2-small", model__backbone_blocks=3, train__freeze=1,
        train__layer_decay=0.5, train__lr=0.01,
    )  # fmt: skip
    job = plan_job(settings, [prepared()])
    trainer = Trainer(job, [prepared()])
    trainer.step(trainer.batches[0])
    moved = {n: float((t - job.weights[n]).abs().max()) for n, t in trainer.weights().items()}

    # Adam's first step moves a weight by its learning rate.
    blocks = [moved[f"backbone.trunk.block{number}.ls2.gamma"] for number in (1, 2, 3)]
    assert blocks == pytest.approx([0, 0.00005, 0.0001], rel=0.02)
    assert moved["backbone.trunk.embedding.positions"] == 0
    assert moved["head.readout.bias"] == pytest.approx(0.01, rel=0.02)
