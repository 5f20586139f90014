"""From a data set's own files to shards of person patches."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError
from wasp_pose.core.files import replacing, require_replaceable
from wasp_pose.core.geometry import BOX_PADDING, box_centres, cut_region
from wasp_pose.core.parallel import map_ahead
from wasp_pose.core.settings.data import PrepareSettings
from wasp_pose.data.annotations import Annotations
from wasp_pose.data.shards import OWN_FILES, Patch, is_prepared, write_manifest, write_shards
from wasp_pose.data.survey import Mapper, Survey

JPEG_BLOCK = 16  # on the original's block grid, encoding again loses next to nothing
COMPACT_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 85]
EXACT_JPEG = [
    *(cv2.IMWRITE_JPEG_QUALITY, 98),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
]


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
    survey, sizes, boxes = Survey(data), data.images.sizes.copy(), data.instances.boxes.copy()

    def patches() -> Iterator[Patch]:
        for row, cut in survey.walk("Preparing", partial(_cut, settings), mapper):
            sizes[data.instances.images[row]], boxes[row] = cut.image_size, cut.box
            yield Patch(row, cut.transform.ravel().tolist(), cut.jpeg)

    with replacing(out, OWN_FILES) as draft:
        draft.mkdir()
        write_shards(draft, patches())
        survey.require_sound()
        for note in survey.notes:
            tell(f"  {note}")
        images, instances = replace(data.images, sizes=sizes), replace(data.instances, boxes=boxes)
        replace(data, images=images, instances=instances, notes=data.notes + survey.notes).save(
            draft
        )
        write_manifest(draft, settings, list(survey.leaks))


def _cut(settings: PrepareSettings, file: Annotations, image: np.ndarray, box: np.ndarray) -> Cut:
    # Scored pictures keep every pixel, so that they score as the original files do. Video has too
    # many frames for that.
    compact = file.images.splits[0] == "train" or file.images.frames[0] >= 0
    side, centre = max(*box[2:], 1), box_centres(box)
    reach = side * settings.context / 2 + 1
    zoom = settings.resolution / (side * BOX_PADDING) if compact else 1
    patch, transform = cut_region(image, centre - reach, centre + reach, zoom, JPEG_BLOCK)
    options = COMPACT_JPEG if compact else EXACT_JPEG
    _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(patch, cv2.COLOR_RGB2BGR), options)
    return Cut(image.shape[:2], box, transform, jpeg.tobytes())
