"""Leeds Sports Pose and its extension, LSPET."""

from pathlib import Path

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.geometry import enclosing_boxes
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.core.skeleton import LSP
from wasp_pose.data.annotations import Annotations, Images, Instances
from wasp_pose.formats.mat import read_mat

TRAINING_IMAGES = 1000


def read(root: Path, labels: LabelSettings) -> Annotations | None:
    if not (root / "joints.mat").is_file():
        return None
    (joints,) = read_mat(root / "joints.mat", "joints")
    joints = np.atleast_3d(joints).astype(float)
    if joints.shape[:2] not in ((3, 14), (14, 3)):
        raise UserError(
            f"{root / 'joints.mat'} holds an array of shape {joints.shape}; "
            "LSP's is 3×14×N and LSPET's is 14×3×N. Use the publisher's file."
        )
    extended = joints.shape[0] == 14
    joints = joints.transpose(2, 0, 1) if extended else joints.transpose(2, 1, 0)
    keypoints, flags = joints[..., :2] - 1, joints[..., 2]
    numbers = range(1, len(joints) + 1)

    if extended:  # A flag of 1 means visible. The other joints hold meaningless positions.
        files = [f"images/im{number:05d}.jpg" for number in numbers]
        splits = ["train"] * len(joints)
        visible = (flags == 1) & (keypoints > -1).all(axis=-1)
        people = Instances.of(
            range(len(joints)), keypoints, 2 * visible, enclosing_boxes(keypoints, visible)
        )
    else:  # A flag of 0 means visible, and hidden joints are placed too. The box is the picture.
        files = [f"images/im{number:04d}.jpg" for number in numbers]
        splits = ["train" if number <= TRAINING_IMAGES else "test" for number in numbers]
        people = Instances.of(range(len(joints)), keypoints, np.where(flags == 0, 2, 1))
    images = Images.of(numbers, files, splits)
    return Annotations("lspet" if extended else "lsp", LSP, "pck", images, people, root=root)
