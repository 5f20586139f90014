"""Poses as a file lists them, and the data set that such a list of labels makes."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.poses import Columns
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.data.annotations import Annotations, Images, count_note
from wasp_pose.formats.categories import UNNAMED
from wasp_pose.formats.exported import Exported, numbered_joints, repair_labels, track_numbers
from wasp_pose.media.images import UnreadableImage, upright_size, visible_files
from wasp_pose.media.video import pixel_stretch, read_frames


@dataclass(frozen=True, eq=False)
class PoseTable(Columns):
    """One row for each pose. A row without any joint stands for a picture with nobody in it."""

    skeleton: Skeleton | None  # None if the file does not name its joints
    files: np.ndarray  # the image or the video, with forward slashes; "" if the file names none
    frames: np.ndarray  # the position in a video; -1 for an image
    triplets: np.ndarray  # (N, K, 3) x and y in pixels, or NaN; then a score or a visibility
    scores: np.ndarray  # NaN where the file gives none
    tracks: np.ndarray  # the subject's number within its recording; -1 for none
    ids: np.ndarray | None = None  # COCO's `image_id`
    boxes: np.ndarray | None = None
    joints_3d: np.ndarray | None = None
    in_stored_pixels: bool = True  # other tools ignore that a video's pixels may not be square

    @classmethod
    def of(
        cls,
        skeleton: Skeleton | None,
        files: Sequence[str] | np.ndarray,
        frames: Any,
        triplets: np.ndarray,
        scores: Any = np.nan,
        tracks: Any = -1,
    ) -> Self:
        frames, tracks = (np.full(len(files), column, int) for column in (frames, tracks))
        scores = np.full(len(files), scores, float)
        return cls(skeleton, np.array(files, object), frames, triplets, scores, tracks)

    @property
    def placed(self) -> np.ndarray:
        """(N, K) whether each joint has a position."""
        return np.isfinite(self.triplets[..., :2]).all(axis=-1)

    @property
    def has_joints(self) -> np.ndarray:
        return np.asarray(self.placed.any(axis=1))

    def as_skeleton(self, skeleton: Skeleton) -> Self:
        """The same poses with `skeleton`'s joints, found by name. Those that we lack are NaN."""
        assert self.skeleton is not None
        order = self.skeleton.find(*skeleton.joints)

        def reordered(values: np.ndarray) -> np.ndarray:
            return np.where(order[:, None] < 0, np.nan, values[:, order])

        joints_3d = None if self.joints_3d is None else reordered(self.joints_3d)
        return replace(
            self, skeleton=skeleton, triplets=reordered(self.triplets), joints_3d=joints_3d
        )

    def as_displayed(self, root: Path) -> Self:
        """With the points on the frames as `read_frames` gives them. Files start at `root`."""
        triplets = self.triplets.astype(float)
        for video in set(self.files[self.frames >= 0]) if self.in_stored_pixels else ():
            if ((stretch := pixel_stretch(root / video)) != 1).any():
                rows = self.files == video
                triplets[rows, :, :2] = (triplets[rows, :, :2] + 0.5) * stretch - 0.5
        return replace(self, triplets=triplets, in_stored_pixels=False)


def picture_name(file: str, frame: int) -> str:
    return file if frame < 0 else f"{file}, frame {frame}"


def recordings_of(table: PoseTable) -> list[str]:
    """A frame's video. An image gets its own name, which leaves the choice to `data.splits`."""
    places = zip(table.files, table.frames, strict=True)
    return [file if frame >= 0 else file.rpartition("/")[2] for file, frame in places]


