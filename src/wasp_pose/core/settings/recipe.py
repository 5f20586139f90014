"""`params.yaml`: a recipe's data sets and runs, and `KEY=VALUE` overrides of them."""

import json
import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, StringConstraints, model_validator
from ruamel.yaml import YAML, YAMLError

from wasp_pose.core.errors import UserError, suggestion
from wasp_pose.core.settings.base import Settings
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.core.settings.data import PrepareSettings, SyntheticSettings
from wasp_pose.core.settings.reading import read_yaml, validated
from wasp_pose.core.settings.run import FRESH_STARTS, RunSettings
from wasp_pose.core.settings.tune import TuneSettings

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]
OVERRIDE = re.compile(r"[A-Za-z_][\w.-]*=")
DISTILLED_PICTURES = 5000
FLAG_KEYS = {
    "model": "model.name", "init": "init",
    "category": "prepare.category", "skeleton": "prepare.skeleton",
}  # fmt: skip


class Gate(Settings):
    """What a candidate needs to become champion, in the metric's own unit."""

    margin: NonNegativeFloat = 0.0
    """The least gain over the champion that counts, in the metric's unit."""
    floor: float | None = None
    """The worst score that [the gate](registry.md#the-gate) accepts. For MPJPE, it is the
    largest."""


class RegistrySettings(Gate):
    name: str
    """The name under which the model is registered."""


class Run(RunSettings):
    data: tuple[str, ...] = ()
    """Names from the recipe's `data`. The first gives the skeleton, the validation data and the
    reported score."""
    pretrained: str | None = None
    """A saved or registered model, [`people`](people.md) or an HRNet checkpoint, to start from in
    place of `imagenet` or `random`. It is the recipe's form of
    [`--init`](own-data.md#starting-from-another-model). Name a version, since an alias that moves
    would train again."""
    tune: TuneSettings | None = None
    """A [search](#tune). The run then trains with its best setting."""
    boxes: str | None = None
    """A file of a detector's boxes, whose score comes before that of the true ones. `standard`
    takes [COCO's usual file](papers.md#coco) from the data's folder, if it is there."""
    registry: RegistrySettings | None = None
    """Where and how the model is [registered](#registry). Without it, it is not."""
    on_ray: bool = False
    """Train on Ray Train even where one local worker would do."""

    def training(self) -> RunSettings:
        return RunSettings(**{name: getattr(self, name) for name in RunSettings.model_fields})


class Distillation(Settings):
    teacher: str
    """The run whose poses are learnt. Its first data set is the student's labels."""
    inputs: Annotated[tuple[str, ...], Field(min_length=1)]
    """Unlabelled images, videos or folders."""
    count: PositiveInt = DISTILLED_PICTURES
    """The most pictures and frames that the teacher labels."""
    detector: str | None = None
    """The hub name or folder of a detector, for a teacher that needs boxes."""
    settings: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies it
    """The student's `model`, `augment` and `train`, where they are not to be chosen for you."""
    registry: RegistrySettings | None = None
    """Where and how the student is [registered](#registry). Without it, it is not."""


