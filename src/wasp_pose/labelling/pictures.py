"""The pictures of a data set that somebody has looked at."""

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.data.annotations import Annotations, is_prepared
from wasp_pose.data.shards import Prepared


def known_pictures(data: Annotations) -> np.ndarray:
    """The rows of the labelled pictures, and of those empty ones that can be had."""
    splits = [split for split in data.splits if split not in data.unlabelled]
    labelled, known = data.labelled_images(*splits), data.known_images(*splits)
    if not is_prepared(data.root):
        is_there = [(data.root / file).is_file() for file in data.images.files[known]]
        return np.union1d(labelled, known[np.array(is_there, bool)])
    prepared = Prepared(data.root)
    if not prepared.has_pictures(labelled).all():
        raise UserError(f"{data.root} does not keep whole pictures. Name the original data set.")
    return known[prepared.has_pictures(known)]
