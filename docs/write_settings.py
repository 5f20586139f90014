"""Writes the tables of `settings.md` from the settings' own descriptions. `make format` runs it."""

import json
import re
from pathlib import Path

from pydantic_core import to_jsonable_python

from wasp_pose.core.settings.architectures import ARCHITECTURES
from wasp_pose.core.settings.cluster import ClusterSettings
from wasp_pose.core.settings.data import PrepareSettings, SyntheticSettings
from wasp_pose.core.settings.recipe import Distillation, RegistrySettings, Run
from wasp_pose.core.settings.run import DEFAULT_MODEL, AugmentSettings, ModelSettings, TrainSettings
from wasp_pose.core.settings.tune import TuneSettings

PAGE = Path(__file__).with_name("settings.md")
SECTIONS = {
    "A run": Run,
    "model": ModelSettings,
    "augment": AugmentSettings,
    "train": TrainSettings,
    "tune": TuneSettings,
    "registry": RegistrySettings,
    "distill": Distillation,
    "prepare": PrepareSettings,
    "synthetic": SyntheticSettings,
    "cluster": ClusterSettings,
}
OWN_SECTIONS = {"model", "augment", "train"}  # a run's keys that need no row in its table


def table(heading: str) -> str:
    lines = ["| Key | Default | Meaning |", "| --- | --- | --- |"]
    for key, field in SECTIONS[heading].model_fields.items():
        if heading == "A run" and key in OWN_SECTIONS:
            continue
        default = None if field.is_required() else field.default
        if heading == "model":
            default = (ARCHITECTURES[DEFAULT_MODEL].defaults | {"name": DEFAULT_MODEL}).get(
                key, default
            )
        shown = json.dumps(to_jsonable_python(default)).replace('"', "")
        meaning = " ".join(field.description.split())
        lines.append(f"| `{key}` | {'' if default in (None, ()) else f'`{shown}`'} | {meaning} |")
    return "".join(f"{line}\n" for line in lines)


def with_tables(page: str) -> str:
    """The page, with the first table under each heading written anew."""
    for heading in SECTIONS:
        old = re.search(rf"(?ms)^## {heading}\n.*?^((?:\|[^\n]*\n)+)", page)
        page = page[: old.start(1)] + table(heading) + page[old.end(1) :]
    return page


if __name__ == "__main__":
    PAGE.write_text(with_tables(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
