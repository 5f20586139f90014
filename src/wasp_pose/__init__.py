"""Train and run the waterfall pose models UniPose+ and OmniPose."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wasp_pose.api import load
    from wasp_pose.errors import UserError
    from wasp_pose.inference.drawing_3d import draw
    from wasp_pose.poses import Poses
    from wasp_pose.skeleton import Skeleton
    from wasp_pose.workflows.predict import predict

__all__ = ["Poses", "Skeleton", "UserError", "draw", "load", "predict"]
_HOMES = {
    "Poses": "poses", "Skeleton": "skeleton", "UserError": "errors",
    "draw": "inference.drawing_3d", "load": "api", "predict": "workflows.predict",
}  # fmt: skip


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command starts without PyTorch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'wasp_pose' has no attribute '{name}'")
    return getattr(import_module(f"wasp_pose.{_HOMES[name]}"), name)
