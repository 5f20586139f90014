"""A run as a command line describes it."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.recipe import OVERRIDE, Recipe, Run, as_overrides, read_run
from wasp_pose.core.settings.run import FRESH_STARTS
from wasp_pose.core.settings.tune import TuneSettings
from wasp_pose.data.shards import Prepared
from wasp_pose.pipeline.datasets import prepared_datasets, sized_for
from wasp_pose.pipeline.model_names import starting_model
from wasp_pose.pipeline.preflight import require_drivable_gpu
from wasp_pose.runtime.card import ModelCard


@dataclass(frozen=True)
class Request:
    sources: list[str]
    recipe: Recipe
    run: Run
    init: Path | None

    @classmethod
    def parse(cls, inputs: list[str], params: Path | None, name: str | None, **flags: Any) -> Self:
        """`flags` are options that stand for a key of `FLAG_KEYS`."""
        sources = [text for text in inputs if not OVERRIDE.match(text) or Path(text).exists()]
        if not sources:
            raise UserError("Name the data to train on: a folder, an archive or a URL.")
        overrides = as_overrides(**flags) + [text for text in inputs if text not in sources]
        recipe, name = read_run(params, name, overrides)

        require_drivable_gpu(recipe.cluster)
        run = recipe.runs[name]
        start = run.pretrained if run.init in FRESH_STARTS else run.init
        if start is None:
            return cls(sources, recipe, run, None)
        if start in recipe.runs and not flags.get("init"):
            raise UserError(f"The run {name} starts from {start}. Name that model with --init.")
        folder = starting_model(start)
        if not (params and "model" in read_run(params, name)[0].runs[name].model_fields_set) and (
            not any(text.startswith("model.name=") for text in overrides)
        ):  # fine-tuning keeps the architecture
            inherited = f"model={ModelCard.read(folder).model.model_dump_json()}"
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
