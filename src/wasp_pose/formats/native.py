"""wasp-pose's own layout, which synthetic and prepared data sets have."""

from pathlib import Path

from wasp_pose.data.annotations import DESCRIPTION, INSTANCES, Annotations


def recognises(root: Path) -> bool:
    return (root / DESCRIPTION).is_file() and (root / INSTANCES).is_file()


def read(root: Path) -> Annotations:
    return Annotations.load(root)
