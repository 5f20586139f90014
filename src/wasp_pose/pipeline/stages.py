"""The stages of `dvc.yaml`. Each runs in a recipe's folder, and imports only what it needs."""

import csv
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wasp_pose.cluster.start import require_drivable_gpu
from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError
from wasp_pose.core.files import digest, file_digest, read_json, replacing, write_json
from wasp_pose.core.settings.reading import read_yaml
from wasp_pose.core.settings.recipe import Recipe, Run, changed
from wasp_pose.core.settings.run import FRESH_STARTS
from wasp_pose.core.settings.tune import BEST
from wasp_pose.core.versions import STAGE_VERSIONS
from wasp_pose.pipeline.model_names import starting_model
from wasp_pose.pipeline.outside_files import file_states, outside_digest
from wasp_pose.registry.location import registry_state

if TYPE_CHECKING:
    from wasp_pose.data.shards import Prepared

OUTPUTS = Path("outputs")
CODE, SYNTHETIC, DATA, PLANS = (OUTPUTS / name for name in ("code", "synthetic", "data", "plans"))
MODELS, CURVES, SCORES, METRICS = (OUTPUTS / n for n in ("models", "curves", "scores", "metrics"))
SEARCHES, REPORTS, VERSIONS = (OUTPUTS / name for name in ("searches", "reports", "versions.json"))
LAST_PROMOTE = OUTPUTS / "last-promote.json"  # not an output in dvc.yaml, as DVC deletes those


def fingerprint(recipe: Recipe) -> None:
    """Write down each stage's version, and the inputs of `prepare` that `dvc.yaml` cannot name."""
    require_drivable_gpu(recipe.cluster)
    graph = Path("dvc.yaml")
    if recipe.distill and graph.is_file() and "distill" not in read_yaml(graph)["stages"]:
        raise UserError(
            "This project's dvc.yaml has no `distill` stage. Replace it with the one that "
            "`wasp-pose init` writes into a new folder."
        )
    inputs = [file_digest(Path(recipe.prepare.skeleton))] if recipe.prepare.skeleton else []
    for source in map(Path, recipe.data.values()):
        if os.path.exists(source) and not source.is_relative_to(OUTPUTS):
            inputs.append(outside_digest(source, recipe.prepare))
    for stage, version in STAGE_VERSIONS.items():
        write_json(CODE / stage, version + ("".join(inputs) if stage == "prepare" else ""))
    for start in FRESH_STARTS:  # every run depends on models/INIT, so these must exist as well
        write_json(MODELS / start, start)


def generate(recipe: Recipe, name: str) -> None:
    from wasp_pose.data.synthetic.generate import generate

    generate(recipe.synthetic[name], SYNTHETIC / name)


def prepare(recipe: Recipe, name: str) -> None:
    from wasp_pose.pipeline.datasets import prepare_on, read_and_tell

    data = read_and_tell(recipe.data[name], recipe.prepare)
    prepare_on(recipe.cluster, data, DATA / name, recipe.prepare)


def plan(recipe: Recipe) -> None:
    """Write down exactly what each run's stages depend on, which DVC's templates cannot express."""
    for name, run in recipe.runs.items():
        data = [_data_fingerprint(each) for each in run.data]
        if run.boxes is not None and not Path(run.boxes).is_file():
            raise UserError(f"runs.{name}.boxes names {run.boxes}, which does not exist.")
        # With boxes, evaluation reads the original files, and so depends on the readers too.
        boxes = run.boxes and [file_digest(Path(run.boxes)), STAGE_VERSIONS["prepare"]]
        settings = run.training().model_dump(mode="json")
        start = {
            "data": data,
            "pretrained": run.pretrained and _weights_digest(run.pretrained),
        }
        write_json(PLANS / name / "train.json", start | {"settings": settings})
        search = run.tune and {
            **start,
            "settings": run.training().shortened(run.tune.epochs).model_dump(mode="json"),
            "search": run.tune.model_dump(mode="json"),
        }
        write_json(PLANS / name / "tune.json", search)
        write_json(PLANS / name / "evaluate.json", {"data": data[0], "boxes": boxes})
    for name, student in recipe.distill.items():
        written = student.model_dump(mode="json", exclude={"registry"})
        written["files"] = digest([file_states(Path(each)) for each in student.inputs])
        written["data"] = _data_fingerprint(recipe.labels_of(name))
        write_json(PLANS / name / "distill.json", written)


def _data_fingerprint(name: str) -> str:
    return str(read_json(DATA / name / "prepared.json")["fingerprint"])


def _weights_digest(model: str) -> str:
    from wasp_pose.runtime.card import network_digest

    return network_digest(starting_model(model))


def tune(recipe: Recipe, name: str) -> None:
    """A run without a search chooses nothing, so that every run has the same graph."""
    run = recipe.runs[name]
    if run.tune is None:
        write_json(SEARCHES / name / BEST, {})
        return
    from wasp_pose.pipeline.tune import tune

    tune(run.training(), run.tune, _datasets(run), SEARCHES / name, recipe.cluster, _init(run))


def train(recipe: Recipe, name: str) -> None:
    from wasp_pose.pipeline.train import train
    from wasp_pose.runtime.card import HISTORY

    run, best = recipe.runs[name], SEARCHES / name / BEST
    settings = changed(run.training(), read_json(best), str(best))
    train(
        settings, _datasets(run), MODELS / name, recipe.cluster, _init(run), best.parent,
        on_ray=run.on_ray,
    )  # fmt: skip

    with (MODELS / name / HISTORY).open() as file:
        history = list(csv.DictReader(file))
    score = next((column for column in history[0] if column.startswith("val_")), "lr")
    for curve, column in (("loss", "loss"), ("validation", score)):
        points = [f"{row['epoch']},{row[column]}\n" for row in history if row[column]]
        with replacing(CURVES / name / f"{curve}.csv") as draft:
            draft.write_text("".join([f"epoch,{column}\n", *points]))


