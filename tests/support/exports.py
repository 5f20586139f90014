"""Labelled pictures, written out as labelling tools do."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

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


def yolo_lines(item, values=3):
    scale, lines = np.array(item.size[::-1]), []
    for each in item.triplets:
        corner, sides = np.reshape(item.box(each), (2, 2)) / scale
        points = np.column_stack([each[:, :2] / scale, each[:, 2]])[:, :values]
        lines.append(" ".join(map(str, [0, *(corner + sides / 2), *sides, *points.ravel()])))
    return "\n".join(lines)


def yolo(root, items, joints=MOUSE, links=(), values=3, **description):
    for name, own in by_split(items, ("train", "valid", "test")):
        copy(own, root / name / "images")
        (root / name / "labels").mkdir()
        for item in own:
            (root / name / "labels" / f"{item.path.stem}.txt").write_text(yolo_lines(item, values))
    described = {
        "train": "../train/images", "val": "../valid/images", "test": "../test/images",
        "kpt_shape": [len(joints), values], "flip_idx": list(range(len(joints))),
        "names": ["mouse"], "kpt_names": {0: list(joints)},
    }  # fmt: skip
    (root / "data.yaml").write_text(yaml.safe_dump(described | description))
    return root


def label_studio_yolo(root, items, joints=MOUSE):
    copy(items, root / "images")
    (root / "labels").mkdir()
    for item in items:
        (root / "labels" / f"{item.path.stem}.txt").write_text(yolo_lines(item))
    (root / "classes.txt").write_text("mouse\n")
    categories = [{"id": 0, "name": "mouse", "keypoints": list(joints)}]
    write_json(
        root / "notes.json", {"categories": categories, "info": {"contributor": "Label Studio"}}
    )
    return root


def region(kind, label, numbers, size=(64, 80), **fields):
    """One of Label Studio's regions, from x, y and perhaps a width and height in pixels."""
    keys, percents = ("x", "y", "width", "height"), np.resize(size[::-1], len(numbers)) / 100
    value = dict(zip(keys, (numbers / percents).tolist(), strict=False)) | {kind: [label]}
    sizes = {"original_height": size[0], "original_width": size[1], "image_rotation": 0}
    return {"type": kind, "value": value, "to_name": "image", **sizes, **fields}


def label_studio_json(root, items, joints=MOUSE):
    """Each subject's points are nested in its rectangle. The images keep their original names."""
    copy(items, root)
    tasks = []
    for number, item in enumerate(items, 1):
        result = []
        for n, each in enumerate(item.triplets):
            result.append(region("rectanglelabels", "mouse", item.box(each), item.size, id=f"r{n}"))
            result += [
                region("keypointlabels", joint, xy, item.size, id=f"{joint}{n}", parentID=f"r{n}")
                for joint, xy in zip(joints, each[:, :2], strict=True)
            ]
        image = f"/data/upload/7/{number:08x}-{item.path.name.replace(' ', '_')}"
        tasks.append({"id": number, "data": {"img": image}, "annotations": [{"result": result}]})
    write_json(root / "project-7.json", tasks)
    return root


def labelme_shape(label, *points, group=None, **flags):
    kind = "point" if len(points) == 1 else "rectangle"
    points = np.array(points, float).tolist()
    return {"label": label, "points": points, "group_id": group, "shape_type": kind, "flags": flags}


def labelme_file(image, shapes, **fields):
    height, width = upright_size(image)
    contents = {"shapes": shapes, "imagePath": image.name, "imageData": None}
    contents |= {"imageHeight": height, "imageWidth": width, **fields}
    return write_json(image.with_suffix(".json"), contents)


def labelme(root, items, joints=MOUSE):
    for name, own in by_split(items, ("train", "val", "test")):
        copy(own, root / name)
        for item in own:
            shapes = []
            for n, each in enumerate(item.triplets):
                corner, sides = np.reshape(item.box(each), (2, 2))
                shapes.append(labelme_shape("mouse", corner + sides, corner, group=n))
                shapes += [
                    labelme_shape(joint, (x, y), group=n, occluded=bool(flag == 1))
                    for joint, (x, y, flag) in zip(joints, each, strict=True)
                ]
            labelme_file(root / name / item.path.name, shapes)
    return root


def xml(parent, tag, /, **children):
    """A new element, with a child that holds each text."""
    element = SubElement(parent, tag)
    for name, text in children.items():
        SubElement(element, name).text = str(text)
    return element


def cvat_project(tasks, joints=MOUSE, links=()):
    """The start of a CVAT project's XML. Its drawing numbers the joints 10, 20 and so on."""
    document = Element("annotations")
    project = xml(xml(document, "meta"), "project", name="mice")
    listed, labels = xml(project, "tasks"), xml(project, "labels")
    for number, task in enumerate(tasks, 1):
        element = xml(listed, "task", id=number, **{"mode": "annotation", **task})
        xml(element, "original_size", width=80, height=64)
    nodes = {joint: 10 * number for number, joint in enumerate(joints, 1)}
    svg = [f'<line data-node-from="{nodes[a]}" data-node-to="{nodes[b]}"></line>' for a, b in links]
    svg += [f'<circle data-node-id="{n}" data-label-name="{j}"></circle>' for j, n in nodes.items()]
    xml(labels, "label", name="mouse", type="skeleton", svg="".join(svg))
    for joint in joints:
        xml(labels, "label", name=joint, type="points", parent="mouse")
    return document


def cvat_skeleton(parent, triplets, joints=MOUSE, **attributes):
    skeleton = SubElement(parent, "skeleton", attributes)
    for joint, (x, y, flag) in zip(joints, triplets, strict=True):
        states = {"outside": str(int(flag == 0)), "occluded": str(int(flag == 1))}
        SubElement(skeleton, "points", states, label=joint, points=f"{x:.2f},{y:.2f}")


def write_xml(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree(document).write(path, encoding="utf-8", xml_declaration=True)
    return path


def cvat_xml(root, items, joints=MOUSE, links=()):
    """A project in the format "CVAT for images"."""
    subsets = dict(by_split(items, ("Train", "Validation", "Test")))
    document = cvat_project([{"subset": name} for name in subsets], joints, links)
    for task, (name, own) in enumerate(subsets.items(), 1):
        copy(own, root / "images" / name)
        for number, item in enumerate(own):
            about = {"id": number, "name": item.path.name, "subset": name, "task_id": task}
            about |= dict(zip(("height", "width"), item.size, strict=True))
            image = SubElement(document, "image", {key: str(v) for key, v in about.items()})
            for each in item.triplets:
                cvat_skeleton(image, each, joints, label="mouse")
    write_xml(root / "annotations.xml", document)
    return root
