"""Writing a network as an ONNX or OpenVINO graph."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wasp_pose.networks.engine import folded
from wasp_pose.networks.network import PoseNetwork
from wasp_pose.runtime.card import ONNX, OPENVINO
from wasp_pose.runtime.engines import Arrays, Maps, import_quietly

OPSET = 18


class OneFrame(nn.Module):
    """8-bit crops in, so that normalisation is part of the graph."""

    def __init__(self, network: PoseNetwork) -> None:
        super().__init__()
        self.network = folded(network).to(memory_format=torch.contiguous_format)

    def forward(self, crops: Tensor, state: Tensor | None = None) -> tuple[Tensor, ...]:
        return tuple(part for part in self.network(crops, 1, state)[:3] if part is not None)


def write_graph(
    network: PoseNetwork, folder: Path, format: str, calibration: list[Arrays] | None = None
) -> None:
    """With `calibration`, a list of inputs, the graph is quantised to int8."""
    onnx, _ = import_quietly("onnx", "export"), import_quietly("onnxscript", "export")
    with _quietly():
        graph = _trace(network)
        if format == "onnx":
            graph = _quantised(graph, network, calibration) if calibration else graph
            onnx.save(graph, folder / ONNX)
            return
        openvino = import_quietly("openvino", "export")
        model = openvino.Core().read_model(io.BytesIO(graph.SerializeToString()))
        model = _quantised(model, network, calibration) if calibration else model
        openvino.save_model(model, folder / OPENVINO, compress_to_fp16=False)


def _trace(network: PoseNetwork) -> Any:
    card = network.card
    inputs = {"crops": torch.zeros(2, *card.model.input_size, 3, dtype=torch.uint8)}
    if network.state_shape is not None:
        inputs["state"] = torch.zeros(2, *network.state_shape)
    one_frame = OneFrame(network).eval()
    outputs = zip(Maps._fields, one_frame.network(inputs["crops"]), strict=False)
    free = {0: "batch"} | ({1: "height", 2: "width"} if card.model.is_single_pass else {})
    program = torch.onnx.export(
        one_frame, tuple(inputs.values()), input_names=list(inputs),
        output_names=[name for name, output in outputs if output is not None],
        dynamic_shapes=[free] * len(inputs), opset_version=OPSET,
    )  # fmt: skip
    assert program is not None
    graph = program.model_proto
    for part in (graph.graph, *graph.graph.node):  # stack traces, with this machine's paths
        del part.metadata_props[:]
    return graph


def _quantised(model: Any, network: PoseNetwork, calibration: list[Arrays]) -> Any:
    """A transformer's few very large activations need NNCF's own scheme, with SmoothQuant."""
    nncf = import_quietly("nncf", "export")
    is_transformer = any(isinstance(layer, nn.LayerNorm) for layer in network.modules())
    kind = nncf.ModelType.TRANSFORMER if is_transformer else None
    dataset = nncf.Dataset(calibration)
    return nncf.quantize(model, dataset, subset_size=len(calibration), model_type=kind)


def calibration_inputs(network: PoseNetwork, crops: np.ndarray) -> list[Arrays]:
    """One for each crop. A video model gets the memory that the same crop would have left."""
    inputs = [{"crops": crop[None]} for crop in crops]
    if network.state_shape is not None:
        with torch.no_grad():
            for each in inputs:
                clip = torch.from_numpy(each["crops"]).expand(3, -1, -1, -1)
                each["state"] = network.eval()(clip, len(clip)).state.contiguous().numpy()
    return inputs


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporters narrate every step. Their failures are exceptions, and still come through."""
    with (
        warnings.catch_warnings(action="ignore"),
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
    ):
        logging.disable(logging.WARNING)
        try:
            yield
        finally:
            logging.disable(logging.NOTSET)
