"""Messages and progress bars. They go to standard error, and results to standard output."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    ProgressColumn,
    TextColumn,
    TimeRemainingColumn,
)
from rich.table import Column, Table

from wasp_pose.core.errors import without_passwords

Item = TypeVar("Item")

# No markup: file and joint names are the user's text.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def tell(message: str) -> None:
    console.print(without_passwords(message))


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


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    columns = (Column(name, justify="right" if at else "left") for at, name in enumerate(header))
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row))
    Console(markup=False, emoji=False, highlight=False).print(table)
