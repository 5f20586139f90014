"""wasp-pose's own format, in which it stores synthetic and prepared data sets."""

from pathlib import Path

from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.data.annotations import DESCRIPTION, INSTANCES, Annotations


def read(root: Path, labels: LabelSettings) -> Annotations | None:
    if not ((root / DESCRIPTION).is_file() and (root / INSTANCES).is_file()):
        return None
    return Annotations.load(root)
