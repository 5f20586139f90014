"""Writing pictures and a model's poses so that a labelling tool opens them for correction."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring
from zipfile import ZipFile

import numpy as np
from ruamel.yaml import YAML

from wasp_pose.core.errors import UserError, suggestion
from wasp_pose.core.files import replacing, write_json
from wasp_pose.core.geometry import enclosing_boxes
from wasp_pose.core.poses import Poses
from wasp_pose.core.settings.reading import read_yaml
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.formats import deeplabcut_writer, sleap_writer
from wasp_pose.formats.deeplabcut import LABELS_FOLDER
from wasp_pose.formats.predicted import AUTHOR, Header, Source
from wasp_pose.formats.uncorrected import UNPACK, marked
from wasp_pose.formats.writers import open_results


class Picture(NamedTuple):
    file: str  # from the round's folder
    size: tuple[int, int]
    poses: Poses  # NaN for a joint that lies outside the picture


class Round(NamedTuple):
    """One batch of pictures to label. They lie in `folder` already, beside earlier rounds'."""

    folder: Path
    number: int  # from 1
    skeleton: Skeleton  # it has no joints if neither a model nor labels name them
    subject: str
    pictures: Sequence[Picture]

    def file(self, suffix: str) -> Path:
        return self.folder / f"round-{self.number}{suffix}"


def _in_images(recording: str, stem: str, frame: int | None) -> str:
    name = stem if frame is None else f"frame_{frame:06}"
    return f"images/{recording}_{name}.png" if recording else f"images/{name}.png"


class Tool(NamedTuple):
    name: str  # for --format
    read_as: str  # `Annotations.format` of its labels
    write: Callable[[Round], str]  # it replaces no file, and returns what the user does next
    picture_file: Callable[[str, str, int | None], str] = _in_images
    require: Callable[[Sequence[Source]], object] = lambda sources: None  # its libraries
    accepting: str = "move at least one of its joints"


def _write_xml(path: Path, document: Element) -> None:
    indent(document)
    with replacing(path) as draft:
        draft.write_bytes(tostring(document, "utf-8") + b"\n")


def _write_results(path: Path, work: Round, pictures: Sequence[Picture]) -> None:
    sources = [Source(work.folder / each.file, each.file, each.file, False) for each in pictures]
    with open_results(path, None, Header(work.skeleton, sources)) as write:
        for source, picture in zip(sources, pictures, strict=True):
            write(source, picture.poses)


# CVAT


def _write_cvat(work: Round) -> str:
    with replacing(work.file(".zip")) as draft, ZipFile(draft, "w") as archive:
        for picture in work.pictures:
            archive.write(work.folder / picture.file, PurePosixPath(picture.file).name)
    return f"{_write_cvat_labels(work)} {UNPACK}"


def _write_cvat_labels(work: Round) -> str:
    """As far as the joints and the poses are known. Returns how to set up the task."""
    advice = f"In CVAT, create a task from {work.file('.zip')}"
    if not len(work.skeleton):
        return f"{advice}, with a skeleton label."
    if not (labels := work.folder / "cvat-labels.json").exists():
        write_json(labels, [_cvat_label(work)])
    advice += f", with {labels.name} as its raw labels."
    if not any(len(picture.poses) for picture in work.pictures):
        return advice
    _write_xml(work.file(".xml"), _cvat_annotations(work))
    return f"{advice} Upload {work.file('.xml').name} as 'CVAT 1.1'."


def _cvat_label(work: Round) -> dict[str, Any]:
    joints = [{"name": name, "type": "points", "attributes": []} for name in work.skeleton.joints]
    about = {"name": work.subject, "type": "skeleton", "attributes": []}
    return about | {"sublabels": joints, "svg": _cvat_drawing(work)}


