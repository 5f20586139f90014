"""Sending a command to a cluster through Ray's Jobs API."""

import asyncio
import os
import shlex
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from aiohttp import ClientError

from wasp_pose.cluster.start import ALWAYS, WORKERS
from wasp_pose.core.errors import UserError
from wasp_pose.core.versions import PACKAGE
from wasp_pose.data.sources import public_name

BROKEN_CONNECTION = (OSError, RuntimeError, ClientError)


class Jobs:
    def __init__(self, address: str) -> None:
        if (
            os.environ.get("RAY_AUTH_TOKEN")
            or os.environ.get("RAY_AUTH_TOKEN_PATH")
            or (Path.home() / ".ray" / "auth_token").is_file()
        ):
            os.environ.setdefault("RAY_AUTH_MODE", "token")
        for overriding in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):  # Ray prefers them to ours
            os.environ.pop(overriding, None)
        from ray.exceptions import AuthenticationError
        from ray.job_submission import JobSubmissionClient

        self.address = address if "://" in address else f"http://{address}"
        try:
            self.client = JobSubmissionClient(self.address)
        except AuthenticationError:
            raise UserError(
                f"{public_name(self.address)} wants its token. Put it in RAY_AUTH_TOKEN."
            ) from None
        except (OSError, RuntimeError, ValueError):
            raise UserError(
                f"No Ray cluster answers at {public_name(self.address)}. "
                "--address takes its dashboard, such as http://127.0.0.1:8265."
            ) from None

    def submit(self, command: Sequence[str], files: Path, variables: dict[str, str]) -> str:
        """This package and the folder `files` travel. Nothing else does, nor our environment."""
        runtime_env = {
            "working_dir": str(files),
            "py_modules": [str(PACKAGE)],
            "excludes": ["__pycache__"],
            "env_vars": ALWAYS | WORKERS | variables,
        }
        return str(self.client.submit_job(entrypoint=shlex.join(command), runtime_env=runtime_env))

    def follow(self, job: str) -> int:
        """Print the job's output as it comes, and return its exit status."""

        async def tail() -> None:
            async for text in self.client.tail_job_logs(job):
                print(text, end="", flush=True)

        with suppress(*BROKEN_CONNECTION):  # a long stream can drop while the job goes on
            asyncio.run(tail())
        try:
            while not (info := self.client.get_job_info(job)).status.is_terminal():
                time.sleep(1)
        except BROKEN_CONNECTION:
            raise UserError(f"The connection is lost, but {job} goes on: `ray job logs`.") from None
        if info.status == "SUCCEEDED":
            return 0
        if not info.driver_exit_code:  # it never started, or was stopped
            print(info.message, file=sys.stderr)
        status: int = info.driver_exit_code or 1
        return status if status > 0 else 128 - status
