"""Models can fit real photographs' labels, which no fault in a reader or the geometry allows."""

import pytest

import wasp_pose
from support import real_data
from wasp_pose.core.memory import keeping_freed_memory
from wasp_pose.core.settings.data import PrepareSettings
from wasp_pose.core.settings.run import RunSettings
from wasp_pose.data.prepare import prepare
from wasp_pose.data.shards import Prepared
from wasp_pose.evaluation.evaluate import evaluate_model
from wasp_pose.formats.read import read_dataset
from wasp_pose.tasks.build import save_model
from wasp_pose.training.job import plan_job
from wasp_pose.training.loop import Trainer

OMNIPOSE = {"name": "omnipose-w18", "input_size": (96, 64)}
UNIPOSE = {
    "name": "unipose-resnet18",
    "input_size": (96, 96),
    "wasp_width": 32,
    "decoder_width": 48,
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "model", "epochs", "metric", "target"),
    [
        ("coco", OMNIPOSE, 22, "ap", 80),
        ("mpii", UNIPOSE, 16, "pckh", 95),
    ],
)
def test_a_small_model_overfits_a_real_sample(tmp_path, name, model, epochs, metric, target):
    settings = RunSettings(
        init="random",
        model=model | {"rates": (1, 2, 3, 4), "flip_test": False},
        augment={"mirror": 0, "scale": 0, "rotation": 0},
        train={
            "epochs": epochs,
            "batch_size": 16,
            "optimiser": "muon",
            "lr": 0.005,
            "warmup_steps": 5,
            "peak_weight": 10,
            "validate_every": 0,
        },
    )
    originals = read_dataset(real_data(name))
    prepare(originals, tmp_path / "data", PrepareSettings(context=2.3))
    datasets = [Prepared(tmp_path / "data")]
    job = plan_job(settings, datasets)
    with keeping_freed_memory():
        save_model(tmp_path, job.card, Trainer(job, datasets).run().weights)

    result = evaluate_model(wasp_pose.load(tmp_path).estimator, originals, "train")

    print(result.metrics)
    assert result.metrics[metric] >= target
