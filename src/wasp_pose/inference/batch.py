"""Prediction over files and folders."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wasp_pose.console import with_progress
from wasp_pose.data import images
from wasp_pose.data.images import UnreadableImage, read_image, visible_files
from wasp_pose.errors import UserError
from wasp_pose.inference.drawing import draw_poses, save_picture
from wasp_pose.inference.estimator import Shot
from wasp_pose.inference.predictor import PoseModel
from wasp_pose.inference.results import Record, image_ids, locate, read_boxes, unknown_images
from wasp_pose.parallel import map_ahead
from wasp_pose.poses import rows_by_value


class Input(NamedTuple):
    path: Path
    name: str  # relative to the folder that holds all the inputs
    image_id: int | str
    boxes: np.ndarray | None = None


def find_inputs(sources: Sequence[Path], boxes_file: Path | None = None) -> list[Input]:
    paths: list[Path] = []
    for source in sources:
        inside = visible_files(source, "**/*") if source.is_dir() else None
        found = (
            [source]
            if inside is None
            else [p for p in inside if p.suffix.lower() in images.SUFFIXES]
        )
        if not found:
            raise UserError(f"{source} holds no image ({', '.join(sorted(images.SUFFIXES))}).")
        paths += found
    paths = list(dict.fromkeys(Path(os.path.abspath(path)) for path in paths))
    top = os.path.commonpath([os.path.abspath(s if s.is_dir() else s.parent) for s in sources])
    names = [path.relative_to(top).as_posix() for path in paths]
    inputs = [Input(*fields) for fields in zip(paths, names, image_ids(names), strict=True)]
    if boxes_file is None:
        return inputs

    records, boxes = read_boxes(boxes_file)
    positions = locate(records, [each.image_id for each in inputs], [p.as_posix() for p in paths])
    if (
        len(records) and (positions < 0).all()
    ):  # a file may well cover more images than are asked for
        raise unknown_images(boxes_file, records, positions < 0, "the input")
    rows = rows_by_value(positions)
    return [each._replace(boxes=boxes[rows.get(at, [])]) for at, each in enumerate(inputs)]


def predict_files(
    model: PoseModel, inputs: list[Input], write: Callable[[Record], None], draw: Path | None = None
) -> list[str]:
    """Write every pose, and return what was wrong with the files that could not be read."""
    problems = []
    if draw is not None and {(draw / i.name).resolve() for i in inputs} & {
        i.path.resolve() for i in inputs
    }:
        raise UserError(f"Drawing into {draw} would overwrite the originals. Use another folder.")

    def load(source: Input) -> tuple[tuple[Input, np.ndarray | None], list[Shot]]:
        try:
            image = read_image(source.path)
        except UnreadableImage as error:
            problems.append(str(error))
            return (source, None), []
        return (source, image if draw else None), model.shots(image, source.boxes)

    results = model.batched(map_ahead(load, inputs))
    for (source, image), poses in with_progress(results, "Predicting", len(inputs)):
        for record in poses.as_coco():
            write({"image_id": source.image_id, "file_name": source.name, **record})
        if draw is not None and image is not None:
            save_picture(draw / source.name, draw_poses(image, poses))
    return sorted(problems)
