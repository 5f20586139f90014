"""MATLAB files, in which most publishers keep their labels."""

from pathlib import Path
from typing import Any

import numpy as np

from wasp_pose.core.errors import UserError


def read_mat(path: Path, *variables: str, simplify: bool = False) -> list[Any]:
    """The named variables. `simplify` turns structs into dicts, and 1×1 arrays into numbers."""
    from scipy.io import loadmat  # slow to import, and most formats do not need it

    try:
        contents = loadmat(path, variable_names=variables, simplify_cells=simplify)
    except Exception as error:  # SciPy raises many types for a damaged file
        raise UserError(f"{path} cannot be read ({error}). Download it again.") from None
    for name in variables:
        if name not in contents:
            raise UserError(f"{path} has no variable '{name}'. Use the publisher's file.")
    return [contents[name] for name in variables]


def as_list(value: Any) -> list[Any]:
    """The elements of a simplified struct array. SciPy gives a dict if there is only one."""
    items = [value] if isinstance(value, dict) else np.ravel(value)
    return [vars(item) if hasattr(item, "_fieldnames") else item for item in items]
