"""The parts of a picture around known subjects, which cost less to search than all of it.

Places and sides are (x, y) in the network's input pixels.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wasp_pose.core.geometry import box_centres
from wasp_pose.core.settings.run import ModelSettings

MULTIPLE = 32  # of a single-pass network's input, whatever its trunk
GRID = 16  # a trunk's stride. A window on this grid gives much the same maps as the whole picture.
MARGIN = 16  # around a subject's joints: for its body, its movement and the grid
EDGE = 4  # a joint that lies nearer to a window's edge may really lie beyond it


@dataclass(frozen=True)
class Windows:
    corners: np.ndarray  # (N, 2) at the top left
    sides: np.ndarray  # (2,) the same for all, so that they share a batch
    picture_sides: np.ndarray  # (2,)

    @classmethod
    def around(cls, boxes: np.ndarray, picture_sides: np.ndarray, model: ModelSettings) -> Self:
        """A window for each of the (N, 4) boxes. None is smaller than those of training."""
        trained = np.array(model.input_size[::-1])
        step = trained if model.architecture.trunk.cuts_windows else MULTIPLE
        needed = np.maximum(boxes[:, 2:].max() + 2 * MARGIN, trained)
        sides = np.minimum(np.ceil(needed / step) * step, picture_sides).astype(int)
        corners = ((box_centres(boxes) - sides / 2) / GRID).round().astype(int) * GRID
        return cls(corners.clip(0, picture_sides - sides), sides, picture_sides)

    @property
    def share(self) -> float:
        """Their area, and so their cost, as a share of the whole picture's."""
        return float(len(self.corners) * self.sides.prod() / self.picture_sides.prod())

    def hold(self, boxes: np.ndarray) -> bool:
        """Whether each of the (M, 4) boxes lies in a window. A picture's own edge cuts nothing."""
        ends = self.corners + self.sides
        low = np.where(self.corners > 0, self.corners + EDGE, -np.inf)
        high = np.where(ends < self.picture_sides, ends - EDGE, np.inf)
        starts, sides = boxes[:, None, :2], boxes[:, None, 2:]
        return bool(((starts >= low) & (starts + sides <= high)).all(axis=-1).any(axis=-1).all())

    def join(self, maps: np.ndarray, stride: int) -> tuple[np.ndarray, np.ndarray]:
        """The windows' (N, C, h, w) maps as one picture's, and that picture's top left corner.

        Where windows overlap, a cell comes from the one whose middle is nearest. So a subject that
        two windows show is found once.
        """
        origin, (channels, height, width) = self.corners.min(axis=0), maps.shape[1:]
        starts = (self.corners - origin) // stride
        last_x, last_y = starts.max(axis=0)
        joined = np.zeros((channels, last_y + height, last_x + width), maps.dtype)
        y, x = np.ogrid[:height, :width]
        from_middle = np.hypot(x - (width - 1) / 2, y - (height - 1) / 2)
        nearest = np.full(joined.shape[1:], np.inf)
        for (left, top), own in zip(starts, maps, strict=True):
            cells = np.s_[..., top : top + height, left : left + width]
            np.copyto(joined[cells], own, where=from_middle < nearest[cells])
            np.minimum(nearest[cells], from_middle, out=nearest[cells])
        return joined, origin
