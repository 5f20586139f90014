"""Train and run the waterfall pose models UniPose+ and OmniPose.

Each `wasp-pose` command is a function here, with the same names for its options.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wasp_pose.core.errors import UserError
from wasp_pose.core.extras import import_extra

if TYPE_CHECKING:
    from wasp_pose.api.check import check
    from wasp_pose.api.distill import distill
    from wasp_pose.api.evaluate import evaluate
    from wasp_pose.api.export import export
    from wasp_pose.api.init import init
    from wasp_pose.api.load import load
    from wasp_pose.api.models import models
    from wasp_pose.api.predict import predict
    from wasp_pose.api.prepare import prepare
    from wasp_pose.api.registry import promote, register, rollback
    from wasp_pose.api.stage import stage
    from wasp_pose.api.submit import job, submit
    from wasp_pose.api.suggest import suggest
    from wasp_pose.api.train import train
    from wasp_pose.api.tune import tune
    from wasp_pose.core.poses import Poses
    from wasp_pose.core.skeleton import Skeleton
    from wasp_pose.media.drawing_3d import draw

__all__ = [
    "Poses", "Skeleton", "UserError", "check", "distill", "draw", "evaluate", "export", "init",
    "job", "load", "models", "predict", "prepare", "promote", "register", "rollback", "stage",
    "submit", "suggest", "train", "tune",
]  # fmt: skip

# Each name is imported on first use, so that the command starts quickly and needs no extra.
_BASE = {
    "Poses": "core.poses",
    "Skeleton": "core.skeleton",
    "draw": "media.drawing_3d",
    "load": "api.load",
    "predict": "api.predict",
    "suggest": "api.suggest",
}
_WITH_EXTRA = {  # the module, and the extra that its imports need
    "check": ("api.check", "train"),
    "distill": ("api.distill", "train"),
    "evaluate": ("api.evaluate", "train"),
    "export": ("api.export", "export"),
    "init": ("api.init", "train"),
    "job": ("api.submit", "train"),
    "models": ("api.models", "train"),
    "prepare": ("api.prepare", "train"),
    "promote": ("api.registry", "train"),
    "register": ("api.registry", "train"),
    "rollback": ("api.registry", "train"),
    "stage": ("api.stage", "train"),
    "submit": ("api.submit", "train"),
    "train": ("api.train", "train"),
    "tune": ("api.tune", "train"),
}


def __getattr__(name: str) -> Any:
    if name in _BASE:
        return getattr(import_module(f"wasp_pose.{_BASE[name]}"), name)
    if name in _WITH_EXTRA:
        module, extra = _WITH_EXTRA[name]
        return getattr(import_extra(f"wasp_pose.{module}", extra), name)
    raise AttributeError(f"module 'wasp_pose' has no attribute '{name}'")
