"""wasp-pose's side of the comparisons on video. It imports no more than `predict` does."""

from itertools import islice
from pathlib import Path

from benchmarks.timing import answer, seconds_each
from wasp_pose.prediction.cached_export import MANY_IMAGES, open_fastest


def export(model: str) -> None:
    open_fastest(Path(model), images=MANY_IMAGES)


def video(model: str, source: str, frames: int, subjects: int | None) -> dict[str, float]:
    """With the runtime that `predict` chooses for a long video."""
    results = open_fastest(Path(model), "auto", None, MANY_IMAGES).track(source, subjects=subjects)
    next(results)
    return seconds_each(lambda: sum(1 for _ in islice(results, frames)))


if __name__ == "__main__":
    answer(globals())
