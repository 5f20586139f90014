"""Seconds and peak memory of what else a user waits for, small and at ten times the size.

    python -m benchmarks.waits DATA

DATA holds `coco`, whose photographs and labels are repeated to make the larger sizes.
"""

import base64
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, suppress
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import requests
from cdflib.cdfwrite import CDF

from benchmarks.sides import private_environment
from benchmarks.timing import per_second
from wasp_pose.core.console import print_table
from wasp_pose.core.files import read_json, write_json
from wasp_pose.core.settings.reading import write_yaml
from wasp_pose.formats.human36m import SPLITS
from wasp_pose.media.images import read_image
from wasp_pose.media.video import video_writer

SIZES = 1, 10
PHOTOGRAPHS, FRAMES, COCO_PEOPLE, HUMAN36M_FRAMES = 150, 100, 15_000, 30_000  # at size 1
READ = "import sys; from wasp_pose.formats.read import read_dataset; read_dataset(sys.argv[1])"
LOAD = """
import sys, torch
from pathlib import Path
from wasp_pose.core.settings.run import RunSettings
from wasp_pose.data.shards import Prepared
from wasp_pose.training.batches import Batches
from wasp_pose.training.job import plan_job
data, settings = [Prepared(Path(sys.argv[1]))], RunSettings(init="random")
batches = Batches(settings, plan_job(settings, data).card, data)
for _ in batches.load(range(batches.steps_per_epoch), torch.device("cpu"), 2): pass
"""


