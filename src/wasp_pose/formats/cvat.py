"""CVAT's XML, from the exports "CVAT for images" and "CVAT for video"."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from html import unescape
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.data.annotations import Annotations, Images, count_note
from wasp_pose.formats.exported import expecting, numbered_joints
from wasp_pose.formats.layout import ImageFinder, label_files, mentions, split_in, split_of
from wasp_pose.formats.shapes import HIDDEN, VISIBLE, Box, Drawing, Point, Subject
from wasp_pose.media import video
from wasp_pose.media.images import image_ids, visible_files

HOW_TO_GROUP = "In CVAT, group the shapes of each subject, or label with a skeleton."
SHAPES = ("skeleton", "points", "box")


class Task(NamedTuple):
    """One video, or one set of images."""

    name: str  # such as "task 7" or "job 12"
    subset: str
    is_video: bool
    source: str | None  # the video's file name
    size: tuple[int, int]  # the video's height and width
    offset: int  # a project numbers the frames of a subset's tasks one after the other


class Shape(NamedTuple):
    element: Element
    label: str
    group: str | None
    track: Hashable | None = None


@dataclass
class Frame:
    """An image, or a frame of a video, with what is drawn on it."""

    task: Task
    name: str
    number: int
    size: tuple[int, int]
    shapes: list[Shape] = field(default_factory=list)


class Row(NamedTuple):
    """One of the data set's images."""

    file: str
    frame: int  # in that file, or -1 if it is a picture
    split: str
    recording: str | None
    size: tuple[int, int]


def read(path: Path, labels: LabelSettings) -> Annotations | None:
    root, found = label_files(path, ".xml")
    if not (files := [file for file in found if mentions(file, "<annotations", "<points")]):
        return None
    export = Export(root)
    for file in files:
        try:
            document = ElementTree.parse(file).getroot()
        except ElementTree.ParseError as error:
            raise UserError(f"{file} is not valid XML ({error}). Export it again.") from None
        with expecting("CVAT's XML format", file):
            export.add(file, document)
    return export.as_annotations(labels)


