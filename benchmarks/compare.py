"""wasp-pose beside its peers, in turn, on the same work: `make bench`.

    python -m benchmarks.compare DATA [NAME...]

DATA holds `bees`, `flies`, `openfield`, `video` and `yolo`, and for the rows beside MMPose `lsp`,
`lspet`, `coco` and `mpii`. With names, only those rows are measured.
"""

import argparse
import os
from collections.abc import Callable
from dataclasses import asdict
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import numpy as np
import torch

from benchmarks.footage import FootageBench
from benchmarks.ours import settings_for
from benchmarks.sides import REPOSITORY, Row, both, in_turn, ours, peer, wasp
from benchmarks.time_to_accuracy import test_pck, time_to_accuracy
from wasp_pose.core.console import print_table, tell
from wasp_pose.core.files import read_json, write_json
from wasp_pose.core.settings.reading import write_yaml
from wasp_pose.evaluation.crops import crops_of
from wasp_pose.formats.read import read_dataset
from wasp_pose.networks.hardware import compute_dtype
from wasp_pose.registry.client import MlflowClient
from wasp_pose.tasks.build import measure

TARGETS = {
    "video": 2,
    "video_people": None,
    "video_sleap": 5,
    "video_deeplabcut": 50,
    "time_to_accuracy_own": 5,
    "first_pose": 5,
    "time_to_accuracy": 5,
    "train": 3,
    "loader": 6,
    "predict": 5,
    "predict_exported": 5,
    "decode": 5,
}
BATCH, PEOPLE = 16, 8


def side_by_side(our_speed: Callable[..., Any], peer_speed: Callable[..., Any]) -> dict[str, Any]:
    """With the matrix-product rates of the same minutes, in fp32 and in our default precision."""
    return in_turn(peer=peer_speed, ours=our_speed, rates=partial(ours, "matrix_rates"))


def other_precisions(our_speed: Callable[..., Any], peer_speed: Callable[..., Any]) -> dict:
    if compute_dtype(torch.device("cpu")) == torch.float32:
        tell("Both sides run in fp32 alone: this CPU has no bf16, and emulates it slowly.")
        return {}
    return {"peer_mixed": peer_speed(mixed=True), "ours_fp32": our_speed(precision="fp32")}


