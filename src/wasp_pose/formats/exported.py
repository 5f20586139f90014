"""What the exports of all labelling tools share: labels that are incomplete, stale or repeated."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.geometry import BOX_PADDING, box_centres, enclosing_boxes
from wasp_pose.core.poses import Columns
from wasp_pose.data.annotations import AREA_PER_BOX, Annotations, Images, Instances, count_note
from wasp_pose.formats.categories import Selection

SMALLEST_SIDE = 0.05  # of a box, as a share of its longer side or else of the image's
STRAY_SHARE = 1 / 3  # a box is stale if more of the joints are seen outside its padded form
PLAUSIBLE_AREA = 0.01, 1.5  # as shares of the box
REPEATED_IMAGES = "Images that are listed more than once, and count once"


@dataclass(frozen=True, eq=False)
class Exported(Columns):
    """One row for each subject as the files have it, with zeros for what is missing."""

    names: np.ndarray  # where a user can find each one, such as a file and a line
    images: np.ndarray  # rows of `Images`
    triplets: np.ndarray  # (N, K, 3) x and y in pixels, and visibility
    boxes: np.ndarray  # (N, 4) left, top, width and height in pixels
    areas: np.ndarray
    crowds: np.ndarray
    tracks: np.ndarray | None = None  # one number for each subject and recording; -1 for none


def repair_labels(
    found: Exported, images: Images, trust_boxes: bool = False
) -> tuple[Instances, list[str]]:
    """The subjects in the order of their images, and notes on all that was masked or derived.

    `trust_boxes` is for a benchmark's own files, whose boxes and list of subjects define its score.
    """
    found = found[np.argsort(found.images, kind="stable")]
    is_repeat = np.zeros(len(found), bool) if trust_boxes else _repeats(found)
    notes = count_note("Annotations that repeat another, and count once", found.names[is_repeat])
    found = found[~is_repeat]
    keypoints, flags, sizes = (
        found.triplets[..., :2],
        found.triplets[..., 2],
        images.sizes[found.images],
    )
    limits = np.where(sizes > 0, sizes, np.inf)[:, None, ::-1]
    inside = ((keypoints >= -0.5) & (keypoints <= limits)).all(axis=-1)
    labelled = (flags > 0) & inside
    if labelled.any() and keypoints[labelled].max() <= 1:
        raise UserError(f"{found.names[0]}: every joint lies between 0 and 1. Export pixels.")
    counts = labelled.sum(axis=1)

    boxes, areas = np.nan_to_num(found.boxes), np.nan_to_num(found.areas)
    sides = boxes[:, 2:]
    offsets = np.abs(keypoints - box_centres(boxes)[:, None])
    strays = (flags > 1) & inside & (offsets > sides[:, None] * BOX_PADDING / 2 + 1).any(axis=-1)
    is_thin = sides.min(axis=1) < np.maximum(SMALLEST_SIDE * sides.max(axis=1), 2)
    is_stale = is_thin | (strays.sum(axis=1) > STRAY_SHARE * counts)
    no_box = (counts > 0) & (sides.min(axis=1) <= 0 if trust_boxes else is_stale)
    boxes[no_box] = _joint_boxes(keypoints[no_box], labelled[no_box], sizes[no_box])
    least, most = np.outer(PLAUSIBLE_AREA, boxes[:, 2:].prod(axis=1))
    no_area = (counts > 0) & (no_box | (areas < least) | (areas > most))
    areas[no_area] = AREA_PER_BOX * boxes[no_area, 2:].prod(axis=1)

    placed_unlabelled = keypoints.any(axis=-1) & (flags == 0)
    for what, mask in (
        ("with joints outside the image, which are masked", ((flags > 0) & ~inside).any(axis=1)),
        ("with placed joints of visibility 0, which are masked", placed_unlabelled.any(axis=1)),
        ("with no box, or a flat or stale one, which is derived from the joints", no_box),
        ("with no area, or a stale one, which is derived from the box", no_area),
        ("marked as crowds that have joints, and count as subjects", found.crowds & (counts > 0)),
        ("with no labelled joint, which are skipped", ~found.crowds & (counts == 0)),
    ):  # fmt: skip
        notes += count_note(f"Annotations {what}", found.names[mask])
    visibility = np.where(labelled, np.ceil(flags).clip(1, 2), 0)
    crowds = found.crowds & (counts == 0)
    tracks = -1 if found.tracks is None else found.tracks
    instances = Instances.of(
        found.images, keypoints, visibility, boxes, areas, crowds, tracks=tracks
    )
    return instances, notes


def _repeats(found: Exported) -> np.ndarray:
    """Whether each subject has the same image and the same joints as an earlier one."""
    labelled = found.triplets[..., 2:] > 0
    points = np.where(labelled, found.triplets[..., :2], np.nan)
    first = first_rows(zip(found.images.tolist(), map(np.ndarray.tobytes, points), strict=True))
    return (first != np.arange(len(found))) & labelled.any(axis=(1, 2))


def _joint_boxes(keypoints: np.ndarray, labelled: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The joints' extent, widened where they lie on a line or on one point."""
    boxes = enclosing_boxes(keypoints, labelled)
    longer = boxes[:, 2:].max(axis=1, keepdims=True)
    floor = SMALLEST_SIDE * np.where(longer > 0, longer, sizes.max(axis=1, keepdims=True))
    sides = np.maximum(boxes[:, 2:], np.maximum(floor, 1))
    return np.hstack([boxes[:, :2] - (sides - boxes[:, 2:]) / 2, sides])


