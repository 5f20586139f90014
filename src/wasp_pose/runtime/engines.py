"""What runs a network for the estimator, and the two runtimes for exported graphs."""

import os
from abc import ABC, abstractmethod
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.extras import import_extra
from wasp_pose.core.parallel import core_count
from wasp_pose.runtime.card import ONNX, OPENVINO

Arrays = dict[str, np.ndarray]
COMPILED_SHAPES = 16  # OpenVINO keeps a graph for each size of picture that it met last


class Maps(NamedTuple):
    """A network's answer for N crops."""

    heatmaps: np.ndarray  # (N, C, h, w): the joints' maps, then any maps of the box
    depths: np.ndarray | None = None  # (N, K) in half crop heights
    next_state: np.ndarray | None = None  # for the next frame of each clip


class Engine(Protocol):
    on_gpu: bool
    state_shape: tuple[int, ...] | None  # of a video model's memory of one crop

    def __call__(self, crops: np.ndarray, frames: int, state: np.ndarray | None) -> Maps:
        """`crops` is (frames × clips, height, width, 3) 8-bit RGB, with all first frames first."""


def import_quietly(name: str, extra: str) -> ModuleType:
    """Import a runtime or an exporter with its telemetry turned off."""
    os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return import_extra(name, extra)


class ExportedEngine(ABC):
    """An exported graph takes one frame of each clip at a time, and names its outputs as `Maps`."""

    on_gpu = False
    state_shape: tuple[int, ...] | None

    def __init__(self, folder: Path, precision: str) -> None:
        try:
            input_shapes = self._load(folder, precision)
        except UserError:
            raise
        except Exception as error:  # each runtime has its own types
            cause = " ".join(str(error).split())[-200:]
            raise UserError(f"{folder} cannot be loaded ({cause}). Export it again.") from None
        self.state_shape = tuple(input_shapes["state"][1:]) if "state" in input_shapes else None

    @abstractmethod
    def _load(self, folder: Path, precision: str) -> dict[str, list[int]]:
        """Open the graph. Returns the shape of each of its inputs."""

    @abstractmethod
    def _run(self, inputs: Arrays) -> Arrays: ...

    def __call__(self, crops: np.ndarray, frames: int, state: np.ndarray | None) -> Maps:
        if self.state_shape is None:
            return Maps(**self._run({"crops": crops}))
        if state is None:
            state = np.zeros((len(crops) // frames, *self.state_shape), np.float32)
        heatmaps = []
        for frame in np.split(crops, frames):
            outputs = self._run({"crops": frame, "state": state})
            heatmaps.append(outputs["heatmaps"])
            state = outputs["next_state"]
        return Maps(np.concatenate(heatmaps), next_state=state)


class OnnxEngine(ExportedEngine):
    def _load(self, folder: Path, precision: str) -> dict[str, list[int]]:
        runtime = import_quietly("onnxruntime", "export")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = core_count()
        options.add_session_config_entry("session.force_spinning_stop", "1")  # decoding is next
        local = ("CUDAExecutionProvider", "CPUExecutionProvider")
        providers = [name for name in local if name in runtime.get_available_providers()]
        self.session = runtime.InferenceSession(folder / ONNX, options, providers)
        self.names = [output.name for output in self.session.get_outputs()]
        return {each.name: each.shape for each in self.session.get_inputs()}

    def _run(self, inputs: Arrays) -> Arrays:
        return dict(zip(self.names, self.session.run(self.names, inputs), strict=True))


class OpenVinoEngine(ExportedEngine):
    """Fixed shapes are fastest, so crops go singly: one on all cores, or side by side."""

    def _load(self, folder: Path, precision: str) -> dict[str, list[int]]:
        self.openvino = import_quietly("openvino", "openvino")
        self.core, self.threads = self.openvino.Core(), core_count()
        self.model = self.core.read_model(folder / OPENVINO)
        self.config = {"INFERENCE_NUM_THREADS": self.threads, "ENABLE_CPU_PINNING": False}
        self.config |= {"INFERENCE_PRECISION_HINT": "f32"} if precision == "fp32" else {}  # type: ignore[dict-item]
        self.names = [min(output.names & {*Maps._fields}) for output in self.model.outputs]
        self._runner = lru_cache(COMPILED_SHAPES)(self._compile)
        return {i.any_name: list(i.partial_shape.get_min_shape()) for i in self.model.inputs}

    def _compile(self, shapes: tuple[tuple[str, tuple[int, ...]], ...], streams: int) -> Any:
        """A request for inputs of these shapes, or for several streams a queue of requests."""
        model = self.model.clone()
        model.reshape({name: list(shape) for name, shape in shapes})
        compiled = self.core.compile_model(model, "CPU", self.config | {"NUM_STREAMS": streams})
        if streams == 1:
            return compiled.create_infer_request()
        queue = self.openvino.AsyncInferQueue(compiled, streams)
        queue.set_callback(lambda request, into: into.extend(request.results.values()))
        return queue

    def _run(self, inputs: Arrays) -> Arrays:
        rows = [
            {name: array[row : row + 1] for name, array in inputs.items()}
            for row in range(len(inputs["crops"]))
        ]
        shapes = tuple((name, array.shape) for name, array in rows[0].items())
        if len(rows) < self.threads or self.threads == 1:
            # This thread takes part, which saves waking another.
            results = [self._runner(shapes, 1).infer(row).values() for row in rows]
        else:
            results, queue = [[] for _ in rows], self._runner(shapes, self.threads)
            for row, result in zip(rows, results, strict=True):
                queue.start_async(row, result)
            queue.wait_all()
        outputs = map(np.concatenate, zip(*results, strict=True))
        return dict(zip(self.names, outputs, strict=True))
