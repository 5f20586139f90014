"""Turning the arguments of `train` or `tune` into settings, a starting model and prepared data.

PyTorch is imported only after the settings and labels are read, so a mistake is reported at once.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wasp_pose.cluster.start import require_drivable_gpu
from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError
from wasp_pose.core.extras import import_extra
from wasp_pose.core.settings.recipe import Recipe, Run, as_overrides, read_run
from wasp_pose.core.settings.run import FRESH_STARTS, ModelSettings
from wasp_pose.core.settings.tune import TuneSettings
from wasp_pose.data.annotations import Annotations
from wasp_pose.data.shards import Prepared
from wasp_pose.data.sources import is_url, public_name
from wasp_pose.pipeline.datasets import prepared_datasets, read_and_tell, sized_for
from wasp_pose.pipeline.model_names import starting_model
from wasp_pose.pipeline.tracking import creating_database
from wasp_pose.runtime.card import ModelCard

Sources = str | Path | Sequence[str | Path]
Overrides = Mapping[str, Any] | Sequence[str]  # nested as in params.yaml, or KEY=VALUE texts


@dataclass(frozen=True)
class Request:
    data: list[Annotations]
    recipe: Recipe
    run: Run
    start: str | None  # the model to start from, as the user named it
    init: Path | None  # that model's folder
    params: Path | None  # the file that all settings come from, if there is one

    def datasets(
        self, search: TuneSettings | None = None
    ) -> AbstractContextManager[list[Prepared]]:
        settings, varied = self.recipe.prepare, search.space if search else ()
        # A search that varies the crop needs more of each picture than the run itself does.
        if not any(key.startswith(("augment.", "model.input_size")) for key in varied):
            settings = sized_for(self.run, settings)
        elif self.run.model.is_single_pass:
            settings = settings.model_copy(update={"whole_pictures": True})
        return prepared_datasets(self.data, settings, self.recipe.cluster)


@contextmanager
def open_request(
    data: Sources,
    settings: Overrides | None,
    params: str | Path | None,
    name: str | None,
    **options: str | Path | None,
) -> Iterator[Request]:
    """`name` is the recipe's run, and each of `options` stands for a key of `FLAG_KEYS`."""
    sources = [data] if isinstance(data, str | Path) else list(data)
    if not sources:
        raise UserError("Name the data to train on: a folder, an archive or a URL.")
    file = None if params is None else Path(params).expanduser()
    overrides = overrides_of(settings, **options)
    recipe, name = read_run(file, name, overrides)
    run = recipe.runs[name]
    start = run.pretrained if run.init in FRESH_STARTS else run.init
    if start in recipe.runs and not options.get("init"):
        raise UserError(f"The run {name} starts from {start}. Name that model with --init.")
    if start and is_url(start):
        raise UserError(f"A run cannot start from a URL. Download {public_name(start)} first.")
    labels = [read_and_tell(source, recipe.prepare) for source in sources]

    with (
        creating_database(),
        import_extra("wasp_pose.training.worker", "train").restoring_torch_state(),
    ):
        require_drivable_gpu(recipe.cluster)
        init = None if start is None else starting_model(start)
        parent = None if init is None else ModelCard.read(init).model
        is_named = any(text.startswith(("model=", "model.name=")) for text in overrides)
        is_sized = any(text.startswith("model.input_size=") for text in overrides)
        in_file = file and "model" in read_run(file, name)[0].runs[name].model_fields_set

        if not (file or is_named or is_sized) and len(labels[0].rows("train")):
            recipe = _suggested(labels[0], recipe, name, parent, overrides)
        elif parent and not (is_named or in_file):  # fine-tuning keeps the architecture
            recipe, _ = read_run(file, name, [f"model={parent.model_dump_json()}", *overrides])
        is_as_in_file = all(text.startswith("cluster") for text in overrides)
        yield Request(
            labels, recipe, recipe.runs[name], start, init, file if is_as_in_file else None
        )


def _suggested(
    data: Annotations, given: Recipe, name: str, parent: ModelSettings | None, overrides: list[str]
) -> Recipe:
    """The settings that `init` would choose, with the user's own on top."""
    import torch

    from wasp_pose.pipeline.choose_run import choose_run, validation_interval

    run, is_cpu_only = given.runs[name], given.cluster.gpus_per_worker == 0
    device = torch.device("cpu") if is_cpu_only else None
    chosen = choose_run(data, parent, device, is_pretrained=run.init != "random")
    if "epochs" in run.train.model_fields_set:  # the user's epochs are passes over the data
        chosen["train"].pop("samples_per_epoch", None)
        chosen["train"]["validate_every"] = validation_interval(run.train.epochs)
    recipe, _ = read_run(None, name, [*overrides_of(chosen), *overrides])
    model, epochs = recipe.runs[name].model, recipe.runs[name].train.epochs
    size = "×".join(map(str, model.input_size))
    tell(f"Chose {model.name} at {size}, for {epochs} epochs. To choose yourself, use --model.")
    return recipe


def overrides_of(settings: Overrides | None, **options: str | Path | None) -> list[str]:
    """Options and settings as the KEY=VALUE texts that `read_run` takes."""
    if isinstance(settings, Mapping):
        settings = list(_as_texts(settings))
    elif isinstance(settings, str):
        settings = [settings]
    return [*as_overrides(**options), *(settings or ())]


def _as_texts(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    def as_plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)

    for name, value in settings.items():
        key = f"{prefix}{name}"
        # A search's space is one value, whose own keys have dots in them.
        if isinstance(value, Mapping) and not key.endswith("tune.space"):
            yield from _as_texts(value, f"{key}.")
        else:
            yield f"{key}={json.dumps(value, ensure_ascii=False, default=as_plain)}"
