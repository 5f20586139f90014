"""Opening a model's folder with the runtime that its files are for."""

import os
import threading
from abc import ABC, abstractmethod
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wasp_pose.errors import UserError
from wasp_pose.hardware import best_device
from wasp_pose.inference.estimator import Estimator
from wasp_pose.models.card import ONNX, OPENVINO, ModelCard, runtime_of
from wasp_pose.models.output import Output
from wasp_pose.parallel import core_count
from wasp_pose.poses import Poses

Arrays = dict[str, np.ndarray]


def open_estimator(folder: Path, precision: str = "auto") -> Estimator:
    if (runtime := runtime_of(folder)) == "torch":
        from wasp_pose.inference.engine import TorchEngine
        from wasp_pose.models.saved import load_network

        network = load_network(folder)
        return Estimator(network.card, TorchEngine(network, best_device(), precision))
    card = ModelCard.read(folder)
    engine = OnnxEngine if runtime == "onnxruntime" else OpenVinoEngine
    return ExportedEstimator(card, engine(card, folder, precision))


def output_names(card: ModelCard) -> list[str]:
    """Of an exported graph."""
    extras = {"depth": ["depths"], "lstm": ["next_state"], None: []}
    return ["heatmaps", *extras[card.model.architecture.extra]]


def export_library(name: str) -> Any:
    """A library of the `export` extra, told to report to nobody."""
    os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        return import_module(name)
    except ImportError:
        raise UserError(
            f"This needs {name}, of the `export` extra: pip install '.[export]'"
        ) from None


class ExportedEstimator(Estimator):
    """PyTorch decodes on one thread, because its others would then spin on the runtime's cores."""

    _threads_lock = threading.Lock()  # their count belongs to the whole process

    def estimate(self, *arguments: Any, **options: Any) -> tuple[Poses, Tensor | None]:
        with self._threads_lock:
            threads = torch.get_num_threads()
            torch.set_num_threads(1)
            try:
                return super().estimate(*arguments, **options)
            finally:
                torch.set_num_threads(threads)


class ExportedEngine(ABC):
    """An exported graph takes one frame of each clip at a time."""

    device = torch.device("cpu")

    def __init__(self, card: ModelCard, folder: Path, precision: str) -> None:
        self.card, self.names = card, output_names(card)
        try:
            self._load(folder, precision)
        except UserError:
            raise
        except Exception as error:  # each runtime has its own types
            cause = " ".join(str(error).split())[-200:]
            raise UserError(f"{folder} cannot be loaded ({cause}). Export it again.") from None

    @abstractmethod
    def _load(self, folder: Path, precision: str) -> None: ...

    @abstractmethod
    def _run(self, inputs: Arrays) -> Arrays: ...

    def __call__(self, crops: np.ndarray, frames: int, state: Tensor | None) -> Output:
        if self.card.state_shape is None:
            return Output(
                **{k: torch.from_numpy(v) for k, v in self._run({"crops": crops}).items()}
            )
        blank = np.zeros((len(crops) // frames, *self.card.state_shape), np.float32)
        memory, heatmaps = blank if state is None else state.contiguous().numpy(), []
        for frame in np.split(crops, frames):
            outputs = self._run({"crops": frame, "state": memory})
            heatmaps.append(outputs["heatmaps"])
            memory = outputs["next_state"]
        return Output(torch.from_numpy(np.concatenate(heatmaps)), state=torch.from_numpy(memory))


class OnnxEngine(ExportedEngine):
    def _load(self, folder: Path, precision: str) -> None:
        runtime = export_library("onnxruntime")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = core_count()
        options.add_session_config_entry("session.force_spinning_stop", "1")  # decoding is next
        local = ("CUDAExecutionProvider", "CPUExecutionProvider")
        providers = [name for name in local if name in runtime.get_available_providers()]
        self.session = runtime.InferenceSession(folder / ONNX, options, providers)

    def _run(self, inputs: Arrays) -> Arrays:
        return dict(zip(self.names, self.session.run(self.names, inputs), strict=True))


class OpenVinoEngine(ExportedEngine):
    """Fixed shapes are fastest, so crops go singly: one on all cores, or side by side."""

    def _load(self, folder: Path, precision: str) -> None:
        self.openvino = export_library("openvino")
        self.core, self.threads = self.openvino.Core(), core_count()
        self.model = self.core.read_model(folder / OPENVINO)
        self.model.reshape({i.any_name: [1, *list(i.partial_shape)[1:]] for i in self.model.inputs})
        self.config = {"INFERENCE_NUM_THREADS": self.threads, "ENABLE_CPU_PINNING": False}
        self.config |= {"INFERENCE_PRECISION_HINT": "f32"} if precision == "fp32" else {}  # type: ignore[dict-item]

    def _compiled(self, streams: int) -> Any:
        return self.core.compile_model(self.model, "CPU", self.config | {"NUM_STREAMS": streams})

    @cached_property
    def _request(self) -> Any:
        return self._compiled(1).create_infer_request()

    @cached_property
    def _queue(self) -> Any:
        queue = self.openvino.AsyncInferQueue(self._compiled(self.threads), self.threads)
        queue.set_callback(lambda request, into: into.extend(request.results.values()))
        return queue

    def _run(self, inputs: Arrays) -> Arrays:
        rows = [
            {name: array[row : row + 1] for name, array in inputs.items()}
            for row in range(len(inputs["crops"]))
        ]
        if len(rows) < self.threads:  # this thread takes part, which saves waking another
            results = [self._request.infer(row).values() for row in rows]
        else:
            results = [[] for _ in rows]
            for row, result in zip(rows, results, strict=True):
                self._queue.start_async(row, result)
            self._queue.wait_all()
        outputs = map(np.concatenate, zip(*results, strict=True))
        return dict(zip(self.names, outputs, strict=True))
