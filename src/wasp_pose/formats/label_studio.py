"""Label Studio's JSON and YOLO exports, and the corrections that its COCO export needs."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.files import read_json
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.data.annotations import Annotations, Images, count_note
from wasp_pose.formats import yolo
from wasp_pose.formats.categories import UNNAMED, Category
from wasp_pose.formats.exported import REPEATED_IMAGES, expecting
from wasp_pose.formats.layout import ImageFinder, label_files, mentions, path_parts, split_of
from wasp_pose.formats.shapes import Box, Drawing, Point
from wasp_pose.media.images import SUFFIXES, upright_size, visible_files

POINTS, RECTANGLES = ("keypointlabels", "keypoint"), ("rectanglelabels", "rectangle")
ADDED_PREFIX = r"^([0-9a-f]{8}(-|__))+"  # that an upload or an export puts before a file's name
USE_JSON = "In Label Studio, export as JSON, and put that file in place of this one."
HOW_TO_GROUP = (
    "In Label Studio, draw a rectangle around each subject, and drag its points into that "
    "rectangle in the Regions panel."
)
ORDER_NOTE = (
    "This export of Label Studio names the joints in the order of the labelling interface, but "
    "writes their points in the order of model_index. If the two differ, export as JSON."
)

Record = dict[str, Any]


def read(path: Path, labels: LabelSettings) -> Annotations | None:
    root, files = label_files(path, ".json")
    candidates = (file for file in files if mentions(file, '"original_width"', '"keypoint'))
    if exports := {f: tasks for f in candidates if isinstance(tasks := read_json(f), list)}:
        return _read_json(root, exports, labels)
    for file in files:
        if file == root / "notes.json" and mentions(file, '"Label Studio"', '"keypoints"'):
            return _read_yolo(root, file, labels)
    return None


def _read_json(root: Path, exports: dict[Path, list[Record]], labels: LabelSettings) -> Annotations:
    drawing, finder = Drawing(root, HOW_TO_GROUP), ImageFinder(root)
    ids: list[Any] = []
    sizes = []
    sources: dict[tuple[str, str], Path] = {}  # the export that labels each split's images
    unlabelled, several, repeated = [], [], []
    for file, tasks in exports.items():
        if not all(isinstance(task, dict) and "data" in task for task in tasks):
            raise UserError(f"{file} does not say which points belong together. {USE_JSON}")
        with expecting("Label Studio's JSON format", file):
            split = split_of(root, file)
            found = finder.find(file, split, [_image_name(file, task) for task in tasks])
            images = _renamed_images(root, found)
            for number, (task, image) in enumerate(zip(tasks, images, strict=True), start=1):
                task_id = task.get("id", number)
                place = f"{file.relative_to(root)}, task {task_id}"
                if not (annotations := _submitted(task)):
                    unlabelled.append(place)
                    continue
                if (other := sources.get((split, image))) == file:
                    repeated.append(image)
                    continue
                if other is not None:
                    raise UserError(f"Both {other} and {file} label {image}. Keep one of them.")
                several += [place] * (len(annotations) > 1)
                points, boxes, size = _shapes(root / place, annotations[-1].get("result") or [])
                drawing.add_shapes(place, len(ids), points, boxes)
                sources[split, image] = file
                ids.append(task_id)
                sizes.append(size or upright_size(root / image) or (0, 0))
    notes = [
        *count_note("Tasks that nobody has labelled, which are left out", unlabelled),
        *count_note("Tasks with several annotations, of which one is read", several),
        *count_note(REPEATED_IMAGES, repeated),
    ]
    splits, files = [split for split, _ in sources], [image for _, image in sources]
    table = Images.of(ids if len(set(ids)) == len(ids) else files, files, splits, sizes=sizes)
    return drawing.as_annotations("label_studio", table, labels, notes)


def _image_name(file: Path, task: Record) -> str:
    """The project's owner chooses the name of the field that holds the image."""
    texts = {key: value for key, value in task["data"].items() if isinstance(value, str)}
    names = [
        text
        for text in texts.values()
        if PurePosixPath(path_parts(text)[-1]).suffix.lower() in SUFFIXES
    ]
    if len(names) != 1 and "image" not in texts:
        raise UserError(
            f"{file}, task {task.get('id')} names {len(names)} images. Only projects with one "
            "image in each task can be read."
        )
    return names[0] if len(names) == 1 else texts["image"]


