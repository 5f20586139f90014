"""The files that a user names for prediction, each with its id and any boxes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.poses import rows_by_value
from wasp_pose.formats.coco_results import locate, read_boxes, record_column, unknown_images
from wasp_pose.media import images, video
from wasp_pose.media.images import image_ids, images_in

DRAWINGS_MARK = ".wasp-pose-drawings"


class Input(NamedTuple):
    path: Path
    name: str  # relative to the folder that holds all the inputs
    image_id: int | str
    boxes: np.ndarray | None = None  # (N, 5)
    frames: np.ndarray | None = None  # (N,) of the boxes, in a video

    @property
    def is_video(self) -> bool:
        return video.is_video(self.path)

    def drawn_in(self, folder: Path) -> Path:
        is_other_video = self.is_video and self.path.suffix.lower() != ".mp4"
        return folder / (self.name + ".mp4" * is_other_video)


def find_inputs(
    sources: Sequence[Path], boxes_file: Path | None = None, draw: Path | None = None
) -> list[Input]:
    """Drawings that an earlier run left in `draw`, inside a source, are no input."""
    paths: list[Path] = []
    drawn = draw and Path(os.path.abspath(draw))
    for source in (Path(os.path.abspath(source)) for source in sources):
        found = images_in(source, images.SUFFIXES | video.SUFFIXES)
        if drawn and source in drawn.parents:
            _claim(drawn)
            found = [path for path in found if not path.is_relative_to(drawn)]
        paths += found
    paths = list(dict.fromkeys(paths))
    top = os.path.commonpath([os.path.abspath(s if s.is_dir() else s.parent) for s in sources])
    names = [path.relative_to(top).as_posix() for path in paths]
    inputs = [Input(*fields) for fields in zip(paths, names, image_ids(names), strict=True)]
    if draw is not None:
        existing = (each.drawn_in(draw) for each in inputs if each.drawn_in(draw).exists())
        if (drawn_before := {*map(Path.resolve, existing)}) and drawn_before & {
            *map(Path.resolve, paths)
        }:
            raise UserError(
                f"Drawing into {draw} would overwrite the originals. Use another folder."
            )
    return inputs if boxes_file is None else _with_boxes(inputs, boxes_file)


def _claim(folder: Path) -> None:
    if not (folder / DRAWINGS_MARK).exists() and any(folder.glob("*")):
        raise UserError(f"Drawing into {folder} could overwrite the originals. Use a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / DRAWINGS_MARK).touch()


def _with_boxes(inputs: list[Input], path: Path) -> list[Input]:
    records, boxes = read_boxes(path)
    positions = locate(records, [i.image_id for i in inputs], [i.path.as_posix() for i in inputs])
    # It may well cover more images than are asked for, but then it covers most of these too.
    if (positions < 0).any() and len(set(positions) - {-1}) < len(inputs) / 2:
        raise unknown_images(path, records, positions < 0, "the input")
    by_input, boxed = rows_by_value(positions), []
    for position, each in enumerate(inputs):
        rows, frames = by_input.get(position, np.zeros(0, int)), None
        if each.is_video:
            frames = record_column(path, [records[row] for row in rows], "frame", ()).astype(int)
        boxed.append(each._replace(boxes=boxes[rows], frames=frames))
    return boxed
