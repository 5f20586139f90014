"""Who was champion when. Each change is a tag of the registered model, and none is rewritten."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

CHAMPION, CHALLENGER = "champion", "challenger"
PREFIX = "history."
ABANDONED_SECONDS = 120  # a live process holds the lock only for a few requests


class History:
    def __init__(self, client: MlflowClient, name: str) -> None:
        model = client.get_registered_model(name)
        self.client, self.name = client, name
        self.aliases = {alias: str(version) for alias, version in model.aliases.items()}
        self.champion = self.aliases.get(CHAMPION)
        keys = sorted(key for key in model.tags if key.startswith(PREFIX))
        self.events: list[dict[str, Any]] = [json.loads(model.tags[key]) for key in keys]

    def was_replaced(self, version: str) -> bool:
        return any(event["from"] == version for event in self.events)

    def former_champions(self) -> list[str]:
        """The versions that rollbacks can restore, with the latest one last."""
        former: list[str] = []
        for event in self.events:
            if event["action"] == "promote":
                former += filter(None, [event["from"]])
            else:
                while former and former.pop() != event["to"]:
                    pass
        return former

    def set_champion(self, version: str, action: str, **details: Any) -> bool:
        """Move the alias. Returns False if someone else moved it after this history was read."""
        with registry_lock(self.client, self.name):
            now = History(self.client, self.name)
            if (now.champion, now.events) != (self.champion, self.events):
                return False
            when = datetime.now(UTC).isoformat(timespec="seconds")
            event = {
                "action": action,
                "from": self.champion,
                "to": version,
                "time": when,
                **details,
            }
            key = f"{PREFIX}{len(self.events) + 1:05d}"
            self.client.set_registered_model_tag(self.name, key, json.dumps(event))
            self.client.set_registered_model_alias(self.name, CHAMPION, version)
            if now.aliases.get(CHALLENGER) == version:
                self.client.delete_registered_model_alias(self.name, CHALLENGER)
        return True


@contextmanager
def registry_lock(client: MlflowClient, name: str) -> Iterator[None]:
    """A lock across machines. It is a model, because unique names are MLflow's one atomic test."""
    lock, holder, since = f"{name}.lock", None, time.monotonic()
    while not create_model(client, lock):
        time.sleep(0.1)
        with suppress(MlflowException):  # it may be gone by now
            if (created := client.get_registered_model(lock).creation_timestamp) != holder:
                holder, since = created, time.monotonic()
            elif time.monotonic() - since > ABANDONED_SECONDS:
                client.delete_registered_model(lock)
    try:
        yield
    finally:
        client.delete_registered_model(lock)


def create_model(client: MlflowClient, name: str) -> bool:
    """Create a registered model. Returns False if the name was taken."""
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        # MLflow looks a taken name up for its message, and by then a lock may be gone.
        if error.error_code not in ("RESOURCE_ALREADY_EXISTS", "RESOURCE_DOES_NOT_EXIST"):
            raise
        return False
    return True
