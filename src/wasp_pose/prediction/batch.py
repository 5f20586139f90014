"""Prediction over many inputs, on this machine or as one Ray worker's share."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np

from wasp_pose.core.parallel import map_ahead
from wasp_pose.core.poses import Poses, rows_by_value
from wasp_pose.formats.predicted import Source
from wasp_pose.media.drawing import save_picture
from wasp_pose.media.drawing_3d import draw
from wasp_pose.media.images import UnreadableImage, read_image
from wasp_pose.media.live import read_live
from wasp_pose.media.summary import VideoSummary
from wasp_pose.media.video import Frame, read_frames, video_writer
from wasp_pose.prediction.inputs import Input
from wasp_pose.runtime.model import PoseModel

Outcome = tuple[Source, Poses] | str  # an image's or a frame's poses, or why a file is unreadable


@dataclass(frozen=True)
class Options:
    draw: Path | None = None
    smooth: bool = True
    detect_every: int | None = None
    stop: Event | None = None  # ends a live source when it is set
    subjects: int | None = None


def predict_inputs(
    model: PoseModel, inputs: Iterable[Input], options: Options
) -> Iterator[Outcome]:
    for are_videos, run in groupby(inputs, lambda each: each.source.is_video):
        if are_videos:
            for each in run:
                yield from _video(model, each, options)
        else:
            yield from _images(model, run, options.draw)


def _images(model: PoseModel, inputs: Iterable[Input], folder: Path | None) -> Iterator[Outcome]:
    def read(each: Input) -> tuple[Input, np.ndarray | str]:
        try:
            return each, read_image(each.path)
        except UnreadableImage as error:
            return each, str(error)

    def images() -> Iterator[tuple[tuple[Input, np.ndarray | str | None], np.ndarray, Any]]:
        for each, image in map_ahead(read, inputs):
            if isinstance(image, str):
                yield (each, image), np.zeros((1, 1, 3), np.uint8), []  # no box, and so no pose
            else:
                yield (each, image if folder else None), image, each.boxes

    for (each, image), poses in model.estimate(images()):
        if folder is not None and isinstance(image, np.ndarray):
            save_picture(each.drawings_in(folder)[0], draw(image, poses))
        yield image if isinstance(image, str) else (each.source, poses)


def _video(model: PoseModel, video: Input, options: Options) -> Iterator[Outcome]:
    boxes, problems = None, []
    if video.boxes is not None and video.frames is not None:
        boxes = {frame: video.boxes[rows] for frame, rows in rows_by_value(video.frames).items()}

    def frames() -> Iterator[Frame]:  # the frames before a fault are still answered
        try:
            yield from (
                read_live(video.live, options.stop) if video.live else read_frames(video.path)
            )
        except UnreadableImage as error:
            problems.append(str(error))

    results = model.follow(
        frames(), boxes, options.smooth, options.detect_every, bool(video.live), options.subjects
    )
    if options.draw is not None:
        results = _drawn(results, *video.drawings_in(options.draw))
    yield from ((video.source, poses) for _, poses in results)
    yield from problems


def _drawn(
    results: Iterable[tuple[Frame, Poses]], video_path: Path, summary_path: Path
) -> Iterator[tuple[Frame, Poses]]:
    """Pass the results on, and draw them. A video without a readable frame leaves no file."""
    summary = None
    with ExitStack() as stack:
        for frame, poses in results:
            if summary is None:
                summary = VideoSummary(frame.image, poses.skeleton)
                write = stack.enter_context(video_writer(video_path))
            write(draw(frame.image, poses), frame.time)
            summary.add(poses)
            yield frame, poses
    if summary is not None:
        save_picture(summary_path, summary.picture())