def _submitted(task: Record) -> list[Record]:
    """A task's annotations, with the best last: the ground truth, or else the newest."""
    annotations = task.get("annotations") or task.get("completions") or []
    kept = (each for each in annotations if not (each.get("was_cancelled") or each.get("skipped")))
    return sorted(kept, key=lambda a: (bool(a.get("ground_truth")), str(a.get("created_at") or "")))


def _shapes(
    place: Path, results: list[Record]
) -> tuple[list[Point], list[Box], tuple[int, int] | None]:
    """An annotation's points and rectangles, and the height and width of the upright image."""
    regions = [result for result in results if result["type"] in POINTS + RECTANGLES]
    if len({(region.get("to_name"), region.get("item_index")) for region in regions}) > 1:
        raise UserError(f"{place} labels several images. Only one image in each task can be read.")
    # With a separate <Labels> tag, a second result with the same id holds the label.
    labels = {r.get("id"): r["value"]["labels"] for r in results if r["type"] == "labels"}
    groups = _groups(results)
    points, boxes, size = [], [], None
    for region in regions:
        value, key = region["value"], region.get("id")
        names = value.get(region["type"]) or labels.get(key)
        size = int(region["original_height"]), int(region["original_width"])
        down, across = size[0] / 100, size[1] / 100  # positions are in percent
        x, y = float(value["x"]) * across, float(value["y"]) * down
        if region["type"] in RECTANGLES:
            sides = float(value["width"]) * across, float(value["height"]) * down
            box = Box(str(names[0]) if names else UNNAMED, x, y, *sides, group=key)
            boxes.append(box.turned(float(value.get("rotation") or 0), pivot=0))
        elif names:
            points.append(Point(str(names[0]), x, y, group=groups.get(key)))
        else:
            raise UserError(f"{place} has a point with no label. Label it or delete it.")
    return points, boxes, size


def _groups(results: list[Record]) -> dict[Any, Any]:
    """The region that each point is nested in, or the rectangle that a relation joins it to."""
    points = {r.get("id"): r.get("parentID") or None for r in results if r["type"] in POINTS}
    rectangles = {r.get("id") for r in results if r["type"] in RECTANGLES}
    for relation in (r for r in results if r["type"] == "relation"):
        ends = relation["from_id"], relation["to_id"]
        for point, other in (ends, ends[::-1]):
            if other in rectangles and point in points:
                points[point] = points[point] or other
    parents = set(points.values())
    groups = {}
    for point in points.keys() - {None}:
        top = point
        for _ in points:  # points may be nested in other points
            if top not in points or points[top] is None:
                break
            top = points[top]
        if top != point or point in parents:
            groups[point] = top
    return groups


def _renamed_images(root: Path, files: list[str]) -> list[str]:
    """Find the missing images under their other name, where that is unambiguous.

    Label Studio stores `a.jpg` as `1f3c9a0b-a.jpg`, and exports it as `1f3c9a0b__a.jpg`. Its JSON
    export has no images, so users put their originals beside it.
    """
    if not (missing := {file for file in files if not (root / file).is_file()}):
        return files
    present = (p for p in visible_files(root, "**/*") if p.suffix.lower() in SUFFIXES)
    on_disk: dict[str, list[str]] = {}
    for file in (path.relative_to(root).as_posix() for path in present):
        on_disk.setdefault(_original_name(file), []).append(file)
    wanted = Counter(map(_original_name, set(files)))
    found = {
        file: on_disk[name][0]
        for file in missing
        if wanted[name := _original_name(file)] == 1 == len(on_disk.get(name, ()))
    }
    return [found.get(file, file) for file in files]


