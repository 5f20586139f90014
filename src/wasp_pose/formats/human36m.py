"""Human3.6M: one video and two CDF files for each take and camera."""

import re
from pathlib import Path

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.geometry import enclosing_boxes
from wasp_pose.core.parallel import map_ahead
from wasp_pose.core.settings.data import LabelSettings
from wasp_pose.core.skeleton import HUMAN36M
from wasp_pose.data.annotations import Annotations, Images, Instances, count_note
from wasp_pose.media.images import visible_files
from wasp_pose.media.video import stated_frames

LABEL_FILES = "S*/MyPoseFeatures/D2_Positions/*.cdf"
SPLITS = dict.fromkeys(["S1", "S5", "S6", "S7", "S8"], "train") | {"S9": "test", "S11": "test"}
KEPT_JOINTS = [0, 1, 2, 3, 6, 7, 8, 12, 13, 14, 15, 17, 18, 19, 25, 26, 27]  # of 32
FRAME_STEP = 5  # 50 → 10 frames a second
CORRUPT = {"S11/Directions.54138969"}
MISALIGNED = {"S9/Greeting", "S9/SittingDown 1", "S9/Waiting 1"}  # their labels miss the person
VIDEO_NAMES = {"Photo": "TakingPhoto", "WalkDog": "WalkingDog"}  # files use both spellings


def read(root: Path, labels: LabelSettings) -> Annotations | None:
    if not (label_files := visible_files(root, LABEL_FILES)):
        return None
    paths, broken = [], []
    for path in label_files:
        name = f"{path.parents[2].name}/{path.stem}"
        if name in CORRUPT or name.rpartition(".")[0] in MISALIGNED:
            broken.append(name)
        elif path.parents[2].name in SPLITS and not path.name.startswith("_ALL"):
            paths.append(path)
    if not paths:
        raise UserError(f"{root} holds no usable take of the subjects {', '.join(SPLITS)}.")

    images, people = [], []
    offset = 0
    for track, (video, keypoints, joints_3d, frames) in enumerate(map_ahead(_read_take, paths)):
        file = video.relative_to(root).as_posix()
        subject, count = file.partition("/")[0], len(frames)
        take = f"{subject}/{video.stem}"
        ids = [f"{take}/{frame}" for frame in frames.tolist()]
        splits, groups = [SPLITS[subject]] * count, [subject] * count
        images.append(Images.of(ids, [file] * count, splits, groups, frames=frames))
        people.append(
            Instances.of(
                offset + np.arange(count), keypoints, 2, enclosing_boxes(keypoints), tracks=track,
                joints_3d=joints_3d, cameras=_fit_camera(keypoints, joints_3d),
            )
        )  # fmt: skip
        offset += count
    return Annotations(
        "human36m", HUMAN36M, "mpjpe", Images.concatenate(images), Instances.concatenate(people),
        root=root, notes=tuple(count_note("Videos left out as known to be broken", broken)),
        caveats=("10 frames a second", "without S9's three misaligned takes"),
    )  # fmt: skip


def action_of(image_id: str) -> str:
    """The action in an image id: WalkDog for `S9/WalkingDog 1.54138969/5`."""
    action = re.split("[ .]", image_id.split("/")[1])[0]
    return next((short for short, long in VIDEO_NAMES.items() if action == long), action)


def _read_take(path: Path) -> tuple[Path, np.ndarray, np.ndarray, np.ndarray]:
    keypoints = _read_cdf(path, 2)
    joints_3d = _read_cdf(path.parents[1] / "D3_Positions_mono" / path.name, 3)
    stems = [path.stem]
    for short, long in VIDEO_NAMES.items():
        stems += [path.stem.replace(long, short), path.stem.replace(short, long)]
    videos = [path.parents[2] / "Videos" / f"{stem}.mp4" for stem in stems]
    video = next((video for video in videos if video.is_file()), videos[0])
    # A missing or broken video is reported later, by `prepare`, together with all others.
    length = min(len(keypoints), len(joints_3d), stated_frames(video) or len(keypoints))
    frames = np.arange(0, length, FRAME_STEP)
    return video, keypoints[frames], joints_3d[frames], frames


def _read_cdf(path: Path, dimensions: int) -> np.ndarray:
    import cdflib

    try:
        values = np.asarray(cdflib.CDF(path).varget("Pose"))
        return values.reshape(-1, 32, dimensions)[:, KEPT_JOINTS]
    except Exception as error:  # cdflib raises many types for a damaged file
        raise UserError(f"{path} cannot be read ({error}). Download {path.parent.name}.") from None


def _fit_camera(keypoints: np.ndarray, joints_3d: np.ndarray) -> list[float]:
    """fx, fy, cx, cy of the pinhole that best explains a take, so no calibration file is needed."""
    rays = (joints_3d[..., :2] / joints_3d[..., 2:]).reshape(-1, 2).astype(float)
    (fx, cx), (fy, cy) = (np.polyfit(rays[:, i], keypoints[..., i].ravel(), 1) for i in (0, 1))
    return [fx, fy, cx, cy]