class Export:
    """Collects the images and subjects of one or more XML files."""

    def __init__(self, root: Path) -> None:
        self.root, self.finder = root, ImageFinder(root)
        self.drawing = Drawing(root, HOW_TO_GROUP)
        self.rows: list[Row] = []
        self.skeletons: dict[str, Skeleton] = {}
        self.sources: dict[tuple[str, str, int], Path] = {}
        self.empty: list[str] = []
        self.interpolated: list[str] = []
        self.copied: list[str] = []

    def add(self, file: Path, document: Element) -> None:
        for label, skeleton in _skeletons(document).items():
            self._declare(str(file), label, skeleton)
        place, tasks = file.relative_to(self.root).as_posix(), _tasks(document)
        frames = [*_image_frames(document, tasks), *self._track_frames(place, document, tasks)]
        # A label whose shapes have several points is a category. Other points are single joints.
        shapes = (shape for frame in frames for shape in frame.shapes)
        poses = {shape.label for shape in shapes if ";" in shape.element.get("points", "")}
        by_task: dict[Task, list[Frame]] = {}
        for frame in frames:
            if frame.shapes or not frame.task.is_video:
                by_task.setdefault(frame.task, []).append(frame)
            else:
                self.empty.append(f"{place}, {frame.name}")
        for task, own in by_task.items():
            rows = self._locate(file, task, own, is_only_task=len(set(tasks.values())) == 1)
            for frame, row in zip(own, rows, strict=True):
                if (other := self.sources.setdefault((row.split, *row[:2]), file)) != file:
                    raise UserError(f"Both {other} and {file} label {row.file}. Keep one of them.")
                self._add_subjects(f"{place}, {frame.name}", frame.shapes, poses)
                self.rows.append(row)

    def as_annotations(self, labels: LabelSettings) -> Annotations:
        names = [row.file if row.frame < 0 else f"{row.file}/{row.frame}" for row in self.rows]
        ids, tables = iter(image_ids(names)), []
        for is_known, run in groupby(self.rows, key=lambda row: row.recording is not None):
            files, frames, splits, recordings, sizes = zip(*run, strict=True)
            groups = recordings if is_known else None
            tables.append(
                Images.of([next(ids) for _ in files], files, splits, groups, sizes, frames)
            )
        notes = [
            *count_note("Frames of a video with no shapes, which are left out", self.empty),
            *count_note("Shapes that CVAT interpolated, which count as labels", self.interpolated),
            *count_note("Copies of a track's last keyframe, which are left out", self.copied),
        ]
        images = Images.concatenate(tables or [Images.of([], [], [])])
        return self.drawing.as_annotations("cvat", images, labels, notes, self.skeletons)

    def _declare(self, place: str, label: str, skeleton: Skeleton) -> None:
        known = self.skeletons.setdefault(label, skeleton)
        if known.joints != skeleton.joints:
            raise UserError(
                f"{place}: '{label}' has {len(skeleton)} points, which are not the {len(known)} "
                "that it has elsewhere. Give every subject the same points. With a skeleton, "
                "CVAT can mark those that are not seen as outside."
            )

    def _track_frames(self, place: str, document: Element, tasks: dict[str, Task]) -> list[Frame]:
        frames: dict[tuple[Task, int], Frame] = {}
        for track in document.findall("track"):
            task = tasks[track.get("task_id", "")]
            elements = [element for element in track if element.tag in SHAPES]
            elements.sort(key=lambda element: int(element.attrib["frame"]))
            # CVAT repeats the last keyframe until the video ends, whether or not the subject moves.
            while len(elements) > 1 and _is_copy(elements[-1], elements[-2]):
                self.copied.append(f"{place}, frame {elements.pop().get('frame')}")
            for element in filter(_is_present, elements):
                number = int(element.attrib["frame"])
                if not _is_keyframe(element):
                    self.interpolated.append(f"{place}, frame {number}")
                blank = Frame(task, _frame_name(number), number, task.size)
                key = place, track.attrib["id"]
                shape = Shape(element, track.attrib["label"], track.get("group_id"), key)
                frames.setdefault((task, number), blank).shapes.append(shape)
        return sorted(frames.values(), key=lambda frame: frame.number)

    def _locate(self, file: Path, task: Task, frames: list[Frame], is_only_task: bool) -> list[Row]:
        """Find a task's frames among the exported images, or else in the video itself."""
        split = split_in(task.subset, split_of(self.root, file))
        own = file.parent.relative_to(self.root)
        recording = (task.source or (own / task.name).as_posix()) if task.is_video else None
        names = [frame.name for frame in frames]
        numbers = [-1] * len(frames)
        folders = (own / "images" / task.subset, own / "images" / file.stem, own / "images", own)
        if all(re.fullmatch(r"frame_\d+", name) for name in names):  # the suffix is not stated
            pictures = {
                path.stem: path.relative_to(self.root).as_posix()
                for folder in reversed(folders)
                for path in visible_files(self.root / folder, "frame_*")
            }
            # A task of images keeps the user's names, whose numbers may not be CVAT's.
            is_sequence = pictures.keys() == {*map(_frame_name, range(len(pictures)))}
            if pictures.keys() & names and (task.is_video or is_sequence):
                files = [
                    pictures.get(name, f"{folders[2].as_posix()}/{name}.png") for name in names
                ]
            else:
                files = [self._video(file, task, is_only_task)] * len(frames)
                numbers = [frame.number - task.offset for frame in frames]
        elif task.subset and (self.root / folders[0]).is_dir():
            files = [(folders[0] / name).as_posix() for name in names]
        else:
            files = self.finder.find(file, split, names)
        return [
            Row(name, number, split, recording, frame.size)
            for name, number, frame in zip(files, numbers, frames, strict=True)
        ]

    def _video(self, file: Path, task: Task, is_only_task: bool) -> str:
        if not task.is_video:
            raise UserError(
                f"{file} numbers its images, and does not name them. "
                "Export a task of images as 'CVAT for images'."
            )
        beside = visible_files(file.parent, "*") + visible_files(file.parent, "*/*")
        videos = [path for path in beside if path.name == task.source]
        if task.source is None and is_only_task:  # the export of a job does not name its video
            videos = [path for path in beside if path.suffix.lower() in video.SUFFIXES]
        if len(videos) != 1:
            raise UserError(
                f"{file} labels the frames of {task.source or 'a video'}, which are not there. "
                "Put that video beside it, or export again with 'Save images'."
            )
        return videos[0].relative_to(self.root).as_posix()

    def _add_subjects(self, place: str, shapes: list[Shape], poses: set[str]) -> None:
        image = len(self.rows)
        boxes = [_box(shape) for shape in shapes if shape.element.tag == "box"]
        grouped = {box.group: box for box in boxes if box.group is not None}
        joints, tracks = [], {}
        for element, label, group, track in shapes:
            if element.tag == "skeleton":
                parts = filter(_is_present, element.findall("points"))
                points = [p for e in parts for p in _points(e, [e.attrib["label"]])]
                if unknown := {p.joint for p in points} - set(self.skeletons[label].joints):
                    raise ValueError(f"the skeleton '{label}' has no joint '{unknown.pop()}'")
            elif element.tag == "points" and label in poses:
                names = numbered_joints(element.attrib["points"].count(";") + 1)
                self._declare(str(self.root / place), label, Skeleton(names))
                points = _points(element, names)
            else:
                if element.tag == "points":
                    joints += _points(element, [label], group)
                    tracks[joints[-1]] = track
                continue
            box = grouped.get(group)
            self.drawing.subjects.append(Subject(place, image, points, box, label, track))
        if joints:
            # Each joint has a track of its own, and the subject takes the lowest of those.
            for subject in self.drawing.add_shapes(place, image, joints, boxes):
                own = (tracks[point] for point in subject.points if tracks[point])
                subject.track = min(own, default=None, key=str)


