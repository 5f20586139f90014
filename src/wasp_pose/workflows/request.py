"""A run as a command line describes it."""

import json
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from wasp_pose.api import model_folder
from wasp_pose.config.recipe import OVERRIDE, Recipe, Run, read_run
from wasp_pose.config.run import FRESH_STARTS
from wasp_pose.config.tune import TuneSettings
from wasp_pose.data.shards import Prepared
from wasp_pose.errors import UserError
from wasp_pose.models.card import ModelCard
from wasp_pose.workflows.datasets import prepared_datasets, sized_for
from wasp_pose.workflows.preflight import require_drivable_gpu


@dataclass(frozen=True)
class Request:
    sources: list[str]
    recipe: Recipe
    run: Run
    init: Path | None

    @classmethod
    def parse(
        cls,
        inputs: list[str],
        model: str | None,
        init: str | None,
        params: Path | None,
        name: str | None,
    ) -> Self:
        sources = [text for text in inputs if not OVERRIDE.match(text) or Path(text).exists()]
        if not sources:
            raise UserError("Name the data to train on: a folder, an archive or a URL.")
        flags = {"model.name": model, "init": init}
        overrides = [f"{key}={json.dumps(value)}" for key, value in flags.items() if value]
        overrides += [text for text in inputs if text not in sources]
        recipe, name = read_run(params, name, overrides)

        require_drivable_gpu(recipe.cluster)
        start = recipe.runs[name].init
        if start in FRESH_STARTS:
            return cls(sources, recipe, recipe.runs[name], None)
        if start in recipe.runs and init is None:
            raise UserError(f"The run {name} starts from {start}. Name that model with --init.")
        folder = model_folder(start)
        parent = ModelCard.read(folder).model.model_dump(mode="json")
        in_file = (
            params is not None and "model" in read_run(params, name)[0].runs[name].model_fields_set
        )
        if not in_file and not any(text.startswith("model.name=") for text in overrides):
            inherited = f"model={json.dumps(parent)}"  # fine-tuning keeps the architecture
            recipe, name = read_run(params, name, [inherited, *overrides])
        return cls(sources, recipe, recipe.runs[name], folder)

    def datasets(
        self, search: TuneSettings | None = None
    ) -> AbstractContextManager[list[Prepared]]:
        settings = self.recipe.prepare
        # A search that varies the crop needs more than the run itself does.
        if not any(
            key.startswith(("augment.", "model.input_size"))
            for key in (search.space if search else ())
        ):
            settings = sized_for(self.run, settings)
        return prepared_datasets(self.sources, settings, self.recipe.cluster)
