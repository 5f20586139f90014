"""Telling the poses that `suggest` filled in from those that a person has corrected.

Most tools export both kinds alike, and keep nothing of ours but the coordinates. So the mark is in
the coordinates: every suggested joint lies at the same fraction of a pixel. A joint that somebody
moves loses it, and a pose in which all joints still have it is not a label.
"""

from dataclasses import replace

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.files import read_versioned
from wasp_pose.core.geometry import enclosing_boxes
from wasp_pose.data.annotations import Annotations, count_note

RECORD, RECORD_VERSION = "suggested.json", 1  # marks a folder that `suggest` wrote
UNPACK = "CVAT exports a zip file: unpack it, and save its XML file in the folder as round-N.xml."
FRACTIONS = np.array([0.07, 0.19])  # of x and y. CVAT keeps two decimals.
TOLERANCE = 0.004  # pixels, for tools that store shares of the picture or 32-bit numbers
BY_CHANCE = 1e-3  # of single points: ten times as many as lie on the mark in people's labels


def marked(keypoints: np.ndarray) -> np.ndarray:
    """The nearest (..., 2) points that have the mark."""
    return np.round(keypoints - FRACTIONS) + FRACTIONS


def without_uncorrected(data: Annotations) -> Annotations:
    """Beside a corrected pose, an uncorrected one becomes a region that is not learnt or scored."""
    _require_exact_points(data)
    instances = data.instances
    has_mark = (abs(instances.keypoints - marked(instances.keypoints)) < TOLERANCE).all(axis=-1)
    is_pose = instances.labelled.any(axis=1)
    uncorrected = is_pose & has_mark.all(axis=1, where=instances.labelled)
    joints = instances.labelled.sum(axis=1)
    if joints[uncorrected].sum() <= BY_CHANCE * (joints == 1).sum():
        return data
    if (uncorrected == is_pose).all():
        hint = f" {UNPACK}" if data.format == "cvat" else ""
        raise UserError(
            f"{data.root} holds only model-labelled poses from `suggest`, which nobody has "
            f"corrected. Each becomes a label when you move at least one of its joints.{hint}"
        )
    notes = count_note(
        "Model-labelled poses from `suggest` in which no joint was moved, which are left out",
        data.images.files[instances.images[uncorrected]],
    )
    extents = enclosing_boxes(instances.keypoints, instances.labelled)
    instances = replace(
        instances,
        keypoints=np.where(uncorrected[:, None, None], 0, instances.keypoints),
        visibility=np.where(uncorrected[:, None], 0, instances.visibility),
        boxes=np.where(uncorrected[:, None], extents, instances.boxes),
        crowds=instances.crowds | uncorrected,
    )
    # The work is unfinished, so a picture without a person's label is not known to be empty.
    kept = np.unique(instances.images[is_pose & ~uncorrected])
    instances = instances[np.isin(instances.images, kept)]
    instances = replace(instances, images=np.searchsorted(kept, instances.images))
    return replace(data, images=data.images[kept], instances=instances, notes=(*data.notes, *notes))


def _require_exact_points(data: Annotations) -> None:
    """Label Studio's COCO export rounds to whole pixels, which erases the mark."""
    if data.format != "coco" or not (data.root / RECORD).is_file():
        return
    record = read_versioned(data.root / RECORD, RECORD_VERSION)
    if record["format"] == "label-studio" and any(each["poses"] for each in record["pictures"]):
        raise UserError(
            f"{data.root} has poses from `suggest`, and Label Studio's COCO export does not tell "
            "which of them were corrected. Replace it with an export as JSON."
        )
