"""SLEAP-nn's side: the model that it configures by itself."""

import math
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import sleap_io
from omegaconf import OmegaConf

from benchmarks.timing import answer, as_result, countdown, read_coco, seconds_each


def configured(labels: object, folder: str, pipeline: str, trainer: dict) -> Any:
    """The configuration that it writes for these labels, with changes to its trainer."""
    written = Path(folder).with_suffix(".yaml")
    options = "--auto", "--pipeline", pipeline, "--output", written
    subprocess.run([sys.executable, "-m", "sleap_nn.cli", "config", labels, *options], check=True)
    trainer = trainer | {"visualize_preds_during_training": False, "trainer_accelerator": "cpu"}
    trainer |= {"ckpt_dir": str(written.parent), "run_name": written.stem}
    return OmegaConf.merge(OmegaConf.load(written), {"trainer_config": trainer})


def model(labels: str, folder: str) -> None:
    """A model to time, after one training step."""
    from sleap_nn.train import run_training

    one_step = {
        "max_epochs": 1, "min_train_steps_per_epoch": 1, "train_data_loader": {"batch_size": 1},
    }  # fmt: skip
    config = configured(labels, folder, "bottomup", one_step)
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


def train(labels: str, mirror: list[int], work: str, seconds: float, clock: str) -> list[dict]:
    """Its own settings are for hours on a GPU. These use fewer pixels and a higher rate."""
    import lightning
    from sleap_nn.training.model_trainer import ModelTrainer

    used, folder = countdown(seconds, clock), f"{work}/model"
    frames = sleap_io.load_coco(f"{labels}/annotations/train.json", f"{labels}/images")
    frames.save(file := f"{work}/train.slp")
    is_crowd = max(len(frame) for frame in frames) > 1
    trainer = {"train_data_loader": {"batch_size": 2}, "optimizer": {"lr": 0.001}}
    trainer |= {"min_train_steps_per_epoch": 60, "early_stopping": {"patience": 1000}}
    config = configured(file, folder, "bottomup" if is_crowd else "single_instance", trainer)
    config.data_config.preprocessing.scale = 0.4 if is_crowd else 0.5
    config.data_config.augmentation_config.geometric.update(rotation_min=-180, rotation_max=180)
    strides = {"confmaps": 4, "pafs": 8} if is_crowd else {"confmaps": 2}
    (heads,) = filter(None, config.model_config.head_configs.values())
    for head, stride in strides.items():
        heads[head].output_stride = stride
    heads.confmaps.sigma = 1.5 if is_crowd else 2.5  # in cells, which are coarser than its own
    config.model_config.backbone_config.unet.output_stride = strides["confmaps"]

    class InTime(lightning.Callback):
        def on_train_batch_end(self, trainer: Any, *_: object) -> None:
            trainer.should_stop |= used() >= 1

    plain = lightning.Trainer  # its configuration has no limit of time
    lightning.Trainer = lambda callbacks, **rest: plain(callbacks=[*callbacks, InTime()], **rest)
    ModelTrainer.get_model_trainer_from_config(config).train()
    return poses_in_test(labels, folder)


def poses_in_test(labels: str, model: str) -> list[dict]:
    """Any two joints may be linked, since its fields between them are slow to be learnt."""
    from sleap_nn.inference.predictor import Predictor

    options = {"device": "cpu", "min_line_scores": -1}
    found = Predictor.from_model_paths([model], **options)
    frames = sleap_io.load_coco(f"{labels}/annotations/test.json", f"{labels}/images")
    images = {each["file_name"]: each for each in read_coco(labels, "test")["images"]}
    results = []
    for frame in found.predict(frames):
        image = images[Path(frame.video.filename[frame.frame_idx]).name]
        for each in frame.instances:
            triplets = each.numpy(scores=True)
            # A joint that it leaves out goes to the middle, which scores better than the corner.
            triplets = np.where(np.isnan(triplets), np.nanmean(triplets, axis=0), triplets)
            results.append(as_result(image, triplets, each.score))
    return results


if __name__ == "__main__":
    answer(globals())
