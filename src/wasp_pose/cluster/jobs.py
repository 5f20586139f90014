"""Sending a command to a cluster through Ray's Jobs API."""

import asyncio
import os
import shlex
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aiohttp import ClientError

from wasp_pose.cluster.start import ALWAYS, WORKERS, ray_settings
from wasp_pose.core.errors import UserError
from wasp_pose.core.extras import import_extra
from wasp_pose.core.versions import PACKAGE
from wasp_pose.data.sources import public_name

BROKEN_CONNECTION = (OSError, RuntimeError, ClientError)


@contextmanager
def jobs_at(address: str) -> Iterator["Jobs"]:
    """The Jobs API of the Ray dashboard at `address`."""
    ray = import_extra("ray", "train")
    url = address if "://" in address else f"http://{address}"
    # Ray prefers the addresses in these variables to the one that it is given.
    variables: dict[str, str | None] = {"RAY_ADDRESS": None, "RAY_API_SERVER_ADDRESS": None}
    if (
        os.environ.get("RAY_AUTH_TOKEN")
        or os.environ.get("RAY_AUTH_TOKEN_PATH")
        or (Path.home() / ".ray" / "auth_token").is_file()
    ):
        variables["RAY_AUTH_MODE"] = os.environ.get("RAY_AUTH_MODE", "token")
    with ray_settings(variables):
        try:
            client = import_extra("ray.job_submission", "train").JobSubmissionClient(url)
        except ray.exceptions.AuthenticationError:
            raise UserError(
                f"The Ray cluster at {public_name(url)} needs its token. Put it in RAY_AUTH_TOKEN."
            ) from None
        except (OSError, RuntimeError, ValueError):
            raise UserError(
                f"No Ray cluster answers at {public_name(url)}. "
                "--address takes the URL of its dashboard, such as http://127.0.0.1:8265."
            ) from None
        yield Jobs(client)


@dataclass(frozen=True)
class Jobs:
    client: Any  # Ray's JobSubmissionClient

    def submit(self, command: Sequence[str], files: Path | None, variables: dict[str, str]) -> str:
        """Send only this package and the folder `files`, and none of our environment."""
        runtime_env = {
            "py_modules": [str(PACKAGE)],
            "excludes": ["__pycache__"],
            "env_vars": ALWAYS | WORKERS | variables,
        } | ({"working_dir": str(files)} if files else {})
        return str(self.client.submit_job(entrypoint=shlex.join(command), runtime_env=runtime_env))

    def follow(self, job: str) -> int:
        """Print the job's output as it comes, and return its exit status."""

        stopped = threading.Event()

        async def print_output() -> None:
            with suppress(*BROKEN_CONNECTION):  # a long stream can drop while the job goes on
                async for text in self.client.tail_job_logs(job):
                    if stopped.is_set():
                        break
                    print(text, end="", flush=True)

        # In a thread, because a notebook's own thread already runs an event loop.
        printer = threading.Thread(target=asyncio.run, args=[print_output()], daemon=True)
        printer.start()
        try:
            printer.join()
        finally:
            stopped.set()
        try:
            info = self._await_end(job)
        except BROKEN_CONNECTION:
            raise UserError(
                f"The connection is lost, but the job goes on. Follow it with `ray job logs {job}`."
            ) from None
        if info.status == "SUCCEEDED":
            return 0
        if not info.driver_exit_code:  # it never started, or was stopped
            print(info.message, file=sys.stderr)
        status: int = info.driver_exit_code or 1
        return status if status > 0 else 128 - status

    def output_of(self, command: Sequence[str]) -> str:
        """Run a short job that the user need not see. Its output is empty if it is out of reach."""
        try:
            job = self.submit(command, None, {})
            self._await_end(job)
            output: str = self.client.get_job_logs(job)
            self.client.delete_job(job)
        except BROKEN_CONNECTION:
            return ""
        return output

    def _await_end(self, job: str) -> Any:
        while not (info := self.client.get_job_info(job)).status.is_terminal():
            time.sleep(1)
        return info
