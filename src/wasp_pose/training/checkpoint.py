"""The whole state of a run, in one safetensors file."""

import json
import os
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from wasp_pose.core.errors import UserError
from wasp_pose.core.files import replacing

FORMAT_VERSION = 1
CHECKPOINT = "checkpoint.safetensors"

Weights = dict[str, Tensor]


@dataclass
class TrainState:
    """How far a run has come. The step fixes the learning rate and the place in the data."""

    step: int = 0
    epoch_loss: float = 0.0  # summed over the steps of this epoch so far
    history: list[dict[str, float]] = field(default_factory=list)  # a row for each epoch
    best_step: int | None = None
    best: dict[str, Any] | None = None  # the validation result at `best_step`
    scaler: dict[str, Any] = field(default_factory=dict)


@dataclass
class Checkpoint:
    state: TrainState
    weights: Weights
    best_weights: Weights  # empty while `weights` are the best
    optimiser: dict[int, Weights]  # each parameter's moments and step

    @property
    def chosen_weights(self) -> Weights:
        return self.best_weights or self.weights

    def save(self, folder: Path) -> None:
        groups = {"weights": self.weights, "best": self.best_weights}
        groups |= {str(parameter): state for parameter, state in self.optimiser.items()}
        tensors = {
            f"{group}/{name}": tensor.cpu().contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        header = {"format_version": FORMAT_VERSION, **asdict(self.state)}
        with replacing(folder / CHECKPOINT) as draft:
            try:
                save_file(tensors, draft, metadata={"standing": json.dumps(header)})
            except SafetensorError as error:  # how it reports a full disk
                raise OSError(f"{draft}: {error}") from None
            with draft.open("rb+") as file:  # or a power cut could leave the new name on no data
                os.fsync(file.fileno())

    @classmethod
    def load(cls, folder: Path) -> Self:
        groups: dict[str, Weights] = defaultdict(dict)
        try:
            opened = safe_open(folder / CHECKPOINT, "pt")
        except SafetensorError:
            raise UserError(f"{folder / CHECKPOINT} is damaged. Delete it to start over.") from None
        with opened as file:
            header = json.loads(file.metadata()["standing"])
            if header.pop("format_version") != FORMAT_VERSION:
                raise UserError(f"A later release wrote the checkpoint in {folder}. Upgrade.")
            for key in file.keys():  # noqa: SIM118 - not a dict
                group, _, name = key.partition("/")
                groups[group][name] = file.get_tensor(key).clone()
        weights, best = groups.pop("weights"), groups.pop("best", {})
        return cls(TrainState(**header), weights, best, {int(p): s for p, s in groups.items()})
