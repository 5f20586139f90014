"""The settings of a search."""

import math
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    PositiveInt,
    model_validator,
)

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
    trials: PositiveInt = 8
    epochs: PositiveInt = 4  # of a trial that is never stopped
    first_check: PositiveInt = 1  # the epoch after which trials are first compared
    reduction: Annotated[int, Field(ge=2)] = 2  # one in so many goes on, for so many times longer
    concurrent: PositiveInt = 1  # above 1, a search need not repeat exactly
