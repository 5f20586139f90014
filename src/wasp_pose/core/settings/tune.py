"""The settings of a search."""

import math
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, model_validator

from wasp_pose.core.settings.base import Settings

BEST, RECORD, TABLE, PLOT = "best.json", "search.json", "trials.csv", "trials.png"
BEST_PARAMS = "best.yaml"


class Range(Settings):
    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if not (0 if self.log else -math.inf) < self.low < self.high:
            raise ValueError("needs low < high, and with log also 0 < low")
        return self


class TuneSettings(Settings):
    """A search. Each key of `space`, such as `model.sigma`, has a list of choices or a range."""

    space: Annotated[
        dict[str, Annotated[list[Any], Field(min_length=1)] | Range], Field(min_length=1)
    ] = {  # noqa: RUF012 - pydantic copies it
        "model.rates": [[1, 2, 3, 4], [1, 2, 4, 8], [2, 4, 6, 8], [3, 6, 9, 12]],
        "model.sigma": Range(low=1, high=3),
    }
    """The keys to search: any of `model`, `augment` and `train`, except the name, the epochs and
    `validate_every`. Each has a list of choices, or `{low, high, log}` for real numbers."""
    trials: PositiveInt = 8
    """The number of trials. The first has the paper's rates and sigma, and the second has the run's
    own."""
    epochs: PositiveInt = 4
    """The epochs of a trial that is never stopped early. The schedule shrinks to fit."""
    first_check: PositiveInt = 1
    """The epoch after which ASHA first compares the trials."""
    reduction: Annotated[int, Field(ge=2)] = 2
    """ASHA's reduction factor: the best 1/N of the trials continue, for N times as many epochs."""
    concurrent: PositiveInt = 1
    """How many trials run at once, as far as they fit. Above 1, a search need not repeat
    exactly."""
