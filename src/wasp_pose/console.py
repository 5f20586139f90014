"""Messages and progress bars. They go to standard error, and results to standard output."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    ProgressColumn,
    TextColumn,
    TimeRemainingColumn,
)

Item = TypeVar("Item")

# No markup: file and joint names are the user's text.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def tell(message: str) -> None:
    console.print(message)


def progress_bar(*extra: ProgressColumn) -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(20), MofNCompleteColumn()
    return Progress(
        *columns,
        TimeRemainingColumn(),
        *extra,
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )


def with_progress(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    with progress_bar() as bar:
        yield from bar.track(items, total=total, description=description)
