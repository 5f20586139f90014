"""The model registry, at MLFLOW_TRACKING_URI or else in `mlflow.db` in the current folder."""

from functools import partial
from os import fspath
from pathlib import Path

from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.pipeline.model_names import model_folder
from wasp_pose.pipeline.promote import rescore
from wasp_pose.registry import promotion, versions


def register(model: str | Path, name: str) -> versions.Registered:
    """Add a model to the registry, as the next version and the challenger.

    A model that is a version of `name` already stays that version.

    Args:
        model: The folder of a model or an export, or a URI such as `models:/NAME@champion`.
        name: The model's name in the registry.

    Returns:
        The `name`, the `version`, and whether the version `is_new`.

    Example:
        >>> wasp_pose.register("runs/a", name="mice").version
        '1'
    """
    return versions.register(model_folder(model), name)


def promote(
    name: str,
    *,
    version: int | str | None = None,
    margin: float | None = None,
    floor: float | None = None,
    data: str | Path | None = None,
    force: bool = False,
    category: str | None = None,
    skeleton: str | Path | None = None,
) -> promotion.Decision:
    """Make a version the champion, if it beats the champion on the same validation data.

    Args:
        name: The model's name in the registry.
        version: The candidate's version. By default the challenger.
        margin: The smallest gain over the champion that counts. By default the recipe's, or 0.
        floor: The worst score to accept. By default the recipe's.
        data: Labels on whose validation split both models are scored. By default the scores that
            were stored in training are used, and a `UserError` says so if they do not compare.
        force: Promote even if the gate fails. The override is logged.
        category: Which category of `data` to read, where several have keypoints.
        skeleton: A YAML file that overrides the joints, pairs, links or sigmas of `data`.

    Returns:
        The decision: whether the candidate was `promoted`, the `verdict.reason`, and the `scores`
        of both versions. Its `show()` prints them.

    Example:
        >>> wasp_pose.promote("mice", margin=1, data="path/to/labels").promoted
        True
    """
    gate = {
        key: value for key, value in (("margin", margin), ("floor", floor)) if value is not None
    }
    labels = LabelSettings(category=category, skeleton=fspath(skeleton) if skeleton else None)
    number = None if version is None else str(version)
    return promotion.promote(
        name, number, gate, force, partial(rescore, data, labels) if data else None
    )


def rollback(name: str) -> tuple[str | None, str]:
    """Restore the previous champion. Call it again to go further back.

    Args:
        name: The model's name in the registry.

    Returns:
        The version that was champion until now, and the version that is champion again.

    Example:
        >>> wasp_pose.rollback("mice")
        ('3', '2')
    """
    return promotion.rollback(name)
