"""How long wasp-pose takes to reach the LSP score that MMPose reaches in ten minutes."""

import json
import time
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from benchmarks.sides import REPOSITORY, Row, peer, wasp
from wasp_pose.core.files import write_json
from wasp_pose.formats.read import read_dataset
from wasp_pose.media.images import read_image
from wasp_pose.networks.trunks.base import imagenet_weights

PEER_SECONDS = 600
PEER_RATES = 1e-3, 2e-3, 4e-3
OUR_EPOCHS = 1, 2, 3, 4, 6, 9, 14, 20  # each is a whole run, from raw files


def test_pck(data: Path, *source: object, cwd: Path) -> float:
    return json.loads(wasp("evaluate", data / "lsp", *source, "--json", cwd=cwd))["metrics"]["pck"]


def write_peer_labels(data: Path, folder: Path) -> None:
    """LSP and LSPET in COCO's format. MMPose also trains on what we hold out for validation."""
    files: dict[str, dict] = {s: {"images": [], "annotations": []} for s in ("train", "test")}
    for offset, name in ((0, "lsp"), (10**5, "lspet")):
        labels = read_dataset(data / name)
        for row in labels.rows(*labels.splits):
            person, image = labels.instances[row], labels.images[labels.instances.images[row]]
            path, number = labels.root / image.files[0], offset + image.ids[0]
            height, width, _ = read_image(path).shape
            # Both sides see the same windows: MMPose's padding brings this back to the image.
            unpadded = [0.1 * width, 0.1 * height, 0.8 * width, 0.8 * height]
            box = unpadded if np.isnan(person.boxes).any() else person.boxes[0]
            file = files["test" if (name, image.splits[0]) == ("lsp", "test") else "train"]
            file["images"].append(
                {"id": number, "file_name": str(path), "height": height, "width": width}
            )
            triplets = np.c_[person.keypoints[0], person.visibility[0]].ravel().tolist()
            record = {"id": number, "image_id": number, "category_id": 1, "iscrowd": 0}
            file["annotations"].append(record | {"bbox": list(box), "keypoints": triplets})
    for split, contents in files.items():
        write_json(folder / f"{split}.json", contents | {"categories": [{"id": 1, "name": "one"}]})
    joints, partners = labels.skeleton.joints, labels.skeleton.mirror_order
    metainfo = {
        "dataset_name": "lsp", "skeleton_info": {}, "joint_weights": [1] * 14, "sigmas": [0.1] * 14,
        "keypoint_info": [
            {"name": name, "id": at, "swap": joints[partners[at]]} for at, name in enumerate(joints)
        ],
    }  # fmt: skip
    write_json(folder / "metainfo.json", metainfo)


def peer_scores(data: Path, work: Path) -> dict[float, float]:
    write_peer_labels(data, work)
    torch.save(load_file(imagenet_weights("resnet18")), weights := work / "resnet18.pth")
    scores = {}
    for lr in PEER_RATES:
        file = peer(
            "train_lsp", labels=work, weights=weights, lr=lr, seconds=PEER_SECONDS, work=work
        )
        scores[lr] = test_pck(data, "--predictions", file, cwd=work)
        print(f"MMPose at a learning rate of {lr:g}: PCK {scores[lr]:.1f}", flush=True)
    return scores


def race(data: Path, work: Path, scores: dict[float, float]) -> Row:
    bar, recipe = max(scores.values()), REPOSITORY / "benchmarks/lsp-resnet18.yaml"
    for epochs in OUR_EPOCHS:
        started, out = time.monotonic(), work / f"ours-{epochs}"
        options = "--params", recipe, "--out", out, f"train.epochs={epochs}"
        wasp("train", data / "lsp", data / "lspet", *options, cwd=work)
        seconds = time.monotonic() - started
        if (pck := test_pck(data, "--model", out, cwd=work)) >= bar:
            details = {"peer_pck": scores, "our_pck": pck, "our_epochs": epochs}
            return Row("time_to_accuracy", seconds, PEER_SECONDS, "s", details)
    raise SystemExit(f"wasp-pose did not reach MMPose's PCK of {bar:.1f}.")


def time_to_accuracy(data: Path, work: Path) -> Row:
    return race(data, work, peer_scores(data, work))
