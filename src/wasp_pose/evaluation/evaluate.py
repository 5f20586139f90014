"""Scoring one model on a split."""

from dataclasses import replace
from pathlib import Path

from wasp_pose.core.errors import UserError
from wasp_pose.data.annotations import Annotations
from wasp_pose.evaluation.learnt import Learnt, learnt_images, unrecorded_caveats, without_images
from wasp_pose.evaluation.report.page import score_and_report
from wasp_pose.evaluation.result import Result
from wasp_pose.evaluation.run_model import boxes_from_file, predict_split
from wasp_pose.evaluation.submission import require_writable, write_predictions
from wasp_pose.runtime.estimator import Estimator


def evaluate_model(
    estimator: Estimator,
    data: Annotations,
    split: str | None = None,
    boxes: Path | None = None,
    out: Path | None = None,
    report: Path | None = None,
    format: str | None = None,
) -> Result | None:
    """The score, or None for a split without public labels whose predictions went to `out`.

    Pictures that the model learnt from are left out, unless `split` names a split of only those.
    """
    chosen = data.choose_split(split)
    if out is not None:
        require_writable(out, data, boxes, format, chosen)
    elif chosen in data.unlabelled:
        raise UserError(f"The {chosen} split has no public labels. Write a submission: --out FILE.")
    model = Learnt.read(estimator.folder) if estimator.folder else Learnt(estimator.card)
    learnt = learnt_images([model], data, chosen)
    is_all_learnt = 0 < len(learnt) == len(data.labelled_images(chosen))
    if is_all_learnt and split is None:
        raise UserError(
            f"The model was trained on the {chosen} split of {data.root}, so its score there says "
            f"little. Score it on other data, or insist with --split {chosen}."
        )

    given = None if boxes is None else boxes_from_file(boxes, data, chosen)
    predictions = predict_split(estimator, data, chosen, given)
    if out is not None:
        write_predictions(out, data, chosen, predictions, format)
    if chosen in data.unlabelled:
        return None
    data = replace(data, caveats=data.caveats + unrecorded_caveats([model], data))
    if is_all_learnt:
        origin = f"{predictions.origin}, ON DATA THAT THE MODEL WAS TRAINED ON"
        predictions = replace(predictions, origin=origin)
    else:
        data = without_images(data, learnt)
        predictions = predictions.in_images(data.image_rows(chosen))
    return score_and_report(data, chosen, predictions, report)
