"""Where a run finds its data and keeps its checkpoint, and how a worker trains from there."""

import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import torch
from filelock import FileLock, Timeout

from wasp_pose.core.cache import cache_folder
from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError
from wasp_pose.core.files import digest
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.data.shards import Prepared
from wasp_pose.training.checkpoint import Checkpoint
from wasp_pose.training.job import Job
from wasp_pose.training.loop import Trainer
from wasp_pose.training.storage import Storage
from wasp_pose.training.worker import Worker

LOCAL_STORAGE, WORK_ID = ".wasp-pose", "id.json"

Kind = Literal["runs", "searches"]  # the folders of a storage that hold unfinished work


@dataclass(frozen=True)
class RunLocation:
    cluster: ClusterSettings
    storage: Storage
    owner: str  # a hash of the output folder, which keeps runs with the same settings apart
    folders: tuple[Path, ...] | None  # the prepared data, if all workers are on this machine

    @classmethod
    def of(cls, out: Path, cluster: ClusterSettings, datasets: Sequence[Prepared]) -> Self:
        """The default storage is beside `out`, because DVC deletes `out` before a stage runs."""
        out = out.resolve()
        storage = Storage.at(cluster.storage or out.parent / LOCAL_STORAGE)
        # A relative path stays the same when the whole project is moved.
        owner = digest(str(out) if storage.is_remote else os.path.relpath(out, storage.root))
        return cls(cluster, storage, owner, tuple(each.folder.resolve() for each in datasets))

    def name_of(self, key: str) -> str:
        return f"{key}-{self.owner}"

    def claim(self, kind: Kind, key: str) -> str | None:
        """Start or resume the work with this key. Returns an id that stays until it is removed.

        Version 0.1.0 stored unfinished work without an owner or an id. The first run takes it over.
        """
        unowned, own = f"{kind}/{key}", f"{kind}/{self.name_of(key)}"
        if self.storage.exists(unowned) and not self.storage.exists(own):
            self.storage.rename(unowned, own)
        if not self.storage.exists(own):
            self.storage.write(f"{own}/{WORK_ID}", uuid.uuid4().hex)
        work_id: str | None = self.storage.read(f"{own}/{WORK_ID}", None)
        return work_id

    def remove(self, kind: Kind, key: str) -> None:
        self.storage.remove(f"{kind}/{self.name_of(key)}")

    def train(self, job: Job, worker: Worker, last_epoch: int | None = None) -> Checkpoint:
        """Do this worker's part of the run, from the last checkpoint on."""
        name = self.name_of(job.key)

        def save(checkpoint: Checkpoint) -> None:
            if worker.rank == 0:
                self.storage.save_checkpoint(name, checkpoint)

        if self.folders is None:
            datasets = [self.storage.fetch(source.fingerprint) for source in job.card.data]
        else:
            datasets = [Prepared(folder) for folder in self.folders]
        worker = replace(worker, cluster=self.cluster, save=save)
        try:
            trainer = Trainer(job, datasets, worker, self.storage.load_checkpoint(name))
            return trainer.run(last_epoch)
        except torch.OutOfMemoryError:
            raise UserError(
                "A worker ran out of GPU memory. Set cluster.samples_per_pass below its share of "
                "the batch. Gradients then accumulate, and the batch size stays the same."
            ) from None

    def checkpoint_after(self, job: Job, epochs: int) -> Checkpoint:
        """What the workers left in storage, which must have trained for at least `epochs`."""
        checkpoint = self.storage.load_checkpoint(self.name_of(job.key))
        if checkpoint is None or len(checkpoint.state.history) < epochs:
            raise UserError(
                f"The workers have finished, but the checkpoint of epoch {epochs} is not in "
                f"{self.storage.root}. Check that all nodes share it, then run the command again."
            )
        return checkpoint


@contextmanager
def only_writer_of(out: Path) -> Iterator[None]:
    """Runs with the same output folder would share a checkpoint, so they take turns."""
    lock = FileLock(cache_folder() / "locks" / f"{digest(str(out.resolve()))}.lock")
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        tell(f"Another run is writing to {out}. Waiting for it to end.")
        held = lock.acquire()
    with held:
        yield
