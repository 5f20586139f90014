"""The folder or S3 prefix through which a driver and its workers share shards and checkpoints."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import fsspec

from wasp_pose.core.cache import cached, scratch_folder
from wasp_pose.core.errors import UserError
from wasp_pose.core.extras import import_extra
from wasp_pose.core.files import read_json, replacing, write_json
from wasp_pose.data.shards import MANIFEST, Prepared
from wasp_pose.data.sources import public_name
from wasp_pose.training.checkpoint import CHECKPOINT, Checkpoint


@dataclass(frozen=True)
class Storage:
    root: str  # an absolute path, or s3://bucket/prefix

    @classmethod
    def at(cls, location: str | Path) -> Self:
        text = str(location)
        if "://" in text and not text.startswith("s3://"):
            raise UserError("cluster.storage must be a folder or an s3:// URL.")
        if public_name(text) != text:
            raise UserError(
                "cluster.storage must not hold credentials. Give them as AWS tools take them, "
                "such as in AWS_PROFILE, or in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        return cls(text.rstrip("/") if "://" in text else str(Path(text).expanduser().resolve()))

    @property
    def is_remote(self) -> bool:
        return self.root.startswith("s3://")

    def publish(self, prepared: Prepared) -> None:
        """Upload prepared data, unless it is there already. The manifest marks it as complete."""
        folder = f"data/{prepared.fingerprint}"
        if not self.exists(f"{folder}/{MANIFEST}"):
            for name in [*read_json(prepared.folder / MANIFEST)["files"], MANIFEST]:
                self.put(prepared.folder / name, f"{folder}/{name}")

    def fetch(self, fingerprint: str) -> Prepared:
        """Published data, which each node copies to its own disk once."""

        def download(folder: Path) -> None:
            with self._reaching() as filesystem:
                filesystem.get_file(
                    f"{self.root}/data/{fingerprint}/{MANIFEST}", str(folder / MANIFEST)
                )
                for name in read_json(folder / MANIFEST)["files"]:
                    filesystem.get_file(
                        f"{self.root}/data/{fingerprint}/{name}", str(folder / name)
                    )

        return Prepared(cached(["prepared", fingerprint], download))

    def save_checkpoint(self, key: str, checkpoint: Checkpoint) -> None:
        """Replaces the last one in a single step: a rename in a folder, or one upload to S3."""
        with self._reaching():
            if not self.is_remote:
                checkpoint.save(Path(self.root, "runs", key))
                return
            with scratch_folder("storage-") as folder:
                checkpoint.save(folder)
                self.put(folder / CHECKPOINT, f"runs/{key}/{CHECKPOINT}")

    def load_checkpoint(self, key: str) -> Checkpoint | None:
        if not self.exists(f"runs/{key}/{CHECKPOINT}"):
            return None
        if not self.is_remote:
            return Checkpoint.load(Path(self.root, "runs", key))
        with self._reaching() as filesystem, scratch_folder("storage-") as folder:
            filesystem.get_file(f"{self.root}/runs/{key}/{CHECKPOINT}", f"{folder}/{CHECKPOINT}")
            return Checkpoint.load(folder)

    def read(self, name: str, default: Any) -> Any:
        if not self.exists(name):
            return default
        with self._reaching() as filesystem:
            return json.loads(filesystem.cat_file(f"{self.root}/{name}"))

    def write(self, name: str, value: Any) -> None:
        with scratch_folder("storage-") as folder:
            write_json(folder / "value", value)
            self.put(folder / "value", name)

    def exists(self, name: str) -> bool:
        with self._reaching() as filesystem:
            try:  # `exists` would also say no to an outage, and the run would start afresh
                return bool(filesystem.info(f"{self.root}/{name}"))
            except FileNotFoundError:
                return False

    def put(self, file: Path, name: str) -> None:
        with self._reaching() as filesystem:
            if self.is_remote:
                filesystem.put_file(str(file), f"{self.root}/{name}")
            else:
                with replacing(Path(self.root, name)) as draft:
                    shutil.copyfile(file, draft)

    def remove(self, folder: str) -> None:
        if self.exists(folder):
            with self._reaching() as filesystem:
                filesystem.rm(f"{self.root}/{folder}", recursive=True)

    def rename(self, folder: str, new_name: str) -> None:
        """Does nothing if `folder` is gone, as it is when another process has just renamed it."""
        old, new = f"{self.root}/{folder}", f"{self.root}/{new_name}"
        with self._reaching() as filesystem, suppress(FileNotFoundError):
            if not self.is_remote:
                Path(old).rename(new)
                return
            for file in filesystem.find(old):  # S3 has no folders, and ours hold only files
                filesystem.mv(file, f"{new}/{Path(file).name}")

    @contextmanager
    def _reaching(self) -> Iterator[Any]:
        """The file system, with its failures turned into one message."""
        if self.is_remote:
            boto = import_extra("botocore.exceptions", "train")
            filesystem = fsspec.filesystem("s3", use_listings_cache=False)
            errors: tuple[Any, ...] = OSError, boto.BotoCoreError, boto.ClientError
            check = "the endpoint, the bucket and your credentials"
        else:
            filesystem, errors, check = fsspec.filesystem("file"), (OSError,), "its free space"
        try:
            yield filesystem
        except errors as error:
            raise UserError(
                f"The storage at {self.root} failed: {error}. Check {check}, then run the same "
                "command again. It resumes from the last checkpoint, which is complete."
            ) from None
