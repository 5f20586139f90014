"""Confidence intervals, by resampling units: clips, or else images."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

RESAMPLES, CONFIDENCE = 1000, 95
RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True, eq=False)
class MeanTally:
    """A score that is a mean over joints."""

    counts: np.ndarray  # (U,) the joints of each unit
    sums: np.ndarray  # (U,)

    def score(self, weights: np.ndarray) -> float:
        return float(weights @ self.sums / (weights @ self.counts))


@dataclass(frozen=True, eq=False)
class ApTally:
    """COCO's AP, from the matches that pycocotools made. Poses are in order of falling score."""

    counts: np.ndarray  # (U,) the subjects of each unit
    units: np.ndarray  # (P,) each pose's
    outcomes: np.ndarray  # (thresholds, P) 1 for a match, -1 for a false pose, 0 if ignored

    def by_threshold(self, weights: np.ndarray) -> np.ndarray:
        own, scores = weights[self.units.astype(int)], []
        for outcomes in self.outcomes:
            hits, tried = (own * (outcomes > 0)).cumsum(), (own * (outcomes != 0)).cumsum()
            precision = np.append(hits / np.maximum(tried, 1), 0)
            best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
            reached = np.searchsorted(hits / (weights @ self.counts), RECALLS)
            scores.append(100 * best_from_here[reached].mean())
        return np.array(scores)

    def score(self, weights: np.ndarray) -> float:
        return float(self.by_threshold(weights).mean())


Tally = MeanTally | ApTally


def mean_tally(units: np.ndarray, values: np.ndarray, counted: np.ndarray) -> MeanTally:
    """Of the `counted` ones among (N, K) `values`, whose subjects belong to (N,) `units`."""
    sums = np.where(counted, values, 0).sum(axis=1)
    return MeanTally(np.bincount(units, counted.sum(axis=1)), np.bincount(units, sums).round(3))


def tally_as_json(tally: Tally) -> dict[str, Any]:
    return {name: array.tolist() for name, array in vars(tally).items()}


def tally_from_json(stored: dict[str, Any]) -> Tally:
    arrays = {name: np.array(values) for name, values in stored.items()}
    return ApTally(**arrays) if "outcomes" in arrays else MeanTally(**arrays)


def interval(tally: Tally) -> tuple[float, float]:
    return _percentiles(tally.score, tally.counts)


def difference_interval(first: Tally, second: Tally) -> tuple[float, float]:
    """Of `first` minus `second`. Both see the same resamples, so what they share cancels."""
    return _percentiles(lambda weights: first.score(weights) - second.score(weights), first.counts)


def _percentiles(score: Callable[[np.ndarray], float], counts: np.ndarray) -> tuple[float, float]:
    rng, units = np.random.default_rng(0), len(counts)
    draws = (
        np.bincount(rng.integers(units, size=units), minlength=units) for _ in range(RESAMPLES)
    )
    scores = [score(weights) for weights in draws if weights @ counts]
    low, high = np.percentile(scores, [50 - CONFIDENCE / 2, 50 + CONFIDENCE / 2])
    return float(low), float(high)