class Bench:
    def __init__(self, data: Path, work: Path) -> None:
        self.data, self.work, self.coco = data, work, read_dataset(data / "coco")
        self.gflop = 2 * measure(settings_for("coco").model)["gmacs"]

    def shares(self, passes: int, rates: list[float], **speeds: float) -> dict[str, object]:
        """Each speed, and its share of the matrix-product rate in the precision that it uses."""
        details: dict[str, object] = {"matrix_gflops": [round(rate) for rate in rates]}
        for name, speed in speeds.items():
            rate = rates[0] if name in ("peer", "ours_fp32") else rates[1]
            details[name] = f"{speed:.1f} ({100 * speed * passes * self.gflop / rate:.0f}%)"
        return details

    def time_to_accuracy(self) -> Row:
        return time_to_accuracy(self.data, self.work)

    def train(self) -> Row:
        def our_speed(precision: str = "auto") -> float:
            settings = settings_for("coco", batch_size=BATCH, epochs=2, precision=precision)
            write_yaml(params := self.work / "train.yaml", settings.model_dump(mode="json"))
            out = Path(mkdtemp(dir=self.work))
            wasp("train", self.data / "coco", "--params", params, "--out", out, cwd=self.work)
            client = MlflowClient(f"sqlite:///{self.work}/mlflow.db")
            run = client.get_run(read_json(out / "run.json")["mlflow_run"])
            return run.data.metrics["images_per_second"]  # of the last epoch

        peer_speed = partial(
            peer, "train", coco=self.data / "coco", batch=BATCH, steps=7, work=self.work
        )
        speeds = side_by_side(our_speed, peer_speed) | other_precisions(our_speed, peer_speed)
        return Row("train", speeds["ours"], speeds["peer"], "images/s", self.shares(3, **speeds))

    def loader(self) -> Row:
        speeds = {
            kind: both("loader", cores=1, kind=kind, root=self.data / kind)
            for kind in ("coco", "mpii")
        }
        worse = min(speeds.values(), key=lambda pair: pair["ours"] / pair["peer"])
        return Row("loader", **worse, unit="samples/s/core", details=speeds)

    @cached_property
    def hrnet(self) -> dict[str, Path]:
        """One set of weights on both sides, shown to give the same heatmaps."""
        files = {"checkpoint": "hrnet.pth", "crops": "crops.npy", "heatmaps": "heatmaps.npy"}
        paths = {key: self.work / name for key, name in files.items()}
        shots = crops_of(self.coco, self.coco.rows("val")[:32], (256, 192))
        np.save(paths["crops"], np.stack([shot.pixels for shot in shots]))
        peer("weights", **paths)
        self.differences = ours("convert", **paths, out=self.work / "hrnet")
        if self.differences["fp32"] > 1e-4:
            raise SystemExit(f"The same weights give other heatmaps: {self.differences}")
        return paths

    @cached_property
    def photograph(self) -> dict[str, object]:
        rows = self.coco.rows("val")
        image = np.bincount(self.coco.instances.images[rows]).argmax()
        boxes = self.coco.instances.boxes[rows[self.coco.instances.images[rows] == image]]
        path = self.coco.root / self.coco.images.files[image]
        return {"image": path, "boxes": np.resize(boxes, (PEOPLE, 4)).tolist()}

    def peer_speeds(self, mixed: bool = False) -> list[float]:
        return peer("predict", checkpoint=self.hrnet["checkpoint"], **self.photograph, mixed=mixed)

    def our_speeds(self, model: str = "hrnet", precision: str = "auto") -> list[float]:
        return ours("predict", model=self.work / model, **self.photograph, precision=precision)

    def prediction_row(self, name: str, rates: list[float], **speeds: list[float]) -> Row:
        """Speeds come in pairs, for 1 and 8 people, and the worse ratio counts."""
        worse = np.argmin(np.divide(speeds["ours"], speeds["peer"]))
        details = {}
        for at, people in enumerate((1, PEOPLE)):
            own = {side: pair[at] for side, pair in speeds.items()}
            details[f"{people} a frame"] = self.shares(1, rates, **own)
        return Row(name, speeds["ours"][worse], speeds["peer"][worse], "people/s", details)

    def predict(self) -> Row:
        sides = self.our_speeds, self.peer_speeds
        row = self.prediction_row("predict", **side_by_side(*sides), **other_precisions(*sides))
        row.details["heatmap_difference"] = self.differences
        return row

    def predict_exported(self) -> Row:
        """int8 counts if it loses under 1 PCK on the LSP model of `time_to_accuracy`."""
        if not (models := sorted(self.work.glob("ours-*"))):
            recipe = "--params", REPOSITORY / "benchmarks/lsp-resnet18.yaml", "train.epochs=3"
            wasp(
                "train",
                self.data / "lsp",
                self.data / "lspet",
                *recipe,
                "--out",
                "ours-3",
                cwd=self.work,
            )
        model = models[-1] if models else "ours-3"
        wasp("export", model, "--out", "lsp-int8", "--int8", self.data / "lsp", cwd=self.work)
        before, after = (
            test_pck(self.data, "--model", m, cwd=self.work) for m in (model, "lsp-int8")
        )
        options = ("--int8", self.data / "coco") if before - after < 1 else ("--format", "openvino")
        assert self.hrnet
        wasp("export", "hrnet", "--out", "fastest", *options, cwd=self.work)
        speeds = side_by_side(partial(self.our_speeds, "fastest"), self.peer_speeds)
        row = self.prediction_row("predict_exported", **speeds)
        row.details.update(export=options[0], lsp_pck=before, lsp_pck_int8=after)
        return row

    def decode(self) -> Row:
        return Row("decode", **both("decode", heatmaps=self.hrnet["heatmaps"]), unit="people/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", default=list(TARGETS))
    parser.add_argument(
        "--one-core",
        action="store_true",
        help="For a busy machine: use one core, and count CPU time in the rows on footage.",
    )
    options, rows = parser.parse_intermixed_args(), []
    if options.one_core:
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    with TemporaryDirectory() as work:
        folders = options.data.resolve(), Path(work)
        footage = FootageBench(*folders, "cpu" if options.one_core else "wall")
        mmpose = cache(partial(Bench, *folders))
        for name in options.names:
            rows.append(row := getattr(footage if hasattr(footage, name) else mmpose(), name)())
            tell(f"{name}: {row.ratio:.2f}× {row.details}")
            write_json(
                REPOSITORY / "build/bench.json", [asdict(r) | {"ratio": r.ratio} for r in rows]
            )
    print_table(
        ("name", "ours", "peer", "unit", "ratio", "target"),
        ((r.name, float(r.ours), float(r.peer), r.unit, r.ratio, TARGETS[r.name]) for r in rows),
    )


if __name__ == "__main__":
    main()
