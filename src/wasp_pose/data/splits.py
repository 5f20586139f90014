"""Carving the splits that a data set's files do not name, so that a score foretells new footage.

A short recording is held out whole, by a hash of its name, so that added data moves nothing.
A long one gives up its last frames instead.
"""

import hashlib
from collections import Counter
from dataclasses import replace

import numpy as np

from wasp_pose.data.annotations import Annotations, count_note, is_prepared
from wasp_pose.data.recordings import Recordings, find_recordings, near_identical

CARVED_SHARE = 0.1
LONG_SHARE = 0.2  # of the training pictures: a recording with so many is too much to hold out
SPLIT_COUNT = 3  # training, validation and reported


def complete_splits(data: Annotations) -> Annotations:
    """Give `data` a reported and a validation split, where its training data can spare them."""
    if is_prepared(data.root):
        return data
    if data.is_benchmark:
        return carve_by_groups(data)
    recordings = find_recordings(data)
    if data.validation_split is not None:
        return replace(data, notes=(*data.notes, *_shared_recordings(data, recordings)))

    if not len(training := data.labelled_images("train")):
        return data
    joined = _join_near_identical(data, recordings, training)
    long = _long_recordings(data, recordings, training)
    count = len(set(recordings.names[training]))
    note = (
        f"Grouped the {len(training):,} training pictures by `group_by: {data.group_by}`. "
        f"Groups that are held out whole or not at all: {count - len(long):,}. "
        f"Near-identical pictures that are kept together: {joined:,}."
    )
    notes = note, *count_note("Long recordings, whose last frames are held out", long)
    data = replace(
        data, images=replace(data.images, groups=recordings.names), notes=data.notes + notes
    )
    while split := _missing_split(data):
        # Both names of the validation split share a hash, so adding a `val` subset moves nothing.
        moved = _hashed_groups(data, split.replace("holdout", "val"), long)
        for name in long:
            moved |= _last_frames(data, recordings, name)
        if not moved.any():
            break
        data = _with_split(data, split, moved)
    return data


def carve_by_groups(data: Annotations) -> Annotations:
    """By the groups that the reader gave, as benchmarks are split."""
    while (split := _missing_split(data)) and (moved := _hashed_groups(data, split, [])).any():
        data = _with_split(data, split, moved)
    return data


def _missing_split(data: Annotations) -> str | None:
    if data.reported_split is None:
        return "test" if "test" not in data.splits else "val"
    if data.validation_split is None:
        return "holdout" if "val" in data.splits else "val"
    return None


def _with_split(data: Annotations, split: str, moved: np.ndarray) -> Annotations:
    note = f"Carved the {split} split from the training data: {moved.sum():,} images."
    return replace(
        data,
        images=replace(data.images, splits=np.where(moved, split, data.images.splits)),
        carved=(*data.carved, split),
        notes=(*data.notes, note),
    )


def _hashed_groups(data: Annotations, salt: str, excepted: list[str]) -> np.ndarray:
    """(M,) the training pictures of about a tenth of the groups."""
    images = data.images
    groups = set(images.groups[data.labelled_images("train")]) - set(excepted)
    if len(groups) < 2:
        return np.zeros(len(images), bool)
    draws = {group: _draw(f"{salt} {group}") for group in set(images.groups)}
    # Among a few groups, such as five subjects, the share may hold none or all: take the lowest.
    lowest, highest = (extreme(draws[group] for group in groups) for extreme in (min, max))
    limit = CARVED_SHARE if lowest <= CARVED_SHARE < highest else lowest
    chosen = {group for group, draw in draws.items() if draw <= limit} - set(excepted)
    return (images.splits == "train") & np.array([group in chosen for group in images.groups])


def _draw(name: str) -> float:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) / 2**64


def _long_recordings(data: Annotations, recordings: Recordings, training: np.ndarray) -> list[str]:
    """Groups that the user defined stay whole, unless there are too few to fill the splits."""
    frames = set(zip(recordings.names[training], recordings.times[training], strict=True))
    lengths = Counter(name for name, _ in frames)
    if data.group_by != "auto" and len(lengths) >= SPLIT_COUNT:
        return []
    least = max(LONG_SHARE * len(frames), SPLIT_COUNT)
    return sorted(name for name, length in lengths.items() if length >= least)


def _last_frames(data: Annotations, recordings: Recordings, name: str) -> np.ndarray:
    """(M,) the last tenth of the recording's labelled pictures that are still training data."""
    own, training = recordings.names == name, data.labelled_images("train")
    times = np.sort(recordings.times[training[own[training]]])
    labelled = own[data.labelled_images("train", *data.carved)].sum()
    start = times[-max(round(CARVED_SHARE * labelled), 1) :][0]
    is_last = (recordings.times >= start) & (start > times[0])
    return own & is_last & (data.images.splits == "train")


def _join_near_identical(data: Annotations, recordings: Recordings, training: np.ndarray) -> int:
    """Give each set of them the recording and the time of its first picture. Returns their count.

    A set as large as a long recording shows a subject that hardly moves, and must be cut by time.
    """
    largest, joined = max(LONG_SHARE * len(training), SPLIT_COUNT), 0
    for images in (each for each in near_identical(data, training) if len(each) < largest):
        first = images[recordings.times[images].argmin()]
        for column in recordings:
            column[images] = column[first]
        joined += len(images)
    return joined


def _shared_recordings(data: Annotations, recordings: Recordings) -> list[str]:
    """The splits that the files name are kept, but a score on neighbouring frames is too high."""
    training, held_out = (
        set(recordings.names[data.labelled_images(*splits)])
        for splits in (["train"], [split for split in data.splits if split != "train"])
    )
    what = (
        "The files name the splits. Series of names that are in training and held out, and so "
        "flatter the score if they are frames of a video"
    )
    return count_note(what, sorted(training & held_out))
