"""What a user names for prediction: each file or live source, with its id and any boxes."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError
from wasp_pose.core.poses import rows_by_value
from wasp_pose.formats.coco_results import Record, locate, read_boxes, record_column, unknown_images
from wasp_pose.formats.predicted import Source
from wasp_pose.media import images, video
from wasp_pose.media.drawing import DRAWING_SUFFIXES, is_drawing
from wasp_pose.media.images import image_ids, images_in
from wasp_pose.media.live import LiveSource, live_source

MIN_BOX_SCORE = 0.5  # for a detector's boxes, whether it runs here or wrote a file
COCO_NAME = re.compile(r"(COCO_\w+_)?\d{12}")  # COCO names each file after its id


class UnknownSubject(UserError):
    """The default detector has no class for it, wherever that detector runs."""


class Input(NamedTuple):
    source: Source
    boxes: np.ndarray | None = None  # (N, 5)
    frames: np.ndarray | None = None  # (N,) the frame of each box, in a video
    live: LiveSource | None = None

    @property
    def path(self) -> Path:
        return Path(self.source.path)

    def drawings_in(self, folder: Path) -> list[Path]:
        """Where its drawing goes, and for a video also its summary picture."""
        name = re.sub(r"[^\w.]+", "-", self.source.name) if self.live else self.source.name
        suffix = Path(name).suffix.lower()
        if self.source.is_video:
            return [folder / (name + ".mp4" * (suffix != ".mp4")), folder / f"{name}.summary.jpg"]
        return [folder / (name + ".jpg" * (suffix not in DRAWING_SUFFIXES))]


def find_inputs(
    sources: Sequence[int | str | Path], boxes_file: Path | None = None, draw: Path | None = None
) -> list[Input]:
    """The inputs in order. Drawing into `draw` is refused if it would replace a user's file."""
    if not sources:
        raise UserError("There is no input. Name an image, a video, a folder or a stream.")
    if live := next(filter(None, map(live_source, sources)), None):
        if len(sources) > 1 or boxes_file is not None:
            raise UserError(f"{live} is live, so it cannot go with other inputs or with --boxes.")
        inputs = [Input(Source(live.name, live.name, live.name, True), live=live)]
    else:
        inputs = _files([Path(os.path.abspath(str(source))) for source in sources], draw)
    if draw is not None:
        _require_room_to_draw(inputs, draw)
    return inputs if boxes_file is None else _with_boxes(inputs, boxes_file)


def _files(sources: list[Path], draw: Path | None) -> list[Input]:
    paths: list[Path] = []
    drawn = draw and Path(os.path.abspath(draw))
    for source in sources:
        found = images_in(source, images.SUFFIXES | video.SUFFIXES)
        if drawn and source in drawn.parents:  # an earlier run's drawings are no input
            found = [p for p in found if not (p.is_relative_to(drawn) and is_drawing(p))]
        paths += found
    paths = list(dict.fromkeys(paths))
    top = os.path.commonpath([source if source.is_dir() else source.parent for source in sources])
    names = [path.relative_to(top).as_posix() for path in paths]
    return [
        Input(Source(path, name, image_id, video.is_video(path)))
        for path, name, image_id in zip(paths, names, image_ids(names), strict=True)
    ]


def _require_room_to_draw(inputs: list[Input], folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. --draw takes a folder.")
    targets = Counter(path for each in inputs for path in each.drawings_in(folder))
    existing = [path for path in targets if path.exists()]
    originals = {each.path.resolve() for each in inputs} if existing else set()
    for path in existing:
        if path.resolve() in originals or not is_drawing(path):
            raise UserError(
                f"Drawing into {folder} would overwrite the originals, such as {path}, which is "
                "an input or not a drawing of ours. Use another folder."
            )
    if shared := [path for path, count in targets.items() if count > 1]:
        raise UserError(f"Two inputs would both be drawn as {shared[0]}. Rename one of them.")


def _with_boxes(inputs: list[Input], path: Path) -> list[Input]:
    records, boxes = read_boxes(path)
    ids = [each.source.image_id for each in inputs]
    positions = locate(records, ids, [each.path.as_posix() for each in inputs])
    # The file may cover more images than are asked for, but then it covers most of these too.
    if (positions < 0).any() and len(set(positions) - {-1}) < len(inputs) / 2:
        raise unknown_images(path, records, positions < 0, "the input")
    _require_certain_ids(path, records, inputs)
    if (is_weak := (boxes[:, 4] < MIN_BOX_SCORE) & (positions >= 0)).any():
        tell(
            f"Left out {is_weak.sum():,} of the {(positions >= 0).sum():,} boxes in {path}, "
            f"because their score is under {MIN_BOX_SCORE}."
        )
    by_input, boxed = rows_by_value(np.where(is_weak, -1, positions)), []
    for position, each in enumerate(inputs):
        rows, frames = by_input.get(position, np.zeros(0, int)), None
        if each.source.is_video:
            frames = record_column(path, [records[row] for row in rows], "frame", ()).astype(int)
        boxed.append(each._replace(boxes=boxes[rows], frames=frames))
    return boxed


def _require_certain_ids(path: Path, records: list[Record], inputs: list[Input]) -> None:
    """Refuse ids that could be a labelling tool's own count of the images.

    A box without a `file_name` goes to the file whose name holds its id. But tools number the
    images themselves, so `frame_000000.jpg` may have id 1, and would give its box to the next.
    """
    unnamed = (str(record["image_id"]) for record in records if not record.get("file_name"))
    ids = {int(text) for text in unnamed if re.fullmatch(r"\d{1,15}", text)}
    numbers = {each.source.image_id for each in inputs}
    if not ids or all(COCO_NAME.fullmatch(each.path.stem) for each in inputs):
        return
    could_count_these = max(ids) <= len(inputs)
    is_a_run = len(ids) > 1 and len(ids) >= (max(ids) - min(ids) + 1) / 2
    fits_exactly = ids == numbers and (len(ids) == 1 or min(ids) > 1)
    if (could_count_these or is_a_run) and not fits_exactly:
        raise UserError(
            f"{path} names its images only by ids from {min(ids)} to {max(ids)}. These may be a "
            "labelling tool's own ids, and not the numbers in the files' names, so a box could go "
            'to the wrong image. Add a "file_name" to each box.'
        )
