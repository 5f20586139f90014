"""What a run reports, and how it is shown: a line for each epoch, and a bar in a terminal.

Nothing here imports PyTorch, so the Ray actor that passes the events on starts quickly.
"""

from types import TracebackType
from typing import NamedTuple, Self

from rich.progress import TextColumn

from wasp_pose.core.console import progress_bar, tell


class Started(NamedTuple):
    step: int  # above 0 when the run resumes
    total_steps: int
    hardware: str


class Stepped(NamedTuple):
    step: int
    loss: float
    images_per_second: float


class EpochEnded(NamedTuple):
    # epoch, step, loss, lr, images_per_second, and any val_* or watched_* score
    row: dict[str, float]


Event = Started | Stepped | EpochEnded


class Display:
    def __init__(self) -> None:
        self.bar = progress_bar(TextColumn("{task.fields[figures]}", markup=False))
        self.task = self.bar.add_task("Starting", total=None, figures="")
        self.score = ""

    def __enter__(self) -> Self:
        self.bar.start()
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self.bar.stop()

    def show(self, event: Event) -> None:
        match event:
            case Started(step, total, hardware):
                tell(
                    f"Training for {total:,} steps on {hardware}"
                    + f", resuming from step {step}" * bool(step)
                )
                self.bar.reset(
                    self.task, total=total, completed=step, description="Training", figures=""
                )
            case Stepped(step, loss, speed):
                figures = f"loss {loss:.5f}{self.score}  {speed:.0f} images/s"
                self.bar.update(self.task, completed=step, figures=figures)
            case EpochEnded(row):
                scores = (key for key in row if key.startswith(("val_", "watched_")))
                score = "".join(f"  {key} {row[key]:.2f}" for key in scores)
                self.score = score or self.score
                self.bar.update(self.task, completed=row["step"])
                seconds = self.bar.tasks[0].time_remaining
                left = f"  {seconds // 60:.0f}:{seconds % 60:02.0f} left" if seconds else ""
                figures = f"loss {row['loss']:.5f}{score}  {row['images_per_second']:.0f} images/s"
                tell(f"epoch {row['epoch']}  {figures}{left}")
