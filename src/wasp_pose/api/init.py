"""A new project."""

from os import fspath
from pathlib import Path

from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.pipeline.project import create_project


def init(
    folder: str | Path,
    *,
    data: str | Path | None = None,
    recipe: str | None = None,
    init: str | Path | None = None,
    category: str | None = None,
    skeleton: str | Path | None = None,
    minutes: float | None = None,
) -> Path:
    """Write a git and DVC project that is ready for `dvc repro`. Nothing is overwritten.

    Args:
        folder: The new project's folder.
        data: Your labels, as a folder, a label file, an archive or a URL. They are checked, and
            without `recipe` a model is chosen to suit them and this machine.
        recipe: A packaged recipe, such as `lsp-cpu`. With neither this nor `data`, the project
            gets the default recipe, which trains on synthetic figures.
        init: A model, or an HRNet checkpoint's file, whose weights training starts from.
        category: Which category to read, where several have keypoints.
        skeleton: A YAML file that overrides joints, pairs, links or sigmas.
        minutes: How long training should take on this machine. By default its length follows from
            the data and the kind of hardware, and aims at under ten minutes on 2 cores.

    Returns:
        The project's folder.

    Example:
        >>> wasp_pose.init("my-project", data="path/to/labels")
    """
    folder = Path(folder).expanduser()
    source, start, file = (fspath(path) if path else None for path in (data, init, skeleton))
    labels = LabelSettings(category=category, skeleton=file)
    create_project(folder, source, recipe, start, labels, minutes)
    return folder
