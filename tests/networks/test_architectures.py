import gc

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn

from support import REPOSITORY
from wasp_pose.core.settings.architectures import ARCHITECTURES
from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.core.skeleton import HUMAN36M
from wasp_pose.networks import packing
from wasp_pose.networks.engine import TorchEngine
from wasp_pose.networks.folding import fold
from wasp_pose.networks.layers import Depthwise
from wasp_pose.networks.modulation import Blend, GaussianModulation, modulated_deconvolution
from wasp_pose.networks.trunks import base
from wasp_pose.networks.trunks.hrnet import SeparableHRNet
from wasp_pose.runtime.card import ModelCard
from wasp_pose.tasks import build
from wasp_pose.tasks.build import build_network, load_network, measure, save_model

# Their trunks and their head are each in the contract test already.
LARGE_SINGLE_PASS = [
    n for n in ARCHITECTURES if "single-pass" in n and not n.endswith(("18", "mobilenet"))
]
ABLATIONS = [
    {"name": "unipose-resnet18", "wasp": "none", "modulation": "none", "backbone_stages": 4},
    {"name": "unipose3d-resnet18", "wasp": "v2", "backbone_stride": 8},
    {"name": "omnipose-w18", "wasp": "none"},
    {"name": "omnipose-w18", "wasp": "v1", "modulation": "blur"},
    {"name": "omnipose-w18", "revision": 1},
]


def network_for(**settings):
    torch.manual_seed(0)
    return build_network(ModelCard(model=ModelSettings(**settings), skeleton=HUMAN36M))


def with_dead_channels(network):
    """The layers in which a quarter of the channels got no gradient.

    It looks at the trunk and at every depthwise layer. Squeeze-and-excitation is left out, as its
    ReLU sees one value for each sample, and so is often idle in a small batch.
    """
    return [
        path
        for path, layer in network.named_modules()
        if isinstance(layer, nn.Conv2d if path.startswith("backbone") else Depthwise)
        and ".se." not in path
        and layer.weight.grad.flatten(1).any(dim=1).float().mean() < 0.75
    ]


@pytest.mark.parametrize(
    "settings",
    [{"name": name} for name in ARCHITECTURES if name not in LARGE_SINGLE_PASS] + ABLATIONS,
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_contract(settings, tmp_path):
    """Shapes, gradients for all parameters and channels, saving, loading, and the fast engine."""
    network = network_for(**settings, input_size=(96, 64), backbone_blocks=2)  # all are alike
    crops, model = torch.randint(0, 256, (2, 96, 64, 3), dtype=torch.uint8), network.card.model
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d | Blend):
            nn.init.constant_(layer.weight, 0.5)  # residual branches and blends start at zero
            layer.momentum = 1.0

    output = network(crops, frames=2)

    channels = 17 + 5 * settings["name"].startswith("unipose")
    channels = 3 * 17 + 1 if model.is_single_pass else channels
    assert output.heatmaps.shape == (2, channels, *model.heatmap_size)
    assert (output.state is not None) == ("lstm" in settings["name"])
    assert (output.depths is not None) == ("3d" in settings["name"])
    loss = (output.heatmaps - 1).square().mean()
    if output.depths is not None:
        assert output.depths.shape == (2, 17)
        loss = loss + (output.depths - 1).square().mean()
    loss.backward()
    assert [n for n, p in network.named_parameters() if p.grad is None or not p.grad.any()] == []
    assert with_dead_channels(network) == []

    save_model(tmp_path, network.card, network.state_dict())
    loaded = load_network(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    with torch.no_grad():
        expected = network.eval()(crops).heatmaps
        assert torch.equal(loaded.eval()(crops).heatmaps, expected)
    engine = TorchEngine(loaded, torch.device("cpu"), "fp32")
    difference = torch.from_numpy(engine(crops.numpy(), 1, None).heatmaps) - expected
    assert difference.norm() < 0.02 * expected.norm()


@pytest.mark.parametrize("name", LARGE_SINGLE_PASS)
def test_a_single_pass_head_fits_every_trunk_at_any_size(name):
    with torch.device("meta"):
        output = network_for(name=name).eval()(torch.zeros(1, 96, 224, 3))
    assert output.heatmaps.shape == (1, 3 * 17 + 1, 24, 56)


def test_the_contract_catches_the_dead_channels_of_lites_first_revision():
    network = network_for(name="omnipose-lite", revision=1, input_size=(64, 64))
    for layer in (each for each in network.modules() if isinstance(each, nn.BatchNorm2d)):
        nn.init.constant_(layer.weight, 0.5)
    network(torch.randint(0, 256, (2, 64, 64, 3))).heatmaps.sum().backward()
    assert "backbone.trunk.layer1.0.conv3.0" in with_dead_channels(network)


@pytest.mark.parametrize(
    "name", ["omnipose-lite", "hrnet-w32", "unipose3d-resnet18", "unipose-lstm-resnet50"]
)
def test_the_engine_gives_every_output_to_within_rounding(name):
    network = network_for(name=name, input_size=(64, 64))
    crops = torch.randint(0, 256, (4, 64, 64, 3), dtype=torch.uint8)
    for path, layer in network.named_modules():
        if isinstance(layer, nn.BatchNorm2d):  # weak branches, as strong random ones are chaotic
            is_branch = "fuse" in path or path.endswith(("bn2", "bn3"))
            nn.init.constant_(layer.weight, 0.2 if is_branch else 1)
            nn.init.constant_(layer.bias, 0 if is_branch else 1)
            layer.momentum = 1.0
        elif isinstance(layer, Blend):
            nn.init.constant_(layer.weight, 0.7)
    with torch.no_grad():
        network(crops)
        expected = network.eval()(crops, 2)
    for precision, tolerance in (("fp32", 1e-4), ("auto", 0.06)):
        output = TorchEngine(network, torch.device("cpu"), precision)(crops.numpy(), 2, None)
        for ours, plain in zip(output, expected[:3], strict=True):
            assert (
                plain is None or (torch.from_numpy(ours) - plain).norm() < tolerance * plain.norm()
            )


def test_an_engine_frees_its_weights_without_the_garbage_collector():
    """Validation makes one for each epoch."""

    def values_held():
        return sum(
            each.numel() for each in gc.get_objects() if type(each) in (torch.Tensor, nn.Parameter)
        )

    network, crops = network_for(name="omnipose-w18"), np.zeros((1, 64, 64, 3), np.uint8)
    gc.collect()
    gc.disable()
    try:
        before = values_held()
        TorchEngine(network, torch.device("cpu"))(crops, 1, None)
        assert values_held() - before < 0.02 * sum(p.numel() for p in network.parameters())
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("settings", "millions", "gmacs"),
    [
        ({"name": "unipose-resnet101"}, 48.07, 31.59),
        ({"name": "unipose-resnet101", "wasp": "none"}, 44.33, 29.89),
        ({"name": "unipose-senet154"}, 118.6, 59.6),
        ({"name": "unipose-hrnet-w32"}, 34.0, 25.1),
        ({"name": "unipose-hrnet-w48"}, 70.3, 36.2),
        ({"name": "omnipose-w48"}, 65.83, 21.90),
        ({"name": "hrnet-w32"}, 28.54, 10.2),
        ({"name": "hrnet-w48"}, 63.60, 20.9),
    ],
)
def test_sizes_match_the_reference_counts(settings, millions, gmacs):
    size = measure(ModelSettings(**settings))
    assert size["parameters"] / 1e6 == pytest.approx(millions, rel=0.02)
    assert size["gmacs"] == pytest.approx(gmacs, rel=0.02)


