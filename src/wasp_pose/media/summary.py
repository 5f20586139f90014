"""One picture of a video's results: the subjects' paths, and each joint's confidence over time."""

import cv2
import numpy as np

from wasp_pose.core.poses import Poses
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.media.drawing import (
    DARK,
    GREY,
    MIN_CONFIDENCE,
    WHITE,
    draw_dot,
    draw_line,
    draw_text,
    joint_colours,
    palette_colour,
    text_width,
)

WIDTH, MAX_PATHS_HEIGHT, MARGIN, TEXT = 960, 640, 16, 14  # pixels
BINS = 720  # stretches of time. They double in length as the video goes on, so memory is constant.
MAX_TAGS = 30  # the first tracks get their id at the start of their path
PANEL = (45, 45, 45)


class VideoSummary:
    def __init__(self, first_frame: np.ndarray, skeleton: Skeleton) -> None:
        self.skeleton = skeleton
        height, width = first_frame.shape[:2]
        self.zoom = min((WIDTH - 2 * MARGIN) / width, MAX_PATHS_HEIGHT / height)
        size = max(round(width * self.zoom), 1), max(round(height * self.zoom), 1)
        self.paths = cv2.resize(first_frame, size, interpolation=cv2.INTER_AREA) // 2
        self.starts: dict[int, np.ndarray] = {}  # of the first tracks
        self.positions: dict[int, np.ndarray] = {}  # of the tracks in the previous frame
        self.seconds, self.bin_seconds = 0.0, 1e-3
        # For each bin: its frames, its poses, and the sum of each joint's confidence.
        self.sums = np.zeros((BINS, 2 + len(skeleton)))

    def add(self, poses: Poses) -> None:
        """Add the next frame's poses. A path follows the centre of the confident joints."""
        assert poses.track_ids is not None and poses.time is not None
        previous, self.positions = self.positions, {}
        for row, track in enumerate(poses.track_ids.tolist()):
            if (confident := poses.keypoint_scores[row] > MIN_CONFIDENCE).any():
                here = self.positions[track] = poses.keypoints[row, confident].mean(0) * self.zoom
                draw_line(self.paths, previous.get(track, here), here, palette_colour(track))
                if len(self.starts) < MAX_TAGS:
                    self.starts.setdefault(track, here)

        self.seconds = max(self.seconds, poses.time)
        while self.seconds >= BINS * self.bin_seconds:
            self.sums = np.pad(self.sums[0::2] + self.sums[1::2], [(0, BINS // 2), (0, 0)])
            self.bin_seconds *= 2
        at = int(max(poses.time, 0) / self.bin_seconds)
        self.sums[at] += [1, len(poses), *poses.keypoint_scores.sum(axis=0)]

    def confidences(self, columns: int) -> np.ndarray:
        """(columns, K) each joint's mean confidence, first frame to last. NaN without a pose."""
        filled = np.flatnonzero(self.sums[:, 0])  # bins can be shorter than the frames
        bins = np.linspace(filled[0], filled[-1], columns).round()
        sums = self.sums[filled[np.abs(bins[:, None] - filled).argmin(axis=1)]]
        return sums[:, 2:] / np.where(sums[:, 1:2] > 0, sums[:, 1:2], np.nan)

    def picture(self) -> np.ndarray:
        paths = self.paths.copy()
        for track, start in self.starts.items():
            draw_dot(paths, start, 4, palette_colour(track))
            draw_text(paths, str(track), start + np.array([8, -8]), TEXT, palette_colour(track))
        paths_panel = _panel("The path of each track, from its dot, on the first frame", len(paths))
        left = (WIDTH - paths.shape[1]) // 2
        paths_panel[-len(paths) :, left : left + paths.shape[1]] = paths
        return np.vstack([paths_panel, self._chart()])

    def _chart(self) -> np.ndarray:
        joints = self.skeleton.joints
        row = int(np.clip(360 / len(joints), TEXT + 6, 50))
        title = "Each joint's mean confidence, from 0 to 1. In a gap, no subject was found."
        chart = _panel(title, row * len(joints) + 2 * TEXT)
        left = min(max(text_width(name, TEXT) for name in joints), WIDTH // 4) + 2 * MARGIN
        right, top = WIDTH - MARGIN, 3 * TEXT
        values, levels = self.confidences(right - left), np.linspace(1, 0, row - 4)[:, None]
        for joint, (_, colour) in enumerate(joint_colours(self.skeleton)):
            draw_text(chart, joints[joint], (MARGIN, top + row / 2), TEXT, colour)
            strip = chart[top + 2 : top + row - 2, left:right]
            strip[:] = np.where(np.isnan(values[:, joint, None]), DARK, PANEL)
            strip[levels <= values[:, joint]] = colour
            top += row
        for share in np.linspace(0, 1, 5):
            label = f"{share * self.seconds:,.1f} s"
            x = left + share * (right - left - text_width(label, TEXT))
            draw_text(chart, label, (x, top + TEXT), TEXT, GREY)
        return chart


def _panel(title: str, height: int) -> np.ndarray:
    """A title, with `height` empty rows under it."""
    panel = np.full((3 * TEXT + height, WIDTH, 3), DARK, np.uint8)
    draw_text(panel, title, (MARGIN, 1.6 * TEXT), TEXT, WHITE)
    return panel
