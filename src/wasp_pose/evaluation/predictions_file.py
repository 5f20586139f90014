"""Reading a file of predictions, and finding the labelled picture of each pose."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from wasp_pose.core.console import tell
from wasp_pose.core.errors import UserError
from wasp_pose.core.geometry import box_centres, enclosing_boxes
from wasp_pose.core.poses import Poses
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.data.annotations import Annotations, count_note
from wasp_pose.evaluation.result import Predictions
from wasp_pose.formats.coco_results import Record, locate, unknown_images
from wasp_pose.formats.pose_table import PoseTable
from wasp_pose.formats.writers import read_results

EXTRACTED_FRAME = re.compile(r"(?:.*/)?([^/]+)/img(\d+)\.\w+")  # DeepLabCut's VIDEO/imgFRAME.png


def read_predictions(path: Path, data: Annotations, split: str) -> Predictions:
    """The poses for `split`. The file may also cover other splits, and frames without labels."""
    return _predictions(path, read_results(path, data.category_id), data, split)


def read_for_scoring(path: Path, data: Annotations, split: str) -> tuple[Annotations, Predictions]:
    """As `read_predictions`; and `data` with only the joints that the file predicts."""
    table = read_results(path, data.category_id)
    if table.skeleton is not None and data.metric == "oks":
        kept = np.flatnonzero(table.skeleton.find(*data.skeleton.joints) >= 0)
        if 0 < len(kept) < len(data.skeleton):
            data = _with_joints(data, kept)
    return data, _predictions(path, table, data, split)


def _with_joints(data: Annotations, kept: np.ndarray) -> Annotations:
    """The subjects keep their sizes, so each joint's score means what it does with all joints."""
    whole, instances = data.skeleton, data.instances
    joints = tuple(whole.joints[joint] for joint in kept)
    links = tuple(link for link in whole.links if set(link) <= set(joints))
    caveat = f"ONLY THE FILE'S {len(kept)} OF THE {len(whole)} JOINTS: {', '.join(joints)}"
    return replace(
        data,
        skeleton=Skeleton(joints, links, tuple(whole.oks_sigmas[kept].tolist())),
        instances=replace(
            instances,
            keypoints=instances.keypoints[:, kept],
            visibility=instances.visibility[:, kept],
        ),
        caveats=(*data.caveats, caveat),
    )


def _predictions(path: Path, table: PoseTable, data: Annotations, split: str) -> Predictions:
    images, is_frame = np.full(len(table), -1), table.frames >= 0
    images[~is_frame] = _image_rows(path, table[~is_frame], data, split)
    images[is_frame] = _frame_rows(path, table[is_frame], data)
    wanted = (images >= 0) & (data.images.splits[images] == split)
    if len(table) and not wanted.any():
        others = data.images.splits[images[images >= 0]]
        remedy = (
            f"Did you mean --split {others[0]}?" if len(others) else "No frame of it has labels."
        )
        raise UserError(f"{path} has nothing for the {split} split. {remedy}")

    table, images = _with_skeleton(path, table, data)[wanted], images[wanted]
    table = replace(table, files=data.images.files[images], frames=data.images.frames[images])
    table, images = table[table.has_joints].as_displayed(data.root), images[table.has_joints]
    if data.metric == "oks" and np.isnan(table.scores).any():
        raise UserError(f"{path} has a pose without a 'score'. AP ranks poses by it, so add one.")

    # The metrics need every joint. The pose's centre is the best guess that the file allows.
    keypoints, placed = table.triplets[..., :2], table.placed
    extents = enclosing_boxes(keypoints, placed)
    boxes = extents if table.boxes is None else table.boxes
    poses = Poses(
        data.skeleton,
        keypoints=np.where(placed[..., None], keypoints, box_centres(extents)[:, None]),
        keypoint_scores=np.where(placed, np.nan_to_num(table.triplets[..., 2]), 0),
        scores=np.nan_to_num(table.scores, nan=1),
        boxes=np.where(np.isfinite(boxes), boxes, extents),
        joints_3d=table.joints_3d,
        track_ids=table.tracks,
    )
    if placed.all():
        return Predictions(poses, images)
    origin = (
        f"predictions file, with its {(~placed).sum():,} missing joints at their poses' centres"
    )
    return Predictions(poses, images, origin=origin)


def _with_skeleton(path: Path, table: PoseTable, data: Annotations) -> PoseTable:
    """Joints go by their names. A file that names none must list them in the labels' order."""
    joints = len(data.skeleton)
    if table.skeleton is None:
        if len(table) and table.triplets.shape[1] != joints:
            raise UserError(
                f"{path}: entry 1 needs {3 * joints} finite numbers under 'keypoints', three for "
                f"each of the {joints} joints of {data.root}."
            )
        return replace(table, triplets=table.triplets.reshape(len(table), joints, 3))
    if (table.skeleton.find(*data.skeleton.joints) < 0).all():
        raise UserError(
            f"{path} has the joints {', '.join(table.skeleton.joints)}, and the labels have "
            f"{', '.join(data.skeleton.joints)}. Give the labels these names with --skeleton."
        )
    return table.as_skeleton(data.skeleton)


