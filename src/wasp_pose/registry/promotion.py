"""Moving the `champion` alias."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mlflow import MlflowClient

from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.reading import validated
from wasp_pose.core.settings.recipe import Gate
from wasp_pose.evaluation.gate import Verdict, judge, why_not_comparable
from wasp_pose.evaluation.result import Result
from wasp_pose.registry.client import mlflow_client
from wasp_pose.registry.history import CHALLENGER, History
from wasp_pose.registry.versions import stored_gate, stored_validation, versions_of

Rescorer = Callable[[list[str]], list[Result]]  # model URIs → their scores on one data set


class NotCompared(UserError):
    pass


@dataclass(frozen=True)
class Decision:
    name: str
    version: str
    champion: str | None  # before the decision
    scores: dict[str, Result]  # by version, the candidate's first; empty if they do not compare
    verdict: Verdict
    forced: bool = False

    @property
    def promoted(self) -> bool:
        return self.verdict.passed or self.forced

    def __str__(self) -> str:
        outcome = "Promoted by force, although" if self.forced else "Promoted, as"
        outcome = outcome if self.promoted else "Not promoted, as"
        champion = self.version if self.promoted else self.champion
        return f"models:/{self.name}/{self.version}: {outcome} {self.verdict.reason}. " + (
            f"The champion is version {champion}." if champion else "There is no champion."
        )


def promote(
    name: str,
    version: str | None = None,
    gate_changes: dict[str, Any] | None = None,
    force: bool = False,
    rescore: Rescorer | None = None,
    once: bool = False,
) -> Decision:
    """Judge a version, by default the challenger. With `once`, a former champion stays former."""
    with mlflow_client() as client:
        version = version or History(client, name).aliases.get(CHALLENGER) or _latest(client, name)
        gate = validated(Gate, stored_gate(client, name, version) | (gate_changes or {}), "promote")
        while True:  # again, if another promotion came first
            history = History(client, name)
            champion, scores = history.champion, dict[str, Result]()
            if version == champion or (once and history.was_replaced(version)):
                reason = (
                    "it is champion already" if version == champion else "it was champion before"
                )
                return Decision(name, version, champion, scores, Verdict(False, reason))
            try:
                scores = _scores(client, name, [version, *filter(None, [champion])], rescore)
                verdict = judge(scores[version], scores.get(champion or ""), gate)
            except NotCompared:
                if not force:
                    raise
                verdict = Verdict(False, "it was not compared")
            forced = force and not verdict.passed
            decision = Decision(name, version, champion, scores, verdict, forced)
            details = {
                "forced": forced, "reason": verdict.reason, **gate.model_dump(),
                "scores": {v: dict([s.headline], data=s.data) for v, s in scores.items()},
            }  # fmt: skip
            if not decision.promoted:
                return decision
            if history.set_champion(version, "promote", **details):
                client.set_model_version_tag(name, version, "forced", str(forced).lower())
                return decision


def _latest(client: MlflowClient, name: str) -> str:
    if not (versions := versions_of(client, name)):
        raise UserError(f"{name} has no version. Add one with `wasp-pose register`.")
    return max(versions, key=int)


def _scores(
    client: MlflowClient, name: str, versions: list[str], rescore: Rescorer | None
) -> dict[str, Result]:
    remedy = (
        f"Rescore on a data set's validation split: wasp-pose promote {name} "
        f"--version {versions[0]} --data DATA. Or promote it unchecked, with --force."
    )
    scores = rescore([f"models:/{name}/{version}" for version in versions]) if rescore else []
    for version in () if rescore else versions:
        if (score := stored_validation(client, name, version)) is None:
            raise NotCompared(f"Version {version} of {name} has no validation score. {remedy}")
        scores.append(score)
    if why := why_not_comparable(scores[0], scores[-1]):
        pair = " and ".join(versions)
        raise NotCompared(f"Versions {pair} of {name} are not compared: {why}. {remedy}")
    return dict(zip(versions, scores, strict=True))


def rollback(name: str) -> tuple[str | None, str]:
    """Restore the champion before this one. Returns both."""
    with mlflow_client() as client:
        while True:
            history, existing = History(client, name), versions_of(client, name)
            former = [v for v in history.former_champions() if v in existing]
            former = [version for version in former if version != history.champion]
            if not former:
                raise UserError(f"{name} has no earlier champion to go back to.")
            if history.set_champion(former[-1], "rollback"):
                return history.champion, former[-1]
