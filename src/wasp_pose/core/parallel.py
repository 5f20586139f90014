"""Work spread over this machine's cores."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

SHARE_VARIABLE = "_WASP_POSE_CORES"  # set in a worker that shares its node with others
MAX_THREADS = 16
THREAD_NAME = "wasp-pose-ahead"


def core_count() -> int:
    """A container sees all of its host's cores, but may use only its quota."""
    if share := os.environ.get(SHARE_VARIABLE):
        return int(share)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(cores or 1, math.ceil(quota / period))
    return cores or 1


def map_ahead(work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """`map` on threads, for work that releases the GIL. Only a few results wait in memory.

    As with `map`, an error comes after all the results before it.
    """
    threads = min(core_count(), MAX_THREADS)

    def started() -> Iterator[Future[Result]]:
        try:
            yield from (pool.submit(work, job) for job in jobs)
        except Exception as error:
            failed: Future[Result] = Future()
            failed.set_exception(error)
            yield failed

    pool, waiting = ThreadPoolExecutor(threads, THREAD_NAME), deque[Future[Result]]()
    try:
        for future in started():
            waiting.append(future)
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:  # a caller that stops early does not wait for work that has not begun
        pool.shutdown(cancel_futures=True)


def is_one_of_many() -> bool:
    """Whether this is a thread of `map_ahead`, whose other threads keep the other cores busy."""
    return threading.current_thread().name.startswith(THREAD_NAME)
