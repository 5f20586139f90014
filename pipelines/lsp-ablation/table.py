"""Score the runs of `training/`, and write the table that `rows.yaml` describes.

A difference has two intervals, because chance has two ways to make one: the photographs that were
scored, and the seeds that were trained. Believe a difference only if both leave out zero.
"""

import sys
from pathlib import Path
from typing import Any, Literal

import numpy as np
from scipy import stats

from wasp_pose.core.errors import UserError, suggestion
from wasp_pose.core.files import replacing, write_json
from wasp_pose.core.settings.base import Settings
from wasp_pose.core.settings.reading import read_yaml, validated
from wasp_pose.core.settings.recipe import Recipe, read_recipe
from wasp_pose.evaluation.bootstrap import CONFIDENCE, MeanTally, difference_interval
from wasp_pose.evaluation.evaluate import evaluate_model
from wasp_pose.evaluation.result import Result
from wasp_pose.formats.read import read_dataset
from wasp_pose.pipeline.stages import DATA, MODELS, OUTPUTS
from wasp_pose.prediction.loading import open_estimator
from wasp_pose.runtime.estimator import Estimator

TRAINING, ROWS = Path("training"), Path("rows.yaml")
SPLITS = ("validation", "test")


class Row(Settings):
    title: str
    runs: str  # the name of its runs, without their seeds
    decode: Literal["none", "output"] | None = None  # in place of the model's own way
    against: str | None = None  # the row that it is compared with


def read_rows(path: Path, recipe: Recipe) -> dict[str, Row]:
    rows = {name: validated(Row, row, f"{path}: {name}") for name, row in read_yaml(path).items()}
    for name, row in rows.items():
        if len(runs_of(row, recipe)) < 2:
            raise UserError(
                f"{path}: {name} needs runs named {row.runs}-SEED, of two seeds or more."
            )
        if row.against is None:
            continue
        if row.against not in rows:
            hint = suggestion(row.against, rows)
            raise UserError(f"{path}: {name} is compared with '{row.against}'. {hint}")
        if [*runs_of(row, recipe)] != [*runs_of(rows[row.against], recipe)]:
            raise UserError(f"{path}: {name} and {row.against} need runs of the same seeds.")
    return rows


def runs_of(row: Row, recipe: Recipe) -> dict[int, str]:
    """The name of the row's run for each seed, in the order of the seeds."""
    seeds = sorted((run.train.seed, name) for name, run in recipe.runs.items())
    return {seed: name for seed, name in seeds if name == f"{row.runs}-{seed}"}


def score(model: Path, data: Path, decode: str | None) -> dict[str, Result]:
    estimator, labels = open_estimator(model), read_dataset(data)
    if decode is not None:
        settings = estimator.card.model.model_copy(update={"modulation": decode})
        card = estimator.card.model_copy(update={"model": settings})
        estimator = Estimator(card, estimator.engine, model)
    results = {}
    for title, split in zip(SPLITS, (labels.validation_split, labels.reported_split), strict=True):
        result = evaluate_model(estimator, labels, split)
        assert result is not None
        results[title] = result
    return results


def summary(results: list[Result], others: list[Result] | None) -> dict[str, Any]:
    """The mean over the seeds, and its difference from the `others`, which have the same seeds."""
    scores = np.array([result.headline[1] for result in results])
    figures = {"score": scores.mean(), "seeds": scores, "photographs": results[0].instances}
    if others is not None:
        gains = scores - [other.headline[1] for other in others]
        reach = stats.t.ppf(0.5 + CONFIDENCE / 200, len(gains) - 1) * stats.sem(gains)
        figures |= {
            "difference": gains.mean(),
            "over_photographs": difference_interval(_pooled(results), _pooled(others)),
            "over_seeds": (gains.mean() - reach, gains.mean() + reach),
        }
    return {name: np.round(value, 2).tolist() for name, value in figures.items()}


def _pooled(results: list[Result]) -> MeanTally:
    """Each photograph's correct joints, as a mean over the seeds."""
    tallies = [result.tally for result in results if isinstance(result.tally, MeanTally)]
    if len(tallies) < len(results):
        raise UserError("The table compares PCK, and this data is scored by AP. Use LSP.")
    return MeanTally(tallies[0].counts, np.mean([tally.sums for tally in tallies], axis=0))


def as_markdown(split: str, rows: dict[str, Row], figures: dict[str, dict[str, Any]]) -> str:
    intervals = [f"{CONFIDENCE}% over {what}" for what in ("photographs", "seeds")]
    lines = [["Variant", "PCK@0.2", "Each seed", "Against", "Difference", *intervals], ["---"] * 7]
    for name, row in rows.items():
        own = figures[name]
        cells = [row.title, f"{own['score']:.1f}", ", ".join(f"{s:.1f}" for s in own["seeds"])]
        if row.against is not None:
            cells += [rows[row.against].title, f"{own['difference']:+.1f}"]
            for low, high in (own["over_photographs"], own["over_seeds"]):
                cells.append(f"{low:+.1f} to {high:+.1f}")
        lines.append(cells + [""] * (7 - len(cells)))
    photographs = next(iter(figures.values()))["photographs"]
    table = "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
    return f"{split.capitalize()}, {photographs:,} photographs:\n\n{table}"


def write_table(rows: dict[str, Row], results: dict[str, list[dict[str, Result]]]) -> str:
    """`results` has, for each row, each seed's result on each split."""
    figures = {}
    for split in SPLITS:
        own = {name: [seed[split] for seed in seeds] for name, seeds in results.items()}
        figures[split] = {
            name: summary(own[name], None if row.against is None else own[row.against])
            for name, row in rows.items()
        }
    text = "\n".join(as_markdown(split, rows, figures[split]) for split in SPLITS)
    write_json(OUTPUTS / "table.json", figures)
    with replacing(OUTPUTS / "table.md") as draft:
        draft.write_text(text, encoding="utf-8")
    return text


def main() -> None:
    recipe = read_recipe(TRAINING / "params.yaml")
    rows = read_rows(ROWS, recipe)
    results = {
        name: [
            score(TRAINING / MODELS / run, TRAINING / DATA / recipe.runs[run].data[0], row.decode)
            for run in runs_of(row, recipe).values()
        ]
        for name, row in rows.items()
    }
    print(write_table(rows, results))


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"Error: {error}")
