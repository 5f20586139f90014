"""What a search tries, and what it found."""

import csv
import json
import math
from dataclasses import asdict, dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from wasp_pose.core.errors import UserError
from wasp_pose.core.files import read_versioned, require_lasting, write_json
from wasp_pose.core.settings.architectures import PAPER_RATES, PAPER_SIGMA
from wasp_pose.core.settings.recipe import changed
from wasp_pose.core.settings.run import RunSettings
from wasp_pose.core.settings.tune import BEST, BEST_PARAMS, PLOT, RECORD, TABLE, Range, TuneSettings
from wasp_pose.evaluation.result import LOWER_IS_BETTER

FORMAT_VERSION = 1
SEARCH_FILES = (RECORD, BEST, TABLE, PLOT, BEST_PARAMS)  # the first marks a search as complete
UNSEARCHABLE = ("model.name", "train.epochs", "train.validate_every", "train.watch_every")

Choice = dict[str, Any]  # dotted key → value


@dataclass
class Trial:
    choice: Choice
    history: list[dict[str, float]] = field(default_factory=list)  # a row for each epoch
    diverged: bool = False

    @property
    def metric(self) -> str:
        return next(key for key in self.history[-1] if key.startswith("val_"))

    @property
    def score(self) -> float:
        """The last validation score, signed so that more is better."""
        sign = -1 if self.metric.removeprefix("val_") in LOWER_IS_BETTER else 1
        return sign * self.history[-1][self.metric]


def first_choices(settings: RunSettings, tune: TuneSettings) -> list[Choice]:
    """The paper's setting, then the recipe's own. Every choice in the space is checked."""
    for key, values in tune.space.items():
        if key.partition(".")[0] not in ("model", "augment", "train") or key in UNSEARCHABLE:
            raise UserError(f"tune.space cannot search '{key}'. Use model.*, augment.* or train.*.")
        if isinstance(values, Range):  # with a fraction, which keys for whole numbers refuse
            values = [values.low, values.high, values.low + (values.high - values.low) / math.pi]
        for value in values:
            changed(settings, {key: value}, "tune.space")
    current = settings.model_dump(mode="json")
    for section in ("model", "augment", "train"):  # a dump leaves some defaults out
        current[section] = getattr(settings, section).added_defaults() | current[section]
    current["model"]["sigma"] = settings.model.target_sigma
    own: Choice = {key: reduce(dict.__getitem__, key.split("."), current) for key in tune.space}
    for key, values in tune.space.items():
        if isinstance(values, Range) and values.log and not own[key]:
            own[key] = values.low  # zero has no logarithm
    rates = PAPER_RATES["v2" if settings.model.wasp == "v2" else "v1"]
    papers = {"model.rates": list(rates), "model.sigma": PAPER_SIGMA}
    paper = {key: papers.get(key, value) for key, value in own.items()}
    return [paper] if paper == own else [paper, own]


def comparison_epochs(tune: TuneSettings) -> list[int]:
    """The epochs after which ASHA compares trials, and the last one."""
    epochs = [tune.first_check]
    while epochs[-1] < tune.epochs:
        epochs.append(epochs[-1] * tune.reduction)
    return [*epochs[:-1], tune.epochs]


def best_trial(trials: list[Trial]) -> Trial:
    """The best of those that ran longest, since scores at different epochs do not compare."""
    finite = [trial for trial in trials if not trial.diverged]
    if not finite:
        raise UserError("The loss of every trial became infinite. Lower train.lr.")
    return max(finite, key=lambda trial: (len(trial.history), trial.score))


def table_of(trials: list[Trial]) -> list[dict[str, Any]]:
    best = best_trial(trials)
    return [
        {
            "trial": number,
            **{key: json.dumps(value) for key, value in trial.choice.items()},
            "epochs": len(trial.history),
            best.metric: round(trial.history[-1][best.metric], 2) if trial.history else "",
            "outcome": "best" if trial is best
            else "diverged" if trial.diverged
            else "finished" if len(trial.history) == len(best.history)
            else "stopped",
        }
        for number, trial in enumerate(trials, start=1)
    ]  # fmt: skip


def require_search_folder(out: Path) -> None:
    """A search may replace the files of an earlier one. All other files in `out` stay."""
    require_lasting(out)
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Name a folder for the search's results.")
    clashes = [name for name in SEARCH_FILES if (out / name).exists()]
    # The pipeline's stage writes an empty choice for a run that has no search.
    is_empty = clashes == [BEST] and (out / BEST).read_bytes().strip() == b"{}"
    is_ours = RECORD in clashes and b'"format_version"' in (out / RECORD).read_bytes()
    if clashes and not (is_empty or is_ours):
        raise UserError(f"{out} holds a {clashes[0]} that would be lost. Use a new folder.")


def finished_trials(folder: Path, key: str) -> list[Trial]:
    """The trials of the search with this key, if `folder` holds its results."""
    record = read_versioned(folder / RECORD, FORMAT_VERSION) if (folder / RECORD).is_file() else {}
    return [Trial(**trial) for trial in record["trials"]] if record.get("key") == key else []


def write_results(folder: Path, key: str, trials: list[Trial]) -> None:
    best, rows = best_trial(trials), table_of(trials)
    write_json(folder / BEST, best.choice)
    record = {"format_version": FORMAT_VERSION, "key": key, "trials": list(map(asdict, trials))}
    write_json(folder / RECORD, record)
    with (folder / TABLE).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)

    figure = Figure(figsize=(9, 4.5), layout="constrained")
    axes = figure.subplots()
    for number, trial in enumerate(trials, start=1):
        axes.plot(
            *([row[key] for row in trial.history] for key in ("epoch", best.metric)),
            marker="o",
            linewidth=3 if trial is best else 1,
            label=f"{number}: {', '.join(map(json.dumps, trial.choice.values()))}",
        )
    axes.set(xlabel="epoch", ylabel=best.metric, title="Validation score of each trial")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside right upper", title=", ".join(best.choice), fontsize="small")
    figure.savefig(folder / PLOT, dpi=120)
