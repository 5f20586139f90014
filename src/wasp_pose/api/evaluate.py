"""Scoring a model, or a file of predictions."""

from pathlib import Path

from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.evaluation.evaluate import evaluate_model
from wasp_pose.evaluation.predictions_file import read_for_scoring
from wasp_pose.evaluation.report.page import require_report_file, score_and_report
from wasp_pose.evaluation.result import Result
from wasp_pose.formats.read import read_dataset
from wasp_pose.pipeline.model_names import model_folder
from wasp_pose.prediction.loading import open_estimator


def evaluate(
    data: str | Path,
    *,
    model: str | Path | None = None,
    predictions: str | Path | None = None,
    split: str | None = None,
    boxes: str | Path | None = None,
    out: str | Path | None = None,
    format: str | None = None,
    report: str | Path | None = None,
    category: str | None = None,
    skeleton: str | Path | None = None,
) -> Result | None:
    """Score a model, or a file of predictions, by the data set's own metric.

    Args:
        data: The labels: a folder, a file, an archive, a URL or a prepared folder.
        model: A model's folder, `models:/NAME@ALIAS`, `models:/NAME/VERSION` or "people".
        predictions: A results file to score, in place of a model.
        split: The split to score. By default it is the reported one.
        boxes: A detector's boxes in COCO's results format, to run the model on.
        out: A file for the model's poses.
        format: `dlc` writes a .csv in DeepLabCut's layout. By default the suffix decides.
        report: An `.html` file for the report.
        category: The category to read, where several have keypoints.
        skeleton: A YAML file that overrides the joints, links, sigmas or grouping.

    Returns:
        The result, with `metrics`, `per_joint`, `per_joint_px` and `protocol`. It is None for a
        split without public labels, whose poses only go to `out`.

    Example:
        >>> result = wasp_pose.evaluate("path/to/labels", model="runs/a")
        >>> result.metrics["error_px"]
    """
    if (model is None) == (predictions is None) or (predictions and (boxes or out)):
        raise UserError("Give either --model, perhaps with --boxes and --out, or --predictions.")
    boxes, out, report = (None if path is None else Path(path) for path in (boxes, out, report))
    if report is not None:
        require_report_file(report)
    labels = read_dataset(data, LabelSettings.of(category, skeleton))
    result: Result | None
    if predictions is not None:
        chosen = labels.choose_split(split)
        labels, found = read_for_scoring(Path(predictions), labels, chosen)
        result = score_and_report(labels, chosen, found, report)
    else:
        estimator = open_estimator(model_folder(str(model)))
        result = evaluate_model(estimator, labels, split, boxes, out, report, format)
    for saved in filter(None, (out, result and report)):
        tell(f"Saved {saved}")
    return result
