"""wasp-pose's side of each comparison. The settings are those of MMPose's configurations."""

from functools import cache, partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.timing import answer, per_second
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.core.settings.data import PrepareSettings
from wasp_pose.core.settings.run import ModelSettings, RunSettings
from wasp_pose.core.skeleton import COCO
from wasp_pose.formats.read import read_dataset
from wasp_pose.networks.engine import TorchEngine
from wasp_pose.networks.hardware import compute_dtype
from wasp_pose.pipeline.datasets import prepared_datasets, sized_for
from wasp_pose.pipeline.model_names import starting_model
from wasp_pose.prediction.cached_export import MANY_IMAGES, open_fastest
from wasp_pose.runtime import decoding
from wasp_pose.runtime.card import ModelCard, Scale
from wasp_pose.tasks.build import build_network, load_network, save_model
from wasp_pose.tasks.crop import encode
from wasp_pose.training.batches import Batches
from wasp_pose.training.job import plan_job

AUGMENT = {"scale": 0.5, "rotation": 40}
LOADED = {
    "coco": {
        "model": {"name": "hrnet-w32", "input_size": [256, 192]},
        "augment": AUGMENT | {"half_body": 0.3},
    },
    "mpii": {"model": {"name": "hrnet-w32", "input_size": [256, 256]}, "augment": AUGMENT},
}


def settings_for(kind: str, **train: object) -> RunSettings:
    """Like MMPose, it trains on the whole training split."""
    train |= {"validate_every": 0}
    return RunSettings.model_validate(LOADED[kind] | {"init": "random", "train": train})


def loader(kind: str, root: str) -> float:
    settings = settings_for(kind, batch_size=32)
    with prepared_datasets(
        [read_dataset(root)], sized_for(settings, PrepareSettings()), ClusterSettings()
    ) as data:
        batches, model = Batches(settings, plan_job(settings, data).card, data), settings.model

        def load() -> None:  # with the targets, which training makes later and MMPose makes here
            for step in range(5):
                points, labelled = batches[step].targets
                encode(points[0], labelled[0], model.heatmap_size, model.target_sigma)

        return per_second(load, 5 * 32, warm=1)


@cache
def matrix_rate(dtype: torch.dtype) -> float:
    """GFLOP/s of a large matrix product, as a 1×1 convolution, whose library is the faster one."""
    maps = torch.randn(1, 64, 64, 1024).to(dtype).permute(0, 3, 1, 2)
    product = partial(torch.conv2d, maps, torch.randn(1024, 1024, 1, 1).to(dtype))
    return per_second(product, 2 * 4096 * 1024**2, 1) / 1e9


def matrix_rates() -> list[float]:
    return [matrix_rate(torch.float32), matrix_rate(compute_dtype(torch.device("cpu")))]


def convert(checkpoint: str, crops: str, heatmaps: str, out: str) -> dict[str, float]:
    """Save MMPose's network as ours, without the flip test. Returns how far the heatmaps differ."""
    network, theirs = load_network(starting_model(checkpoint)), np.load(heatmaps)
    model = network.card.model.model_copy(update={"flip_test": False})
    Path(out).mkdir(exist_ok=True)
    save_model(Path(out), network.card.model_copy(update={"model": model}), network.state_dict())
    engines = {p: TorchEngine(network, torch.device("cpu"), p) for p in ("fp32", "auto")}
    maps = {p: engine(np.load(crops), 1, None).heatmaps for p, engine in engines.items()}
    return {
        p: float(np.linalg.norm(each - theirs) / np.linalg.norm(theirs)) for p, each in maps.items()
    }


def random_single_pass(name: str, out: str) -> None:
    """For COCO's joints. Like YOLO, it scales a picture's longer side to 640 pixels."""
    card = ModelCard(
        model=ModelSettings(name=name, second_look=False),
        skeleton=COCO,
        scale=Scale(zoom=640 / 768, picture_side=768),
    )
    Path(out).mkdir()
    network = build_network(card)
    with torch.no_grad():  # BatchNorm's statistics keep a deep random network's numbers in range
        for _ in range(30):
            network(torch.randint(0, 256, (2, 64, 64, 3)))
    save_model(Path(out), card, network.state_dict())


def predict(model: str, image: str, boxes: list, precision: str = "auto") -> list[float]:
    """With the first box alone, and with all."""
    loaded = open_fastest(Path(model), precision, None, MANY_IMAGES)  # as a much-used model runs
    return [per_second(lambda b=b: loaded.predict(image, b), len(b)) for b in (boxes[:1], boxes)]


def decode(heatmaps: str) -> float:
    batch = np.load(heatmaps)
    return per_second(lambda: decoding.decode(batch, 2.0), len(batch))


if __name__ == "__main__":
    answer(globals())