def as_labels(
    format: str,
    root: Path,
    table: PoseTable,
    recordings: Sequence[str],
    splits: Sequence[str] | np.ndarray | str = "train",
    notes: Sequence[str] = (),
) -> Annotations:
    """`table`'s files are paths from `root`. `recordings` and `splits` have one name a row."""
    table = table.as_displayed(root)
    places = list(zip(table.files.tolist(), table.frames.tolist(), strict=True))
    row_of = {place: row for row, place in enumerate(places)}
    pictures = sorted(row_of)  # a video is read once, so its frames must be in order
    rows, numbers = [row_of[p] for p in pictures], {p: n for n, p in enumerate(pictures)}
    video_size = cache(_video_size)
    images = Images.of(
        ids=[picture_name(*picture) for picture in pictures],  # no number can match one by chance
        files=table.files[rows].tolist(),
        splits=np.full(len(table), splits, object)[rows].tolist(),
        groups=[recordings[row] for row in rows],
        sizes=[
            (upright_size(root / file) if frame < 0 else video_size(root / file)) or (0, 0)
            for file, frame in pictures
        ],
        frames=table.frames[rows],
    )

    image_rows = np.array([numbers[place] for place in places], int)
    tracks = zip(images.groups[image_rows], table.tracks.tolist(), strict=True)
    found = Exported(
        names=images.ids[image_rows],
        images=image_rows,
        triplets=np.where(table.placed[..., None], table.triplets, 0),
        boxes=np.zeros((len(table), 4)),
        areas=np.zeros(len(table)),
        crowds=np.zeros(len(table), bool),
        tracks=track_numbers(None if key[1] < 0 else key for key in tracks),
    )
    instances, repairs = repair_labels(found[table.has_joints], images)
    skeleton = table.skeleton or Skeleton(numbered_joints(table.triplets.shape[1]))
    return Annotations(
        format, skeleton, "oks", images, instances, subject="animal", notes=(*notes, *repairs),
        root=root,
    )  # fmt: skip


def _video_size(path: Path) -> tuple[int, ...] | None:
    with suppress(UnreadableImage):  # `check` names every file that it cannot read
        return next((frame.image.shape[:2] for frame in read_frames(path)), None)
    return None


def as_model_labels(format: str, path: Path, table: PoseTable) -> Annotations:
    """A model's results as labels to correct. They are marked wherever they are shown or scored."""
    table = table[table.has_joints]
    if not len(table):
        raise UserError(f"{path} holds no pose, so it has nothing to use as labels.")
    if not all(table.files):
        raise UserError(
            f"{path} holds a model's results that do not name their images or video, so they "
            "cannot be labels. To score them, give the file as --predictions."
        )
    root = Path(os.path.abspath(path)).parent
    files = _found_from(root, path, set(table.files))
    triplets = table.triplets.copy()
    triplets[..., 2] = 2  # a score is no visibility
    table = replace(
        table, files=np.array([files[f] for f in table.files], object), triplets=triplets
    )
    note = f"{path.name} holds a model's results. Its labels are model-labelled: correct them."
    data = as_labels(format, root, table, recordings_of(table))
    return replace(
        data,
        subject=UNNAMED,
        notes=(note, *data.notes),
        caveats=(model_labels_caveat(path),),
    )


def model_labels_caveat(path: Path) -> str:
    return f"THE LABELS ARE MODEL-LABELLED, from the results in {path.name}"


def _found_from(root: Path, path: Path, names: set[str]) -> dict[str, str]:
    """Each name's path from `root`. `predict` names a file from the folder of its inputs."""
    first = min(names)
    if (root / first).is_file():
        return {name: name for name in names}
    folders = [f for depth in ("*/", "*/*/") for f in visible_files(root, depth) if f.is_dir()]
    found = [f for f in folders if os.path.isfile(f / first) and not _holds_drawings(f)]
    if len(found) != 1:
        places = " and ".join(map(str, found[:2]))
        problem = f"lies in both {places}" if found else "is not in its folder, nor just below it"
        raise UserError(
            f"{path} has results for {first}, which {problem}. "
            "Move the results file into the folder of its images or videos."
        )
    return {name: (found[0].relative_to(root) / name).as_posix() for name in names}


def _holds_drawings(folder: Path) -> bool:
    """`predict --draw` gives its drawings the names of the originals, and marks their folder."""
    return (folder / ".wasp-pose-drawings").exists()


def joined(tables: Mapping[Path, PoseTable]) -> tuple[PoseTable, list[str]]:
    """One table with the joints of all the files, and a note on the files that lack some."""
    skeletons = [table.skeleton for table in tables.values() if table.skeleton is not None]
    skeleton = skeletons[0]
    for other in skeletons[1:]:
        more = tuple(name for name in other.joints if not skeleton.has(name))
        skeleton = replace(skeleton, joints=skeleton.joints + more)
    lacking = [
        f"{file.parent.name}/{file.name}"
        for file, own in zip(tables, skeletons, strict=True)
        if len(own) < len(skeleton)
    ]
    notes = count_note("Label files that lack some of the joints, which stay unlabelled", lacking)
    return PoseTable.concatenate([table.as_skeleton(skeleton) for table in tables.values()]), notes
