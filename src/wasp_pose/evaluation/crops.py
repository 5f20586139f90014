"""A data set's people as shots, from prepared shards or from the original files."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.geometry import BOX_PADDING, Size, box_transforms
from wasp_pose.core.parallel import map_ahead
from wasp_pose.data.annotations import Annotations
from wasp_pose.data.originals import by_file, one_file, pictures
from wasp_pose.data.shards import Prepared, is_prepared
from wasp_pose.runtime.estimator import Crop, crop_subject


def crops_of(data: Annotations, rows: np.ndarray, crop_size: Size) -> Iterator[Crop]:
    if is_prepared(data.root):
        return prepared_crops(Prepared(data.root), rows, crop_size)
    return original_crops(data, rows, crop_size)


def prepared_crops(prepared: Prepared, rows: np.ndarray, crop_size: Size) -> Iterator[Crop]:
    if prepared.settings.context < (needed := BOX_PADDING * max(crop_size) / min(crop_size)):
        raise UserError(f"{prepared.folder} is cut too close. Use prepare.context={needed:.2f}.")
    instances = prepared.annotations.instances[rows]
    sizes = prepared.annotations.images.sizes[instances.images]
    transforms = box_transforms(instances.boxes, sizes, crop_size)

    def crop(position: int) -> Crop:
        pixels = prepared.crop(rows[position], transforms[position], crop_size)
        return Crop(
            pixels,
            transforms[position],
            instances.boxes[position],
            track=instances.tracks[position],
        )

    return map_ahead(crop, range(len(rows)))


def original_crops(data: Annotations, rows: np.ndarray, crop_size: Size) -> Iterator[Crop]:
    files = (one_file(data, run) for run in by_file(data, rows))
    for crops in map_ahead(partial(_crop_file, crop_size), files):
        yield from crops


def _crop_file(crop_size: Size, data: Annotations) -> list[Crop]:
    return [
        crop_subject(image, box, crop_size)._replace(track=track)
        for (image, box), track in zip(pictures(data), data.instances.tracks, strict=True)
    ]