class Recipe(Settings):
    synthetic: dict[Name, SyntheticSettings] = Field(default_factory=dict)
    data: dict[Name, str] = Field(default_factory=dict)  # name → folder, archive or URL
    prepare: PrepareSettings = PrepareSettings()
    runs: Annotated[dict[Name, Run], Field(min_length=1)]
    distill: dict[Name, Distillation] = Field(default_factory=dict)
    cluster: ClusterSettings = Field(default_factory=ClusterSettings)

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for name, run in self.runs.items():
            if name in FRESH_STARTS:
                raise ValueError(f"'{name}' cannot name a run, because `init` takes it. Rename it.")
            for wrong in (data for data in run.data if data not in self.data):
                raise ValueError(
                    f"runs.{name}.data names '{wrong}'. {suggestion(wrong, self.data)}"
                )
        for name, student in self.distill.items():
            if name in (*FRESH_STARTS, *self.runs):
                raise ValueError(f"distill.{name} has the name of a run or a start. Rename it.")
            if student.teacher not in self.runs:
                hint = suggestion(student.teacher, self.runs)
                raise ValueError(f"distill.{name}.teacher is '{student.teacher}'. {hint}")
        return self

    def labels_of(self, model: str) -> str:
        """The name of the data set on which a run or a student is scored."""
        return self.runs[self.distill[model].teacher if model in self.distill else model].data[0]

    def registered(self) -> dict[str, RegistrySettings]:
        """The runs and students that go to the registry."""
        models: dict[str, Run | Distillation] = {**self.runs, **self.distill}
        return {name: each.registry for name, each in models.items() if each.registry}

    def require_complete(self) -> None:
        """A pipeline has no command line to supply data or a starting model."""
        for name, run in self.runs.items():
            starts = [*FRESH_STARTS, *(other for other in self.runs if other != name)]
            if run.init not in starts:
                raise UserError(f"runs.{name}.init is '{run.init}'. {suggestion(run.init, starts)}")
            if run.pretrained and run.init not in FRESH_STARTS:
                raise UserError(
                    f"runs.{name} starts from both init and pretrained. Use init: random."
                )
            if not run.data:
                raise UserError(f"runs.{name}.data is empty. List one or more names from `data`.")


def read_recipe(path: Path, overrides: Iterable[str] = ()) -> Recipe:
    values = read_yaml(path)
    for key, value in map(_parse_override, overrides):
        assign(values, key, value)
    return validated(Recipe, values, str(path))


def read_run(
    path: Path | None, name: str | None, overrides: Iterable[str] = ()
) -> tuple[Recipe, str]:
    """A recipe and the name of one of its runs, to which keys such as `train.lr` then refer.

    The file may also hold a single run's keys at its top level.
    """
    values = {} if path is None else read_yaml(path)
    if "runs" not in values:
        own = {key: values.pop(key) for key in list(values) if key not in _SHARED}
        values["runs"] = {name or "run": own}
    names = list(map(str, values["runs"])) if isinstance(values["runs"], dict) else []
    if name is None and len(names) == 1:
        name = names[0]
    if name is None or name not in names:
        raise UserError(f"Say which run of {path} with --run. {suggestion(name or '', names)}")
    for key, value in map(_parse_override, overrides):
        section = key.partition(".")[0]
        is_shared = section in (*_SHARED, "runs") or key.startswith("data.")
        assign(values, key if is_shared else f"runs.{name}.{key}", value)
    return validated(Recipe, values, str(path or "Settings")), name


_SHARED = ("synthetic", "prepare", "cluster")


def as_overrides(**flags: Any) -> list[str]:
    return [
        f"{FLAG_KEYS[flag]}={json.dumps(str(v), ensure_ascii=False)}"
        for flag, v in flags.items()
        if v
    ]


def _parse_override(text: str) -> tuple[str, Any]:
    key, _, value = text.partition("=")
    if not OVERRIDE.match(text):
        raise UserError(f"'{text}' is not of the form KEY=VALUE, such as train.epochs=5.")
    try:
        return key, YAML(typ="safe", pure=True).load(value)
    except (YAMLError, RecursionError):
        raise UserError(f"The value of {key} is not valid YAML. Write a list as [1,2,3].") from None


def assign(values: dict[str, Any], dotted_key: str, value: Any) -> None:
    *sections, key = dotted_key.split(".")
    for section in sections:
        child = values.get(section) or {}
        if not isinstance(child, dict):
            raise UserError(f"{dotted_key} is no setting: {section} takes a value, not keys.")
        values[section] = values = deepcopy(child)  # YAML anchors may share it with another run
    values[key] = value


def changed(settings: RunSettings, changes: Mapping[str, Any], source: str) -> RunSettings:
    """`settings` with the values of dotted keys replaced."""
    values = settings.model_dump(mode="json")
    for key, value in changes.items():
        assign(values, key, value)
    return validated(RunSettings, values, source)
