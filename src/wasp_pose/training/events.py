"""What a run tells its surroundings. Free of torch, so that passing it on stays light."""

from typing import NamedTuple


class Started(NamedTuple):
    step: int  # above 0 when the run resumes
    total_steps: int
    hardware: str


class Stepped(NamedTuple):
    step: int
    loss: float
    images_per_second: float


class EpochEnded(NamedTuple):
    row: dict[str, float]  # epoch, step, loss, lr, images_per_second, and any val_* score


Event = Started | Stepped | EpochEnded
