"""Training and prediction on a GPU, against the same network in eager PyTorch with mixed precision.

    python -m benchmarks.gpu [--precision fp16] [MODEL...]

It needs neither Ray, MLflow nor DVC, and draws its own synthetic data.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from itertools import islice, repeat
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.models import figures, settings_for
from benchmarks.timing import per_second
from wasp_pose.data.shards import Prepared
from wasp_pose.networks.engine import TorchEngine
from wasp_pose.networks.hardware import best_device
from wasp_pose.networks.network import PoseNetwork
from wasp_pose.runtime.estimator import Estimator
from wasp_pose.runtime.model import PoseModel
from wasp_pose.tasks.build import build_network
from wasp_pose.tasks.crop import CropTask
from wasp_pose.training.batches import Batch
from wasp_pose.training.job import plan_job
from wasp_pose.training.loop import Trainer

MODELS = {  # input size and batch; the batch of a video model counts clips of 5 frames
    "hrnet-w32": ((256, 192), 32),
    "omnipose-w48": ((256, 192), 32),
    "omnipose-lite": ((256, 192), 32),
    "unipose-resnet101": ((368, 368), 8),
    "unipose-lstm-resnet101": ((368, 368), 1),
    "unipose3d-hrnet-w48": ((256, 256), 32),
}
WARM_STEPS, PEOPLE = 6, (1, 8, 32)


def steps_per_second(
    step: Callable[[Batch], object], batches: Iterator[Batch], count: int
) -> float:
    for steps in (WARM_STEPS, count):
        torch.cuda.synchronize()
        started = time.perf_counter()
        for batch in islice(batches, steps):
            step(batch)
    torch.cuda.synchronize()
    return count / (time.perf_counter() - started)


def eager_step(network: PoseNetwork, task: CropTask, dtype: torch.dtype) -> Callable:
    """The usual loop, with channels-last tensors and cuDNN's search, as ours has."""
    optimiser = torch.optim.AdamW(network.parameters(), 1e-4)
    scaler = torch.amp.GradScaler(enabled=dtype == torch.float16)

    def step(batch: Batch) -> None:
        with torch.autocast("cuda", dtype):
            output = network(batch.crops.flatten(0, 1), len(batch.crops))
        scaler.scale(task.loss(output, [t.flatten(0, 1) for t in batch.targets])).backward()
        scaler.step(optimiser)
        scaler.update()
        optimiser.zero_grad()

    return step


def measure(name: str, precision: str, data: Prepared) -> dict[str, float]:
    (size, batch_size), device = MODELS[name], best_device()
    settings = settings_for(name, size, batch_size=batch_size, precision=precision, epochs=1000)
    job = plan_job(settings, [data])
    trainer = Trainer(job, [data])
    images = batch_size * trainer.batches.frames
    loaded = trainer.batches.load(range(10**6), device, trainer.worker.cores)
    held = repeat(next(loaded))
    row = {"train_held": images * steps_per_second(trainer.step, held, 40)}
    row["train"] = images * steps_per_second(trainer.step, loaded, 120)
    row["waiting_percent"] = max(100 * (1 - row["train"] / row.pop("train_held")), 0)
    loaded.close()
    network = build_network(job.card).to(device)
    row["train_eager"] = images * steps_per_second(
        eager_step(network, trainer.batches.task, trainer.dtype), held, 15
    )

    model = PoseModel(Estimator(job.card, TorchEngine(network.eval(), device, precision)))
    photo = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
    for people in PEOPLE:
        boxes, crops = [[100, 50, 200, 300]] * people, np.zeros((people, *size, 3), np.uint8)

        def eager(
            crops: np.ndarray = crops,
        ) -> None:  # the network alone, with no cropping or decoding
            with torch.inference_mode(), torch.autocast("cuda", trainer.dtype):
                network(torch.from_numpy(crops).to(device))
            torch.cuda.synchronize()

        row[f"predict_{people}"] = per_second(
            lambda b=boxes: model.predict(photo, b), people, 0.4, 4
        )
        row[f"predict_{people}_eager"] = per_second(eager, people, 0.4)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--precision", default="auto")
    options = parser.parse_args()
    print(torch.cuda.get_device_name(), "PyTorch", torch.__version__, options.precision)
    with TemporaryDirectory() as scratch:
        data = figures(Path(scratch), 128)
        for name in options.models:
            row = measure(name, options.precision, data)
            print(
                name, json.dumps({key: round(value, 1) for key, value in row.items()}), flush=True
            )


if __name__ == "__main__":
    main()
