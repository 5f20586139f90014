"""Work on a video and on one ten times as long, through the command and through Python.

    python -m benchmarks.features DATA

It uses the mouse's unlabelled video, and the model that `make bench` keeps of it.
"""

import sys
import time
from contextlib import chdir
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

import wasp_pose
from benchmarks.footage import FOOTAGE, first_frames, our_model
from benchmarks.waits import SIZES, timed
from wasp_pose.core.console import print_table

FRAMES = 230  # at size 1
ONE_STEP = "train.epochs=1", "train.samples_per_epoch=8"  # so that `distill` is timed without it


def jobs(model: Path, labels: Path, size: int, port: int, out: str) -> dict[str, Any]:
    """Each job's command, its arguments and its options."""
    video, url = f"{size}.mkv", f"http://127.0.0.1:{port}/{size}.mkv"
    rows: dict[str, Any] = {
        f"predict to {suffix}": ("predict", [model, video], {"out": f"{out}{suffix}"})
        for suffix in (".json", ".csv", ".h5", ".slp")
    }
    student = {"data": labels, "out": f"{out}-student", "settings": ONE_STEP}
    return rows | {
        "predict, drawn": ("predict", [model, video], {"out": f"{out}.json", "draw": out}),
        "predict on a stream": ("predict", [model, url], {"out": f"{out}-stream.json"}),
        "check of the .slp": ("check", [f"{out}.slp"], {}),
        "suggest": ("suggest", [video], {"out": f"{out}-a"}),
        "suggest with a model": ("suggest", [video], {"out": f"{out}-b", "model": model}),
        "distill": ("distill", [model, video], student),
    }


def as_command(name: str, arguments: list, options: dict[str, Any]) -> str:
    flags = [f"--{key}={value}" for key, value in options.items() if key != "settings"]
    return timed("wasp-pose", name, *arguments, *flags, *options.get("settings", ()))


def in_python(name: str, arguments: list, options: dict[str, Any]) -> str:
    function, started = getattr(wasp_pose, name), time.monotonic()
    function(*arguments, **options)
    return f"{time.monotonic() - started:.1f} s"


def measure(data: Path) -> list[list[str]]:
    """Commands run first, as a process's peak memory would include what Python has loaded."""
    model, rows = our_model(data, "mouse"), dict[str, list[str]]()
    for size in SIZES:
        first_frames(data / FOOTAGE["mouse"].source, Path(f"{size}.mkv"), size * FRAMES)
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        work = partial(jobs, model, data / FOOTAGE["mouse"].labels, port=server.server_port)
        for interface in (as_command, in_python):
            for size in SIZES:
                for name, job in work(size, out=f"{interface.__name__}-{size}").items():
                    rows.setdefault(name, [name]).append(interface(*job))
    return [*rows.values()]


if __name__ == "__main__":
    data = Path(sys.argv[1]).resolve()
    with TemporaryDirectory() as scratch, chdir(scratch):
        print_table(("", "command, N", "10 N", "Python, N", "10 N"), measure(data))
