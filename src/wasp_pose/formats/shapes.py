"""From the points and rectangles that a drawing tool stores to subjects and their skeleton.

Label Studio, CVAT and LabelMe store shapes. A point's label names its joint, a rectangle's label
names a category, and a group says which shapes belong to one subject.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.data.annotations import AREA_PER_BOX, Annotations, Images, count_note
from wasp_pose.formats.categories import UNNAMED, Category, select_categories
from wasp_pose.formats.exported import Exported, as_annotations, track_numbers

HIDDEN, VISIBLE = 1, 2


class Point(NamedTuple):
    joint: str
    x: float  # in pixels
    y: float
    visibility: int = VISIBLE
    group: Hashable | None = None


class Box(NamedTuple):
    category: str
    left: float  # in pixels
    top: float
    width: float
    height: float
    group: Hashable | None = None

    @classmethod
    def around(cls, category: str, corners: np.ndarray, group: Hashable | None) -> "Box":
        """The upright box around (N, 2) corners."""
        (left, top), (width, height) = corners.min(axis=0), np.ptp(corners, axis=0)
        return cls(category, left, top, width, height, group)

    def turned(self, degrees: float, pivot: float) -> "Box":
        """The box around this one after a clockwise turn about its corner (0) or centre (0.5)."""
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        sides = np.array([self.width, self.height])
        offsets = (np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) - pivot) * sides
        corners = offsets @ [[cos, sin], [-sin, cos]] + pivot * sides + [self.left, self.top]
        return self.around(self.category, corners, self.group)

    def holds(self, point: Point) -> bool:
        return 0 <= point.x - self.left <= self.width and 0 <= point.y - self.top <= self.height


@dataclass
class Subject:
    place: str  # where a user can find it
    image: int
    points: Sequence[Point]
    box: Box | None = None
    category: str | None = None
    track: Hashable | None = None


@dataclass
class Drawing:
    """Collects the subjects of a data set, image by image."""

    root: Path
    how_to_group: str  # a sentence that tells the user how to group shapes in their tool
    subjects: list[Subject] = field(default_factory=list)
    _repeated: list[str] = field(default_factory=list)
    _empty_boxes: list[str] = field(default_factory=list)

    def add_shapes(
        self, place: str, image: int, points: Sequence[Point], boxes: Sequence[Box]
    ) -> list[Subject]:
        """Sort the shapes of one image into subjects, and return those."""
        distinct = list(dict.fromkeys(points))
        self._repeated += [place] * (len(points) - len(distinct))
        groups: dict[Hashable, list[Point]] = {}
        for point in distinct:
            groups.setdefault(point.group, []).append(point)
        loose = groups.pop(None, [])
        box_of = {box.group: box for box in boxes}
        found = [(own, box_of.get(group)) for group, own in groups.items()]
        if loose:
            names = {point.joint for point in loose}
            if any(names.isdisjoint(point.joint for point in own) for own in groups.values()):
                raise self._unclear(place, f"'{loose[0].joint}' is in no group, but others are")
            free = [box for box in dict.fromkeys(boxes) if box.group not in groups]
            found += self._by_position(place, loose, free)
        for own, _ in found:
            if joint := _repeated_joint(own):
                raise self._unclear(place, f"one subject has several '{joint}' points")
        self._empty_boxes += [place] * len(set(boxes) - {box for _, box in found})
        subjects = [
            Subject(place, image, own, box, box.category if box else None) for own, box in found
        ]
        self.subjects += subjects
        return subjects

    def _by_position(
        self, place: str, points: list[Point], boxes: list[Box]
    ) -> list[tuple[list[Point], Box | None]]:
        """Points in no group are one subject, unless rectangles keep several clearly apart."""
        near = [box for box in boxes if any(map(box.holds, points))]
        if len(near) <= 1:
            return [(points, near[0] if near else None)]
        around_all = [box for box in near if all(map(box.holds, points))]
        if around_all and not _repeated_joint(points):
            return [(points, min(around_all, key=lambda box: box.width * box.height))]
        for point in points:
            if (count := sum(box.holds(point) for box in near)) != 1:
                raise self._unclear(place, f"a '{point.joint}' point lies in {count} rectangles")
        return [(list(filter(box.holds, points)), box) for box in near]

    def _unclear(self, place: str, cause: str) -> UserError:
        return UserError(
            f"{self.root / place}: {cause}, so it is not clear which points belong together. "
            f"{self.how_to_group}"
        )

    def as_annotations(
        self,
        format_name: str,
        images: Images,
        labels: LabelSettings,
        notes: Iterable[str],
        declared: Mapping[str, Skeleton] | None = None,
    ) -> Annotations:
        """`declared` has the skeletons that the files state. The others follow from the points."""
        declared = declared or {}
        named = {s.category for s in self.subjects if s.category and s.category not in declared}
        default = named.pop() if len(named) == 1 else UNNAMED  # for subjects without a rectangle
        members: dict[str, list[Subject]] = {}
        for subject in self.subjects:
            members.setdefault(subject.category or default, []).append(subject)
        if not members:
            raise UserError(f"{self.root} has no labelled joint. Label some points, and export it.")
        undeclared = {name: own for name, own in members.items() if name not in declared}
        skeletons = {**declared, **_skeletons_in_use(undeclared)}
        categories = [Category(n, *each) for n, each in enumerate(skeletons.items(), start=1)]
        used = (category for category in categories if category.name in members)
        selection = select_categories(categories, used, labels.category, self.root)

        names = set(selection.names)
        chosen = [s for s in self.subjects if (s.category or default) in names]
        others = [s.place for s in self.subjects if (s.category or default) not in names]
        notes = [
            *notes,
            *selection.notes(others),
            *count_note("Points that repeat another, and count once", self._repeated),
            *count_note("Rectangles with no points, which are left out", self._empty_boxes),
        ]
        found = _as_table(chosen, selection.skeleton)
        return as_annotations(format_name, self.root, selection, images, found, notes)


def _repeated_joint(points: Sequence[Point]) -> str | None:
    seen: set[str] = set()
    for point in points:
        if point.joint in seen:
            return point.joint
        seen.add(point.joint)
    return None


def _skeletons_in_use(members: Mapping[str, list[Subject]]) -> dict[str, Skeleton]:
    """The joints of each category, in the order in which they first appear, or by number."""
    used = {
        name: dict.fromkeys(point.joint for subject in subjects for point in subject.points)
        for name, subjects in members.items()
    }
    every = list(dict.fromkeys(joint for joints in used.values() for joint in joints))
    if all(joint.isdecimal() for joint in every):
        every.sort(key=int)
    # A joint may never have been visible in a rare category, which still has the common skeleton.
    largest = max(used.values(), key=len, default={})
    if all(2 * len(joints.keys() & largest) > len(joints) for joints in used.values()):
        return dict.fromkeys(used, Skeleton(tuple(every)))
    return {name: Skeleton(tuple(j for j in every if j in joints)) for name, joints in used.items()}


def _as_table(subjects: Sequence[Subject], skeleton: Skeleton) -> Exported:
    columns = {joint: column for column, joint in enumerate(skeleton.joints)}
    triplets, boxes = np.zeros((len(subjects), len(skeleton), 3)), np.zeros((len(subjects), 4))
    for row, subject in enumerate(subjects):
        for point in subject.points:
            triplets[row, columns[point.joint]] = point.x, point.y, point.visibility
        if box := subject.box:
            boxes[row] = box.left, box.top, box.width, box.height
    return Exported(
        names=np.array([subject.place for subject in subjects], object),
        images=np.array([subject.image for subject in subjects], int),
        triplets=triplets,
        boxes=boxes,
        areas=AREA_PER_BOX * boxes[:, 2:].prod(axis=1),
        crowds=np.zeros(len(subjects), bool),
        tracks=track_numbers(subject.track for subject in subjects),
    )
