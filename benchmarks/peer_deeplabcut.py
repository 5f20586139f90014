"""DeepLabCut's side: the project's default network, whose weights do not affect its speed."""

from pathlib import Path

import torch
import yaml
from deeplabcut.pose_estimation_pytorch.apis.utils import get_pose_inference_runner
from deeplabcut.pose_estimation_pytorch.apis.videos import video_inference
from deeplabcut.pose_estimation_pytorch.config import PoseConfig
from deeplabcut.pose_estimation_pytorch.models import PoseModel

from benchmarks.timing import answer, seconds_each


def video(project: str, source: str, work: str) -> dict[str, float]:
    settings = yaml.safe_load(Path(project, "config.yaml").read_text())
    settings |= {"project_path": work, "video_sets": {}}
    config = PoseConfig.build(settings, Path(work, "pytorch_config.yaml"), top_down=False)
    weights = Path(work, "snapshot.pt")
    torch.save({"model": PoseModel.build(config["model"]).state_dict()}, weights)
    runner = get_pose_inference_runner(config, weights, settings["batch_size"], "cpu")
    return seconds_each(lambda: len(video_inference(source, runner)))


if __name__ == "__main__":
    answer(globals())
