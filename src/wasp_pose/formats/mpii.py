"""MPII Human Pose: the official MATLAB file with a split file, or HRNet's JSON files."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.files import read_json
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.core.skeleton import MPII
from wasp_pose.data.annotations import Annotations, Images, Instances, count_note
from wasp_pose.formats.mat import as_list, read_mat
from wasp_pose.media.images import visible_files

OFFICIAL_FILE = "mpii_human_pose_v1_u12_1.mat"
JSON_SPLITS = {"train": "train", "valid": "val", "test": "test"}
MISSING_IMAGES = ("040348287.jpg", "013401523.jpg", "002878268.jpg")  # labelled, but not published
HEAD_PER_DIAGONAL = 0.6  # PCKh's head size, as a share of the head box's diagonal
HEAD_PER_SCALE = 25  # MPII derives `scale` from the head box, so it gives the head size back
STANDARD_VALIDATION_PEOPLE = 2958


class Person(NamedTuple):
    image: str
    number: int  # within the image, from 1
    joints: np.ndarray  # (16, 3) 1-based x and y, and visibility
    centre: list[float]  # 1-based
    scale: float  # height ÷ 200
    head_size: float


def read(root: Path, labels: LabelSettings) -> Annotations | None:
    official = _find(root, OFFICIAL_FILE)
    if not (official or _json_files(root)):
        return None
    splits, people, notes = _read_official(root, official) if official else _read_json(root)
    rows = {name: row for row, name in enumerate(splits)}
    ids = [int(stem) if (stem := Path(name).stem).isdecimal() else name for name in splits]
    images = Images.of(ids, [f"images/{name}" for name in splits], list(splits.values()))

    joints = np.array([person.joints for person in people]).reshape(-1, len(MPII), 3)
    scales = np.array([[person.scale] for person in people]).reshape(-1, 1)
    # The usual correction: the marked centre lies too high for the legs to fit.
    centres = np.array([person.centre for person in people]).reshape(-1, 2) - 1 + [0, 15] * scales
    table = Instances.of(
        images=[rows[person.image] for person in people],
        keypoints=joints[..., :2] - 1,
        visibility=joints[..., 2],
        boxes=np.hstack([centres - 100 * scales, 200 * scales, 200 * scales]),
        scales=[person.head_size for person in people],
        numbers=[person.number for person in people],
    )
    validation_people = sum(splits[person.image] == "val" for person in people)
    standard = validation_people == STANDARD_VALIDATION_PEOPLE
    data = Annotations(
        "mpii", MPII, "pckh", images, table, root=root, notes=tuple(notes),
        unlabelled=("test",) if "test" in splits.values() else (),
        caveats=() if standard else ("not MPII's standard validation split, so not comparable",),
    )  # fmt: skip
    return data.with_instances(table)


def _find(root: Path, name: str) -> Path | None:
    """The file with this name in `root`, or in a folder that the publisher's archives make."""
    folders = [root, root / "annot", root / "annotations", *visible_files(root, "mpii_human_pose*")]
    return next((folder / name for folder in folders if (folder / name).is_file()), None)


def _json_files(root: Path) -> dict[str, Path]:
    paths = {split: root / "annot" / f"{name}.json" for name, split in JSON_SPLITS.items()}
    return {split: path for split, path in paths.items() if path.is_file()}


def _read_json(root: Path) -> tuple[dict[str, str], list[Person], list[str]]:
    splits: dict[str, str] = {}
    people = []
    for split, path in _json_files(root).items():
        records = read_json(path)
        try:
            heads = [HEAD_PER_SCALE * record["scale"] for record in records]
            if split == "val" and (truth := _find(root, "gt_valid.mat")):
                (corners,) = read_mat(truth, "headboxes_src")
                heads = list(HEAD_PER_DIAGONAL * np.linalg.norm(corners[1] - corners[0], axis=0))
            for record, head in zip(records, heads, strict=True):
                joints = np.zeros((len(MPII), 3))
                if split != "test":
                    joints[:] = np.column_stack(
                        [record["joints"], np.sign(record["joints_vis"]) * 2]
                    )
                if splits.setdefault(record["image"], split) != split:
                    raise UserError(f"{path}: {record['image']} is in two splits. Keep it in one.")
                people.append(
                    Person(record["image"], 0, joints, record["center"], record["scale"], head)
                )
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{path} is not in HRNet's MPII layout: {error!r}") from None
    return splits, people, []


def _read_official(root: Path, path: Path) -> tuple[dict[str, str], list[Person], list[str]]:
    (release,) = read_mat(path, "RELEASE", simplify=True)
    validation = _validation_people(root)
    splits: dict[str, str] = {}
    people, skipped = [], []
    absent = {name for name in MISSING_IMAGES if not (root / "images" / name).exists()}
    entries = zip(as_list(release["annolist"]), np.ravel(release["img_train"]), strict=True)
    for entry, is_training in entries:
        name = str(as_list(entry["image"])[0]["name"])
        splits[name] = "val" if name in validation else "train" if is_training else "test"
        for number, rectangle in enumerate(as_list(entry["annorect"]), start=1):
            person = None if name in absent else _person(name, number, rectangle)
            if person is None or (is_training and not person.joints.any()):
                skipped.append(f"{name}, person {number}")
            elif not validation.get(name) or number in validation[name]:
                people.append(person)
    notes = count_note("People skipped for want of an image, a position or joints", skipped)
    return splits, people, notes


def _person(image: str, number: int, rectangle: Any) -> Person | None:
    """None if the person has no position. Any field of an `annorect` may be absent or empty."""
    if not isinstance(rectangle, dict):
        return None
    positions = as_list(rectangle.get("objpos", []))
    if not positions or not np.size(rectangle.get("scale", [])):
        return None
    joints = np.zeros((len(MPII), 3))
    for annopoints in as_list(rectangle.get("annopoints", [])):
        for point in as_list(annopoints.get("point", [])):
            flag = point.get("is_visible", [])  # a number, a string, or empty for visible
            hidden = np.size(flag) > 0 and not int(flag)
            joints[int(point["id"])] = point["x"], point["y"], 1 if hidden else 2
    scale = float(rectangle["scale"])
    head_size = HEAD_PER_SCALE * scale
    if np.size(rectangle.get("x1", [])):
        x1, y1, x2, y2 = (float(rectangle[key]) for key in ("x1", "y1", "x2", "y2"))
        head_size = HEAD_PER_DIAGONAL * float(np.hypot(x2 - x1, y2 - y1))
    centre = [float(positions[0]["x"]), float(positions[0]["y"])]
    return Person(image, number, joints, centre, scale, head_size)


def _validation_people(root: Path) -> dict[str, set[int]]:
    """The validation images, each with the numbers of its people. An empty set means all."""
    people: dict[str, set[int]] = {}
    if path := _find(root, "valid.h5"):
        import h5py  # here, so that other formats do not need it

        with h5py.File(path) as file:
            for name, number in zip(file["imgname"][:], file["person"][:], strict=True):
                people.setdefault(name.decode(), set()).add(int(number) + 1)
    elif path := _find(root, "valid_images.txt"):
        people = {name: set() for name in path.read_text(encoding="utf-8-sig").split()}
    return people
