"""Ultralytics' side: YOLO26n-pose with random weights, which find nobody to track."""

import os
import shutil
from itertools import islice

from ultralytics import YOLO

from benchmarks.timing import answer, seconds_each


def export(folder: str, size: list[int], labels: str | None) -> None:
    """To OpenVINO, for one input size. With a folder of `labels` to calibrate on, in int8."""
    os.chdir(folder)
    YOLO("yolo26n-pose.yaml").save("yolo26n-pose.pt")
    int8 = {}
    if labels:
        shutil.copytree(labels, "labels", dirs_exist_ok=True)  # it writes beside them
        int8 = {"int8": True, "data": os.path.abspath("labels/data.yaml")}
    YOLO("yolo26n-pose.pt").export(format="openvino", imgsz=size, **int8)


def video(model: str, source: str, size: list[int], frames: int) -> dict[str, float]:
    options = {"imgsz": size, "tracker": "bytetrack.yaml", "stream": True, "verbose": False}
    results = YOLO(model, task="pose").track(source, **options)
    next(results)
    return seconds_each(lambda: sum(1 for _ in islice(results, frames)))


if __name__ == "__main__":
    answer(globals())
