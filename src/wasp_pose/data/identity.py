"""Numbers that identify a picture wherever it turns up, so that a model can record what it saw.

A picture has two. One hashes its pixels, and survives a new name or corrected labels. The other
hashes its name and labels, and survives compressing it again.
"""

import hashlib
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from wasp_pose.data.annotations import Annotations
from wasp_pose.data.recordings import picture_name

FORMAT_VERSION = 1
UNKNOWN = 0


def hash_id(contents: bytes | memoryview) -> int:
    return int.from_bytes(hashlib.sha256(contents).digest()[:8], signed=True)


def pixel_id(picture: np.ndarray) -> int:
    return hash_id(np.ascontiguousarray(picture).data)


def label_ids(data: Annotations, images: np.ndarray) -> np.ndarray:
    starts, ends = (np.searchsorted(data.instances.images, images + step) for step in (0, 1))
    points = data.instances.keypoints.round().astype(np.int32)
    names = (f"{picture_name(data.images.files[at])} {data.images.frames[at]}" for at in images)
    hashed = (
        hash_id(name.encode(errors="replace") + points[start:end].tobytes())
        for name, start, end in zip(names, starts, ends, strict=True)
    )
    return np.fromiter(hashed, np.int64)


def write_ids(path: Path, ids: np.ndarray) -> None:
    path.write_bytes(save({"ids": ids}, {"format_version": str(FORMAT_VERSION)}))


def read_ids(path: Path) -> np.ndarray | None:
    """None where there is no such file, as in what version 0.1 stored."""
    return load_file(path)["ids"] if path.is_file() else None