def first_rows(keys: Iterable[Hashable]) -> np.ndarray:
    """For each key, the position at which it first appears."""
    seen: dict[Hashable, int] = {}
    return np.array([seen.setdefault(key, row) for row, key in enumerate(keys)], int)


def track_numbers(keys: Iterable[Hashable | None]) -> np.ndarray:
    """A number from 0 for each different key, such as (recording, track); -1 for None."""
    seen: dict[Hashable, int] = {}
    return np.array([-1 if key is None else seen.setdefault(key, len(seen)) for key in keys], int)


def merge_repeated_images(found: Exported, images: Images) -> tuple[Exported, Images, list[str]]:
    """Keep one row for an image that a split lists several times, with all its annotations."""
    first = first_rows(zip(images.splits, images.files, images.frames.tolist(), strict=True))
    kept, renumbered = np.unique(first, return_inverse=True)
    notes = count_note(REPEATED_IMAGES, np.delete(images.files, kept))
    return replace(found, images=renumbered[found.images]), images[kept], notes


def as_annotations(
    format_name: str,
    root: Path,
    selection: Selection,
    images: Images,
    found: Exported,
    notes: Iterable[str],
    trust_boxes: bool = False,
) -> Annotations:
    """The last step of reading an export. `notes` are the reader's own."""
    found, images, merges = merge_repeated_images(found, images)
    instances, repairs = repair_labels(found, images, trust_boxes)
    return Annotations(
        format_name, selection.skeleton, "oks", images, instances, root=root,
        category_id=selection.category_id, subject=selection.subject,
        notes=(*notes, *merges, *repairs),
    )  # fmt: skip


@contextmanager
def expecting(format_name: str, file: Path) -> Iterator[None]:
    """Report a missing key or a value of the wrong type as a mistake in `file`."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise UserError(f"{file} is not in {format_name} ({cause}). Export it again.") from None


def numbered_joints(count: int) -> tuple[str, ...]:
    """Names for joints that have none."""
    return tuple(f"joint_{number}" for number in range(count))


def with_visibility(points: np.ndarray) -> np.ndarray:
    """(..., 3) from points that have only x and y. A point at (0, 0) is then unlabelled."""
    is_placed = np.nan_to_num(points).any(axis=-1, keepdims=True)
    return np.concatenate([points, 2.0 * is_placed], axis=-1)
