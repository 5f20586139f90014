"""Scoring several models on the same validation pictures, for a decision between them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from wasp_pose.core.errors import UserError
from wasp_pose.core.poses import Poses
from wasp_pose.data.annotations import Annotations
from wasp_pose.data.shards import has_whole_pictures
from wasp_pose.evaluation.gate import NotComparable
from wasp_pose.evaluation.learnt import Learnt, learnt_images, unrecorded_caveats, without_images
from wasp_pose.evaluation.result import Predictions, Result
from wasp_pose.evaluation.run_model import TRUE_BOXES, Boxes, detected_boxes, predict_split
from wasp_pose.evaluation.score import score
from wasp_pose.prediction.inputs import UnknownSubject
from wasp_pose.prediction.loading import open_model
from wasp_pose.runtime.model import PoseModel

FROM_THE_PICTURE = "each model as `predict` runs it, with no boxes given"


def score_together(models: Mapping[str, Path], data: Annotations) -> list[Result]:
    """`models` has each model's folder under its name for messages, the candidate first.

    Pictures that any of them learnt from are left out. Models that all need boxes get the true
    ones. But if one needs only the picture, then none gets more.
    """
    if (split := data.validation_split) is None:
        raise NotComparable(
            f"{data.root} has no validation split, and its reported one never decides."
        )
    learnt = [Learnt.read(folder) for folder in models.values()]
    for name, (card, _) in zip(models, learnt, strict=True):
        if missing := [j for j in data.skeleton.joints if not card.skeleton.has(j)]:
            raise NotComparable(f"The skeleton has changed: {name} lacks {', '.join(missing)}.")
    caveats = data.caveats + unrecorded_caveats(learnt, data)
    data = without_images(replace(data, caveats=caveats), learnt_images(learnt, data, split))
    if not len(data.rows(split)):
        raise NotComparable(
            f"Every picture in the {split} split of {data.root} has trained {' or '.join(models)}. "
            "Label a recording that neither has seen."
        )

    opened = {name: open_model(folder) for name, folder in models.items()}
    flip_test = all(model.estimator.flip_test for model in opened.values())
    for model in opened.values():
        model.estimator.flip_test = flip_test
    kinds = {(type(m.estimator), m.card.model.detect is None) for m in opened.values()}
    needs_boxes = any(m.card.model.detect for m in opened.values())
    if len({kind for kind, _ in kinds}) > 1 and data.is_benchmark and needs_boxes:
        boxes = Boxes(data, data.rows(split), TRUE_BOXES)
        found = [predict_split(model.estimator, data, split, boxes) for model in opened.values()]
    elif len(kinds) == 1 or (data.is_benchmark and needs_boxes):
        found = [predict_split(model.estimator, data, split) for model in opened.values()]
    else:
        found = [
            replace(_from_pictures(name, model, data, split, at == 0), origin=FROM_THE_PICTURE)
            for at, (name, model) in enumerate(opened.items())
        ]
    return [score(data, split, predictions) for predictions in found]


def _from_pictures(
    name: str, model: PoseModel, data: Annotations, split: str, is_candidate: bool
) -> Predictions:
    """A champion that has no detector for its subject finds nobody."""
    if not has_whole_pictures(data):
        raise NotComparable(f"{data.root} lacks the whole pictures. Name the original data set.")
    try:
        detector = model.detector
    except UserError as error:
        if is_candidate:
            raise NotComparable(
                f"{name} was trained on crops, as many pictures hold several subjects or small "
                f"ones. So it needs a box for each {model.card.model.detect}, and the champion "
                f"needs none. {error} Train a single-pass model, or to train on whole images "
                "again, put `whole_image: true` in skeleton.yaml."
            ) from None
        if not isinstance(error, UnknownSubject):
            raise NotComparable(f"{name} needs its detector. {error}") from None
        return Predictions(Poses.empty(data.skeleton), data.image_rows())
    boxes = None if detector is None else detected_boxes(detector, data, split)
    return predict_split(model.estimator, data, split, boxes)
