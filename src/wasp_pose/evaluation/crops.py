"""A data set's subjects as crops, from its original files or its prepared form."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import TypeVar

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.geometry import BOX_PADDING, Size, box_transforms
from wasp_pose.core.parallel import map_ahead
from wasp_pose.core.poses import rows_by_value
from wasp_pose.data.annotations import Annotations, Instances, is_prepared
from wasp_pose.data.originals import boxes_in, by_file, one_file, pictures
from wasp_pose.data.shards import Prepared
from wasp_pose.runtime.estimator import Crop, crop_subject

Made = TypeVar("Made")


def crops_of(data: Annotations, rows: np.ndarray, crop_size: Size) -> Iterator[Crop]:
    """Of the instances in the ascending `rows`, as `predict` would crop them from their boxes."""
    prepared = Prepared(data.root) if is_prepared(data.root) else None
    if prepared is not None and not prepared.has_pictures(data.instances.images[rows]).all():
        return _from_patches(prepared, rows, crop_size)
    return chain.from_iterable(map_pictures(partial(_crop, crop_size), data, rows, prepared))


def map_pictures(
    work: Callable[[np.ndarray, Instances], Made],
    data: Annotations,
    rows: np.ndarray,
    prepared: Prepared | None,
) -> Iterator[Made]:
    """`work` on each whole picture that `rows` lie in, and on those instances. It uses threads."""
    if prepared is not None:
        return map_ahead(
            lambda each: work(prepared.picture(each[0]), data.instances[rows[each[1]]]),
            rows_by_value(data.instances.images[rows]).items(),
        )

    def visit(file: Annotations) -> list[Made]:
        by_image = rows_by_value(file.instances.images).values()
        return [
            work(p, file.instances[own]) for p, own in zip(pictures(file), by_image, strict=True)
        ]

    return chain.from_iterable(map_ahead(visit, (one_file(data, r) for r in by_file(data, rows))))


def _crop(crop_size: Size, picture: np.ndarray, instances: Instances) -> list[Crop]:
    return [
        crop_subject(picture, box, crop_size)._replace(track=track)
        for box, track in zip(boxes_in(picture, instances), instances.tracks, strict=True)
    ]


def _from_patches(prepared: Prepared, rows: np.ndarray, crop_size: Size) -> Iterator[Crop]:
    if prepared.settings.context < (needed := BOX_PADDING * max(crop_size) / min(crop_size)):
        raise UserError(f"{prepared.folder} is cut too close. Use prepare.context={needed:.2f}.")
    instances = prepared.annotations.instances[rows]
    sizes = prepared.annotations.images.sizes[instances.images]
    transforms = box_transforms(instances.boxes, sizes, crop_size)

    def crop(at: int) -> Crop:
        pixels = prepared.crop(rows[at], transforms[at], crop_size)
        return Crop(pixels, transforms[at], instances.boxes[at], track=instances.tracks[at])

    return map_ahead(crop, range(len(rows)))
