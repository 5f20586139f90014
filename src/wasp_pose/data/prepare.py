"""From a data set's own files to shards of person patches."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from wasp_pose.config.data import PrepareSettings
from wasp_pose.console import with_progress
from wasp_pose.data.annotations import Annotations
from wasp_pose.data.images import UnreadableImage
from wasp_pose.data.originals import by_file, one_file, pictures
from wasp_pose.data.shards import OWN_FILES, Patch, is_prepared, write_manifest, write_shards
from wasp_pose.errors import UserError
from wasp_pose.files import replacing, require_replaceable
from wasp_pose.geometry import BOX_PADDING, box_centres, cut_region
from wasp_pose.parallel import map_ahead

JPEG_BLOCK = 16  # on the original's block grid, encoding again loses next to nothing
COMPACT_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 92]
EXACT_JPEG = [
    *(cv2.IMWRITE_JPEG_QUALITY, 98),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
]

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


class Cut(NamedTuple):
    image_size: tuple[int, ...]
    box: np.ndarray
    transform: np.ndarray
    jpeg: bytes


def prepare(
    data: Annotations, out: Path, settings: PrepareSettings, mapper: Mapper = map_ahead
) -> None:
    """Write the prepared form of `data` to `out`. `mapper` spreads the files over workers."""
    if is_prepared(data.root):
        raise UserError(f"{data.root} is prepared already. Use it as it is, or name the original.")
    require_replaceable(out, OWN_FILES)
    runs = by_file(data, data.rows(*data.splits))
    sizes, boxes, problems = data.images.sizes.copy(), data.people.boxes.copy(), []

    def patches() -> Iterator[Patch]:
        results = mapper(partial(_cut_file, settings), (one_file(data, rows) for rows in runs))
        for rows, cuts in zip(runs, with_progress(results, "Preparing", len(runs)), strict=True):
            if isinstance(cuts, str):
                problems.append(cuts)
                continue
            for row, cut in zip(rows, cuts, strict=True):
                sizes[data.people.images[row]], boxes[row] = cut.image_size, cut.box
                yield Patch(int(row), cut.transform.ravel().tolist(), cut.jpeg)

    with replacing(out) as draft:
        draft.mkdir()
        write_shards(draft, patches())
        if problems:
            raise UserError(
                f"{len(problems):,} of the files that the labels name cannot be used. "
                "Restore them, or remove their labels:\n" + "\n".join(problems)
            )
        images, people = replace(data.images, sizes=sizes), replace(data.people, boxes=boxes)
        replace(data, images=images, people=people).save(draft)
        write_manifest(draft, settings)


def _cut_file(settings: PrepareSettings, data: Annotations) -> list[Cut] | str:
    """A patch for each person of one file, or what is wrong with the file."""
    # Scored pictures keep every pixel, so that they score as the original files do. Video has too
    # many frames for that.
    compact = data.images.splits[0] == "train" or data.images.frames[0] >= 0
    cuts = []
    try:
        for image, box in pictures(data):
            side, centre = max(*box[2:], 1), box_centres(box)
            reach = side * settings.context / 2 + 1
            zoom = settings.resolution / (side * BOX_PADDING) if compact else 1
            patch, transform = cut_region(image, centre - reach, centre + reach, zoom, JPEG_BLOCK)
            options = COMPACT_JPEG if compact else EXACT_JPEG
            _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(patch, cv2.COLOR_RGB2BGR), options)
            cuts.append(Cut(image.shape[:2], box, transform, jpeg.tobytes()))
    except UnreadableImage as error:
        return str(error)
    return cuts