@pytest.mark.parametrize("name", ["unipose-lstm-resnet18", "unipose3d-resnet18", "vitpose-small"])
def test_measuring_shapes_alone_counts_what_a_real_pass_does(name, monkeypatch):
    settings = ModelSettings(name=name, input_size=(64, 32), backbone_blocks=1)
    quick = measure(settings)
    monkeypatch.setattr(build, "shapes_only", torch.no_grad)
    assert measure(settings) == quick


def test_lite_matches_its_reference_count_less_the_unused_fusions():
    settings = ModelSettings(name="omnipose-lite")
    with torch.device("meta"):
        trunk = SeparableHRNet(settings, pretrained=False).trunk
    unused = sum(p.numel() for p in trunk.stage4[0].fuse_layers[1:].parameters())
    assert (measure(settings)["parameters"] + unused) / 1e6 == pytest.approx(11.13, rel=0.02)


def test_deep_resnets_dilate_their_last_stage():
    with torch.device("meta"):
        trunk = network_for(name="unipose-resnet50").backbone.trunk
    assert [block.conv2.dilation[0] for block in trunk.layer4] == [2, 4, 8]


def test_our_hrnet_computes_what_timms_does():
    backbone = network_for(name="omnipose-w18", modulation="output").backbone.double().eval()
    reference = base.timm_trunk("hrnet_w18_small_v2", False, feature_location="").double().eval()
    assert not reference.load_state_dict(backbone.trunk.state_dict(), strict=False).unexpected_keys
    images = torch.randn(1, 3, 64, 64).double()
    with torch.no_grad():
        torch.testing.assert_close(backbone(images)[1], reference(images)[1])


@pytest.mark.parametrize("name", ["omnipose-w18", "unipose-resnet50"])
def test_pretrained_weights_reach_the_trunk(name, tmp_path, monkeypatch):
    """From a file with timm's classifier in it, as the hub serves."""
    settings = ModelSettings(name=name)
    classifier = timm.create_model(settings.architecture.trunk.backbone).state_dict()
    save_file(classifier, tmp_path / "model.safetensors")
    monkeypatch.setattr(base, "imagenet_weights", lambda _: str(tmp_path / "model.safetensors"))
    trunk = build_network(ModelCard(model=settings, skeleton=HUMAN36M), True).backbone.trunk
    shared = [key for key in trunk.state_dict() if key in classifier]
    assert len(shared) > 300
    assert all(torch.equal(trunk.state_dict()[key], classifier[key]) for key in shared)


