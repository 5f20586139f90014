"""Whether a candidate should replace the champion. Only validation scores come here."""

import math
from typing import NamedTuple

from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.recipe import Gate
from wasp_pose.evaluation.bootstrap import CONFIDENCE, difference_interval
from wasp_pose.evaluation.result import Result, gain


class NotComparable(UserError):
    """No fair score of both models can be had. The message says why."""


class Verdict(NamedTuple):
    passed: bool
    reason: str


def why_not_comparable(candidate: Result, champion: Result) -> str | None:
    """Why the two scores cannot be compared, or None if they can."""
    if candidate.data != champion.data:
        return f"they were scored on different data ({candidate.data} and {champion.data})"
    if candidate.protocol != champion.protocol:
        return f"their protocols differ ('{candidate.protocol}' and '{champion.protocol}')"
    return None


def judge(candidate: Result, champion: Result | None, gate: Gate) -> Verdict:
    metric, value = candidate.headline
    if not math.isfinite(value):
        return Verdict(False, f"its {metric} is not a number")
    if gate.floor is not None and gain(metric, value, gate.floor) < 0:
        return Verdict(False, f"its {metric} of {value:.2f} misses the floor of {gate.floor:g}")
    if champion is None:
        return Verdict(True, "there was no champion")
    gained = gain(metric, value, champion.headline[1])
    if gained <= 0:
        return Verdict(False, f"its {metric} is no better than the champion's")
    if gained < gate.margin:
        return Verdict(False, f"it gains {gained:.2f}, less than the margin of {gate.margin:g}")
    return Verdict(True, f"its {metric} is better by {gained:.2f}")


def describe_difference(first: Result, second: Result) -> str:
    (metric, value), (low, high) = first.headline, difference_interval(first.tally, second.tally)
    return (
        f"{metric} {value - second.headline[1]:+.2f} "
        f"({CONFIDENCE}% paired-bootstrap interval {low:+.2f} to {high:+.2f})"
    )
