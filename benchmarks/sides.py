"""Running a task on either side, each in a fresh process, and the row that they make."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

REPOSITORY = Path(__file__).parents[1]
BUILD = REPOSITORY / "build"
MODELS = BUILD / "models"
OFFLINE = {  # the peers would otherwise report their use, or install packages
    "YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(BUILD),
    "WANDB_MODE": "disabled", "HF_HUB_OFFLINE": "1", "NO_ALBUMENTATIONS_UPDATE": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
}  # fmt: skip
ROUNDS = 3


@dataclass(frozen=True)
class Row:
    name: str
    ours: float
    peer: float
    unit: str
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def ratio(self) -> float:
        """Above 1 is in our favour."""
        return self.peer / self.ours if self.unit == "s" else self.ours / self.peer


def run(command: list, packages: list[Path], *arguments: object) -> str:
    """The output of a command that has these folders ahead of our own packages."""
    words = [str(word) for word in (*command, *arguments)]
    path = [*packages, REPOSITORY, REPOSITORY / "src"]
    environment = os.environ | OFFLINE | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    done = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{' '.join(words)} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
    return done.stdout


def ask(
    module: str, packages: list[Path], task: str, cores: int | None = None, **arguments: Any
) -> Any:
    command = [sys.executable, "-m", module]
    if cores:
        allowed = sorted(os.sched_getaffinity(0))[:cores]
        command = ["taskset", "--cpu-list", ",".join(map(str, allowed)), *command]
    output = run(command, packages, task, json.dumps(arguments, default=str))
    return json.loads(output.splitlines()[-1])


peer = partial(ask, "benchmarks.peer", [BUILD / "mmpose"])
yolo = partial(ask, "benchmarks.peer_ultralytics", [BUILD / "ultralytics"])
sleap = partial(ask, "benchmarks.peer_sleap", [BUILD / "sleap"])
deeplabcut = partial(ask, "benchmarks.peer_deeplabcut", [BUILD / "deeplabcut"])
ours = partial(ask, "benchmarks.ours", [])


def in_turn(**sides: Callable[[], Any]) -> dict[str, Any]:
    """Each side's median over a few rounds, since a shared machine's speed drifts."""
    rounds = [[side() for side in sides.values()] for _ in range(ROUNDS)]
    medians = (np.median(each, axis=0).tolist() for each in zip(*rounds, strict=True))
    return dict(zip(sides, medians, strict=True))


def both(task: str, **arguments: Any) -> dict[str, Any]:
    return in_turn(ours=partial(ours, task, **arguments), peer=partial(peer, task, **arguments))


def private_environment() -> dict[str, str]:
    """Benchmarks run on this machine alone, whatever cluster or registry the user has set."""
    shared = "MLFLOW_", "RAY_", "WASP_POSE_"
    own = {name: value for name, value in os.environ.items() if not name.startswith(shared)}
    return own | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{own['PATH']}"}


def wasp(*arguments: object, cwd: Path) -> str:
    command, private = ["wasp-pose", *map(str, arguments)], private_environment()
    done = subprocess.run(
        command, cwd=cwd, env=private, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise SystemExit(f"wasp-pose {arguments[0]} failed:\n{done.stderr[-4000:]}")
    return done.stdout
