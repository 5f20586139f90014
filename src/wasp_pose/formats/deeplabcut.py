"""DeepLabCut and Lightning Pose. Not read yet."""

from pathlib import Path

from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.data.annotations import Annotations


def read(path: Path, labels: LabelSettings) -> Annotations | None:
    return None
