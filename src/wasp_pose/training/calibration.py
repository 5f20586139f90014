"""What a single-pass model settles on validation data, once its weights are final."""

from dataclasses import replace

import numpy as np

from wasp_pose.data.annotations import Annotations
from wasp_pose.evaluation.pixels import match_subjects
from wasp_pose.evaluation.result import Predictions, Result
from wasp_pose.evaluation.score import score
from wasp_pose.evaluation.whole_pictures import as_found, find_in, images_to_search, pictures_of
from wasp_pose.runtime.card import ModelCard
from wasp_pose.runtime.finders import LOWEST_SCORE, SinglePass

THRESHOLDS = np.arange(LOWEST_SCORE, 0.61, 0.025).round(3)
AS_GOOD = 0.01  # of the F-score; a few pictures cannot tell such thresholds apart
# A second look, and then its flip test, must each add a point to the validation score. In crowds
# they must add a point for so many crops in a picture, since each takes time.
CROPS_PER_POINT = 4
ERROR_PER_POINT = 0.03  # a fall in the pixel error by this share counts as a point too


def calibrated(finder: SinglePass, data: Annotations, split: str) -> tuple[ModelCard, Result]:
    """The card with its threshold, second look and flip test, and the score with those."""
    card, images = finder.card, images_to_search(finder, data, split)
    finder = finder.uncalibrated()
    first = [*find_in(finder, data, images)]
    threshold = _threshold(data, split, as_found(finder, data, images, first))
    if not data.is_benchmark:  # whose AP ranks all poses, as `predict_split` does
        first = [poses[poses.scores >= threshold] for poses in first]
    result = score(data, split, as_found(finder, data, images, first))
    chosen = {"second_look": False}
    flip_tests = sorted({False, finder.flip_test}) if card.model.second_look else []
    subjects = np.mean([(poses.scores >= threshold).sum() for poses in first])
    for flip_test in flip_tests:  # the cheaper first
        finder.flip_test = flip_test
        second = [*map(finder.look_again, pictures_of(data, images), first)]
        other = score(data, split, as_found(finder, data, images, second))
        if _points_gained(other, result) >= max(subjects * (1 + flip_test) / CROPS_PER_POINT, 1):
            result, chosen = other, {"second_look": True, "flip_test": flip_test}
    model = card.model.model_copy(update=chosen)
    return card.model_copy(update={"model": model, "min_score": threshold}), result


def _points_gained(new: Result, old: Result) -> float:
    """AP hardly moves once most joints are near, so the pixel error has a say where it is known."""
    points = new.headline[1] - old.headline[1]
    if points < 0 or not (old.metrics.get("error_px") and "error_px" in new.metrics):
        return points
    return max(points, (1 - new.metrics["error_px"] / old.metrics["error_px"]) / ERROR_PER_POINT)


def _threshold(data: Annotations, split: str, found: Predictions) -> float:
    """The middle of the thresholds that best balance missed and invented subjects.

    F2 favours recall, since a pose without a label is often a subject that nobody labelled.
    """
    rows, balances = data.rows(split), []
    for threshold in THRESHOLDS:
        kept = np.flatnonzero(found.poses.scores >= threshold)
        above = replace(found, poses=found.poses[kept], images=found.images[kept])
        hits = match_subjects(data, rows, above)[1].sum()
        balances.append(5 * hits / (4 * len(rows) + len(kept)))
    good = THRESHOLDS[np.array(balances) >= max(balances) - AS_GOOD]
    # The geometric middle leans low, because subjects in new footage score lower than these.
    return round(float(np.sqrt(good.min() * good.max())), 3)
