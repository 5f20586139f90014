"""From a data set's own files to shards."""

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
from wasp_pose.data.annotations import Annotations, is_prepared
from wasp_pose.data.framing import UsualSizes, usual_sizes
from wasp_pose.data.identity import write_ids
from wasp_pose.data.originals import as_whole_pictures, boxes_in
from wasp_pose.data.shards import OWN_FILES, PIXEL_IDS, SCHEMAS, ShardWriter, write_manifest
from wasp_pose.data.survey import Mapper, Survey

JPEG_BLOCK = 16  # on the original's block grid, encoding again loses next to nothing
COMPACT_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 85]
SCENE_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 92]
FINE_JPEG = [
    *(cv2.IMWRITE_JPEG_QUALITY, 98),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
]
MAX_KEPT_FRAMES = 5000  # held-out video frames; more would take many GB, so patches are scored


class Cut(NamedTuple):
    """What is kept of one picture."""

    size: tuple[int, ...]
    boxes: np.ndarray
    patches: list[tuple[list[float], bytes]]  # for each box: image → patch, and the JPEG
    whole: bytes | None  # a held-out picture, as a file
    scene: tuple[list[float], bytes] | None  # all of it as one patch, for a single-pass model


def prepare(
    data: Annotations, out: Path, settings: PrepareSettings, mapper: Mapper = map_ahead
) -> None:
    """Write the prepared form of `data` to `out`. `mapper` spreads the files over workers."""
    if is_prepared(data.root):
        raise UserError(f"{data.root} is prepared already. Use it as it is, or name the original.")
    require_replaceable(out, OWN_FILES)
    survey, sizes, boxes = Survey(data), data.images.sizes.copy(), data.instances.boxes.copy()
    held_out = data.labelled_images(*(split for split in data.splits if split != "train"))
    frames = (data.images.frames[held_out] >= 0).sum()
    keep_held_out = settings.whole_pictures or frames <= MAX_KEPT_FRAMES
    usual = usual_sizes(data) if settings.whole_pictures else None
    work = partial(_cut, settings, keep_held_out, usual)

    with replacing(out, OWN_FILES) as draft:
        draft.mkdir()
        crops, scenes, pictures = (ShardWriter(draft, kind) for kind in SCHEMAS)

        def keep_picture(image: int, cut: Cut) -> None:
            if cut.whole is not None:
                pictures.add(image, data.images.sizes[image].tolist(), cut.whole)
            if cut.scene is not None:
                scenes.add(image, *cut.scene)
            sizes[image] = cut.size

        with crops, scenes, pictures:
            for rows, cut in survey.walk("Preparing", work, mapper):
                for row, patch in zip(rows, cut.patches, strict=True):
                    crops.add(row, *patch)
                keep_picture(data.instances.images[rows[0]], cut)
                boxes[rows] = cut.boxes
            if settings.whole_pictures and len(empty := _empty_images(data)):
                # One that cannot be read holds no label, so it is skipped.
                walk = Survey(as_whole_pictures(data, empty)).walk("Empty pictures", work, mapper)
                for (row,), cut in walk:
                    keep_picture(empty[row], cut)
            for writer in (crops, scenes, pictures):
                writer.flush()
        survey.require_sound()
        for note in survey.notes:
            tell(f"  {note}")
        replace(
            data,
            images=replace(data.images, sizes=sizes),
            instances=replace(data.instances, boxes=boxes),
            notes=data.notes + survey.notes,
        ).save(draft)
        write_ids(draft / PIXEL_IDS, survey.pixel_ids)
        write_manifest(draft, settings, list(survey.leaks))


def _empty_images(data: Annotations) -> np.ndarray:
    splits = [split for split in data.splits if split not in data.unlabelled]
    return np.setdiff1d(data.known_images(*splits), data.labelled_images(*splits))


def _cut(
    settings: PrepareSettings,
    keep_held_out: bool,
    usual: UsualSizes | None,
    file: Annotations,
    image: int,
    pixels: np.ndarray,
) -> Cut:
    is_training, is_frame = file.images.splits[image] == "train", file.images.frames[image] >= 0
    boxes = boxes_in(pixels, file.instances[file.instances.images == image])
    patches = [_patch(settings, pixels, box, is_training or is_frame) for box in boxes]
    whole = None
    if keep_held_out and not is_training:
        path = file.root / file.images.files[image]
        whole = _encoded(".png", pixels, []) if is_frame else path.read_bytes()
    scene = None
    # A data set that is not a run's first also trains on the test split that we carved.
    if usual is not None and (file.images.splits[image] != "test" or "test" in file.carved):
        # Enough pixels whether subjects keep their size or grow with the picture.
        subject = usual.subject * min(max(pixels.shape[:2]) / (usual.picture or 1), 1)
        zoom = settings.resolution / (subject * BOX_PADDING)
        part, transform = cut_region(pixels, np.zeros(2), np.array(pixels.shape[1::-1]), zoom)
        scene = transform.ravel().tolist(), _encoded(".jpg", part, SCENE_JPEG)
    return Cut(pixels.shape[:2], boxes, patches, whole, scene)


def _patch(
    settings: PrepareSettings, pixels: np.ndarray, box: np.ndarray, is_compact: bool
) -> tuple[list[float], bytes]:
    side, centre = max(*box[2:], 1), box_centres(box)
    reach = side * settings.context / 2 + 1
    zoom = settings.resolution / (side * BOX_PADDING) if is_compact else 1
    patch, transform = cut_region(pixels, centre - reach, centre + reach, zoom, JPEG_BLOCK)
    jpeg = _encoded(".jpg", patch, COMPACT_JPEG if is_compact else FINE_JPEG)
    return transform.ravel().tolist(), jpeg


def _encoded(suffix: str, pixels: np.ndarray, options: list[int]) -> bytes:
    return cv2.imencode(suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), options)[1].tobytes()
