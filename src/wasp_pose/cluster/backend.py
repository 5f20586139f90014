"""Ray Train on one machine. Nothing here imports torch, so Ray's controller starts quickly."""

from dataclasses import dataclass
from typing import Any

from ray.train.backend import Backend, BackendConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

UNUSED_CALLBACKS = ("DatasetsCallback", "PlacementGroupCleanerCallback")


class _Backend(Backend):
    share_cuda_visible_devices = True


@dataclass
class _Config(BackendConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _Backend


class OneMachineTrainer(DataParallelTrainer):
    """Leaves the process group to the workers, since `TorchTrainer`'s listens on every address."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, backend_config=_Config(), **options)

    def _create_default_callbacks(self) -> list[Any]:
        """Each of the unused ones runs a process, which a laptop's cores would pay for."""
        callbacks = super()._create_default_callbacks()
        return [each for each in callbacks if type(each).__name__ not in UNUSED_CALLBACKS]
