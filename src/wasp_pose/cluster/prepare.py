"""Spreading `prepare` over a cluster. Each task carries its files, so nodes share no disk."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import ray

from wasp_pose.data.annotations import Annotations

TASK_FILES, TASK_BYTES = 64, 32 * 2**20
TASKS_IN_FLIGHT = 32  # at most, which bounds the driver's memory

FileBatch = list[tuple[Annotations, bytes | None]]


def map_on_cluster(
    work: Callable[[Annotations], Any], files: Iterable[Annotations]
) -> Iterator[Any]:
    """`work` on the annotations of each file, with the results in order."""
    waiting: deque[Any] = deque()
    limit = min(2 * ray.cluster_resources().get("CPU", 1), TASKS_IN_FLIGHT)
    task = ray.remote(_unpack_and_work).options(scheduling_strategy="SPREAD")
    for batch in _file_batches(files):
        waiting.append(task.remote(work, batch))
        if len(waiting) > limit:
            yield from ray.get(waiting.popleft())
    while waiting:
        yield from ray.get(waiting.popleft())


def _file_batches(files: Iterable[Annotations]) -> Iterator[FileBatch]:
    batch: FileBatch = []
    for data in files:
        path = data.root / data.images.files[0]
        batch.append((data, path.read_bytes() if path.is_file() else None))
        if len(batch) == TASK_FILES or sum(len(sent or b"") for _, sent in batch) > TASK_BYTES:
            yield batch
            batch = []
    yield batch


def _unpack_and_work(work: Callable[[Annotations], Any], batch: FileBatch) -> list[Any]:
    results = []
    for data, contents in batch:
        with TemporaryDirectory() as folder:
            copy = Path(folder, "file")
            if contents is not None:
                copy.write_bytes(contents)
            images = replace(data.images, files=np.full(len(data.images), copy.name, object))
            result = work(replace(data, images=images, root=copy.parent))
            original = str(data.root / data.images.files[0])
            results.append(
                result.replace(str(copy), original) if isinstance(result, str) else result
            )
    return results
