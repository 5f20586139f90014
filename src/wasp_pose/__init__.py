"""Train and run the waterfall pose models UniPose+ and OmniPose."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wasp_pose.api import load
    from wasp_pose.errors import UserError
    from wasp_pose.poses import Poses
    from wasp_pose.skeleton import Skeleton

__all__ = ["Poses", "Skeleton", "UserError", "load"]
_HOMES = {"Poses": "poses", "Skeleton": "skeleton", "UserError": "errors", "load": "api"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command starts without PyTorch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'wasp_pose' has no attribute '{name}'")
    return getattr(import_module(f"wasp_pose.{_HOMES[name]}"), name)
