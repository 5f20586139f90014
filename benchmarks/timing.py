"""Timing that both sides share. It imports neither of them."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any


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


def answer(tasks: dict[str, Any]) -> None:
    """Run the task that the command line names, and print its result as the last line."""
    name, arguments = sys.argv[1:]
    print("\n" + json.dumps(tasks[name](**json.loads(arguments))))