def _datasets(run: Run) -> list["Prepared"]:
    from wasp_pose.data.shards import Prepared

    return [Prepared(DATA / name) for name in run.data]


def _init(run: Run) -> Path | None:
    if run.pretrained:
        return starting_model(run.pretrained)
    return None if run.init in FRESH_STARTS else MODELS / run.init


def distill(recipe: Recipe, name: str) -> None:
    """Label, train and evaluate a student."""
    from wasp_pose.formats.read import read_dataset
    from wasp_pose.pipeline.distill import distill
    from wasp_pose.pipeline.request import overrides_of

    student = recipe.distill[name]
    data = read_dataset(recipe.data[recipe.labels_of(name)], recipe.prepare)
    distill(
        MODELS / student.teacher, student.inputs, data, MODELS / name,
        overrides_of(student.settings), recipe.cluster, student.count, student.detector,
    )  # fmt: skip
    evaluate(recipe, name)


def evaluate(recipe: Recipe, name: str) -> None:
    from wasp_pose.evaluation.evaluate import evaluate_model
    from wasp_pose.formats.read import read_dataset
    from wasp_pose.prediction.loading import open_estimator

    estimator, labels = open_estimator(MODELS / name), recipe.labels_of(name)
    data, report = read_dataset(DATA / labels), REPORTS / f"{name}.html"
    result = evaluate_model(estimator, data, report=report)
    assert result is not None
    scores: dict[str, Any] = result.as_json()
    metrics = dict([result.headline])
    if "error_px" in result.metrics:
        metrics["error_px"] = result.metrics["error_px"]
    summary = ", ".join(f"{key} {value:.2f}" for key, value in metrics.items())
    if name in recipe.runs and (boxes := recipe.runs[name].boxes) is not None:
        originals = read_dataset(recipe.data[labels], recipe.prepare)
        detected = evaluate_model(estimator, originals, boxes=Path(boxes))
        assert detected is not None
        scores["detected_boxes"] = detected.as_json()
        metric, value = detected.headline  # it comes first, as published scores are of this kind
        metrics = {f"{metric}_detected_boxes": value} | metrics
        tell(f"{name}: {metric} {value:.2f} ({detected.protocol})")
    write_json(SCORES / f"{name}.json", scores)
    write_json(METRICS / f"{name}.json", {key: round(value, 2) for key, value in metrics.items()})
    tell(f"{name}: {summary} ({result.protocol})")
    tell(f"The report is {report}")


def register(recipe: Recipe) -> None:
    if last := _last_promote(recipe):
        write_json(VERSIONS, last["versions"])
        tell("The registry holds these models already.")
        return
    from wasp_pose.registry.versions import register

    versions = []
    for name, registry in recipe.registered().items():
        scores, report = read_json(SCORES / f"{name}.json"), REPORTS / f"{name}.html"
        added = register(MODELS / name, registry.name, scores, registry, [report])
        versions.append(
            {"name": added.name, "version": added.version, "data": recipe.labels_of(name)}
        )
        tell(str(added))
    write_json(VERSIONS, versions)


def promote(recipe: Recipe) -> None:
    """A candidate that loses, or cannot be compared, is no failure. A rollback is not undone."""
    versions, last = read_json(VERSIONS), _last_promote(recipe)
    if last and last["versions"] == versions:
        print(*last["outcomes"], sep="\n")
        return
    from wasp_pose.pipeline.promote import rescore
    from wasp_pose.registry.promotion import promote_in_pipeline

    outcomes = []
    for each in versions:
        # The original pictures, since prepared data holds only what lies around each subject.
        scorer = partial(rescore, recipe.data[each["data"]], recipe.prepare)
        data = _data_fingerprint(each["data"])
        decision = promote_in_pipeline(each["name"], each["version"], scorer, data)
        decision.show()
        outcomes.append(f"As decided before: {decision}")
    write_json(
        LAST_PROMOTE, {"key": _registry_key(recipe), "versions": versions, "outcomes": outcomes}
    )


def _last_promote(recipe: Recipe) -> dict[str, Any] | None:
    """What `promote` last recorded, if nothing has changed since. This saves importing MLflow."""
    last = read_json(LAST_PROMOTE) if LAST_PROMOTE.is_file() else None
    return last if last and last["key"] and last["key"] == _registry_key(recipe) else None


def _registry_key(recipe: Recipe) -> str | None:
    """A hash of the registry and of all that goes into it. None for a registry on a server."""
    if (state := registry_state()) is None:
        return None
    for name, registry in recipe.registered().items():
        files = sorted([*(MODELS / name).glob("*"), *SCORES.glob(f"{name}.json")])
        stats = [[str(file), file.stat().st_size, file.stat().st_mtime_ns] for file in files]
        state.append([registry.model_dump(), _data_fingerprint(recipe.labels_of(name)), stats])
    return digest([state, STAGE_VERSIONS])


def stages_of(recipe: Recipe) -> dict[str, Callable[[], None]]:
    """Every stage of the recipe, under the name that DVC gives it."""
    stages = {
        stage.__name__: partial(stage, recipe) for stage in (fingerprint, plan, register, promote)
    }
    for stage, names in (
        (generate, recipe.synthetic),
        (prepare, recipe.data),
        (tune, recipe.runs),
        (train, recipe.runs),
        (evaluate, recipe.runs),
        (distill, recipe.distill),
    ):
        stages |= {f"{stage.__name__}@{name}": partial(stage, recipe, name) for name in names}
    return dict(stages)
