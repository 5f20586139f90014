"""Timing and files that both sides share. It imports neither of them."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

STARTED = time.perf_counter()


def per_second(work: Callable[[], Any], items: int = 1, seconds: float = 3, warm: int = 3) -> float:
    """Items a second at the median call, after `warm` calls that are not timed."""
    for _ in range(warm):
        work()
    times: list[float] = []
    while sum(times) < seconds or len(times) < 3:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return items / statistics.median(times)


def seconds_each(work: Callable[[], int]) -> dict[str, float]:
    """By the clock and in CPU time, for each item of work that returns its number of items."""
    wall, cpu = time.perf_counter(), time.process_time()
    items = work()
    return {
        "wall": (time.perf_counter() - wall) / items,
        "cpu": (time.process_time() - cpu) / items,
    }


def countdown(seconds: float, clock: str) -> Callable[[], float]:
    """A function that gives the share of `seconds` that this process has used."""
    now = time.process_time if clock == "cpu" else time.perf_counter
    started = 0 if clock == "cpu" else STARTED
    return lambda: (now() - started) / seconds


def read_coco(labels: str, split: str) -> dict[str, Any]:
    return json.loads(Path(labels, f"annotations/{split}.json").read_text())


def as_result(image: dict[str, Any], triplets: Any, score: float) -> dict[str, Any]:
    """A peer's (K, 3) pose in COCO's results format."""
    keypoints = [float(number) for triplet in triplets for number in triplet]
    return {
        "image_id": image["id"],
        "category_id": 1,
        "keypoints": keypoints,
        "score": float(score),
    }


def answer(tasks: dict[str, Any]) -> None:
    """Run the task that the command line names, and print its result as the last line."""
    name, arguments = sys.argv[1:]
    print("\n" + json.dumps(tasks[name](**json.loads(arguments))))
