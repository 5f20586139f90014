"""DeepLabCut's side: the project's default network."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import yaml
from deeplabcut.pose_estimation_pytorch.apis import training
from deeplabcut.pose_estimation_pytorch.apis.utils import get_pose_inference_runner
from deeplabcut.pose_estimation_pytorch.apis.videos import video_inference
from deeplabcut.pose_estimation_pytorch.config import PoseConfig
from deeplabcut.pose_estimation_pytorch.data import COCOLoader
from deeplabcut.pose_estimation_pytorch.models import PoseModel
from deeplabcut.pose_estimation_pytorch.runners.train import PoseTrainingRunner

from benchmarks.timing import answer, as_result, countdown, read_coco, seconds_each


def video(project: str, source: str, work: str) -> dict[str, float]:
    """With random weights, which do not affect its speed."""
    settings = yaml.safe_load(Path(project, "config.yaml").read_text())
    settings |= {"project_path": work, "video_sets": {}}
    config = PoseConfig.build(settings, Path(work, "pytorch_config.yaml"), top_down=False)
    weights = Path(work, "snapshot.pt")
    torch.save({"model": PoseModel.build(config["model"]).state_dict()}, weights)
    runner = get_pose_inference_runner(config, weights, settings["batch_size"], "cpu")
    return seconds_each(lambda: len(video_inference(source, runner)))


def train(labels: str, mirror: list[int], work: str, seconds: float, clock: str) -> list[dict]:
    """From ImageNet's plain ResNet-50, in batches of 1, as it advises for a CPU."""
    used, weights = countdown(seconds, clock), Path(work, "snapshot.pt")
    joints = read_coco(labels, "train")["categories"][0]["keypoints"]
    project = {"project_path": work, "bodyparts": joints, "default_net_type": "resnet_50"}
    config = PoseConfig.build(project, Path(work, "pytorch_config.yaml"), top_down=False)
    config["model"]["backbone"].update(model_name="resnet50", freeze_bn_stats=True)
    config["train_settings"]["batch_size"] = 1
    step = PoseTrainingRunner.step

    def step_in_time(runner: Any, *arguments: Any) -> Any:
        if used() >= 1:  # its configuration has no limit of time
            torch.save({"model": runner.model.state_dict()}, weights)
            raise TimeoutError
        return step(runner, *arguments)

    PoseTrainingRunner.step = step_in_time
    loader = COCOLoader(labels, config)
    with suppress(TimeoutError):
        training.train(loader, config, loader.pose_task)
    images = read_coco(labels, "test")["images"]
    runner = get_pose_inference_runner(config, weights, 1, "cpu")
    found = runner.inference([f"{labels}/images/{each['file_name']}" for each in images])
    poses = (each["bodyparts"][0, :, :3] for each in found)
    return [as_result(i, pose, pose[:, 2].mean()) for i, pose in zip(images, poses, strict=True)]


if __name__ == "__main__":
    answer(globals())
