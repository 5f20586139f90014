"""What a data set holds, in words and in a picture."""

from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from wasp_pose.core.cache import cached
from wasp_pose.core.console import print_table, tell
from wasp_pose.core.errors import UserError
from wasp_pose.core.geometry import transform_points, warp
from wasp_pose.core.settings.run import AugmentSettings
from wasp_pose.data.annotations import Annotations, count_note
from wasp_pose.data.augment import Draws, augmented_transforms
from wasp_pose.data.shards import is_prepared
from wasp_pose.data.survey import Survey
from wasp_pose.evaluation.crops import crops_of
from wasp_pose.evaluation.learnt import Learnt, learnt_images
from wasp_pose.evaluation.report.pictures import subject_crops
from wasp_pose.formats.pose_table import picture_name
from wasp_pose.labelling import suspect_pictures
from wasp_pose.labelling.answers import answers_of, with_shared_joints
from wasp_pose.labelling.suspects import LEFT_OUT, Suspect, rank_suspects
from wasp_pose.media.drawing import (
    DRAWING_SUFFIXES,
    contact_sheet,
    drawn_crop,
    is_drawing,
    save_picture,
)
from wasp_pose.media.images import UnreadableImage
from wasp_pose.runtime.model import PoseModel

SHEET_SUBJECTS, SHEET_VIEWS, TILE = 10, 4, (256, 256)


def surveyed(data: Annotations) -> Survey:
    survey = Survey(data)
    for _ in () if is_prepared(data.root) else survey.walk("Checking"):
        pass
    return survey


def findings(survey: Survey) -> dict[str, Any]:
    data, skeleton = survey.data, survey.data.skeleton
    rows = data.rows(*(split for split in data.splits if split not in data.unlabelled))
    counts = data.instances.labelled[rows].sum(axis=0).tolist()
    never = [joint for joint, count in zip(skeleton.joints, counts, strict=True) if not count]
    return {
        "format": data.format,
        "joints": list(skeleton.joints),
        "flip_pairs": [list(pair) for pair in skeleton.flip_pairs] * skeleton.can_mirror,
        "splits": {
            split: {"images": len(data.image_rows(split)), "instances": len(data.rows(split))}
            for split in data.splits
        },
        "reported_split": data.reported_split,
        "validation_split": data.validation_split,
        "instances": len(rows),
        "labelled": dict(zip(skeleton.joints, counts, strict=True)),
        "error": survey.error,
        "unreadable": survey.unreadable,
        "overlapping": survey.overlapping,
        "notes": [
            *data.notes,
            *survey.notes,
            *count_note("Joints that are never labelled, and cannot be learnt", never),
            *count_note("Images that cannot be read", survey.unreadable),
        ],
    }


def suspect_findings(
    data: Annotations, model: PoseModel, count: int, draw: Path | None
) -> dict[str, Any]:
    """The first `count` of the labels that look wrong. `draw` is a sheet's name, or a folder."""
    is_sheet = draw is not None and draw.suffix.lower() in DRAWING_SUFFIXES
    if draw is not None:
        (_require_ours if is_sheet else suspect_pictures.require_room)(draw)
    folder = model.estimator.folder
    if folder and len(learnt := learnt_images([Learnt.read(folder)], data, "train")):
        tell(
            f"The model trained on {len(learnt):,} of these pictures, and cannot show a mistake "
            "that it has learnt by heart. A model that has not seen them may show more."
        )
    data = with_shared_joints(data, model)
    ranked = rank_suspects(data, answers_of(model, data))
    listed = ranked[:count]
    described = [_described(data, each) for each in listed]
    if draw is None:
        key = "suspects", str(data.root.resolve()), data.labels_digest, described
        draw = cached(key, partial(suspect_pictures.save_each, data, listed))
    else:
        (suspect_pictures.save_sheet if is_sheet else suspect_pictures.save_each)(
            data, listed, draw
        )
    if listed:
        tell(f"Saved the pictures of the labels that look wrong in {draw}")
    paths = [draw] * len(listed) if is_sheet else suspect_pictures.picture_paths(draw, len(listed))
    return {
        "suspect_counts": dict(Counter(each.kind for each in ranked).most_common()),
        "suspects": [
            {"rank": rank, **each, "picture": str(path)}
            for rank, (each, path) in enumerate(zip(described, paths, strict=True), start=1)
        ],
    }


