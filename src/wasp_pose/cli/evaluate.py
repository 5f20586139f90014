from pathlib import Path
from typing import Annotated

from typer import Option

from wasp_pose.cli.options import (
    MODEL_HELP,
    AsJson,
    Boxes,
    Category,
    Data,
    SkeletonFile,
    print_json,
)
from wasp_pose.core.errors import UserError


def evaluate(
    data: Data,
    model: Annotated[str | None, Option(metavar="MODEL", help=MODEL_HELP)] = None,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Poses in COCO's results format.")
    ] = None,
    split: Annotated[
        str | None, Option(metavar="NAME", help="By default the reported one.")
    ] = None,
    boxes: Boxes = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Save the poses: .json, or .mat for MPII.")
    ] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Save an .html report.")] = None,
    category: Category = None,
    skeleton: SkeletonFile = None,
    as_json: AsJson = False,
) -> None:
    """Score a model, or a file of predictions, by the data set's own metric."""
    from wasp_pose.api.load import load
    from wasp_pose.core.console import print_table, tell
    from wasp_pose.core.settings.data import LabelSettings
    from wasp_pose.formats.read import read_dataset

    if (model is None) == (predictions is None) or (predictions and (boxes or out)):
        raise UserError("Give either --model, perhaps with --boxes and --out, or --predictions.")
    if report is not None and report.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--report takes a file that ends in .html, not {report}.")
    labels = read_dataset(data, LabelSettings(category=category, skeleton=skeleton))
    if predictions is None:
        from wasp_pose.evaluation.evaluate import evaluate_model

        result = evaluate_model(load(str(model)).estimator, labels, split, boxes, out, report)
    else:
        from wasp_pose.evaluation.predictions_file import read_predictions
        from wasp_pose.evaluation.report.page import score_and_report

        chosen = labels.choose_split(split)
        found = read_predictions(predictions, labels, chosen)
        result = score_and_report(labels, chosen, found, report)

    for saved in filter(None, (out, result and report)):
        tell(f"Saved {saved}")
    if as_json:
        print_json(result and result.as_json())
    elif result is not None:
        print_table(("joint", "score"), result.per_joint.items())
        print()
        print_table(("metric", "value"), result.metrics.items())
        print(f"\n{result.instances:,} people. {result.protocol}")
