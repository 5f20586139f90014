"""New scores for the gate, when the stored ones do not compare."""

from pathlib import Path

from wasp_pose.core.console import tell
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.evaluation.result import Result
from wasp_pose.pipeline.model_names import model_folder


def rescore(source: str | Path, labels: LabelSettings, models: list[str]) -> list[Result]:
    """Score the models, the candidate first, on the validation split of one data set."""
    # These are slow to import, and most promotions use the stored scores.
    from wasp_pose.evaluation.compare import score_together
    from wasp_pose.formats.read import read_dataset

    data = read_dataset(source, labels)
    tell(f"Scoring {' and '.join(models)} on the validation data.")
    return score_together({model: model_folder(model) for model in models}, data)
