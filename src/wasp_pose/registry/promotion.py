"""Moving the `champion` alias."""

import json
import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mlflow import MlflowClient

from wasp_pose.core.console import print_table
from wasp_pose.core.errors import UserError
from wasp_pose.core.files import digest
from wasp_pose.core.settings.reading import validated
from wasp_pose.core.settings.recipe import Gate
from wasp_pose.core.versions import STAGE_VERSIONS
from wasp_pose.evaluation.gate import (
    NotComparable,
    Verdict,
    describe_difference,
    judge,
    why_not_comparable,
)
from wasp_pose.evaluation.result import Result
from wasp_pose.registry.client import mlflow_client
from wasp_pose.registry.history import CHALLENGER, History
from wasp_pose.registry.versions import stored_gate, stored_validation, versions_of

Rescorer = Callable[[list[str]], list[Result]]  # model URIs → their scores on one data set
REJECTED_TAG = "rejected"
MAX_REASON = 4000  # characters; MLflow limits the length of a tag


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

    def show(self) -> None:
        """Print both scores, their difference and the outcome."""
        if results := list(self.scores.values()):
            roles = zip(("candidate", "champion"), self.scores, strict=False)
            # An older version's stored score may lack some of today's metrics.
            shared = [key for key in results[0].metrics if key in results[-1].metrics]
            print_table(
                ("validation", *(f"{role}, version {version}" for role, version in roles)),
                ((key, *(each.metrics[key] for each in results)) for key in shared),
            )
            print(
                f"{results[0].instances:,} subjects; data {results[0].data}; {results[0].protocol}"
            )
            if len(results) == 2:
                if results[1].protocol != results[0].protocol:
                    print(f"The champion's protocol: {results[1].protocol}")
                print(f"Candidate minus champion: {describe_difference(*results)}")
        print(self)


def promote(
    name: str,
    version: str | None = None,
    gate_changes: dict[str, Any] | None = None,
    force: bool = False,
    rescore: Rescorer | None = None,
    once: bool = False,
) -> Decision:
    """Judge a version, by default the challenger, and move the alias if it passes.

    With `once`, a version that was champion before is not promoted again.
    """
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
            except NotComparable as cause:
                if not force:
                    raise NotComparable(_with_remedies(cause, name, version)) from None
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


def promote_in_pipeline(name: str, version: str, rescore: Rescorer, data: str) -> Decision:
    """Decide on the stored scores if they compare, and else on new ones.

    `data` is the fingerprint of what `rescore` scores on. A rejection on new scores is stored, so
    that the same question is not scored twice. A candidate that cannot be compared is rejected.
    """
    with suppress(NotComparable):
        return promote(name, version, once=True)

    with mlflow_client() as client:
        champion, gate = History(client, name).champion, stored_gate(client, name, version)
        question = digest([champion, data, gate, STAGE_VERSIONS["evaluate"]])
        stored = json.loads(client.get_model_version(name, version).tags.get(REJECTED_TAG, "{}"))
        if stored.get("question") == question:
            return Decision(name, version, champion, {}, Verdict(False, stored["reason"]))
        try:
            decision = promote(name, version, rescore=rescore, once=True)
        except NotComparable as error:
            reason = f"the gate cannot decide. {error}".removesuffix(".")
            decision = Decision(name, version, champion, {}, Verdict(False, reason))
        if not decision.promoted and decision.champion == champion:
            answer = {"question": question, "reason": decision.verdict.reason[:MAX_REASON]}
            client.set_model_version_tag(name, version, REJECTED_TAG, json.dumps(answer))
        return decision


def _with_remedies(cause: NotComparable, name: str, version: str) -> str:
    command = f"wasp-pose promote {shlex.quote(name)} --version {version}"
    return (
        f"Version {version} of {name} was not compared. {cause} To score on other labels, run "
        f"`{command} --data DATA`. To promote it without a comparison, run `{command} --force`. "
        "If the models do different jobs, as after a change of skeleton, register this one under "
        "a new name (`registry.name` in params.yaml)."
    )


def _latest(client: MlflowClient, name: str) -> str:
    if not (versions := versions_of(client, name)):
        raise UserError(f"{name} has no version. Add one with `wasp-pose register`.")
    return max(versions, key=int)


def _scores(
    client: MlflowClient, name: str, versions: list[str], rescore: Rescorer | None
) -> dict[str, Result]:
    if rescore is not None:
        uris = [f"models:/{name}/{version}" for version in versions]
        return dict(zip(versions, rescore(uris), strict=True))
    scores = {}
    for version in versions:
        if (score := stored_validation(client, name, version)) is None:
            raise NotComparable(f"Version {version} has no validation score.")
        scores[version] = score
    if why := why_not_comparable(scores[versions[0]], scores[versions[-1]]):
        raise NotComparable(f"Its stored score and the champion's do not compare: {why}.")
    return scores


def rollback(name: str) -> tuple[str | None, str]:
    """Restore the previous champion. Returns the champion's version before and after."""
    with mlflow_client() as client:
        while True:
            history, existing = History(client, name), versions_of(client, name)
            former = [v for v in history.former_champions() if v in existing]
            former = [version for version in former if version != history.champion]
            if not former:
                raise UserError(f"{name} has no earlier champion to go back to.")
            if history.set_champion(former[-1], "rollback"):
                return history.champion, former[-1]
