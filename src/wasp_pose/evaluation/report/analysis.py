"""Where a model's errors lie."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from wasp_pose.core.geometry import enclosing_boxes
from wasp_pose.data.annotations import Annotations
from wasp_pose.evaluation.bootstrap import ApTally
from wasp_pose.evaluation.mpjpe import TOLERANCE_MM
from wasp_pose.evaluation.pck import SHARES
from wasp_pose.evaluation.result import Result
from wasp_pose.formats.human36m import action_of

NEAR = 2  # tolerances
DIAGRAM_CANDIDATES = 2000


class Group(NamedTuple):
    name: str
    joints: int
    right: float  # percent
    error: float | None  # the mean, over those that have a prediction


class Curve(NamedTuple):
    x_name: str
    y_name: str
    x: np.ndarray
    y: np.ndarray
    marked: float | None  # the protocol's own threshold


class Analysis:
    def __init__(self, data: Annotations, result: Result) -> None:
        assert result.errors is not None
        self.data, self.result, self.errors = data, result, result.errors
        self.instances, self.counted = data.instances[self.errors.rows], self.errors.counted
        self.is_3d = self.errors.truth.shape[-1] == 3
        self.distances = np.linalg.norm(self.errors.predicted - self.errors.truth, axis=-1)
        self.ratios = self.distances / np.maximum(self.errors.tolerances, 1e-9)

    @property
    def rule(self) -> str:
        if self.is_3d:
            return f"within {TOLERANCE_MM:g} mm"
        is_ap = isinstance(self.result.tally, ApTally)
        return "near enough for a keypoint similarity of 0.5" if is_ap else "within the threshold"

    def curve(self) -> Curve:
        if isinstance(tally := self.result.tally, ApTally):
            scores = tally.by_threshold(np.ones(len(tally.counts)))
            return Curve("OKS threshold", "AP", np.linspace(0.5, 0.95, 10), scores, None)
        own = TOLERANCE_MM if self.is_3d else SHARES.get(self.data.metric, SHARES["pck"])
        multiples, ratios = np.linspace(0, 2, 41), np.sort(self.ratios[self.counted])
        shares = 100 * np.searchsorted(ratios, multiples, "right") / len(ratios)
        name = "threshold, mm" if self.is_3d else "threshold"
        return Curve(name, "% of joints", multiples * own, shares, own)

    def by_size(self) -> list[Group]:
        """Quarters of the subjects, by the longer side of their joints' extent."""
        sides = (
            enclosing_boxes(self.instances.keypoints, self.instances.labelled)[:, 2:]
            .max(axis=1)
            .round()
        )
        edges = np.unique([*np.percentile(sides, [0, 25, 50, 75]).round(), sides.max() + 1])
        return self._groups(
            {
                f"{a:.0f} to {b - 1:.0f} px": ((sides >= a) & (sides < b))[:, None]
                for a, b in pairwise(edges)
            }
        )

    def by_occlusion(self) -> list[Group]:
        visibility = self.instances.visibility
        unseen = (visibility < 2).sum(axis=1, keepdims=True)
        return self._groups({
            "visible joints": visibility == 2,
            "hidden joints": visibility == 1,
            "subjects with every joint visible": unseen == 0,
            "with 1 to 3 hidden or unlabelled": (unseen > 0) & (unseen <= 3),
            "with 4 or more": unseen > 3,
        })  # fmt: skip

    def by_action(self) -> list[Group]:
        if self.data.format != "human36m":
            return []
        actions = np.array(
            [action_of(name) for name in self.data.images.ids[self.instances.images]]
        )
        return self._groups({str(name): (actions == name)[:, None] for name in np.unique(actions)})

    def _groups(self, masks: dict[str, Any]) -> list[Group]:
        groups = []
        for name, mask in masks.items():
            if (chosen := self.counted & mask).any():
                distances = self.distances[chosen & np.isfinite(self.distances)]
                right = 100 * float((self.ratios[chosen] <= 1).mean())
                error = float(distances.mean()) if len(distances) else None
                groups.append(Group(name, int(chosen.sum()), right, error))
        return groups

    def kinds_of_error(self) -> dict[str, int]:
        """The wrong joints of each kind. A swapped one would be right on the other side."""
        errors, order = self.errors, self.data.skeleton.mirror_order
        wrong, absent = self.counted & (self.ratios > 1), np.isinf(self.distances)
        to_partner = np.linalg.norm(errors.predicted - errors.truth[:, order], axis=-1)
        swapped = wrong & self.instances.labelled[:, order] & (to_partner <= errors.tolerances)
        rest = wrong & ~swapped & ~absent
        kinds = {
            "left/right swaps": swapped,
            "near misses, within twice the distance": rest & (self.ratios <= NEAR),
            "far misses": rest & (self.ratios > NEAR),
            "no prediction": wrong & absent,
        }
        return {name: int(mask.sum()) for name, mask in kinds.items()}

    def cases(self, count: int) -> dict[str, np.ndarray]:
        """Positions of the worst subjects, and of those around the median."""
        scored = np.flatnonzero(self.counted.any(axis=1))
        capped = np.where(self.counted, np.minimum(self.ratios, 10), 0)[scored]
        ranked = scored[
            np.argsort(-capped.sum(axis=1) / self.counted[scored].sum(axis=1), kind="stable")
        ]
        count = min(count, max(len(ranked) // 3, 1))
        start = (len(ranked) - count) // 2
        return {"Worst cases": ranked[:count], "Typical cases": ranked[start : start + count]}

    def diagram(self) -> tuple[np.ndarray, np.ndarray]:
        """A pose whose joints lie far apart: (K, 2) within 0 to 1, and (K,) which it has."""
        counts = self.instances.labelled.sum(axis=1)
        instances = self.instances[np.flatnonzero(counts == counts.max())[:DIAGRAM_CANDIDATES]]
        boxes = enclosing_boxes(instances.keypoints, instances.labelled)[:, None]
        points = instances.keypoints - boxes[..., :2] - boxes[..., 2:] / 2
        points = points / np.maximum(boxes[..., 2:].max(axis=-1, keepdims=True), 1e-6) + 0.5
        usual = np.median(points[..., 1], axis=0)  # of the heights, so that it stands as most do
        oddness = [
            (0.05 / np.maximum(np.linalg.norm(p[:, None] - p, axis=-1), 0.02)).clip(0.4).sum()
            + 2 * np.abs(p[:, 1] - usual).sum()
            for p in points
        ]
        best = int(np.argmin(oddness))
        return points[best], instances.labelled[best]
