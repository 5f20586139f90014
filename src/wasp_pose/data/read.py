"""Recognising a data set from its files."""

from pathlib import Path

from wasp_pose.data.annotations import Annotations
from wasp_pose.data.images import visible_files
from wasp_pose.data.readers import coco, human36m, lsp, mpii, native, penn_action
from wasp_pose.data.sources import archives_in, fetch, unpack
from wasp_pose.data.splits import complete_splits
from wasp_pose.errors import UserError

READERS = (native, lsp, coco, mpii, penn_action, human36m)


def read_dataset(source: str | Path) -> Annotations:
    """The annotations in a folder, an archive, a folder of archives, or at a URL."""
    path = fetch(str(source))
    data = _read_folder(path) if path.is_dir() else None
    if data is None and (archives := archives_in(path)):
        data = _read_folder(unpack(archives, extras=path if path.is_dir() else None))
    if data is None:
        raise UserError(
            f"{path} is not a data set that wasp-pose knows. It reads LSP and LSPET (joints.mat), "
            "COCO (annotations/person_keypoints_*.json), MPII (the official .mat, annot/*.json), "
            "Penn Action (labels/*.mat), Human3.6M (S1/MyPoseFeatures) and prepared folders."
        )
    if not data.people.labelled.any() and not data.unlabelled:
        raise UserError(f"{path} has no labelled joint. Export it again, with its keypoints.")
    return complete_splits(data)


def _read_folder(root: Path) -> Annotations | None:
    for reader in READERS:
        if reader.recognises(root):
            data: Annotations = reader.read(root)
            return data
    # Archives often wrap everything in one folder.
    folders = [path for path in visible_files(root, "*") if path.is_dir()]
    return _read_folder(folders[0]) if len(folders) == 1 and not folders[0].is_symlink() else None
