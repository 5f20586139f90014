"""From a file to poses, beside Ultralytics, SLEAP-nn and DeepLabCut.

Models and the peers' exports are kept in `build/models`, so that only the first run makes them.
"""

import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice, product
from pathlib import Path
from typing import NamedTuple

import av

from benchmarks.own_labels import time_to_accuracy_own
from benchmarks.sides import (
    BUILD,
    MODELS,
    Row,
    ask,
    deeplabcut,
    in_turn,
    ours,
    run,
    sleap,
    wasp,
    yolo,
)
from wasp_pose.media.images import images_in


class Footage(NamedTuple):
    labels: str
    source: str
    frames: int  # that we are timed on
    subjects: int | None
    yolo_size: tuple[int, int]  # its default of 640, in the pictures' shape


FOOTAGE = {
    "bees": Footage("bees", "bees/test", 149, None, (384, 640)),
    "flies": Footage("flies/clip.slp", "flies/clip.mp4", 300, 2, (640, 640)),
    "mouse": Footage("openfield", "openfield/videos/m3v1mp4.mp4", 300, 1, (480, 640)),
    "people": Footage("coco", "video/one-by-one-person-detection.mp4", 0, None, (384, 640)),
}
PEOPLE_NETWORKS = {"omnipose-single-pass-w32": 6, "unipose-single-pass-mobilenet": 100}  # frames
YOLO_FRAMES, SLOW_PEER_FRAMES = 60, 4  # a peer does the same work in every frame

Timed = Callable[[], dict[str, float]]  # seconds for a frame, by each clock


