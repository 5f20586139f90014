"""A data set's people as shots, from prepared shards or from the original files."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from wasp_pose.data.annotations import Annotations
from wasp_pose.data.originals import by_file, one_file, pictures
from wasp_pose.data.shards import Prepared, is_prepared
from wasp_pose.errors import UserError
from wasp_pose.geometry import BOX_PADDING, Size, box_transforms
from wasp_pose.inference.shots import Shot, shoot
from wasp_pose.parallel import map_ahead


def shots_of(data: Annotations, rows: np.ndarray, crop_size: Size) -> Iterator[Shot]:
    if is_prepared(data.root):
        return prepared_shots(Prepared(data.root), rows, crop_size)
    return original_shots(data, rows, crop_size)


def prepared_shots(prepared: Prepared, rows: np.ndarray, crop_size: Size) -> Iterator[Shot]:
    if prepared.settings.context < (needed := BOX_PADDING * max(crop_size) / min(crop_size)):
        raise UserError(f"{prepared.folder} is cut too close. Use prepare.context={needed:.2f}.")
    people = prepared.annotations.people[rows]
    sizes = prepared.annotations.images.sizes[people.images]
    transforms = box_transforms(people.boxes, sizes, crop_size)

    def shot(position: int) -> Shot:
        crop = prepared.crop(rows[position], transforms[position], crop_size)
        return Shot(
            crop, transforms[position], people.boxes[position], track=people.tracks[position]
        )

    return map_ahead(shot, range(len(rows)))


def original_shots(data: Annotations, rows: np.ndarray, crop_size: Size) -> Iterator[Shot]:
    files = (one_file(data, run) for run in by_file(data, rows))
    for shots in map_ahead(partial(_shoot_file, crop_size), files):
        yield from shots


def _shoot_file(crop_size: Size, data: Annotations) -> list[Shot]:
    return [
        shoot(image, box, crop_size)._replace(track=track)
        for (image, box), track in zip(pictures(data), data.people.tracks, strict=True)
    ]
