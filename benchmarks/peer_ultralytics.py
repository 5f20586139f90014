"""Ultralytics' side: YOLO26-pose from random weights, as its trained ones cannot be fetched."""

import os
import shutil
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import yaml
from ultralytics import YOLO

from benchmarks.timing import answer, as_result, countdown, read_coco, seconds_each


def export(letter: str, folder: str, size: list[int], labels: str | None) -> None:
    """To OpenVINO, for one input size. With a folder of `labels` to calibrate on, in int8."""
    os.chdir(folder)
    YOLO(f"yolo26{letter}-pose.yaml").save(weights := f"yolo26{letter}-pose.pt")
    int8 = {}
    if labels:
        shutil.copytree(labels, "labels", dirs_exist_ok=True)  # it writes beside them
        int8 = {"int8": True, "data": os.path.abspath("labels/data.yaml")}
    YOLO(weights).export(format="openvino", imgsz=size, **int8)


def video(model: str, source: str, size: list[int], frames: int) -> dict[str, float]:
    options = {"imgsz": size, "tracker": "bytetrack.yaml", "stream": True, "verbose": False}
    results = YOLO(model, task="pose").track(source, **options)
    next(results)
    return seconds_each(lambda: sum(1 for _ in islice(results, frames)))


def train(labels: str, mirror: list[int], work: str, seconds: float, clock: str) -> list[dict]:
    """With batches of 4 and no accumulation, since its defaults would take only a few steps."""
    used, coco = countdown(seconds, clock), read_coco(labels, "train")
    os.chdir(work)
    for folder in ("images", "labels"):
        Path(folder).mkdir(exist_ok=True)
    for image in coco["images"]:
        size, rows = np.array([image["width"], image["height"]]), []
        for each in (each for each in coco["annotations"] if each["image_id"] == image["id"]):
            corner, sides = np.reshape(each["bbox"], (2, 2)) / size
            triplets = np.reshape(each["keypoints"], (-1, 3)) / [*size, 1]
            triplets[:, :2] = triplets[:, :2].clip(0, 1)
            rows.append([0, *(corner + sides / 2).clip(0, 1), *sides.clip(0, 1), *triplets.ravel()])
        shutil.copy(Path(labels, "images", image["file_name"]), "images")
        np.savetxt(Path("labels", image["file_name"]).with_suffix(".txt"), rows, "%g")
    data = {"path": work, "train": "images", "val": "images", "names": {0: "animal"}}
    data |= {"kpt_shape": [len(mirror), 3], "flip_idx": mirror}
    Path("data.yaml").write_text(yaml.safe_dump(data))

    model = YOLO("yolo26n-pose.yaml")
    options = {"batch": 4, "nbs": 4, "val": False, "plots": False, "workers": 0, "cache": True}
    # Given `time`, it fits its schedule to the pace of its first epoch.
    model.train(data="data.yaml", time=seconds * (1 - used()) / 3600, **options)
    model, results = YOLO(model.trainer.last), []
    for image in read_coco(labels, "test")["images"]:
        (found,) = model(Path(labels, "images", image["file_name"]), conf=0.01, verbose=False)
        results += map(partial(as_result, image), found.keypoints.data, found.boxes.conf)
    return results


if __name__ == "__main__":
    answer(globals())