def _cvat_drawing(work: Round) -> str:
    """What a new skeleton looks like, in a square of side 100: the best whole pose, or a ring."""
    poses = Poses.concatenate([picture.poses for picture in work.pictures])
    poses = poses[np.isfinite(poses.keypoints).all(axis=(1, 2))]
    angles = np.linspace(0, 2 * np.pi, len(work.skeleton), endpoint=False)
    points = np.column_stack([np.sin(angles), -np.cos(angles)])
    if len(poses):
        points = poses.keypoints[poses.scores.argmax()]
    points = 10 + 80 * (points - points.min(axis=0)) / max(np.ptp(points, axis=0).max(), 1e-6)
    shapes: list[tuple[str, dict[str, Any]]] = []
    for start, end in work.skeleton.link_joints:
        ends = dict(zip(("x1", "y1", "x2", "y2"), points[[start, end]].round(2).flat, strict=True))
        nodes = {"data-type": "edge", "data-node-from": start + 1, "data-node-to": end + 1}
        shapes.append(("line", ends | nodes))
    for number, (name, (x, y)) in enumerate(
        zip(work.skeleton.joints, points.round(2), strict=True)
    ):
        ids = dict.fromkeys(("data-element-id", "data-node-id"), number + 1)
        node = {"data-type": "element node", **ids, "data-label-name": name}
        shapes.append(("circle", {"r": 0.75, "cx": x, "cy": y} | node))
    elements = (Element(tag, {key: str(v) for key, v in values.items()}) for tag, values in shapes)
    return "\n".join(tostring(each, "unicode", short_empty_elements=False) for each in elements)


def _cvat_annotations(work: Round) -> Element:
    document = Element("annotations")
    SubElement(document, "version").text = "1.1"
    labels = SubElement(SubElement(SubElement(document, "meta"), "task"), "labels")
    subject = {"name": work.subject, "type": "skeleton", "svg": _cvat_drawing(work)}
    joints = ({"name": j, "type": "points", "parent": work.subject} for j in work.skeleton.joints)
    for fields in (subject, *joints):
        label = SubElement(labels, "label")
        for tag, text in fields.items():
            SubElement(label, tag).text = text
    for number, (file, (height, width), poses) in enumerate(work.pictures):
        about = {"id": number, "name": PurePosixPath(file).name, "width": width, "height": height}
        image = SubElement(document, "image", {key: str(value) for key, value in about.items()})
        for points in marked(poses.keypoints):
            shape = SubElement(image, "skeleton", label=work.subject, source="auto", z_order="0")
            for joint, point in zip(work.skeleton.joints, points, strict=True):
                is_outside = bool(np.isnan(point).any())
                x, y = np.nanmean(points, axis=0) if is_outside else point
                SubElement(
                    shape, "points", label=joint, source="auto", outside=str(int(is_outside)),
                    occluded="0", points=f"{x:.2f},{y:.2f}",
                )  # fmt: skip
    return document


# Label Studio


def _write_label_studio(work: Round) -> str:
    write_json(work.file(".json"), [_label_studio_task(work, each) for each in work.pictures])
    advice = f"In Label Studio, serve {work.folder} as local files and import {work.file('.json')}."
    if not len(work.skeleton):
        return advice
    if not (interface := work.folder / "label-studio.xml").exists():
        view = Element("View")
        SubElement(view, "Image", name="image", value="$image", zoom="true")
        boxes = SubElement(view, "RectangleLabels", name="subject", toName="image")
        SubElement(boxes, "Label", value=work.subject)
        points = SubElement(view, "KeyPointLabels", name="joint", toName="image")
        for number, joint in enumerate(work.skeleton.joints):
            SubElement(points, "Label", value=joint, model_index=str(number))
        _write_xml(interface, view)
    return f"{advice} The labelling interface is in {interface.name}. Export as JSON."


def _label_studio_task(work: Round, picture: Picture) -> dict[str, Any]:
    """Each pose is a rectangle with its points nested in it. Positions are in percent."""
    height, width = picture.size
    shared = {"to_name": "image", "original_width": width, "original_height": height}
    regions = []

    def add(kind: str, tag: str, label: str, numbers: np.ndarray, **ids: str) -> None:
        value = dict(zip(("x", "y", "width", "height"), numbers.tolist(), strict=False))
        regions.append(
            ids | shared | {"type": kind, "from_name": tag, "value": value | {kind: [label]}}
        )

    for row, points in enumerate(100 * marked(picture.poses.keypoints) / [width, height]):
        is_placed, parent = np.isfinite(points).all(axis=1), f"pose{row}"
        box = enclosing_boxes(points, is_placed)
        add("rectanglelabels", "subject", work.subject, box, id=parent)
        for joint in np.flatnonzero(is_placed):
            name, numbers = work.skeleton.joints[joint], np.append(points[joint], 0.5)
            add("keypointlabels", "joint", name, numbers, id=f"{parent}-{joint}", parentID=parent)
    predictions = [{"model_version": AUTHOR, "result": regions}] if regions else []
    return {"data": {"image": f"/data/local-files/?d={picture.file}"}, "predictions": predictions}


