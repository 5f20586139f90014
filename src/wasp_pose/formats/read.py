"""Recognising the format of a data set from its files, and reading it."""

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
from wasp_pose.formats.layout import wrapped_folder
from wasp_pose.formats.uncorrected import RECORD, without_uncorrected


class Format(Protocol):
    """A module of this package. One that also writes results is listed in `writers.py`."""

    def read(self, path: Path, labels: LabelSettings) -> Annotations | None:
        """The labels in a folder or a file, or None if they are not in this format."""


# The formats are tried in this order. A published data set has a fixed skeleton, and the user may
# change an export's with a skeleton file.
PUBLISHED: tuple[Format, ...] = (native, lsp, mpii, penn_action, human36m)
EXPORTED: tuple[Format, ...] = (deeplabcut, sleap, coco, yolo, label_studio, cvat, labelme, results)
KNOWN_FORMATS = """\
- COCO keypoints (.json) and YOLO pose (a .yaml with kpt_shape), from any labelling tool
- Label Studio's JSON export, and its YOLO export (notes.json)
- CVAT's XML, with skeletons or points
- LabelMe (a .json for each image)
- DeepLabCut and Lightning Pose projects (.csv or .h5), and SLEAP (.slp)
- the results of `wasp-pose predict`, and prepared folders
- LSP and LSPET (joints.mat), MPII (the official .mat, or annot/*.json), Penn Action (labels/*.mat)
  and Human3.6M (S1/MyPoseFeatures)"""


def read_dataset(source: str | Path, labels: LabelSettings | None = None) -> Annotations:
    """The annotations in a folder, a label file, an archive, a folder of archives, or at a URL."""
    path, labels = fetch(str(source)), labels or LabelSettings()
    data = _read(path, labels)
    if data is None and (path / RECORD).is_file():
        raise UserError(
            f"{path} holds frames from `suggest`, and no labels yet. Label or correct them in "
            "your tool, and save its export in that folder. A zip file must be unpacked."
        )
    if data is None and (archives := archives_in(path)):
        data = _read(unpack(archives, extras=path if path.is_dir() else None), labels)
    if data is None:
        raise UserError(
            f"{path} is not a data set that wasp-pose knows. It reads:\n{KNOWN_FORMATS}"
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
            return with_overrides(without_uncorrected(data), _skeleton_file(data.root, labels))
    inner = wrapped_folder(path)
    return None if inner is None else _read(inner, labels)


def _skeleton_file(root: Path, labels: LabelSettings) -> Path | None:
    """The one that the user named, or else the one in the export's folder."""
    if labels.skeleton:
        return Path(labels.skeleton)
    folders = filter(None, (root, wrapped_folder(root)))
    return next(filter(Path.is_file, (folder / SKELETON_FILE for folder in folders)), None)
