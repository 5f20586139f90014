"""SLEAP-nn's side: the bottom-up model that it configures by itself, after one training step."""

import math
import subprocess
import sys
from pathlib import Path

import sleap_io
from omegaconf import OmegaConf

from benchmarks.timing import answer, seconds_each


def model(labels: str, folder: str) -> None:
    from sleap_nn.train import run_training

    written = Path(folder).with_suffix(".yaml")
    options = "--auto", "--pipeline", "bottomup", "--output", written
    subprocess.run([sys.executable, "-m", "sleap_nn.cli", "config", labels, *options], check=True)
    one_step = {
        "max_epochs": 1, "min_train_steps_per_epoch": 1, "train_data_loader": {"batch_size": 1},
        "visualize_preds_during_training": False, "trainer_accelerator": "cpu",
        "ckpt_dir": str(written.parent), "run_name": written.stem,
    }  # fmt: skip
    config = OmegaConf.merge(OmegaConf.load(written), {"trainer_config": one_step})
    one_frame = sleap_io.Labels(sleap_io.load_slp(labels)[:1])
    run_training(config, [one_frame], [one_frame])


def video(model: str, source: str) -> dict[str, float]:
    """No peak counts, since an untrained network's many peaks would slow it unfairly."""
    from sleap_nn.inference.predictor import Predictor

    predictor = Predictor.from_model_paths([model], device="cpu", peak_threshold=math.inf)

    def predict() -> int:
        predictor.predict(source)
        return len(sleap_io.load_video(source))

    return seconds_each(predict)


if __name__ == "__main__":
    answer(globals())