def _image_rows(path: Path, table: PoseTable, data: Annotations, split: str) -> np.ndarray:
    """Each pose's row of `data.images`, by its file or else its id; -1 for an unlabelled image."""
    ids = [None] * len(table) if table.ids is None else table.ids
    records: list[Record] = [
        {"file_name": file} if file else {"image_id": image_id}
        for image_id, file in zip(ids, table.files, strict=True)
    ]
    files = np.where(data.images.frames < 0, data.images.files, "")

    def among(rows: np.ndarray) -> np.ndarray:
        found = locate(records, data.images.ids[rows].tolist(), files[rows].tolist())
        return np.where(found < 0, -1, rows[found])

    in_split, anywhere = among(data.image_rows(split)), among(np.arange(len(data.images)))
    images, is_named = np.where(in_split < 0, anywhere, in_split), table.files != ""
    # Splits may share ids and names. Those are certain only if the file is all for this split.
    id_counts = Counter(map(str, data.images.ids))
    has_shared_id = np.array([id_counts[str(image_id)] > 1 for image_id in ids], bool)
    is_shared = np.where(is_named, in_split != anywhere, has_shared_id) & (in_split >= 0)
    if is_shared.any() and (in_split < 0).any():
        raise unknown_images(path, records, in_split < 0, f"the {split} split")

    if (unknown := images < 0).any():
        # A folder often holds more images than were labelled, but then most labelled ones too.
        covered = len(set(in_split.tolist()) - {-1}) >= len(data.image_rows(split)) / 2
        if not (covered and is_named[unknown].all()):
            raise unknown_images(path, records, unknown, str(data.root))
        skipped = sorted(set(table.files[unknown]))
        tell(*count_note(f"Images in {path} without labels, which are not scored", skipped))
    names: dict[int, str] = {}
    for image, name in zip(images.tolist(), table.files, strict=True):
        if image >= 0 and name and (other := names.setdefault(image, name)) != name:
            raise UserError(
                f"{path} has both {other} and {name}, and either could be the labelled image "
                f"{files[image]}. Keep the predictions for the labelled images only."
            )
    return images


def _frame_rows(path: Path, table: PoseTable, data: Annotations) -> np.ndarray:
    """Each pose's row of `data.images`, by its video and frame; -1 for an unlabelled frame."""
    if not len(table):
        return np.zeros(0, int)
    videos: dict[str, dict[int, int]] = defaultdict(dict)  # file → frame → row
    folders: dict[str, dict[int, int]] = defaultdict(dict)  # of frames that were saved as images
    for row, (file, frame) in enumerate(zip(data.images.files, data.images.frames, strict=True)):
        if frame >= 0:
            videos[file][frame] = row
        elif match := EXTRACTED_FRAME.fullmatch(file):
            folders[file.rpartition("/")[0]][int(match[2])] = row
    by_stem: dict[str, list[str]] = defaultdict(list)
    for name in (*videos, *folders):
        by_stem[PurePosixPath(name).stem if name in videos else PurePosixPath(name).name] += [name]

    def labelled_video(name: str) -> str | None:
        if not name and len(videos) == 1:  # a table that names no video, and only one it can be
            return next(iter(videos))
        if (position := locate([{"file_name": name}], [], list(videos))[0]) >= 0:
            return list(videos)[position]
        # The video may have moved. But if it is still there, it is not the labelled file.
        namesakes = by_stem[PurePosixPath(name or path.name).stem]
        if len(namesakes) != 1:
            return None
        stated, labelled = data.root / name, data.root / namesakes[0]
        is_other = stated.is_file() and labelled.is_file() and not stated.samefile(labelled)
        return None if is_other else namesakes[0]

    found = {name: labelled_video(name) for name in sorted(set(table.files))}
    if not any(found.values()):
        problem = f"is for {min(found)}" if min(found) else "does not name its video"
        raise UserError(
            f"{path} {problem}, and {data.root} has no labelled video that is certainly the "
            "same. Predict on the labelled video or images, under the names that the labels use."
        )
    for video, count in Counter(filter(None, found.values())).items():
        if count > 1:
            raise UserError(
                f"{path} has {count} videos that could be the labelled {video}. "
                "Keep the predictions for the labelled one only."
            )
    labelled = videos | folders
    rows = {name: labelled.get(video or "", {}) for name, video in found.items()}
    places = zip(table.files, table.frames.tolist(), strict=True)
    return np.array([rows[name].get(frame, -1) for name, frame in places], int)
