"""Ray Train on one machine. Nothing here imports torch, so Ray's controller starts quickly."""

from dataclasses import dataclass
from typing import Any

from ray.train.backend import Backend, BackendConfig
from ray.train.v2._internal.execution.scaling_policy import FixedScalingPolicy
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

UNUSED_CALLBACKS = ("DatasetsCallback", "PlacementGroupCleanerCallback")


class _Backend(Backend):
    share_cuda_visible_devices = True


@dataclass
class _Config(BackendConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _Backend


class _NoAutoscaler(FixedScalingPolicy):
    """Ray's own policy waits for a process of its own, to ask for nodes that will never come."""

    def after_controller_start(self, train_run_context: Any) -> None:
        pass

    def _maybe_send_resource_request(self) -> None:
        pass


class OneMachineTrainer(DataParallelTrainer):
    """Leaves the process group to the workers, since `TorchTrainer`'s listens on every address."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, backend_config=_Config(), **options)

    def _create_default_callbacks(self) -> list[Any]:
        """Each of the unused ones runs a process, which a laptop's cores would pay for."""
        callbacks = super()._create_default_callbacks()
        return [each for each in callbacks if type(each).__name__ not in UNUSED_CALLBACKS]

    def _initialize_and_run_controller(self, **parts: Any) -> Any:
        parts["scaling_policy"] = _NoAutoscaler(parts["scaling_policy"].scaling_config)
        return super()._initialize_and_run_controller(**parts)
