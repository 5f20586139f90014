"""MMPose's side of each comparison. It runs with MMPose's own packages first on the path."""

import importlib.machinery
import itertools
import json
import sys
import time
from pathlib import Path
from unittest.mock import MagicMock

STARTED = time.monotonic()
# Top-down heatmap models never call MMCV's compiled operators, which have no wheel.
sys.modules["mmcv._ext"] = MagicMock(__spec__=importlib.machinery.ModuleSpec("mmcv._ext", None))

import mmpose
import numpy as np
import torch
from mmengine import Config, init_default_scope
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmpose.apis import inference_topdown, init_model
from mmpose.models import HeatmapHead, TopdownPoseEstimator
from mmpose.registry import DATASETS, KEYPOINT_CODECS

from benchmarks.timing import answer, per_second

CONFIGS = Path(mmpose.__file__).parent / ".mim/configs/body_2d_keypoint/topdown_heatmap"
HRNET = CONFIGS / "coco/td-hm_hrnet-w32_dark-8xb64-210e_coco-256x192.py"
RESNET = CONFIGS / "mpii/td-hm_res50_8xb64-210e_mpii-256x256.py"
MILESTONES = 170 / 210, 200 / 210  # of the run, as in both configurations
WARM_UP = 0.05


class Finished(Exception):
    pass


def _train(config: Config, work: str, hook: Hook) -> Runner:
    """MMPose's own loop, until `hook` ends it."""
    config.work_dir, config.log_level, config.randomness = work, "WARNING", {"seed": 0}
    config.train_cfg.max_epochs = config.default_hooks.checkpoint.interval = 10**6
    config.default_hooks.checkpoint.save_best = None
    for phase, part in itertools.product(("val", "test"), ("cfg", "dataloader", "evaluator")):
        config[f"{phase}_{part}"] = None
    runner = Runner.from_cfg(config)
    runner.register_hook(hook)
    try:
        runner.train()
    except Finished:
        return runner
    raise AssertionError("the hook never ended the run")


def train_lsp(labels: str, weights: str, lr: float, seconds: float, work: str) -> str:
    """ResNet-18 at 128×128 for `seconds`, start-up included. Returns its test predictions' file."""

    class OnTheClock(Hook):
        def before_train_iter(self, runner, **_):
            done = (time.monotonic() - STARTED) / seconds
            if done >= 1:
                raise Finished
            rate = lr * min(done / WARM_UP, 1) * 0.1 ** sum(done >= m for m in MILESTONES)
            for group in runner.optim_wrapper.param_groups:
                group["lr"] = rate

    config = Config.fromfile(RESNET)
    codec = {"type": "MSRAHeatmap", "input_size": (128, 128), "heatmap_size": (32, 32)}
    codec |= {"sigma": 1.5, "unbiased": True}
    config.model.backbone.update(depth=18, init_cfg={"type": "Pretrained", "checkpoint": weights})
    config.model.head.update(in_channels=512, out_channels=14, decoder=codec)
    for step in config.train_pipeline + config.val_pipeline:
        step.update({"input_size": (128, 128)} if "input_size" in step else {})
        step.update({"encoder": codec} if "encoder" in step else {})
        if step["type"] == "RandomBBoxTransform":  # as mild as ours, which suits a short run
            step.update(scale_factor=(0.8, 1.2), rotate_factor=40)
    metainfo = json.loads(Path(labels, "metainfo.json").read_text())
    metainfo["keypoint_info"] = dict(enumerate(metainfo["keypoint_info"]))

    def dataset(split: str, pipeline: list) -> dict:
        return {
            "type": "BaseCocoStyleDataset", "ann_file": f"{labels}/{split}.json",
            "metainfo": metainfo, "pipeline": pipeline, "test_mode": split == "test",
        }  # fmt: skip

    config.train_dataloader.update(batch_size=32)
    config.train_dataloader.dataset = dataset("train", config.train_pipeline)
    config.val_dataloader.dataset = dataset("test", config.val_pipeline)
    config.param_scheduler, test_loader = None, config.val_dataloader
    model = _train(config, work, OnTheClock()).model.eval()

    with torch.no_grad():
        samples = [s for b in Runner.build_dataloader(test_loader) for s in model.test_step(b)]
    results = [
        {
            "image_id": sample.img_id,
            "keypoints": np.c_[sample.pred_instances.keypoints[0], np.ones(14)].ravel().tolist(),
        }
        for sample in samples
    ]
    out = Path(work, f"predictions-{lr}.json")
    out.write_text(json.dumps(results))
    return str(out)


