"""What several test files share."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import try_to_load_from_cache

from wasp_pose.core.poses import Poses
from wasp_pose.core.settings.recipe import assign
from wasp_pose.core.settings.run import RunSettings
from wasp_pose.data.annotations import Annotations, Images, Instances

REPOSITORY = Path(__file__).parents[2]
TINY = [
    "init=random", "model.input_size=[32,32]", "model.wasp_width=16",
    "model.decoder_width=16", "train.batch_size=8", "train.warmup_steps=0",
]  # fmt: skip


def real_data(name):
    """Tests skip where there is no real data at all. In CI, a part of it is a failure."""
    root = Path(os.environ.get("WASP_POSE_TEST_DATA", "/nonexistent")).resolve()
    if not (root / name).is_dir():
        must_have = os.environ.get("CI") and root.is_dir()
        (pytest.fail if must_have else pytest.skip)(f"WASP_POSE_TEST_DATA has no {name}")
    return root / name


def hub_model(name):
    """Its folder in the cache, where `.ci/run` puts it."""
    if not isinstance(file := try_to_load_from_cache(name, "model.safetensors"), str):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not downloaded")
    return str(Path(file).parent)


def run(*command, cwd=None, succeeds=True, timeout=1200, env=None):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=timeout,
        env=os.environ | (env or {}),
    )  # fmt: skip
    assert (done.returncode == 0) == succeeds, done.stdout[-3000:] + done.stderr[-5000:]
    return done


def wasp(*arguments, **options):
    return run(sys.executable, "-m", "wasp_pose", *arguments, **options)


def code_blocks(page, *languages):
    """A page's (language, code) blocks, in order."""
    text = (REPOSITORY / page).read_text(encoding="utf-8")
    return re.findall(rf"(?s)```({'|'.join(languages)})\n(.*?)```", text)


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
    return path


def tiny_settings(**changes):
    """A run that takes a moment. `train__lr=1` sets `train.lr`."""
    values = {}
    for key, _, value in (text.partition("=") for text in TINY):
        assign(values, key, value if key == "init" else json.loads(value))
    for key, value in ({"train__epochs": 2, "train__precision": "fp32"} | changes).items():
        assign(values, key.replace("__", "."), value)
    return RunSettings.model_validate(values)


def poses_at(skeleton, keypoints, scores=1.0, joints_3d=None):
    keypoints = np.asarray(keypoints, float)
    low, high = keypoints.min(axis=1), keypoints.max(axis=1)
    scores = np.broadcast_to(scores, len(keypoints)).copy()
    boxes = np.hstack([low, high - low])
    return Poses(skeleton, keypoints, np.ones(keypoints.shape[:2]), scores, boxes, joints_3d)


def labelled(skeleton, metric, keypoints, visibility=2, images=None, split="test", **columns):
    """Annotations without files; by default one person to an image."""
    images = np.arange(len(keypoints)) if images is None else np.array(images)
    count = images.max() + 1
    table = Images.of(range(count), [f"{n}.jpg" for n in range(count)], [split] * count)
    instances = Instances.of(images, np.asarray(keypoints, float), visibility, **columns)
    return Annotations("test", skeleton, metric, table, instances)
