"""How a data set's subjects appear in its pictures: how large, and which way up."""

from typing import NamedTuple

import numpy as np

from wasp_pose.core.geometry import enclosing_boxes
from wasp_pose.data.annotations import Annotations
from wasp_pose.data.overrides import is_human

MIN_SIZE = 16  # pixels. A subject that is marked by one point has no extent to measure.
SAMPLE = 2000  # subjects, which are enough to tell the way up
UPRIGHT = 0.7  # the mean vertical part of a body axis, where 1 is always straight up or down
ONE_SIDED = 0.95  # the share of subjects that show the same side, such as the back


class UsualSizes(NamedTuple):
    """Medians over the training subjects, in pixels."""

    subject: float  # the diagonal of the joints' extent
    picture: float  # the longer side; 0 if the labels do not state it


def subject_sizes(data: Annotations) -> tuple[np.ndarray, np.ndarray]:
    """(N,) the size of each training subject, and (N,) the longer side of its picture."""
    rows = data.rows("train")
    instances = data.instances[rows if len(rows) else data.rows(*data.splits)]
    counts = instances.labelled.sum(axis=1)
    instances = instances[counts >= np.median(counts)]  # a subject half seen seems smaller
    sizes = np.hypot(*enclosing_boxes(instances.keypoints, instances.labelled)[:, 2:].T)
    sizes = np.where(sizes > 0, sizes, 3 * MIN_SIZE).clip(MIN_SIZE)
    return sizes, data.images.sizes[instances.images].max(axis=1)


def usual_sizes(data: Annotations) -> UsualSizes:
    sizes, pictures = subject_sizes(data)
    picture = float(np.median(pictures))
    if picture and grows_with_picture(data):
        sizes = sizes * picture / pictures
    return UsualSizes(float(np.median(sizes)), picture)


def grows_with_picture(data: Annotations) -> bool:
    """Whether larger pictures have finer pixels, as photographs do, and not a wider view."""
    sizes, pictures = subject_sizes(data)
    return bool(pictures.all() and np.log(sizes / pictures).std() <= np.log(sizes).std() + 0.01)


def is_seen_from_above(data: Annotations) -> bool:
    """Whether subjects may face any way in the picture, and not stand upright in it."""
    rows = data.rows("train")
    instances = data.instances[rows[:: len(rows) // SAMPLE + 1]]
    points = np.where(instances.labelled[..., None], instances.keypoints, np.nan)
    # A few frames of one video may all face one way by chance. But from above, an animal's left
    # is always on the same side of its spine, and from the side it is not.
    if not is_human(data) and _shows_one_side(points, data):
        return True
    for joint in range(1, points.shape[1]):
        axes = np.ma.masked_invalid(points[:, :joint] - points[:, joint, None])
        lengths = np.ma.hypot(axes[..., 0], axes[..., 1])
        is_common = lengths.count(axis=0) >= len(points) / 4
        vertical = abs((axes[..., 1] / lengths).mean(axis=0)).filled(0)
        if (vertical[is_common] > UPRIGHT).any():
            return False
    return True


def _shows_one_side(points: np.ndarray, data: Annotations) -> bool:
    """`points` is (N, K, 2), with NaN for a joint without a label."""
    skeleton = data.skeleton
    middle = [at for at, side in enumerate(skeleton.sides) if side is None]
    for pair in skeleton.flip_pairs:
        left, right = points[:, skeleton.find(*pair)].swapaxes(0, 1)
        for joint in middle:
            (ax, ay), (bx, by) = (left - points[:, joint]).T, (right - points[:, joint]).T
            turns = np.sign(ax * by - ay * bx)
            turns = turns[np.isfinite(turns)]
            if len(turns) >= len(points) / 2 and abs(turns.mean()) >= 2 * ONE_SIDED - 1:
                return True
    return False
