"""Recognising a data set from its files."""

from pathlib import Path
from typing import Protocol

from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.data.annotations import Annotations
from wasp_pose.data.overrides import SKELETON_FILE, with_overrides
from wasp_pose.data.sources import archives_in, fetch, unpack
from wasp_pose.data.splits import complete_splits
from wasp_pose.formats import (
    coco,
    cvat,
    deeplabcut,
    human36m,
    label_studio,
    labelme,
    lsp,
    mpii,
    native,
    penn_action,
    results,
    sleap,
    yolo,
)
from wasp_pose.media.images import visible_files


class Format(Protocol):
    """A module of this package. One that also writes results is listed in `writers.py`."""

    def read(self, path: Path, labels: LabelSettings) -> Annotations | None:
        """The labels in a folder or a file, or None if they are not in this format."""


# Each is tried in turn. The first have a skeleton of their own, and the others the user's.
PUBLISHED: tuple[Format, ...] = (native, lsp, mpii, penn_action, human36m)
EXPORTED: tuple[Format, ...] = (deeplabcut, sleap, coco, yolo, label_studio, cvat, labelme, results)


def read_dataset(source: str | Path, labels: LabelSettings | None = None) -> Annotations:
    """The annotations in a folder, a label file, an archive, a folder of archives, or at a URL."""
    path, labels = fetch(str(source)), labels or LabelSettings()
    data = _read(path, labels)
    if data is None and (archives := archives_in(path)):
        data = _read(unpack(archives, extras=path if path.is_dir() else None), labels)
    if data is None:
        raise UserError(
            f"{path} is not a data set that wasp-pose knows. From a labelling tool, export COCO "
            "keypoints (.json) or YOLO pose (a .yaml with kpt_shape). It also reads LSP and LSPET "
            "(joints.mat), MPII (the official .mat, annot/*.json), Penn Action (labels/*.mat), "
            "Human3.6M (S1/MyPoseFeatures) and prepared folders."
        )
    if not data.instances.labelled.any() and not data.unlabelled:
        causes = "".join(f" {note}" for note in data.notes)
        raise UserError(
            f"{path} has no labelled joint. Export it again, with its keypoints.{causes}"
        )
    return complete_splits(data)


def _read(path: Path, labels: LabelSettings) -> Annotations | None:
    for reader in PUBLISHED:
        if (data := reader.read(path, labels)) is not None:
            return data
    for reader in EXPORTED:
        if (data := reader.read(path, labels)) is not None:
            beside = data.root / SKELETON_FILE
            file = (
                Path(labels.skeleton) if labels.skeleton else beside if beside.is_file() else None
            )
            return with_overrides(data, file)
    # Archives often wrap everything in one folder.
    folders = [inner for inner in visible_files(path, "*") if inner.is_dir()]
    return _read(folders[0], labels) if len(folders) == 1 and not folders[0].is_symlink() else None