def train(coco: str, batch: int, steps: int, work: str, mixed: bool = False) -> float:
    ends = []

    class Stopwatch(Hook):
        def after_train_iter(self, runner, **_):
            ends.append(time.perf_counter())
            if len(ends) == steps:
                raise Finished

    config = Config.fromfile(HRNET)
    config.model.backbone.init_cfg = None
    config.train_dataloader.update(batch_size=batch, drop_last=True)
    config.train_dataloader.dataset.data_root = coco
    if mixed:  # its AmpOptimWrapper refuses a CPU, so this is what that wrapper would do
        mix = torch.autocast("cpu", torch.bfloat16)
        TopdownPoseEstimator.extract_feat = mix(TopdownPoseEstimator.extract_feat)
        HeatmapHead.forward = lambda head, features: head.final_layer(features[-1].float())
    _train(config, work, Stopwatch())
    return batch / float(np.median(np.diff(ends[1:])))


def loader(kind: str, root: str) -> float:
    init_default_scope("mmpose")
    dataset = Config.fromfile(HRNET if kind == "coco" else RESNET).train_dataloader.dataset
    dataset.update(data_root=root, **({} if kind == "coco" else {"ann_file": "annot/train.json"}))
    samples = DATASETS.build(dataset)
    return per_second(lambda: [samples[n] for n in range(len(samples))], len(samples), warm=1)


def _hrnet(checkpoint: str | None = None):
    config = Config.fromfile(HRNET)
    config.model.test_cfg.flip_test = False
    model = init_model(config, device="cpu")
    if checkpoint:
        model.load_state_dict(torch.load(checkpoint)["state_dict"])
    return model


def weights(checkpoint: str, crops: str, heatmaps: str) -> None:
    """Save an HRNet-W32 with settled BatchNorm statistics, and its heatmaps for RGB `crops`."""
    torch.manual_seed(0)
    model = _hrnet()
    images = torch.from_numpy(np.load(crops)).permute(0, 3, 1, 2)
    images = (images - model.data_preprocessor.mean) / model.data_preprocessor.std
    with torch.no_grad():
        for name, layer in model.named_modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
                # Weak branches, as in a trained network. Strong random ones would amplify rounding.
                is_branch = ("branches" in name or "layer1" in name) and "downsample" not in name
                layer.weight.uniform_(0.5, 1).mul_(0.1 if is_branch or "fuse" in name else 1)
                layer.bias.copy_(layer.weight * (not is_branch))
        model.train()(images, None, "tensor")
        np.save(heatmaps, model.eval()(images, None, "tensor").numpy())
    torch.save({"state_dict": model.state_dict()}, checkpoint)


def predict(checkpoint: str, image: str, boxes: list, mixed: bool) -> list[float]:
    model = _hrnet(checkpoint)
    if mixed:
        model.head.final_layer.register_forward_hook(lambda *call: call[-1].float())
    with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
        return [
            per_second(lambda b=b: inference_topdown(model, image, b, "xywh"), len(b))
            for b in (boxes[:1], boxes)
        ]


def decode(heatmaps: str) -> float:
    init_default_scope("mmpose")
    codec, batch = KEYPOINT_CODECS.build(Config.fromfile(HRNET).codec), np.load(heatmaps)
    return per_second(lambda: [codec.decode(maps) for maps in batch], len(batch))


if __name__ == "__main__":
    answer(globals())