class FootageBench:
    def __init__(self, data: Path, work: Path, clock: str) -> None:
        self.data, self.work, self.clock = data, work, clock
        MODELS.mkdir(parents=True, exist_ok=True)

    def video(self) -> Row:
        """The worse of two ratios counts, each against the faster of YOLO's exports."""
        speeds = {
            name: self._speeds(name, fp32=self._yolo(name, False), int8=self._yolo(name, True))
            for name in ("bees", "flies")
        }
        rows = (
            Row("video", each["ours"], max(each["fp32"], each["int8"]), "frames/s", speeds)
            for each in speeds.values()
        )
        return min(rows, key=lambda row: row.ratio)

    def video_people(self) -> Row:
        """Random weights on both sides, and the same input size. The recipe's network counts."""
        sides = {}
        for name in PEOPLE_NETWORKS:
            model = MODELS / name
            if not model.exists():
                ours("random_single_pass", name=name, out=model)
            sides[name] = self._ours("people", model, frames=PEOPLE_NETWORKS[name])
        for letter, int8 in product("ns", (False, True)):
            sides[f"yolo26{letter}, int8 {int8}"] = self._yolo("people", int8, letter)
        speeds = self._in_turn(sides)
        recipe = speeds[next(iter(PEOPLE_NETWORKS))]
        return Row("video_people", recipe, speeds["yolo26s, int8 False"], "frames/s", speeds)

    def video_sleap(self) -> Row:
        if not ((model := MODELS / "sleap-flies") / "best.ckpt").exists():
            sleap("model", labels=self.data / FOOTAGE["flies"].labels, folder=model)
        peer = partial(sleap, "video", model=model, source=self._first_frames("flies"))
        return Row("video_sleap", **self._speeds("flies", peer=peer), unit="frames/s")

    def video_deeplabcut(self) -> Row:
        files = {"project": self.data / "openfield", "source": self._first_frames("mouse")}
        peer = partial(deeplabcut, "video", **files, work=self.work)
        return Row("video_deeplabcut", **self._speeds("mouse", peer=peer), unit="frames/s")

    def time_to_accuracy_own(self) -> Row:
        return time_to_accuracy_own(self.data, self.work, self.clock)

    def first_pose(self) -> Row:
        """Ours is a trained model's folder, with its export in the cache."""
        photograph = images_in(self.data / FOOTAGE["bees"].source)[0]
        own = partial(run, [sys.executable, "-m", "wasp_pose", "predict"], [])
        own = partial(own, our_model(self.data, "bees"), photograph)
        packages, weights = BUILD / "ultralytics", self._yolo_export("bees", False).parent
        options = f"model={weights}/yolo26n-pose.pt", f"source={photograph}", "save=False"
        peer = partial(
            run, [sys.executable, packages / "bin/yolo", "predict"], [packages], *options
        )
        times = in_turn(ours=partial(self._seconds, own), peer=partial(self._seconds, peer))
        return Row("first_pose", **times, unit="s")

    def _seconds(self, process: Callable[[], object]) -> float:
        def now() -> float:
            used = resource.getrusage(resource.RUSAGE_CHILDREN)
            return used.ru_utime + used.ru_stime if self.clock == "cpu" else time.perf_counter()

        started = now()
        process()
        return now() - started

    def _speeds(self, name: str, **peers: Timed) -> dict[str, float]:
        own = self._ours(name, our_model(self.data, name), FOOTAGE[name].frames)
        return self._in_turn({"ours": own, **peers})

    def _in_turn(self, sides: dict[str, Timed]) -> dict[str, float]:
        return in_turn(**{key: lambda s=side: 1 / s()[self.clock] for key, side in sides.items()})

    def _ours(self, name: str, model: Path, frames: int) -> Timed:
        options = {"source": self._source(name), "subjects": FOOTAGE[name].subjects}
        return partial(
            ask, "benchmarks.our_video", [], "video", model=model, frames=frames, **options
        )

    def _source(self, name: str) -> Path:
        """A folder's pictures are repeated, or its first second would be all that is timed."""
        source, repeated = self.data / FOOTAGE[name].source, self.work / f"{name}-repeated"
        if source.is_dir() and not repeated.exists():
            repeated.mkdir()
            for number, file in zip(
                range(FOOTAGE[name].frames + 1), cycle(images_in(source)), strict=False
            ):
                (repeated / f"{number:03}{file.suffix}").symlink_to(file)
        return repeated if source.is_dir() else source

    def _yolo(self, name: str, int8: bool, letter: str = "n") -> Timed:
        model, footage = self._yolo_export(name, int8, letter), FOOTAGE[name]
        options = {"source": self._source(name), "size": footage.yolo_size}
        return partial(yolo, "video", model=model, **options, frames=YOLO_FRAMES)

    def _yolo_export(self, name: str, int8: bool, letter: str = "n") -> Path:
        folder = MODELS / f"yolo26{letter}-{name}-{'int8' if int8 else 'fp32'}"
        if not any(folder.glob("*_openvino_model/metadata.yaml")):
            folder.mkdir(exist_ok=True)
            labels = self.data / "yolo" if int8 else None
            yolo(
                "export", letter=letter, folder=folder, size=FOOTAGE[name].yolo_size, labels=labels
            )
        return next(folder.glob("*_openvino_model"))

    def _first_frames(self, name: str) -> Path:
        source = self.data / FOOTAGE[name].source
        return first_frames(source, self.work / f"{name}.mp4", SLOW_PEER_FRAMES)


def our_model(data: Path, name: str) -> Path:
    """As `init` would choose it."""
    if not (model := MODELS / name).exists():
        MODELS.mkdir(parents=True, exist_ok=True)
        wasp("train", data / FOOTAGE[name].labels, "--out", model, cwd=MODELS)
    ask("benchmarks.our_video", [], "export", model=model)  # this process needs no PyTorch
    return model


def first_frames(source: Path, copy: Path, count: int) -> Path:
    """A short copy of a video, for work that takes a whole file."""
    with av.open(source) as video, av.open(copy, "w") as out:
        stream = out.add_stream_from_template(video.streams.video[0])
        for packet in islice(video.demux(video=0), count):
            packet.stream = stream
            out.mux(packet)
    return copy