def _described(data: Annotations, suspect: Suspect) -> dict[str, Any]:
    """`position` is the middle of the subject, by which a user finds it among others."""
    frame = int(data.images.frames[suspect.image])
    return {
        "file": data.images.files[suspect.image],
        "frame": None if frame < 0 else frame,
        "kind": suspect.kind,
        "joints": list(compress(data.skeleton.joints, suspect.joints)),
        "position": np.median(suspect.pose.keypoints[0], axis=0).round().astype(int).tolist(),
        "score": round(suspect.score, 3),
    }


def print_findings(found: dict[str, Any]) -> None:
    print(f"Format: {found['format']}, with {len(found['joints'])} joints\n")
    roles = {found["reported_split"]: "reported", found["validation_split"]: "validation"}
    splits = ((s, *counts.values(), roles.get(s, "")) for s, counts in found["splits"].items())
    print_table(("split", "images", "instances", "role"), splits)
    partners = {a: b for pair in found["flip_pairs"] for a, b in (pair, pair[::-1])}
    print()
    print_table(
        ("joint", "labelled", "%", "in a mirror"),
        (
            (joint, count, round(100 * count / max(found["instances"], 1)), partners.get(joint, ""))
            for joint, count in found["labelled"].items()
        ),
    )
    print("", *found["notes"], *found["overlapping"][1:20], sep="\n")
    if "suspects" in found:
        counts = ", ".join(f"{kind} {count:,}" for kind, count in found["suspect_counts"].items())
        print(f"\nLabels that the model disagrees with: {counts or 'none'}.")
    for each in found.get("suspects", ()):
        place = picture_name(each["file"], -1 if each["frame"] is None else each["frame"])
        joints = "" if each["kind"] == LEFT_OUT else f" ({', '.join(each['joints'])})"
        print(f"{each['rank']:3}. {place}, at {tuple(each['position'])}: {each['kind']}{joints}")


def save_sheet(data: Annotations, out: Path) -> Path:
    """`out` is a picture's name, or else a folder."""
    path = out if out.suffix.lower() in DRAWING_SUFFIXES else out / "labels.jpg"
    _require_ours(path)
    save_picture(path, _sheet(data))
    return path


def _require_ours(path: Path) -> None:
    if path.exists() and not is_drawing(path):
        raise UserError(f"{path} is not a drawing of ours, and would be lost. Name another file.")


def _sheet(data: Annotations) -> np.ndarray:
    """Some subjects, each with its labels close up, and as training might see them."""
    rows, skeleton, tiles = data.rows(*data.splits), data.skeleton, []
    rows = rows[data.instances.labelled[rows].any(axis=1)]
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, SHEET_SUBJECTS).astype(int))]
    rng, wide = np.random.default_rng(0), (2 * TILE[0], 2 * TILE[1])
    for row in rows:
        try:
            (crop,) = crops_of(data, row[None], wide)
        except UnreadableImage:
            continue
        views = data.instances[[row] * (SHEET_VIEWS - 1)]
        draws = Draws.sample(AugmentSettings(), len(views), rng, skeleton.can_mirror)
        transforms = augmented_transforms(
            draws, np.array([[0, 0, *wide]] * len(views), float), np.array([wide] * len(views)),
            transform_points(crop.transform, views.keypoints), views.labelled, skeleton, TILE, 3,
        )  # fmt: skip
        truth = data.poses(row[None])
        (close,) = subject_crops(data, row[None])
        tiles.append(drawn_crop(close.pixels, close.transform, truth, TILE[0]))
        for transform, mirrored in zip(transforms, draws.mirrored, strict=True):
            order = skeleton.mirror_order if mirrored else slice(None)
            seen = replace(
                truth,
                keypoints=truth.keypoints[:, order],
                keypoint_scores=truth.keypoint_scores[:, order],
            )
            view = warp(crop.pixels, transform, TILE)
            tiles.append(drawn_crop(view, transform @ crop.transform, seen, TILE[0]))
    return contact_sheet(tiles or [np.zeros((*TILE, 3), np.uint8)], 2 * SHEET_VIEWS)
