"""Where the registry is, and keeping a local one usable after its folder has moved.

This module does not import MLflow, which takes seconds.
"""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

SQLITE = "sqlite:///"


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"{SQLITE}{Path('mlflow.db').resolve()}"


def registry_uri() -> str:
    return os.environ.get("MLFLOW_REGISTRY_URI") or tracking_uri()


def local_database() -> Path | None:
    """The SQLite file that holds both the runs and the registry, if there is such a file."""
    uri = tracking_uri()
    path = Path(uri.removeprefix(SQLITE))
    is_local = uri.startswith(SQLITE) and uri == registry_uri() and path.is_file()
    return path.resolve() if is_local else None


def registry_state() -> list[Any] | None:
    """A value that changes with each write to a local registry. None if that cannot be known."""
    if (database := local_database()) is None:
        return None
    files = (database, Path(f"{database}-wal"))  # SQLite may keep recent writes in the second
    return [[str(f), f.stat().st_size, f.stat().st_mtime_ns] for f in files if f.exists()]


def follow_move(database: Path) -> None:
    """Point the database at the `mlruns` folder beside it, if the project was moved or copied.

    MLflow stores absolute paths, and has no call that changes them.
    """
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        rows = connection.execute("SELECT experiment_id, artifact_location FROM experiments")
        for number, old in rows.fetchall():
            folder = database.with_name("mlruns") / str(number)
            new = folder.as_uri() if old.startswith("file:") else str(folder)
            is_default = old.startswith(("/", "file:")) and old.endswith(f"/mlruns/{number}")
            if old == new or not is_default:
                continue
            # A database that is named from other folders keeps its files in one of them.
            if (came_along := folder.is_dir()) or (number and database.parent == Path.cwd()):
                _change_paths(connection, old, new, came_along)


def _change_paths(connection: sqlite3.Connection, old: str, new: str, came_along: bool) -> None:
    """If the files did not come along, finished work keeps pointing to where they are."""
    for table, column, condition in (
        ("experiments", "artifact_location", "TRUE"),
        ("runs", "artifact_uri", ":came_along OR status != 'FINISHED'"),
        ("model_versions", "source", ":came_along"),
        ("model_versions", "storage_location", ":came_along"),
    ):
        connection.execute(
            f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
            f"WHERE instr({column} || '/', :old || '/') = 1 AND ({condition})",
            {"old": old, "new": new, "came_along": came_along},
        )