def _tasks(document: Element) -> dict[str, Task]:
    """The tasks by their id. The only task of a task's or a job's export has the id ""."""
    tasks: dict[str, Task] = {}
    offsets: dict[str, int] = {}  # by subset
    for element in document.findall("meta/project/tasks/task"):
        subset = element.findtext("subset") or ""
        offset = offsets.get(subset, 0)
        tasks[element.findtext("id", "")] = _task(element, element, offset)
        step = re.search(r"step\s*=\s*(\d+)", element.findtext("frame_filter", ""))
        length = int(element.findtext("size") or 0) * (int(step[1]) if step else 1)
        offsets[subset] = offset + int(element.findtext("start_frame") or 0) + length
    if tasks:
        return tasks
    meta = next(document.iterfind("meta"), Element("meta"))
    about = (element for element in meta if element.tag in ("task", "job"))
    return {"": _task(next(about, meta), meta, 0)}


def _task(element: Element, details: Element, offset: int) -> Task:
    """Versions of CVAT differ in where under `details` they put the video's name and size."""
    source = details.findtext(".//source") or None
    height, width = (
        int(details.findtext(f".//original_size/{s}") or 0) for s in ("height", "width")
    )
    name = f"{element.tag} {element.findtext('id')}"
    is_video = element.findtext("mode") == "interpolation"
    return Task(name, element.findtext("subset") or "", is_video, source, (height, width), offset)


def _skeletons(document: Element) -> dict[str, Skeleton]:
    """The joints of each skeleton label, and its links from the drawing that CVAT keeps of it."""
    labels = document.findall("meta//labels/label")
    joints: dict[str, dict[str, None]] = {}
    for label in labels:
        if parent := label.findtext("parent"):
            joints.setdefault(parent, {})[label.findtext("name", "")] = None
    listed = set(joints)
    for holder in document:  # a file that another program wrote may not list its labels
        for shape in holder.findall("skeleton"):
            if (name := shape.get("label") or holder.attrib["label"]) not in listed:
                parts = dict.fromkeys(part.attrib["label"] for part in shape.findall("points"))
                joints.setdefault(name, {}).update(parts)
    drawings = {label.findtext("name"): svg for label in labels if (svg := label.findtext("svg"))}
    return {
        name: Skeleton(tuple(own), _links(drawings.get(name, ""), tuple(own)))
        for name, own in joints.items()
    }


def _links(svg: str, joints: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    # CVAT does not escape the names in this drawing, so an XML parser may refuse it.
    tags = [dict(re.findall(r'data-([\w-]+)="([^"]*)"', tag)) for tag in svg.split("<")]
    nodes = {tag.get("node-id"): unescape(tag["label-name"]) for tag in tags if "label-name" in tag}
    lines = (tag for tag in tags if "node-from" in tag)
    ends = ((nodes.get(tag["node-from"], ""), nodes.get(tag.get("node-to"), "")) for tag in lines)
    return tuple((a, b) for a, b in ends if a in joints and b in joints)


def _image_frames(document: Element, tasks: dict[str, Task]) -> Iterator[Frame]:
    for image in document.findall("image"):
        size = int(image.get("height") or 0), int(image.get("width") or 0)
        shapes = [
            Shape(element, element.attrib["label"], element.get("group_id"))
            for element in image
            if element.tag in SHAPES and _is_present(element)
        ]
        task = tasks.get(image.get("task_id", "")) or tasks[""]
        task = task._replace(subset=image.get("subset", task.subset))
        yield Frame(task, image.attrib["name"], int(image.get("id", 0)), size, shapes)


def _frame_name(number: int) -> str:
    return f"frame_{number:06d}"


def _is_present(element: Element) -> bool:
    """CVAT keeps the position of what is marked as outside the picture."""
    parts = element.findall("points") if element.tag == "skeleton" else [element]
    return any(part.get("outside") != "1" for part in parts)


def _is_keyframe(element: Element) -> bool:
    return any(part.get("keyframe") == "1" for part in element.iter()) or (
        "keyframe" not in element.attrib
    )


def _is_copy(element: Element, previous: Element) -> bool:
    """Whether CVAT has only repeated the previous frame's points."""
    now, before = ([p.get("points") for p in e.iter("points")] for e in (element, previous))
    return bool(now) and now == before and not _is_keyframe(element)


def _points(element: Element, names: Sequence[str], group: str | None = None) -> list[Point]:
    pairs = np.array([pair.split(",") for pair in element.attrib["points"].split(";")], float)
    visibility = HIDDEN if element.get("occluded") == "1" else VISIBLE
    named = zip(names, pairs.tolist(), strict=True)
    return [Point(name, x, y, visibility, group) for name, (x, y) in named]


def _box(shape: Shape) -> Box:
    values = [float(shape.element.attrib[key]) for key in ("xtl", "ytl", "xbr", "ybr")]
    box = Box.around(shape.label, np.reshape(values, (2, 2)), shape.group)
    return box.turned(float(shape.element.get("rotation", 0)), pivot=0.5)
