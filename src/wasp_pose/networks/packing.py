"""A folded network as flat graphs of oneDNN's fused convolutions, which is fastest on a CPU.

Weights are put in oneDNN's layout once for each size of input, and not at every call. The operators
are private ones of `torch.compile`, so any other release of PyTorch than the tested ones runs the
plain network.
"""

import operator
import platform
import weakref
from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.fx.proxy import GraphAppendingTracer

from wasp_pose.networks.folding import is_hidden_convolution
from wasp_pose.networks.layers import Depthwise
from wasp_pose.networks.network import PoseNetwork

ONEDNN = torch.ops.mkldnn
FIRST_UNTESTED_TORCH = "2.15"  # pyproject.toml has the same bound
PACKED_SIZES = 4  # of input: a whole picture, windows around subjects, and crops of them


def can_pack(dtype: torch.dtype) -> bool:
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    is_tested = torch.__version__ < f"{FIRST_UNTESTED_TORCH}.dev0"
    if not (is_x86 and is_tested and torch.backends.mkldnn.is_available()):
        return False
    return dtype == torch.float32 or (
        dtype == torch.bfloat16 and ONEDNN._is_mkldnn_bf16_supported()
    )


def pack(network: PoseNetwork) -> None:
    trunk = network.backbone
    for name in network.traceable:
        if (module := network.get_submodule(name)) is not trunk or trunk.is_traceable:
            network.set_submodule(name, _fused(module, network))


def _traced(module: nn.Module) -> fx.Graph:
    """The calls of its innermost layers.

    `fx.Tracer` would patch every module in the process, and so break other threads' models.
    """
    tracer = GraphAppendingTracer(graph := fx.Graph())

    def record(name: str, *inputs: fx.Proxy) -> fx.Proxy:
        return tracer.create_proxy("call_module", name, inputs, {})

    layers = {
        name: layer
        for name, layer in module.named_modules()
        if not list(layer.children()) and not isinstance(layer, nn.Identity)
    }
    for name, layer in layers.items():
        layer.forward = partial(record, name)
    inputs = (tracer.proxy(graph.placeholder(n)) for n in signature(module.forward).parameters)
    graph.output(tracer.create_arg(module(*inputs)))
    for layer in layers.values():
        del layer.forward
    return graph


def _fused(module: nn.Module, owner: nn.Module) -> fx.GraphModule:
    """Each convolution takes in the sum and the ReLU that follow it, where nothing else does."""
    graph = _traced(module)
    layers: dict[fx.Node, Any] = {
        node: module.get_submodule(node.target) for node in graph.nodes if node.op == "call_module"
    }
    for node, conv in layers.items():
        if not is_hidden_convolution(conv) or (isinstance(conv, Depthwise) and conv.is_rewritten):
            continue
        chain, inputs = [node], node.args
        if (user := _sole_user(node)) and user.target is operator.add and not conv.transposed:
            (shortcut,) = set(user.all_input_nodes) - {node}
            # The sum is written over the shortcut, so nothing may need that later.
            if shortcut.op != "placeholder" and max(shortcut.users) is user:
                chain, inputs = [node, user], (*inputs, shortcut)
        if relu := isinstance(layers.get(user := _sole_user(chain[-1])), nn.ReLU):
            chain.append(user)
        with graph.inserting_after(chain[-1]):
            chain[-1].replace_all_uses_with(graph.call_function(_packed(conv, relu, owner), inputs))
        for replaced in reversed(chain):
            graph.erase_node(replaced)
    return fx.GraphModule(module, graph)


def _sole_user(node: fx.Node) -> Any:
    return next(iter(node.users)) if len(node.users) == 1 else None


def _packed(conv: Any, relu: bool, owner: nn.Module) -> Callable[..., Tensor]:
    """A function, because calling hundreds of modules takes a tenth of the time for one crop."""
    geometry, dtype = [conv.padding, conv.stride, conv.dilation, conv.groups], conv.weight.dtype
    reorder, alone = ONEDNN._reorder_convolution_weight, ONEDNN._convolution_pointwise.default
    summed = ONEDNN._convolution_pointwise_.binary
    if conv.transposed:
        geometry.insert(1, conv.output_padding)
        reorder = ONEDNN._reorder_convolution_transpose_weight
        alone = ONEDNN._convolution_transpose_pointwise.default
    weights, packed = [conv.weight.detach()], dict[torch.Size, Tensor]()
    # A graph is a cycle of references, and would keep each validation's weights for long.
    weakref.finalize(owner, weights.clear)
    weakref.finalize(owner, packed.clear)
    bias = conv.bias

    def convolve(maps: Tensor, shortcut: Tensor | None = None) -> Any:
        # The best layout depends on the maps' size. oneDNN would convert any other at each call.
        if (size := maps.shape[2:]) not in packed:
            if len(packed) == PACKED_SIZES:
                packed.clear()
            packed[size] = reorder(weights[0], *geometry, maps.shape)
        layer = packed[size], bias, *geometry
        if shortcut is None:
            return alone(maps.to(dtype), *layer, "relu" if relu else "none", [], "")
        return summed(
            shortcut, maps.to(dtype), *layer, "add", None, "relu" if relu else None, [], ""
        )

    return convolve
