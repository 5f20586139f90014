"""Arguments and output that several commands share."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

DATA_HELP = "A data set's folder, archive or URL, or a prepared folder."
MODEL_HELP = "A model's folder, or models:/NAME@ALIAS, or models:/NAME/VERSION."

Data = Annotated[str, Argument(metavar="DATA", help=DATA_HELP)]
Model = Annotated[str, Argument(metavar="MODEL", help=MODEL_HELP)]
Overrides = Annotated[
    list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Settings, as in params.yaml.")
]
Params = Annotated[Path | None, Option(metavar="FILE", help="A recipe's params.yaml.")]
Boxes = Annotated[
    Path | None, Option(metavar="FILE", help="Person boxes, in COCO's results format.")
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON value, and nothing else.")]


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    columns = (Column(name, justify="right" if at else "left") for at, name in enumerate(header))
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row))
    Console(markup=False, emoji=False, highlight=False).print(table)