def timed(*command: object) -> str:
    started = time.monotonic()
    process = subprocess.Popen(
        [*map(str, command)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=private_environment(),
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return f"{time.monotonic() - started:.1f} s, {usage.ru_maxrss / 2**20:.2f} GB"


def repeated_labels(coco: Path, split: str, images: int = 10**9, people: int = 10**9) -> dict:
    """One of COCO's splits, over and over, under new ids."""
    labels = read_json(coco / f"annotations/person_keypoints_{split}2017.json")
    own = {
        i["id"]: [a for a in labels["annotations"] if a["image_id"] == i["id"]]
        for i in labels["images"]
    }
    listed, annotations = [], []
    for number, image in enumerate(islice(cycle(labels["images"]), images)):
        if len(annotations) >= people:
            break
        listed.append(
            image | {"id": number, "source": image["file_name"], "file_name": f"{number}.jpg"}
        )
        annotations += [each | {"image_id": number} for each in own[image["id"]]]
    return labels | {"images": listed, "annotations": annotations}


def write_inputs(coco: Path, size: int) -> None:
    for split in ("train", "val"):
        labels = repeated_labels(coco, split, images=size * PHOTOGRAPHS // 2)
        write_json((folder := Path(f"photos-{size}", split)) / "labels.json", labels, indent=None)
        for image in labels["images"]:
            (folder / image["file_name"]).symlink_to(coco / f"{split}2017" / image["source"])
    picture = np.resize(read_image(folder / "0.jpg"), (432, 768, 3))
    with video_writer(Path(f"video-{size}.mp4")) as write:
        for frame in range(size * FRAMES):
            write(np.roll(picture, frame, axis=1), frame / 30)

    many = repeated_labels(coco, "val", people=size * COCO_PEOPLE)
    write_json(Path(f"coco-{size}/annotations/person_keypoints_train2017.json"), many, indent=None)
    write_human36m(Path(f"human36m-{size}"), size * HUMAN36M_FRAMES // 500)


def write_human36m(root: Path, takes: int) -> None:
    """One take under many names. The reader keeps 500 of its 2,500 frames, which are tiny."""
    joints = np.random.default_rng(0).uniform(1000, 2000, (2500, 32, 3))
    with video_writer(video := root / "take.mp4") as write:
        for frame in range(len(joints)):
            write(np.zeros((16, 16, 3), np.uint8), frame / 50)
    files = {"Videos": video}
    for folder, values in (("D2_Positions", joints[..., :2]), ("D3_Positions_mono", joints)):
        files[f"MyPoseFeatures/{folder}"] = path = root / f"{folder}.cdf"
        pose = {"Variable": "Pose", "Data_Type": 45, "Num_Elements": 1, "Rec_Vary": True}
        with CDF(path) as file:
            file.write_var(pose | {"Dim_Sizes": [len(values), values[0].size]}, var_data=values)
    for take, subject in zip(range(takes), cycle(SPLITS), strict=False):
        for folder, path in files.items():
            (root / subject / folder).mkdir(parents=True, exist_ok=True)
            os.link(path, root / subject / folder / f"Walking {take}.54138969{path.suffix}")


def served(photograph: Path) -> list[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = "mlflow", "models", "serve", "-m", "models:/a@champion", "--env-manager", "local"
    own = {"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db", "MLFLOW_DISABLE_TELEMETRY": "true"}
    server = subprocess.Popen(
        [*command, "--port", str(port)], env=private_environment() | own, start_new_session=True,
        stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
    )  # fmt: skip
    row = {"image": base64.b64encode(photograph.read_bytes()).decode()}

    def ask(images: int) -> None:
        body = {"dataframe_records": [row] * images}
        requests.post(f"http://127.0.0.1:{port}/invocations", json=body).raise_for_status()

    try:
        while server.poll() is None:
            with suppress(requests.ConnectionError):
                return [f"{1000 / per_second(lambda n=n: ask(n), seconds=1):.0f} ms" for n in SIZES]
            time.sleep(0.5)
        raise SystemExit("The server did not start.")
    finally:
        os.killpg(server.pid, signal.SIGTERM)


def measure(coco: Path) -> list[list[str]]:
    """In the current folder, with a project whose one run is the default model for one step."""
    with ProcessPoolExecutor(1) as apart:  # or our own memory would count towards each command's
        list(apart.map(write_inputs, [coco] * len(SIZES), SIZES))
    timed("wasp-pose", "init", ".")
    run = {"data": ["a"], "init": "random", "registry": {"name": "a"}}
    run["train"] = {"epochs": 1, "batch_size": 8}
    synthetic = {"a": {"train": 8, "val": 2, "test": 2}}
    params = {"synthetic": synthetic, "data": {"a": "outputs/synthetic/a"}, "runs": {"a": run}}
    write_yaml(Path("params.yaml"), params | {"prepare": {"resolution": 96}})
    timed("dvc", "repro", "tune@a")
    rows = [["a training stage of one step", timed("wasp-pose", "stage", "train@a"), ""]]
    timed("dvc", "repro")
    rows.append(["dvc repro with nothing to do", timed("dvc", "repro"), ""])
    rows.append(["a served request", *served(Path("photos-1/val/0.jpg"))])
    timed("wasp-pose", "train", "photos-1", "--out", "model", "init=random", "train.epochs=1")

    for command in (
        "wasp-pose --help",
        "wasp-pose check photos-{}",
        "wasp-pose prepare photos-{0} --out prepared-{0}",
        "wasp-pose evaluate photos-{0} --model model --out scored-{0}.json",
        "wasp-pose evaluate photos-{0} --predictions scored-{0}.json --report report.html",
        "wasp-pose predict model photos-{}/val --out poses.json",
        "wasp-pose predict model video-{}.mp4 --out poses.json --draw drawn",
    ):
        rows.append(
            [
                command.replace("{0}", "N").format("N"),
                *(timed(*command.format(n).split()) for n in SIZES),
            ]
        )
    for name, program, data in (
        ("the loader, one epoch", LOAD, "prepared"),
        ("reading COCO's labels", READ, "coco"),
        ("reading Human3.6M's labels", READ, "human36m"),
    ):
        rows.append([name, *(timed(sys.executable, "-c", program, f"{data}-{n}") for n in SIZES)])
    return rows


if __name__ == "__main__":
    coco = Path(sys.argv[1], "coco").resolve()
    with TemporaryDirectory() as scratch, chdir(scratch):
        print_table(("", "N = 1", "N = 10"), measure(coco))
