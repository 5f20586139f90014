"""Optional dependencies. A command that lacks one names the extra that installs it."""

from importlib import import_module
from types import ModuleType

from wasp_pose.core.errors import UserError


def import_extra(module: str, extra: str) -> ModuleType:
    """Import one of our modules, or a library, that only works with `extra` installed."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f"This needs {error.name}, which comes with the `{extra}` extra of wasp-pose. "
            f"In a clone, install it with: pip install '.[{extra}]'"
        ) from None
