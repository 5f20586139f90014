"""Prediction over many files, on this machine or as one worker's share."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from wasp_pose.core.parallel import map_ahead
from wasp_pose.core.poses import Poses, rows_by_value
from wasp_pose.formats.coco_results import Record
from wasp_pose.media.drawing import save_picture
from wasp_pose.media.drawing_3d import draw
from wasp_pose.media.images import UnreadableImage, read_image
from wasp_pose.media.video import read_frames, video_writer
from wasp_pose.prediction.inputs import Input
from wasp_pose.runtime.estimator import Crop
from wasp_pose.runtime.model import PoseModel

Outcome = list[Record] | str  # the poses of an image or a frame, or what is wrong with a file


@dataclass(frozen=True)
class Options:
    draw: Path | None = None
    smooth: bool = True
    detect_every: int = 1


def predict_files(model: PoseModel, inputs: Iterable[Input], options: Options) -> Iterator[Outcome]:
    for are_videos, run in groupby(inputs, lambda each: each.is_video):
        if are_videos:
            for source in run:
                yield from _video(model, source, options)
        else:
            yield from _images(model, run, options.draw)


def _images(model: PoseModel, inputs: Iterable[Input], folder: Path | None) -> Iterator[Outcome]:
    def read(source: Input) -> tuple[Input, np.ndarray | str]:
        try:
            return source, read_image(source.path)
        except UnreadableImage as error:
            return source, str(error)

    def crops() -> Iterator[tuple[tuple[Input, np.ndarray | str | None], list[Crop]]]:
        for source, image in map_ahead(read, inputs):
            if isinstance(image, str):
                yield (source, image), []
            else:
                yield (source, image if folder else None), model.crops(image, source.boxes)

    for (source, image), poses in model.estimator.batched(crops()):
        if folder is not None and isinstance(image, np.ndarray):
            save_picture(source.drawn_in(folder), draw(image, poses))
        yield image if isinstance(image, str) else _records(source, poses)


def _video(model: PoseModel, source: Input, options: Options) -> Iterator[Outcome]:
    boxes, problems = None, []
    if source.boxes is not None and source.frames is not None:
        boxes = {frame: source.boxes[rows] for frame, rows in rows_by_value(source.frames).items()}

    def frames() -> Iterator:  # those before a fault are still answered
        try:
            yield from read_frames(source.path)
        except UnreadableImage as error:
            problems.append(str(error))

    with ExitStack() as stack:
        write = None
        for frame, poses in model.follow(frames(), boxes, options.smooth, options.detect_every):
            if options.draw is not None:
                write = write or stack.enter_context(video_writer(source.drawn_in(options.draw)))
                write(draw(frame.image, poses), frame.time)
            yield _records(source, poses)
    yield from problems


def _records(source: Input, poses: Poses) -> list[Record]:
    return [{"image_id": source.image_id, "file_name": source.name, **r} for r in poses.as_coco()]
