"""From raw labels to the best score that Ultralytics, SLEAP-nn or DeepLabCut has after ten minutes.

Each peer's test poses are kept in `build/models`, so that only the first run trains them.
We time the first of ever longer runs that reaches their test AP and recall.
"""

import json
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.sides import MODELS, Row, deeplabcut, sleap, wasp, yolo
from wasp_pose.core.files import read_json, write_json
from wasp_pose.data.annotations import Annotations
from wasp_pose.evaluation.whole_pictures import pictures_of
from wasp_pose.formats.read import read_dataset

PEER_SECONDS = 600
# DeepLabCut's default network is for one animal.
PEERS = {
    "bees": {"sleap": sleap, "yolo": yolo},
    "openfield": {"deeplabcut": deeplabcut, "sleap": sleap, "yolo": yolo},
}
OUR_SAMPLES = 1000, 2000, 4000, 8000, 16_000, 32_000  # each is a whole run, from raw files
SHOWN = "ap", "recall", "error_px"


def write_coco(data: Annotations, folder: Path) -> None:
    """Labels that all four tools read. Without a test split, it is frames 2, 7, 12 and so on."""
    images, skeleton = np.arange(len(data.images)), data.skeleton
    is_test = images % 5 == 2 if "test" in data.carved else data.images.splits == "test"
    links = [(skeleton.find(*link) + 1).tolist() for link in skeleton.links]
    category = {"id": 1, "name": "animal", "keypoints": skeleton.joints, "skeleton": links}
    (folder / "images").mkdir(parents=True)
    for split, own in (("train", images[~is_test]), ("test", images[is_test])):
        pictures, subjects = [], []
        for image, pixels in zip(own.tolist(), pictures_of(data, own), strict=True):
            Image.fromarray(pixels).save(folder / f"images/{image}.png", compress_level=1)
            height, width, _ = pixels.shape
            pictures += [
                {"id": image, "file_name": f"{image}.png", "height": height, "width": width}
            ]
            for row in np.flatnonzero(data.instances.images == image).tolist():
                each = data.instances[row]
                triplets = np.c_[each.keypoints[0], each.visibility[0]].ravel().tolist()
                box = data.poses(np.array([row])).boxes[0]
                subject = {"id": row + 1, "image_id": image, "category_id": 1, "iscrowd": 0}
                subject |= {"keypoints": triplets, "num_keypoints": int(each.labelled.sum())}
                subjects.append(subject | {"bbox": box.tolist(), "area": float(box[2:].prod())})
        contents = {"images": pictures, "annotations": subjects, "categories": [category]}
        write_json(folder / f"annotations/{split}.json", contents)


def labels_of(data: Path, name: str) -> Path:
    if not (folder := MODELS / f"{name}-labels").exists():
        write_coco(read_dataset(data / name), folder)
    return folder


def peer_poses(labels: Path, peer: str, clock: str) -> Path:
    """On one core a peer has twice the time, as if it would use two perfectly."""
    name = labels.name.removesuffix("-labels")
    if not (file := MODELS / f"{peer}-{name}.json").exists():
        (work := MODELS / f"{peer}-{name}").mkdir(exist_ok=True)
        seconds = PEER_SECONDS * (2 if clock == "cpu" else 1)
        mirror = read_dataset(labels).skeleton.mirror_order.tolist()
        options = {"labels": labels, "mirror": mirror, "work": work}
        write_json(file, PEERS[name][peer]("train", **options, seconds=seconds, clock=clock))
    return file


def scores(labels: Path, *source: object, cwd: Path) -> dict[str, float]:
    metrics = json.loads(wasp("evaluate", labels, *source, "--json", cwd=cwd))["metrics"]
    return {key: metrics.get(key) for key in SHOWN}


def race(data: Path, name: str, work: Path, clock: str) -> Row:
    labels, details = labels_of(data, name), dict[str, Any]()
    for peer in PEERS[name]:
        poses = peer_poses(labels, peer, clock)
        details[peer] = scores(labels, "--predictions", poses, cwd=work) if read_json(poses) else {}
    bars = {key: max(each.get(key, 0) for each in details.values()) for key in ("ap", "recall")}
    for samples in OUR_SAMPLES:
        started, out = time.monotonic(), work / f"{name}-{samples}"
        wasp("train", labels, "--out", out, f"train.samples_per_epoch={samples // 10}", cwd=work)
        seconds = time.monotonic() - started
        details[f"ours, {samples} windows"] = ours = scores(labels, "--model", out, cwd=work)
        if all(ours[key] >= bar for key, bar in bars.items()):
            return Row("time_to_accuracy_own", seconds, PEER_SECONDS, "s", {name: details})
    raise SystemExit(f"wasp-pose did not reach the peers' scores: {details}")


def time_to_accuracy_own(data: Path, work: Path, clock: str) -> Row:
    """The worse of two ratios counts."""
    rows = [race(data, name, work, clock) for name in PEERS]
    details = {key: value | {"seconds": r.ours} for r in rows for key, value in r.details.items()}
    return Row("time_to_accuracy_own", max(r.ours for r in rows), PEER_SECONDS, "s", details)