# DeepLabCut


def _in_labelled_data(recording: str, stem: str, frame: int | None) -> str:
    name = stem if frame is None else f"img{frame:06}"
    return f"{LABELS_FOLDER}/{recording or 'images'}/{name}.png"


def _write_deeplabcut(work: Round) -> str:
    """As DeepLabCut's own outlier frames, whose `machinelabels` it refines into `CollectedData`."""
    found = max(len(picture.poses) for picture in work.pictures)
    if not (config := work.folder / "config.yaml").exists():
        with replacing(config) as draft:
            YAML().dump(_deeplabcut_config(work, found), draft)
    project = read_yaml(config)  # the tables must have its individuals, which the user may change
    most = len(project.get("individuals") or ()) if project.get("multianimalproject") else 1
    folders: dict[Path, list[Picture]] = {}
    for picture in work.pictures:
        poses = replace(picture.poses, keypoints=marked(picture.poses.keypoints))
        poses = _padded(poses[:most], most)
        own = folders.setdefault((work.folder / picture.file).parent, [])
        own.append(picture._replace(poses=poses))
    for folder, pictures in folders.items() if found else ():
        _write_results(folder / f"machinelabels-iter{work.number - 1}.h5", work, pictures)
    advice = f"Open each folder of {work.folder / LABELS_FOLDER} in DeepLabCut's labelling tool."
    if found > most:
        advice += f" The model found up to {found} subjects, and {config.name} has room for {most}."
    return advice


def _padded(poses: Poses, count: int) -> Poses:
    """With empty poses up to `count`, so that all the tables have the same individuals."""
    columns: dict[str, Any] = {
        name: np.concatenate([old, np.full((count - len(old), *old.shape[1:]), np.nan)])
        for name, old in poses.columns().items()
    }
    return replace(poses, **columns)


def _deeplabcut_config(work: Round, individuals: int) -> dict[str, Any]:
    """The keys that the labelling tool reads."""
    config = {
        "Task": work.subject, "scorer": "labeller", "multianimalproject": individuals > 1,
        "bodyparts": list(work.skeleton.joints),
        "skeleton": [list(link) for link in work.skeleton.links],
        "dotsize": 6, "pcutoff": 0.2, "colormap": "rainbow",
    }  # fmt: skip
    several = {
        "individuals": [f"individual{number + 1}" for number in range(individuals)],
        "multianimalbodyparts": list(work.skeleton.joints),
        "uniquebodyparts": [],
        "bodyparts": "MULTI!",
    }
    return config | several if individuals > 1 else config


# SLEAP


def _write_sleap(work: Round) -> str:
    """The poses need no mark, since SLEAP keeps each a prediction until a person takes it over."""
    _write_results(work.file(".slp"), work, work.pictures)
    return f"Open {work.file('.slp')} in SLEAP, and save it in place."


TOOLS = (
    Tool("cvat", "cvat", _write_cvat),
    Tool("label-studio", "label_studio", _write_label_studio),
    Tool("dlc", "deeplabcut", _write_deeplabcut, _in_labelled_data, deeplabcut_writer.H5.require),
    Tool(
        "sleap",
        "sleap",
        _write_sleap,
        require=sleap_writer.SLP.require,
        accepting="double-click it",
    ),
)


def tool_named(name: str) -> Tool:
    for tool in TOOLS:
        if name in (tool.name, tool.read_as):
            return tool
    names = (tool.name for tool in TOOLS)
    raise UserError(f"--format takes a labelling tool, not '{name}'. {suggestion(name, names)}")
