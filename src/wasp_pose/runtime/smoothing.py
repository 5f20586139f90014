"""The One-Euro filter (Casiez, Roussel and Vogel, 2012): steady at rest, and quick in motion."""

import numpy as np

REST_HZ = 1.0  # the cut-off for a joint that stands still
HZ_PER_SPEED = 20.0  # added for each body size a second, so the picture's size does not matter
SPEED_HZ = 2.0  # the cut-off of the speed's own estimate


class OneEuro:
    def __init__(self) -> None:
        self.points: np.ndarray | None = None
        self.velocity: np.ndarray | float = 0.0
        self.time = 0.0

    def __call__(self, points: np.ndarray, time: float, body_size: float) -> np.ndarray:
        """(K, D) `points` at `time` in seconds, smoothed by those before."""
        elapsed = time - self.time
        if self.points is not None and elapsed > 0:
            moved = points - self.points
            self.velocity += _share(SPEED_HZ, elapsed) * (moved / elapsed - self.velocity)
            speed = np.linalg.norm(self.velocity, axis=-1, keepdims=True) / max(body_size, 1)
            points = self.points + _share(REST_HZ + HZ_PER_SPEED * speed, elapsed) * moved
        self.points, self.time = points, time
        return points


def _share(cutoff: np.ndarray | float, elapsed: float) -> np.ndarray | float:
    return 1 / (1 + 1 / (2 * np.pi * cutoff * elapsed))