def _original_name(file: str) -> str:
    """Without the suffix, which a YOLO export does not state. Uploads turn spaces into `_`."""
    return re.sub(ADDED_PREFIX, "", unquote(PurePosixPath(file).stem)).replace(" ", "_")


def _read_yolo(root: Path, file: Path, labels: LabelSettings) -> Annotations:
    with expecting("the format of Label Studio's YOLO export", file):
        categories = [
            Category(int(each["id"]), str(each["name"]), Skeleton(tuple(each["keypoints"])))
            for each in read_json(file)["categories"]
        ]
    if not (texts := visible_files(root, "labels/*.txt")):
        raise UserError(f"{root} has no labels/*.txt beside {file.name}. Unpack the whole export.")
    present = {p.stem: p.name for p in visible_files(root, "images/*")}
    named = [f"images/{present.get(text.stem, f'{text.stem}.jpg')}" for text in texts]
    files, splits = _renamed_images(root, named), [split_of(root, file)] * len(texts)
    lines = yolo.read_lines(root, texts)
    return yolo.from_lines(
        "label_studio", root, files, splits, lines, categories, 3, labels, [ORDER_NOTE]
    )


def is_author(coco: Record) -> bool:
    """Whether Label Studio wrote the contents of this COCO file."""
    info = coco.get("info")
    return isinstance(info, dict) and info.get("contributor") == "Label Studio"


def repair_coco_export(file: Path, coco: Record) -> None:
    """Correct the contents of a COCO export in place, or refuse it if it has lost information.

    The exporter writes all the points of an image as one pose of a category named `default`, and
    each rectangle as another annotation. It lists an image once for each annotator, newest first.
    """
    names = {image["id"]: "/".join(path_parts(image["file_name"])) for image in coco["images"]}
    newest = {name: image_id for image_id, name in reversed(names.items())}
    for record in coco["annotations"]:
        if (name := names.get(record["image_id"])) and newest[name] != record["image_id"]:
            record.update(keypoints=None, category_id=None, bbox=None)
    poses = Counter(r["image_id"] for r in coco["annotations"] if r.get("keypoints"))
    rectangles = [
        record
        for record in coco["annotations"]
        if record["image_id"] in poses and record.get("bbox")
        if not record.get("keypoints") and not record.get("segmentation")
    ]
    counts = Counter(record["image_id"] for record in rectangles)
    if merged := [names[image] for image, count in counts.items() if count > poses[image]]:
        raise UserError(
            f"{file} has more rectangles than poses in {len(merged):,} images (first: {merged[0]})."
            " Label Studio's COCO export merges all the subjects of an image into one pose, but "
            f"its JSON and YOLO exports keep them apart. {USE_JSON}"
        )
    kinds = {record["category_id"] for record in rectangles}
    subjects = [each["name"] for each in coco["categories"] if each["id"] in kinds]
    lengths = {len(r["keypoints"]) for r in coco["annotations"] if r.get("keypoints")}
    for category in (each for each in coco["categories"] if each.get("keypoints")):
        if category["name"] == "default":
            category["name"] = subjects[0] if len(subjects) == 1 else UNNAMED
            if lengths and max(lengths) < 3 * len(category["keypoints"]):
                raise UserError(f"{file} lacks the joints that have no model_index. {USE_JSON}")


def upright_sizes(images: Sequence[Path], stated: np.ndarray) -> np.ndarray:
    """(M, 2) sizes. The COCO export states the stored size, but its points lie upright."""
    upright = np.reshape([upright_size(image) or (0, 0) for image in images], stated.shape)
    return np.where((upright == stated[..., ::-1]).all(axis=-1, keepdims=True), upright, stated)
