"""Labelled pictures, written out as labelling tools do."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from support import write_json
from support.layouts import write_picture
from wasp_pose.media.images import upright_size

MOUSE = ["snout", "LEar", "REar", "paw.L", "paw.R", "tail"]


@dataclass
class Labelled:
    path: Path
    split: str
    triplets: np.ndarray  # (subjects, joints, 3)

    @property
    def size(self):
        return upright_size(self.path)

    def box(self, triplets):
        seen = triplets[triplets[:, 2] > 0, :2]
        return [*seen.min(axis=0), *np.ptp(seen, axis=0)]


def mice(folder, count=12, subjects=2):
    rng, splits = np.random.default_rng(0), ["train"] * (count - 4) + ["val"] * 2 + ["test"] * 2
    points = rng.uniform(4, 60, (count, subjects, len(MOUSE), 2)).round(1)
    triplets = np.concatenate([points, rng.integers(1, 3, (*points.shape[:3], 1))], axis=-1)
    return [
        Labelled(write_picture(folder / f"mouse {n}é.jpg", seed=n), split, triplets[n])
        for n, split in enumerate(splits)
    ]


def from_dataset(data, rows):
    instances, images = data.instances[rows], data.images[data.instances.images[rows]]
    triplets = np.dstack([instances.keypoints, instances.visibility]).astype(float)
    return [
        Labelled(data.root / file, split, each[None])
        for file, split, each in zip(images.files, images.splits, triplets, strict=True)
    ]


def coco_contents(items, joints, links=(), name=lambda item: item.path.name, first_id=1):
    images, annotations = [], []
    for number, item in enumerate(items, first_id):
        height, width = item.size
        images.append({"id": number, "file_name": name(item), "height": height, "width": width})
        for each in item.triplets:
            box, keypoints = item.box(each), each.ravel().tolist()
            record = {"id": first_id + len(annotations), "image_id": number, "category_id": 1}
            annotations.append(
                record | {"keypoints": keypoints, "bbox": box, "area": box[2] * box[3]}
            )
    links = [[joints.index(a) + 1, joints.index(b) + 1] for a, b in links]
    category = {"id": 1, "name": "mouse", "keypoints": list(joints), "skeleton": links}
    return {"images": images, "annotations": annotations, "categories": [category]}


def copy(items, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for item in items:
        shutil.copyfile(item.path, folder / item.path.name)


def by_split(items, names):
    for split, name in zip(("train", "val", "test"), names, strict=True):
        if own := [item for item in items if item.split == split]:
            yield name, own


def cvat(root, items, joints=MOUSE, links=()):
    for name, own in by_split(items, ("Train", "Validation", "Test")):
        copy(own, root / "images" / name)
        write_json(
            root / f"annotations/person_keypoints_{name}.json", coco_contents(own, joints, links)
        )
    return root


def roboflow(root, items, joints=MOUSE, links=()):
    for name, own in by_split(items, ("train", "valid", "test")):
        copy(own, root / name)
        contents = coco_contents(own, joints, links, first_id=0)
        contents["categories"].insert(0, {"id": 0, "name": "mice", "supercategory": "none"})
        write_json(root / name / "_annotations.coco.json", contents)
    return root


def label_studio(root, items, joints=MOUSE, links=()):
    """One file, which names no split, with paths from the tool's server."""
    copy(items, root / "images")
    name = lambda item: f"\\data\\upload\\7\\{item.path.name.replace(' ', '%20')}"  # noqa: E731
    write_json(root / "result.json", coco_contents(items, joints, links, name, first_id=0))
    return root


def yolo(root, items, joints=MOUSE, links=(), values=3, **description):
    for name, own in by_split(items, ("train", "valid", "test")):
        copy(own, root / name / "images")
        (root / name / "labels").mkdir()
        for item in own:
            scale, lines = np.array(item.size[::-1]), []
            for each in item.triplets:
                corner, sides = np.reshape(item.box(each), (2, 2)) / scale
                points = np.column_stack([each[:, :2] / scale, each[:, 2]])[:, :values]
                lines.append(
                    " ".join(map(str, [0, *(corner + sides / 2), *sides, *points.ravel()]))
                )
            (root / name / "labels" / f"{item.path.stem}.txt").write_text("\n".join(lines))
    described = {
        "train": "../train/images", "val": "../valid/images", "test": "../test/images",
        "kpt_shape": [len(joints), values], "flip_idx": list(range(len(joints))),
        "names": ["mouse"], "kpt_names": {0: list(joints)},
    }  # fmt: skip
    (root / "data.yaml").write_text(yaml.safe_dump(described | description))
    return root
