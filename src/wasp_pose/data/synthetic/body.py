"""A 3D figure whose joints bend within human limits.

The body's axes are its own left, up and forward. The camera's are right, down and away.
"""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

LEFT, UP, FORWARD = np.eye(3)
FACING_CAMERA = np.diag([1.0, -1.0, -1.0])
SIDES = {"left": 1, "right": -1}

BONE_MM = {
    "hip": 125, "thigh": 440, "shin": 430, "foot": 170, "spine": 250, "shoulder": 185,
    "upper_arm": 290, "forearm": 260, "head": 250,
}  # fmt: skip
# Degrees: least, most usual, most.
TRUNK_LIMITS = {
    "turn": (-80, 0, 80), "lean": (-20, 0, 25), "tilt": (-25, 0, 25),
    "bend": (-10, 0, 35), "twist": (-30, 0, 30), "sway": (-18, 0, 18),
    "nod": (-20, 0, 25), "look": (-35, 0, 35),
}  # fmt: skip
LIMB_LIMITS = {
    "leg_forward": (-30, 0, 85), "leg_out": (-5, 8, 50), "leg_twist": (-20, 0, 35),
    "knee": (0, 5, 110), "arm_forward": (-35, 0, 90), "arm_out": (5, 35, 160),
    "arm_twist": (-40, 20, 90), "elbow": (0, 15, 125),
}  # fmt: skip
LIMITS = TRUNK_LIMITS | {
    f"{s}_{name}": limits for s in SIDES for name, limits in LIMB_LIMITS.items()
}
BACK_VIEW_CHANCE = 0.35


def random_angles(rng: np.random.Generator) -> np.ndarray:
    """One pose, in the order of `LIMITS`. Any blend of two poses is within the limits too."""
    least, usual, most = np.array(list(LIMITS.values())).T
    return rng.triangular(least, usual, most, len(LIMITS))


def _rotation(axis: np.ndarray, degrees: float) -> np.ndarray:
    return cv2.Rodrigues(axis * np.radians(degrees))[0]


@dataclass(frozen=True)
class Body:
    bones: dict[str, float]
    back_view: bool

    @classmethod
    def sample(cls, rng: np.random.Generator) -> Self:
        stature = rng.uniform(0.9, 1.1)
        bones = {name: mm * stature * rng.uniform(0.92, 1.08) for name, mm in BONE_MM.items()}
        return cls(bones, rng.random() < BACK_VIEW_CHANCE)

    def posed(self, angles: np.ndarray) -> dict[str, np.ndarray]:
        """Joints and other landmarks, in mm from the pelvis along the camera's axes."""
        angle, bone = dict(zip(LIMITS, angles, strict=True)), self.bones
        hips = FACING_CAMERA @ _rotation(FORWARD, angle["tilt"]) @ _rotation(LEFT, angle["lean"])
        hips = hips @ _rotation(UP, angle["turn"] + 180 * self.back_view)
        chest = hips @ _rotation(LEFT, angle["bend"]) @ _rotation(FORWARD, angle["sway"])
        chest = chest @ _rotation(UP, angle["twist"])
        head = chest @ _rotation(UP, angle["look"]) @ _rotation(LEFT, angle["nod"])

        at = {"pelvis": np.zeros(3), "spine": hips @ UP * bone["spine"]}
        at["neck"] = at["spine"] + chest @ UP * bone["spine"]
        at["head_top"] = at["neck"] + head @ UP * bone["head"]
        at["head"] = at["neck"] + head @ UP * bone["head"] * 0.55
        at["nose"] = at["head"] + head @ FORWARD * 105
        at["chest"] = (at["spine"] + at["neck"]) / 2 + chest @ FORWARD * 80
        at["belly"] = at["spine"] / 3 + hips @ FORWARD * 80

        for side, sign in SIDES.items():
            at[f"{side}_eye"] = at["head"] + head @ np.array([42 * sign, 20, 92])
            at[f"{side}_hip"] = hips @ LEFT * sign * bone["hip"]
            at[f"{side}_shoulder"] = at["neck"] + chest @ np.array(
                [sign * bone["shoulder"], -45, 0]
            )
            thigh, upper_arm = (
                parent
                @ _rotation(FORWARD, sign * angle[f"{side}_{limb}_out"])
                @ _rotation(LEFT, -angle[f"{side}_{limb}_forward"])
                @ _rotation(UP, sign * angle[f"{side}_{limb}_twist"])
                for parent, limb in ((hips, "leg"), (chest, "arm"))
            )
            shin = thigh @ _rotation(LEFT, angle[f"{side}_knee"])
            forearm = upper_arm @ _rotation(LEFT, -angle[f"{side}_elbow"])
            at[f"{side}_knee"] = at[f"{side}_hip"] - thigh @ UP * bone["thigh"]
            at[f"{side}_ankle"] = at[f"{side}_knee"] - shin @ UP * bone["shin"]
            at[f"{side}_toe"] = at[f"{side}_ankle"] + shin @ (FORWARD - 0.3 * UP) * bone["foot"]
            at[f"{side}_elbow"] = at[f"{side}_shoulder"] - upper_arm @ UP * bone["upper_arm"]
            at[f"{side}_wrist"] = at[f"{side}_elbow"] - forearm @ UP * bone["forearm"]
        return at
