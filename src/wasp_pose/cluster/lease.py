"""A command that runs only while another process keeps writing to a file that both can see.

python -m wasp_pose.cluster.lease FILE SECONDS COMMAND...

This ends the Ray job of a Kubeflow step that has gone. Signals cannot, since Kubeflow passes none
on to a step's code, and a pod that is evicted or killed has no time to act on one.
"""

import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from wasp_pose.core.console import tell


def run_while_renewed(command: Sequence[str], lease: Path, seconds: float) -> int:
    """Returns the exit status. It compares the file's contents, since machines' clocks differ."""
    seen, renewed_at = b"", time.monotonic()
    with subprocess.Popen(command) as process:
        while time.monotonic() - renewed_at < seconds:
            with suppress(subprocess.TimeoutExpired):
                status = process.wait(seconds / 10)
                return status if status >= 0 else 128 - status
            with suppress(OSError):
                if (contents := lease.read_bytes()) != seen:
                    seen, renewed_at = contents, time.monotonic()
        tell(f"The step that started this job has been silent for {seconds:g} s, so the job ends.")
        process.kill()  # Ray then frees its workers, and the next run resumes from the checkpoint
    lease.unlink(missing_ok=True)
    return 1


if __name__ == "__main__":
    sys.exit(run_while_renewed(sys.argv[3:], Path(sys.argv[1]), float(sys.argv[2])))
