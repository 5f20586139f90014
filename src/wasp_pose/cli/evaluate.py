from pathlib import Path
from typing import Annotated

from typer import Option

from wasp_pose.cli.options import MODEL_HELP, AsJson, Boxes, Data, print_json, print_table
from wasp_pose.errors import UserError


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
    as_json: AsJson = False,
) -> None:
    """Score a model, or a file of predictions, by the data set's own metric."""
    from wasp_pose.api import load
    from wasp_pose.console import tell
    from wasp_pose.data.read import read_dataset
    from wasp_pose.evaluation.predictions_file import read_predictions
    from wasp_pose.evaluation.score import score

    if model is not None and predictions is None:
        from wasp_pose.evaluation.evaluate import evaluate_model

        result = evaluate_model(load(model).estimator, read_dataset(data), split, boxes, out)
    elif predictions is not None and not (model or boxes or out):
        labels = read_dataset(data)
        chosen = labels.choose_split(split)
        result = score(labels, chosen, read_predictions(predictions, labels, chosen))
    else:
        raise UserError("Give either --model, perhaps with --boxes and --out, or --predictions.")

    if out is not None:
        tell(f"Saved {out}")
    if as_json:
        print_json(result and result.as_json())
    elif result is not None:
        print_table(("joint", "score"), result.per_joint.items())
        print()
        print_table(("metric", "value"), result.metrics.items())
        print(f"\n{result.instances:,} people. {result.protocol}")
