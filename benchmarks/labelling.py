"""The figures of docs/labelling.md.

python -m benchmarks.labelling swaps DATA WORK    where `check --model` lists swapped labels
python -m benchmarks.labelling frames DATA WORK   the frames of `suggest` against random ones

DATA holds `lsp/`, and SLEAP's test clip as `flies/clip.mp4` and `flies/clip.slp`.
"""

import os
import sys
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import av
import numpy as np
from PIL import Image

import wasp_pose
from wasp_pose.core.files import write_json
from wasp_pose.data.annotations import Annotations
from wasp_pose.evaluation.whole_pictures import pictures_of
from wasp_pose.formats.read import read_dataset
from wasp_pose.runtime.card import CARD

TRAIN = {"optimiser": "muon", "lr": 0.002, "freeze": "layer1", "peak_weight": 10}
PEOPLE = {
    "resnet18": {
        "model": {"name": "unipose-resnet18", "input_size": [160, 128], "heatmap_stride": 4},
        "augment": {"scale": 0.2, "rotation": 20, "light": 0.25, "colour": 0.1},
        "train": TRAIN | {"batch_size": 16, "epochs": 20, "validate_every": 20},
    },
    "dinov2": {
        "model": {"name": "unipose-dinov2-small", "input_size": [208, 160], "heatmap_stride": 8},
        "augment": {"scale": 0.15, "rotation": 12},
        "train": TRAIN
        | {"batch_size": 4, "epochs": 5, "validate_every": 5, "freeze": 9, "lr": 0.003},
    },
}
FLIES = {
    "model": {
        "name": "unipose-single-pass-resnet18", "subject_size": 96, "input_size": [128, 128],
        "flip_test": False, "second_look": False,
    },
    "augment": {"scale": 0.15, "rotation": 180, "rotation_chance": 1, "bend": 0.06},
    "train": TRAIN | {"batch_size": 8, "epochs": 1, "samples_per_epoch": 1000},
}  # fmt: skip
POOL, SCORED = 1200, range(1200, 1500, 10)  # of the flies' frames


def export(data: Annotations, folder: Path, **splits: np.ndarray | range) -> Path:
    """These rows of the pictures, as a labelling tool's COCO export."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    rows = np.concatenate([*splits.values()])
    missing = np.unique([row for row in rows if not (folder / f"images/{row}.png").exists()])
    for row, picture in zip(missing, pictures_of(data, missing.astype(int)), strict=True):
        Image.fromarray(picture).save(folder / f"images/{row}.png", compress_level=1)
    category = {"id": 1, "name": data.subject, "keypoints": data.skeleton.joints}
    for split, own in splits.items():
        found = data.instances[np.isin(data.instances.images, own)]
        triplets = np.dstack([found.keypoints, found.visibility]).reshape(len(found), -1).tolist()
        sizes = {int(row): data.images.sizes[row].tolist() for row in own}
        contents = {
            "categories": [category | {"skeleton": data.skeleton.links}],
            "images": [
                {"id": row, "file_name": f"{row}.png", "height": height, "width": width}
                for row, (height, width) in sizes.items()
            ],
            "annotations": [
                {"image_id": row, "category_id": 1, "keypoints": keypoints}
                for row, keypoints in zip(found.images.tolist(), triplets, strict=True)
            ],
        }
        write_json(folder / f"{split}.json", contents, indent=None)
    return folder


def swaps(root: Path) -> None:
    """Two sets of 400 labels have 20 swapped each. The models train on the first."""
    lsp = read_dataset(root / "lsp")
    for number, name in enumerate(("these labels", "400 other labels")):
        rows = np.arange(400) + 400 * number
        swapped = np.random.default_rng(number).choice(rows, 20, replace=False)
        is_swapped = np.isin(lsp.instances.images, swapped)
        columns = {key: getattr(lsp.instances, key).copy() for key in ("keypoints", "visibility")}
        for column in columns.values():
            column[is_swapped] = column[is_swapped][:, lsp.skeleton.mirror_order]
        data = lsp.with_instances(replace(lsp.instances, **columns))
        held_out = {"val": range(800, 850), "test": range(850, 860)}
        labels = export(data, Path(f"lsp-{number}"), train=rows, **held_out)
        for model, settings in PEOPLE.items():
            if not Path(model, CARD).exists():
                wasp_pose.train(labels, model, settings=settings)
            listed = wasp_pose.check(labels / "train.json", model=model, count=40)["suspects"]
            hits = np.isin([int(Path(each["file"]).stem) for each in listed], swapped).sum()
            print(f"{model}, trained on {name}: {hits} of 20 are among the first 40")


def frames(root: Path) -> None:
    """The labels of the clip stand in for a person. Both arms start from the same 20 frames."""
    flies, pool = read_dataset(root / "flies/clip.slp"), Path("pool.mp4")
    with av.open(root / "flies/clip.mp4") as clip, av.open(pool, "w") as cut:
        stream = clip.streams.video[0]
        copy, end = cut.add_stream_from_template(stream), POOL / stream.average_rate
        for packet in takewhile(lambda p: p.pts * stream.time_base < end, clip.demux(stream)):
            packet.stream = copy
            cut.mux(packet)
    for seed in range(3):
        drawn = np.random.default_rng(seed).permutation(POOL)
        first, others, validation = drawn[:20], drawn[20:40], drawn[40:43]
        settings = FLIES | {"train": FLIES["train"] | {"seed": seed}}
        labels = export(flies, Path("flies"), train=first, val=validation)
        export(flies, labels, test=SCORED)
        wasp_pose.train(labels, f"first-{seed}", settings=settings)
        (labels / "test.json").unlink()  # `suggest` must not know those frames
        picked = wasp_pose.suggest(pool, f"picked-{seed}", model=f"first-{seed}", labels=labels)
        for arm, added in (("suggest", [each.frame for each in picked]), ("random", others)):
            export(flies, labels, train=np.concatenate([first, added]), test=SCORED)
            wasp_pose.train(labels, f"{arm}-{seed}", settings=settings)
            metrics = wasp_pose.evaluate(labels, model=f"{arm}-{seed}").metrics
            print(f"Seed {seed}, {arm}:", {name: round(v, 2) for name, v in metrics.items()})


if __name__ == "__main__":
    task, root, work = sys.argv[1], Path(sys.argv[2]).resolve(), Path(sys.argv[3])
    work.mkdir(parents=True, exist_ok=True)
    os.chdir(work)
    {"swaps": swaps, "frames": frames}[task](root)
