"""Choosing the frames that are most worth labelling."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
from PIL import Image

from wasp_pose.core.console import with_progress
from wasp_pose.core.poses import Poses
from wasp_pose.labelling.candidates import Candidate, Coverage, thumbnail_of
from wasp_pose.labelling.doubt import JUMP, jump, uncertainty
from wasp_pose.media.images import UnreadableImage, read_image
from wasp_pose.media.video import read_frames
from wasp_pose.runtime.model import PoseModel

SHORTLIST = 3  # times as many frames as are wanted, on which the model runs


@dataclass
class Choice:
    candidate: Candidate
    draft: Path  # the picture, as PNG
    size: tuple[int, int]
    poses: Poses | None = None
    uncertainty: float = 0
    jump: float = 0
    reason: str = "varied"


def choose(
    candidates: Sequence[Candidate],
    labelled: Iterable[np.ndarray],
    model: PoseModel | None,
    count: int,
    scratch: Path,
) -> list[Choice]:
    """Up to `count` of the candidates, in their order. None shows the same as a `labelled` picture.

    With a model, up to a third are those that jump most, and a third the least certain ones.
    """
    coverage = Coverage(candidates)
    for picture in labelled:
        coverage.add(thumbnail_of(picture))
    rows = sorted(copy(coverage).take_varied(count * (SHORTLIST if model else 1)))
    examined = _examine([candidates[row] for row in rows], model, scratch)
    shortlist = dict(zip(rows, with_progress(examined, "Choosing", len(rows)), strict=True))
    if model is None:
        return list(shortlist.values())

    chosen: list[int] = []
    jumping = {row: each.jump for row, each in shortlist.items() if each.jump > JUMP}
    uncertain = {row: each.uncertainty for row, each in shortlist.items() if each.uncertainty}
    for reason, doubts, total in (
        ("jumping", jumping, count // 3),
        ("uncertain", uncertain, count - count // 3),
    ):
        for row in sorted(doubts, key=lambda row: -doubts[row]):
            if len(chosen) < total and not coverage.is_taken[row]:
                coverage.take(row)
                chosen.append(row)
                shortlist[row].reason = reason
    chosen += coverage.take_varied(count - len(chosen), rows)
    return [shortlist[row] for row in sorted(chosen)]


def _examine(
    candidates: Sequence[Candidate], model: PoseModel | None, scratch: Path
) -> Iterator[Choice]:
    """Each picture goes to disk, so that a video is not read a third time."""
    for at, (picture, previous) in enumerate(_with_previous(candidates, model is not None)):
        choice = Choice(candidates[at], scratch / f"{at}.png", picture.shape[:2])
        Image.fromarray(picture).save(choice.draft, compress_level=1)
        if model is not None:
            choice.poses = _poses(model, picture)
            choice.uncertainty = uncertainty(choice.poses)
            choice.jump = 0 if previous is None else jump(_poses(model, previous), choice.poses)
        yield choice


def _poses(model: PoseModel, picture: np.ndarray) -> Poses:
    poses = model.predict(picture)
    return poses[poses.scores > 0]  # a crop model gives a pose even where it sees nobody


def _with_previous(
    candidates: Sequence[Candidate], wanted: bool
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Each candidate's picture, and the frame before it if there is one and it is `wanted`."""
    for source, own in groupby(candidates, lambda each: each.source):
        if not source.is_video:
            yield read_image(Path(source.path)), None
            continue
        numbers, last = {each.frame or 0 for each in own}, None
        with suppress(UnreadableImage):  # the first pass has read these frames, and told the fault
            for frame in read_frames(Path(source.path), numbers | {n - wanted for n in numbers}):
                if frame.number in numbers:
                    yield frame.image, last if wanted else None
                last = frame.image
