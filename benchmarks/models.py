"""The papers' models on this machine's CPUs: training and prediction, in images a second.

python -m benchmarks.models [--profile] [--openvino] [MODEL...]
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.timing import per_second
from wasp_pose.core.console import print_table
from wasp_pose.core.files import write_json
from wasp_pose.core.settings.data import PrepareSettings, SyntheticSettings
from wasp_pose.core.settings.run import RunSettings
from wasp_pose.data.prepare import prepare
from wasp_pose.data.shards import Prepared
from wasp_pose.data.synthetic.generate import generate
from wasp_pose.formats.read import read_dataset
from wasp_pose.networks.engine import TorchEngine
from wasp_pose.networks.export import write_graph
from wasp_pose.prediction.loading import open_model
from wasp_pose.runtime.card import CARD
from wasp_pose.runtime.estimator import Estimator
from wasp_pose.runtime.model import PoseModel
from wasp_pose.tasks.build import measure
from wasp_pose.training.job import plan_job
from wasp_pose.training.loop import Trainer
from wasp_pose.training.worker import Worker

MODELS = {  # input size and batch; the batch of a video model counts clips of 5 frames
    "hrnet-w48": ((256, 192), 8),
    "omnipose-w48": ((256, 192), 8),
    "omnipose-lite": ((256, 192), 8),
    "unipose-resnet101": ((368, 368), 4),
    "unipose-lstm-resnet101": ((368, 368), 1),
    "unipose3d-hrnet-w48": ((256, 256), 4),
}


def figures(folder: Path, count: int) -> Prepared:
    settings = SyntheticSettings(kind="figures3d", train=count, val=1, test=1, size=448)
    generate(settings, folder / "original")
    prepare(read_dataset(folder / "original"), folder / "prepared", PrepareSettings())
    return Prepared(folder / "prepared")


def settings_for(name: str, size: tuple[int, int], **train: object) -> RunSettings:
    model = {"name": name, "input_size": size, "flip_test": False}
    return RunSettings.model_validate(
        {"init": "random", "model": model, "train": {"lr": 1e-4, **train}}
    )


def top_operators(work) -> str:
    with torch.profiler.profile() as profile:
        work()
    times = {each.key: each.self_cpu_time_total for each in profile.key_averages()}
    ranked = sorted(times, key=times.get, reverse=True)[:6]
    return ", ".join(f"{key} {100 * times[key] / sum(times.values()):.0f}%" for key in ranked)


def row(name: str, data: Prepared, profile: bool, export_to: Path | None) -> list:
    size, batch_size = MODELS[name]
    settings, cpu = settings_for(name, size, batch_size=batch_size), torch.device("cpu")
    trainer = Trainer(plan_job(settings, [data]), [data], Worker(cpu))
    model = PoseModel(Estimator(trainer.network.card, TorchEngine(trainer.network, cpu)))
    if export_to:
        write_json(export_to / CARD, model.card.model_dump(mode="json"))
        write_graph(trainer.network, export_to, "openvino")
        model = open_model(export_to)
    photo, box, batch = np.zeros((480, 640, 3), np.uint8), [100, 50, 200, 300], trainer.batches[0]
    works = [
        (lambda: trainer.step(batch), batch_size * trainer.batches.frames),
        (lambda: model.predict(photo, [box]), 1),
        (lambda: model.predict(photo, [box] * 8), 8),
    ]
    speeds = [per_second(work, images, warm=2) for work, images in works]
    for work, _ in works[::2] * profile:
        print(name, top_operators(work))
    return [name, measure(settings.model)["gmacs"], *speeds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--profile", action="store_true")
    parser.add_argument("--openvino", action="store_true", help="predict through an export")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        data = figures(Path(scratch), 16)
        export_to = Path(scratch) if options.openvino else None
        rows = [row(name, data, options.profile, export_to) for name in options.models]
    print_table(("model", "GMACs", "train", "predict 1", "predict 8"), rows)


if __name__ == "__main__":
    main()
