"""Ray Train's backend for one machine. It imports no torch, so Ray's controller starts quickly."""

from dataclasses import dataclass

from ray.train.backend import Backend, BackendConfig


class _OneMachine(Backend):
    share_cuda_visible_devices = True


@dataclass
class OneMachineConfig(BackendConfig):
    """Leaves the process group to the workers: torch's usual one listens on every address."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _OneMachine
