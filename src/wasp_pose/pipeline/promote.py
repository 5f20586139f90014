"""The gate, as the command and the pipeline show it."""

from wasp_pose.core.console import print_table
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.evaluation.gate import describe_difference
from wasp_pose.evaluation.result import Result
from wasp_pose.pipeline.model_names import model_folder
from wasp_pose.prediction.loading import open_estimator
from wasp_pose.registry.promotion import Decision


def rescore(source: str, labels: LabelSettings, models: list[str]) -> list[Result]:
    """Each model's score on the validation split of a data set, under one protocol."""
    from wasp_pose.evaluation.evaluate import predict_split
    from wasp_pose.evaluation.score import score
    from wasp_pose.formats.read import read_dataset

    data, estimators = (
        read_dataset(source, labels),
        [open_estimator(model_folder(model)) for model in models],
    )
    if (split := data.validation_split) is None:
        raise UserError(f"{data.root} has no validation split, and its reported one never decides.")
    flip_test = all(estimator.flip_test for estimator in estimators)
    for model, estimator in zip(models, estimators, strict=True):
        if estimator.card.learnt_from(data.labels_digest, split):
            raise UserError(
                f"{model} learnt from the {split} split of {data.root}. Use other data."
            )
        estimator.flip_test = flip_test
    return [score(data, split, predict_split(estimator, data, split)) for estimator in estimators]


def show(decision: Decision) -> None:
    if results := list(decision.scores.values()):
        roles = zip(("candidate", "champion"), decision.scores, strict=False)
        print_table(
            ("validation", *(f"{role}, version {version}" for role, version in roles)),
            ((key, *(each.metrics[key] for each in results)) for key in results[0].metrics),
        )
        print(f"{results[0].instances:,} people; data {results[0].data}; {results[0].protocol}")
        if len(results) == 2:
            print(f"Candidate less champion: {describe_difference(*results)}")
    print(decision)