def test_our_mobilenet_computes_what_timms_does(tmp_path, monkeypatch):
    settings = ModelSettings(name="unipose-single-pass-mobilenet")
    reference = timm.create_model(settings.architecture.trunk.backbone).eval()
    save_file(reference.state_dict(), tmp_path / "model.safetensors")
    monkeypatch.setattr(base, "imagenet_weights", lambda _: str(tmp_path / "model.safetensors"))
    backbone = build_network(ModelCard(model=settings, skeleton=HUMAN36M), True).backbone.eval()
    images = torch.randn(1, 3, 64, 96).double()
    expected = reference.double().forward_intermediates(images, [1, 2, 3], intermediates_only=True)
    torch.testing.assert_close(list(backbone.double()(images)), expected)


def test_modulation_follows_equations_3_and_4():
    maps = torch.rand(2, 3, 8, 6) * torch.tensor([1.0, 5, 0])[:, None, None]
    blur = GaussianModulation(3, rescale=False)
    assert blur.kernel[0, 0, [1, 0, 0], [1, 1, 0]].tolist() == pytest.approx(
        [0.1196, 0.1131, 0.1070], abs=1e-4
    )
    blurred = blur(maps)
    low, high = blurred.amin((2, 3), True), blurred.amax((2, 3), True)
    expected = ((blurred - low) / (high - low) * maps.amax((2, 3), True)).nan_to_num()
    torch.testing.assert_close(GaussianModulation(3, rescale=True)(maps), expected)


def test_deconvolution_starts_as_nearest_upsampling():
    maps, deconvolution = torch.randn(1, 4, 3, 5), modulated_deconvolution(4, 1, False, 1)[0]
    torch.testing.assert_close(deconvolution(maps), nn.Upsample(scale_factor=2)(maps))


@pytest.mark.parametrize("modulation", ["blur", "full"])
def test_a_modulated_trunk_starts_as_the_plain_one_in_training_too(modulation):
    plain = network_for(name="omnipose-w18", modulation="output").backbone
    modulated = network_for(name="omnipose-w18", modulation=modulation).backbone
    assert not modulated.load_state_dict(plain.state_dict(), strict=False).unexpected_keys
    images = torch.randn(2, 3, 64, 64)
    torch.testing.assert_close(modulated(images)[1], plain(images)[1], atol=1e-4, rtol=1e-4)


def test_no_cell_collects_the_gradient_of_a_whole_map():
    def share_of_three_cells(revision):
        torch.manual_seed(0)
        block = modulated_deconvolution(8, 1, True, revision)
        (modulation,) = (each for each in block.modules() if isinstance(each, GaussianModulation))
        maps = torch.randn(4, 8, 64, 48).relu().requires_grad_()
        modulation(maps).backward(torch.randn_like(maps))
        energy = maps.grad.flatten(2).square()
        return (energy.topk(3).values.sum(dim=2) / energy.sum(dim=2)).mean()

    assert share_of_three_cells(2) < 0.02 and share_of_three_cells(1) > 0.1


def test_the_lstm_runs_frame_by_frame_and_remembers():
    network = network_for(name="unipose-lstm-resnet18", input_size=(32, 32)).eval()
    nn.init.normal_(network.lstm.readout.weight)
    clips = torch.randint(0, 256, (5, 2, 32, 32, 3), dtype=torch.uint8)
    with torch.no_grad():
        whole, state = network(clips.flatten(0, 1), frames=5).heatmaps.unflatten(0, (5, 2)), None
        for frame, expected in zip(clips, whole, strict=True):
            heatmaps, _, state, _ = network(frame, state=state)
            torch.testing.assert_close(heatmaps, expected, rtol=1e-4, atol=1e-4)
        assert not torch.allclose(network(clips[-1]).heatmaps, whole[-1], atol=1e-2)


def test_folding_keeps_the_activation_inside_timms_batch_norm():
    trunk = timm.create_model("mobilenetv3_small_050", features_only=True)
    for layer in (each for each in trunk.modules() if isinstance(each, nn.BatchNorm2d)):
        layer.momentum = 1.0
    images = torch.randn(4, 3, 64, 64)
    with torch.no_grad():
        trunk(images)
        expected = trunk.eval()(images)
        fold(trunk)
        torch.testing.assert_close(trunk(images), expected, atol=2e-3, rtol=1e-3)
    assert not any(isinstance(each, nn.BatchNorm2d) for each in trunk.modules())


def test_an_untested_pytorch_gets_no_private_operator(monkeypatch):
    bound = packing.FIRST_UNTESTED_TORCH
    assert f'"torch>=2.11,<{bound}"' in (REPOSITORY / "pyproject.toml").read_text()
    network, crops = network_for(name="unipose-resnet18"), np.zeros((1, 64, 64, 3), np.uint8)
    packed = TorchEngine(network, torch.device("cpu"), "fp32")(crops, 1, None).heatmaps
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)(f"{bound}.0+cpu"))
    monkeypatch.setattr(packing, "ONEDNN", None)
    plain = TorchEngine(network, torch.device("cpu"), "fp32")(crops, 1, None).heatmaps
    np.testing.assert_allclose(plain, packed, atol=1e-5)
