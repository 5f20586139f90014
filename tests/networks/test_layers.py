import pytest
import torch
from torch import nn

from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.core.skeleton import HUMAN36M
from wasp_pose.networks.hardware import autocast, compute_dtype
from wasp_pose.networks.layers import Depthwise
from wasp_pose.runtime.card import ModelCard
from wasp_pose.tasks.build import build_network

CPU = torch.device("cpu")


def errors_in_training(layer, shape, dtype):
    """Of both modes' outputs and both gradients, against double precision, which oneDNN lacks."""
    maps = torch.randn(shape).contiguous(memory_format=torch.channels_last).requires_grad_()
    with autocast(CPU, dtype):
        predicted, output = layer.eval()(maps), layer.train()(maps)
    upstream = torch.randn_like(output)
    ours = predicted, output, *torch.autograd.grad(output, (maps, layer.weight), upstream)

    maps, weight = (each.detach().double().requires_grad_() for each in (maps, layer.weight))
    output = torch.convolution(
        maps, weight, None if layer.bias is None else layer.bias.double(), layer.stride,
        layer.padding, layer.dilation, layer.transposed, layer.output_padding, layer.groups,
    )  # fmt: skip
    exact = output, output, *torch.autograd.grad(output, (maps, weight), upstream.double())
    assert ours[0].shape == output.shape
    return [((a - b).norm() / b.norm()).item() for a, b in zip(ours, exact, strict=True)]


@pytest.mark.parametrize("size", [(64, 48), (6, 10)])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 2), (1, 7), (1, 18)])
def test_a_depthwise_convolution_trains_as_the_plain_one(size, stride, dilation):
    torch.manual_seed(0)
    layer, shape = Depthwise(48, 3, stride, dilation), (2, 48, *size)
    assert max(errors_in_training(layer, shape, torch.float32)) < 1e-5
    assert max(errors_in_training(layer, shape, compute_dtype(CPU))) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "omnipose-w18", "omnipose-w48", "omnipose-lite", "unipose3d-resnet18",
        "unipose-lstm-resnet50", "unipose3d-hrnet-w32",
    ],
)  # fmt: skip
def test_each_kind_of_convolution_learns_rightly_at_full_size(name):
    """oneDNN picks its kernel by the shape, so small maps prove nothing about large ones."""
    torch.manual_seed(0)
    network, kinds = build_network(ModelCard(model=ModelSettings(name=name), skeleton=HUMAN36M)), {}

    def note(layer, inputs):
        kinds[repr(layer), inputs[0].shape[1:]] = layer

    convolutions = (m for m in network.modules() if isinstance(m, nn.Conv2d | nn.ConvTranspose2d))
    hooks = [layer.register_forward_pre_hook(note) for layer in convolutions]
    with torch.no_grad():
        network.eval()(torch.zeros(1, *network.card.model.input_size, 3))
    for hook in hooks:
        hook.remove()
    worst = {
        kind: max(errors_in_training(layer, (2, *kind[1]), compute_dtype(CPU)))
        for kind, layer in kinds.items()
    }
    assert len(worst) > 20
    assert {kind: error for kind, error in worst.items() if not error < 0.01} == {}
