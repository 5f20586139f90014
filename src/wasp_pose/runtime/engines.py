"""What runs a network for the estimator, and the two runtimes for exported graphs."""

import os
import threading
from abc import ABC, abstractmethod
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.extras import import_extra
from wasp_pose.core.parallel import core_count, is_one_of_many
from wasp_pose.runtime.card import ONNX, OPENVINO

Arrays = dict[str, np.ndarray]
Shapes = tuple[tuple[str, tuple[int, ...]], ...]  # of the inputs, by name
FIXED_GRAPHS = 12  # after so many, OpenVINO runs new sizes in one graph, which is a fifth slower
SIDE_BY_SIDE_PIXELS = 2**20  # larger inputs take turns, so that memory does not grow with the cores


class Maps(NamedTuple):
    """A network's answer for N crops."""

    heatmaps: np.ndarray  # (N, C, h, w): the joints' maps, then any maps of the box
    depths: np.ndarray | None = None  # (N, K) in half crop heights
    next_state: np.ndarray | None = None  # for the next frame of each clip


class Engine(Protocol):
    on_gpu: bool
    state_shape: tuple[int, ...] | None  # of a video model's memory of one crop

    def __call__(self, crops: np.ndarray, frames: int, state: np.ndarray | None) -> Maps:
        """`crops` is (frames × clips, height, width, 3) 8-bit RGB, with all first frames first.

        Several threads may call it at once.
        """


def import_quietly(name: str, extra: str) -> ModuleType:
    """Import a runtime or an exporter with its telemetry turned off."""
    os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return import_extra(name, extra)


class ExportedEngine(ABC):
    """An exported graph takes one frame of each clip at a time, and names its outputs as `Maps`.

    A call uses all cores. But small inputs from `map_ahead` run side by side on a core each, which
    gives more of them in a second.
    """

    on_gpu = False
    state_shape: tuple[int, ...] | None

    def __init__(self, folder: Path, precision: str) -> None:
        self.cores, self._turn, self._opening = core_count(), threading.Lock(), threading.Lock()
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
    def _infer(self, inputs: Arrays, cores: int) -> Arrays: ...

    def _run(self, inputs: Arrays) -> Arrays:
        if is_one_of_many() and inputs["crops"][..., 0].size <= SIDE_BY_SIDE_PIXELS:
            return self._infer(inputs, 1)
        with self._turn:
            return self._infer(inputs, self.cores)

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
        self.runtime = import_quietly("onnxruntime", "export")
        self.graph = (folder / ONNX).read_bytes()  # the folder may be gone by the second session
        self._session = cache(self._open)
        session = self._session(self.cores)
        self.names = [output.name for output in session.get_outputs()]
        return {each.name: each.shape for each in session.get_inputs()}

    def _open(self, cores: int) -> Any:
        options = self.runtime.SessionOptions()
        options.intra_op_num_threads = cores
        options.add_session_config_entry("session.force_spinning_stop", "1")  # decoding is next
        local = ("CUDAExecutionProvider", "CPUExecutionProvider")
        providers = [name for name in local if name in self.runtime.get_available_providers()]
        return self.runtime.InferenceSession(self.graph, options, providers)

    def _infer(self, inputs: Arrays, cores: int) -> Arrays:
        with self._opening:
            session = self._session(cores)
        return dict(zip(self.names, session.run(self.names, inputs), strict=True))


class OpenVinoEngine(ExportedEngine):
    """Fixed shapes are fastest, so crops go singly: one on all cores, or side by side."""

    def _load(self, folder: Path, precision: str) -> dict[str, list[int]]:
        self.core = import_quietly("openvino", "openvino").Core()
        is_converted = (folder / OPENVINO).exists()
        self.model = self.core.read_model(folder / (OPENVINO if is_converted else ONNX))
        self.config = {"INFERENCE_NUM_THREADS": self.cores, "ENABLE_CPU_PINNING": False}
        self.config |= {"INFERENCE_PRECISION_HINT": "f32"} if precision == "fp32" else {}  # type: ignore[dict-item]
        self.names = [min(output.names & {*Maps._fields}) for output in self.model.outputs]
        self.graphs: dict[tuple[Shapes, int], Any] = {}
        return {i.any_name: list(i.partial_shape.get_min_shape()) for i in self.model.inputs}

    def _compiled(self, shapes: Shapes, streams: int) -> Any:
        """A graph for inputs of these shapes. Its streams share the cores, and take one each."""
        if (shapes, streams) not in self.graphs and len(self.graphs) >= FIXED_GRAPHS:
            shapes = ()
        if (shapes, streams) not in self.graphs:
            model, config = self.model.clone(), self.config | {"NUM_STREAMS": streams}
            model.reshape({name: list(shape) for name, shape in shapes})
            self.graphs[shapes, streams] = self.core.compile_model(model, "CPU", config)
        return self.graphs[shapes, streams]

    def _infer(self, inputs: Arrays, cores: int) -> Arrays:
        rows = [
            {name: array[row : row + 1] for name, array in inputs.items()}
            for row in range(len(inputs["crops"]))
        ]
        shapes = tuple((name, array.shape) for name, array in rows[0].items())
        streams = 1 if len(rows) < cores else self.cores
        with self._opening:
            compiled = self._compiled(shapes, streams)
        requests = [compiled.create_infer_request() for _ in rows]
        for request, row in zip(requests, rows, strict=True):
            if streams == 1:  # this thread takes part, which saves waking another
                request.infer(row, share_outputs=True)
            else:
                request.start_async(row)
        for request in requests:
            request.wait()
        return {
            name: np.concatenate([request.get_output_tensor(at).data for request in requests])
            for at, name in enumerate(self.names)
        }
