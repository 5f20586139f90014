"""Prediction on a cluster, by Ray Data. The model is sent to each node, and the inputs are not."""

import logging
import math
import os
import pickle
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray
import ray.data
import torch

from wasp_pose.cluster.resources import allocate
from wasp_pose.cluster.start import cluster_address
from wasp_pose.core.errors import UserError
from wasp_pose.core.parallel import SHARE_VARIABLE
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.prediction.batch import Options, Outcome, predict_inputs
from wasp_pose.prediction.cached_export import open_fastest
from wasp_pose.prediction.inputs import Input
from wasp_pose.runtime.card import WEIGHTS, model_files
from wasp_pose.runtime.model import PoseModel
from wasp_pose.training.worker import require_gpu

SHARE_FILES = 256  # the most images in one task. A video is a task of its own.
BLOCK_OUTCOMES = 1024  # results come back in blocks, so a long video needs little memory


class _Predictor:
    def __init__(self, files: Any, detector: str | None, options: Options, cores: int) -> None:
        torch.set_num_threads(cores)
        os.environ[SHARE_VARIABLE] = str(cores)
        self.files, self.detector, self.options = files, detector, options
        self.model: PoseModel | None = None

    def __call__(self, batch: dict[str, Any]) -> Iterator[dict[str, list[bytes]]]:
        try:
            self.model = self.model or self._open()
            outcomes = predict_inputs(self.model, pickle.loads(batch["share"][0]), self.options)
            while block := list(islice(outcomes, BLOCK_OUTCOMES)):
                yield {"outcomes": [pickle.dumps(block)]}
        except UserError as mistake:  # as a result, so that Ray does not try it again
            yield {"outcomes": [pickle.dumps(str(mistake))]}

    def _open(self) -> PoseModel:
        files = ray.get(self.files)
        if WEIGHTS in files and ray.get_gpu_ids():  # an export runs on the CPU in any case
            require_gpu()
        with TemporaryDirectory() as folder:
            for name, contents in files.items():
                Path(folder, name).write_bytes(contents)
            return open_fastest(Path(folder), detector=self.detector)


def predict_on_ray(
    folder: Path,
    detector: str | None,
    inputs: list[Input],
    options: Options,
    cluster: ClusterSettings,
) -> Iterator[Outcome]:
    """The same outcomes as `predict_inputs`, in the same order."""
    allocation = allocate(cluster, None, can_grow=cluster_address(cluster) is not None)
    size = min(math.ceil(len(inputs) / allocation.workers), SHARE_FILES)
    shares: list[list[Input]] = []
    for each in inputs:
        is_full = not shares or shares[-1][0].source.is_video or len(shares[-1]) == size
        if is_full or each.source.is_video:
            shares.append([])
        shares[-1].append(each)

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars, context.execution_options.preserve_order = False, True
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    files = ray.put({file.name: file.read_bytes() for file in model_files(folder)})
    detector = os.path.abspath(detector) if detector and os.path.isdir(detector) else detector
    items = [{"share": pickle.dumps(share)} for share in shares]
    results = ray.data.from_items(items, override_num_blocks=len(items)).map_batches(
        _Predictor,
        fn_constructor_args=(files, detector, options, allocation.cpus),
        batch_size=1,
        compute=ray.data.ActorPoolStrategy(size=min(allocation.workers, len(shares))),
        num_cpus=allocation.cpus,
        num_gpus=allocation.gpus,
    )
    for row in results.iter_rows():
        if isinstance(block := pickle.loads(row["outcomes"]), str):
            raise UserError(block)
        yield from block
