"""Changes to a data set that DVC does not see.

DVC hashes the file or folder that `params.yaml` names. It does not follow links to folders inside
it, and does not know of the images, labels and videos that label files point to elsewhere.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wasp_pose.core.cache import cache_folder, is_cached, scratch_folder
from wasp_pose.core.errors import UserError
from wasp_pose.core.files import digest, file_digest
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.core.versions import STAGE_VERSIONS


def outside_digest(source: Path, labels: LabelSettings) -> str:
    """A hash of what the data set reads beyond DVC's view. It is empty if there is nothing."""
    files = sorted(_walk(source))
    states = [_state(file, source) for file, _ in files]
    linked = [state for state, (_, is_linked) in zip(states, files, strict=True) if is_linked]

    # Reading labels is slow, so we remember that these very files point to nothing outside.
    key = digest([str(source.resolve()), states, labels.model_dump(), STAGE_VERSIONS["prepare"]])
    marker = cache_folder() / "self-contained" / key
    pointed_to = [] if marker.exists() else _pointed_to(source, labels)
    if not pointed_to:
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    return digest([linked, pointed_to]) if linked or pointed_to else ""


def file_states(source: Path) -> list[Any]:
    """The name and size of each file. Unlike its time, these survive a copy of the project."""
    if not source.exists():
        raise UserError(f"{source} does not exist.")
    return [_state(file, source)[:2] for file, _ in sorted(_walk(source))]


def _walk(
    path: Path, above: tuple[Path, ...] = (), linked: bool = False
) -> Iterator[tuple[Path, bool]]:
    """Each visible file, and whether it lies behind a link to a folder."""
    if not path.is_dir():
        yield path, linked
    elif (real := path.resolve()) not in above:  # links can form a loop
        for entry in path.iterdir():
            if not entry.name.startswith("."):
                is_link = entry.is_symlink() and entry.is_dir()
                yield from _walk(entry, (*above, real), linked or is_link)


def _state(file: Path, root: Path) -> list[Any]:
    # A copy has new times. It is then prepared again to the same bytes, so nothing trains again.
    name = os.path.relpath(file, root)
    return [name, (stat := file.stat()).st_size, stat.st_mtime_ns] if file.exists() else [name]


def _pointed_to(source: Path, labels: LabelSettings) -> list[Any]:
    """The labels and the state of their images, if any image lies outside `source`."""
    from wasp_pose.data.sources import archives_in  # these are slow to import
    from wasp_pose.formats.read import read_dataset

    if source.is_file() and archives_in(source):
        return []
    try:
        data = read_dataset(source, labels)
    except UserError as error:
        return [str(error)]  # so that the `prepare` stage runs, and reports it
    # What is in the cache came out of the source: from an archive, or from a .slp's own frames.
    images = [Path(os.path.abspath(data.root / file)) for file in data.images.files]
    folders, inside = {image.parent for image in images}, os.path.abspath(source)
    if all(folder.is_relative_to(inside) or is_cached(folder) for folder in folders):
        return []
    with scratch_folder("labels-") as folder:
        data.save(folder)
        saved = [file_digest(file) for file in sorted(folder.iterdir())]
    return [saved, [_state(image, data.root) for image in images]]
