"""Listing the architectures."""

from typing import Any

from wasp_pose.core.console import with_progress
from wasp_pose.core.settings.architectures import ARCHITECTURES
from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.tasks.build import measure


def models() -> list[dict[str, Any]]:
    """List the architectures, with their measured size and cost for 17 joints.

    Returns:
        Each one's `name`, `parameters`, `input_size` and `gmacs` (billions of multiply-adds).

    Example:
        >>> [model["name"] for model in wasp_pose.models()]
    """
    names = with_progress(ARCHITECTURES, "Measuring", len(ARCHITECTURES))
    return [measure(ModelSettings.model_validate({"name": name})) for name in names]
