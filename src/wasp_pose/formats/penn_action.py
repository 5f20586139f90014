"""Penn Action: clips stored as folders of frames."""

from pathlib import Path

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.core.skeleton import PENN_ACTION
from wasp_pose.data.annotations import Annotations, Images, Instances, count_note
from wasp_pose.formats.mat import read_mat
from wasp_pose.media.images import visible_files

IDS_PER_CLIP = 1_000_000  # a frame's id is its clip's number followed by its own six digits


def read(root: Path, labels: LabelSettings) -> Annotations | None:
    if not (files := visible_files(root, "labels/[0-9]*.mat")):
        return None
    images, people, short = [], [], []
    offset = 0
    for path in files:
        x, y, visible, corners, train = read_mat(path, "x", "y", "visibility", "bbox", "train")
        if not (x.shape == y.shape == visible.shape == (len(x), len(PENN_ACTION))):
            raise UserError(f"{path} does not hold 13 joints for each frame. Download it again.")
        clip, numbers = int(path.stem), range(1, len(x) + 1)
        if len(corners) < len(x):
            short.append(path.name)
        # Convert to floats first: some files store uint8, in which 0 - 1 would be 255.
        corners = corners.astype(float)[np.minimum(np.arange(len(x)), len(corners) - 1)] - 1
        sides = corners[:, 2:] - corners[:, :2]
        images.append(
            Images.of(
                ids=[clip * IDS_PER_CLIP + number for number in numbers],
                files=[f"frames/{path.stem}/{number:06d}.jpg" for number in numbers],
                splits=["train" if train.item() == 1 else "test"] * len(x),
                groups=[path.stem] * len(x),
            )
        )
        people.append(
            Instances.of(
                images=offset + np.arange(len(x)),
                keypoints=np.stack([x, y], axis=-1).astype(float) - 1,
                visibility=2 * (visible > 0),
                boxes=np.hstack([corners[:, :2], sides]),
                scales=sides.max(axis=1),
                tracks=clip,
            )
        )
        offset += len(x)
    return Annotations(
        "penn_action", PENN_ACTION, "pck_box", Images.concatenate(images),
        Instances.concatenate(people), root=root,
        notes=tuple(count_note("Clips that lack their last box, and repeat the one before", short)),
    )  # fmt: skip
