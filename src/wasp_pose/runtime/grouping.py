"""From a single-pass network's maps to subjects. Points are (x, y) in heatmap cells.

The maps of one picture are (3K + 1, H, W): a heatmap for each joint, a heatmap of the subjects'
centres, and for each joint the x and the y of the offset to it from a centre. Offsets tell which
joint is whose, and the joints' own heatmaps tell exactly where it is.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from wasp_pose.core.geometry import enclosing_boxes
from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.runtime.decoding import refine

MIN_PEAK = 0.05  # lower ones are noise
OFF_MIDDLE = 0.12  # how far a subject's centre usually lies from its crop's middle, in crop sides
MAX_SUBJECTS = 5000  # in one picture; the weakest centres are dropped
# An offset gives a joint's usual place. A spread wing or a stretched limb lies far from there.
REACH = 0.5  # subject sizes around the end of an offset, in which the joint's peak is looked for
REACH_CELLS = 2.5, 24  # the bounds of that


class Subjects(NamedTuple):
    points: np.ndarray  # (N, K, 2)
    peaks: np.ndarray  # (N, K) from 0 to 1
    centre_peaks: np.ndarray  # (N,)


def cell_transform(stride: int) -> np.ndarray:
    """(3, 3) input → heatmap. Unlike a crop's, it is the same for an input of any size."""
    transform = np.diag([1 / stride, 1 / stride, 1])
    transform[:2, 2] = 0.5 / stride - 0.5
    return transform


def centre_map(maps: np.ndarray) -> np.ndarray:
    return maps[len(maps) // 3]


def find_centres(maps: np.ndarray, lowest: float) -> np.ndarray:
    """(N, 2) the cells at which the centre map has a peak above `lowest`, highest first."""
    peaks = _only_peaks(centre_map(maps))
    rows, columns = np.nonzero(peaks > lowest)
    order = np.argsort(-peaks[rows, columns], kind="stable")[:MAX_SUBJECTS]
    return np.stack([columns, rows], axis=1)[order]


def middle_centre(maps: np.ndarray) -> np.ndarray:
    """(2,) the cell of the centre of a square crop's subject. If none is near, it is the middle."""
    profile = np.exp(-0.5 * (np.linspace(-0.5, 0.5, maps.shape[-1]) / OFF_MIDDLE) ** 2)
    likelihoods = _only_peaks(centre_map(maps)).clip(1e-3) * np.outer(profile, profile)
    return np.array(divmod(likelihoods.argmax(), len(profile))[::-1])


def subjects_at(
    maps: np.ndarray, centres: np.ndarray, settings: ModelSettings, only: list[int] | None = None
) -> Subjects:
    """The subjects at these (N, 2) cells, without those that mostly repeat another's joints.

    With `only`, it gives just those rows of `centres`, and all of them.
    """
    joints, (x, y) = len(maps) // 3, centres.T
    heatmaps, centre_peaks = maps[:joints], maps[joints, y, x].clip(0, 1)
    offsets = maps[joints + 1 :, y, x].T.reshape(-1, joints, 2)
    guesses = centres[:, None] + offsets * settings.subject_size / settings.heatmap_stride
    cells, affinities = _likeliest_peaks(heatmaps, guesses)

    # A peak is one joint of one subject, so it goes to the strongest claim.
    places = np.ravel_multi_index((np.arange(joints), cells[..., 1], cells[..., 0]), heatmaps.shape)
    claims = np.argsort(-(affinities * centre_peaks[:, None]), axis=None, kind="stable")
    is_first = np.zeros(places.shape, bool)
    is_first.flat[claims[np.unique(places.flat[claims], return_index=True)[1]]] = True
    is_own, is_lost = (affinities > 0) & is_first, (affinities > 0) & ~is_first

    sigma, modulate = settings.target_sigma, settings.modulation != "none"
    radius = math.ceil(2.5 * sigma) + 2
    near = _windows(heatmaps, cells, radius)[0].reshape(-1, 2 * radius + 1, 2 * radius + 1)
    shifts = refine(near, np.full((len(near), 2), radius), sigma, modulate) - radius
    points = np.where(is_own[..., None], cells + shifts.reshape(cells.shape), guesses)
    peaks = _windows(heatmaps, np.where(is_own[..., None], cells, guesses), 0)[0][..., 0, 0]
    kept = is_lost.sum(axis=1) <= is_own.sum(axis=1) if only is None else only
    return Subjects(points[kept], peaks[kept].clip(0, 1).astype(float), centre_peaks[kept])


def mirror(heatmaps: np.ndarray, joint_order: np.ndarray) -> np.ndarray:
    """The (N, C, H, W) maps of the mirrored input, in which offsets point the other way in x."""
    joints = len(joint_order)
    offset_order = joints + 1 + (2 * joint_order[:, None] + np.arange(2)).ravel()
    mirrored = heatmaps[:, [*joint_order, joints, *offset_order], :, ::-1]
    mirrored[:, joints + 1 :: 2] *= -1
    return mirrored


def _likeliest_peaks(heatmaps: np.ndarray, guesses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (N, K, 2) cell of the best peak near each guess, and its affinity: 0 if there is none."""
    sizes = np.hypot(*enclosing_boxes(guesses)[:, 2:].T)
    radii = np.clip(REACH * sizes, *REACH_CELLS)[:, None, None, None]
    reach = math.ceil(radii.max(initial=1))
    heights, x, y = _windows(np.stack([_only_peaks(each) for each in heatmaps]), guesses, reach)
    guess_x, guess_y = guesses[..., 0, None, None], guesses[..., 1, None, None]
    squared = ((x - guess_x) ** 2 + (y - guess_y) ** 2) / radii**2
    affinities = heights * (squared < 1) / (1 + 4 * squared)  # halved at half of the radius
    affinities = affinities.reshape(*guesses.shape[:2], (2 * reach + 1) ** 2)
    rows, columns = np.divmod(affinities.argmax(axis=-1)[..., None], 2 * reach + 1)
    cells = np.take_along_axis(x[..., 0, :], columns, -1), np.take_along_axis(y[..., 0], rows, -1)
    return np.concatenate(cells, axis=-1), affinities.max(axis=-1)


def _windows(heatmaps: np.ndarray, points: np.ndarray, radius: int) -> tuple[np.ndarray, ...]:
    """(N, K, S, S) each joint's map around (N, K, 2) points, and the x and y of those cells."""
    joints, height, width = heatmaps.shape
    cells = points.round().astype(int)[..., None] + np.arange(-radius, radius + 1)
    x, y = cells[..., 0, None, :].clip(0, width - 1), cells[..., 1, :, None].clip(0, height - 1)
    return heatmaps[np.arange(joints)[:, None, None], y, x], x, y


def _only_peaks(heatmap: np.ndarray) -> np.ndarray:
    """Zero wherever a neighbouring cell is higher."""
    is_peak = (heatmap >= cv2.dilate(heatmap, np.ones((3, 3), np.uint8))) & (heatmap > MIN_PEAK)
    return heatmap * is_peak
