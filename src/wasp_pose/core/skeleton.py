"""Skeletons: joint names, links and OKS sigmas. Sides and mappings come from the names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

SIDES = {"l": "left", "left": "left", "r": "right", "right": "right"}
COCO_SIGMAS = {
    "nose": 0.026, "eye": 0.025, "ear": 0.035, "shoulder": 0.079, "elbow": 0.072,
    "wrist": 0.062, "hip": 0.107, "knee": 0.087, "ankle": 0.089,
}  # fmt: skip
FALLBACK_SIGMA = 0.079  # COCO's median, for joints that it lacks


def parse_joint(name: str) -> tuple[str | None, str]:
    """Side and part of a joint: `left_eye`, `LEye` and `eye.L` all give ("left", "eye")."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=\D)(?=\d)", " ", name)
    words = re.findall(r"[^\W_]+", spaced.lower())
    for position, word in enumerate(words):
        if word in SIDES:
            return SIDES[word], "".join(words[:position] + words[position + 1 :])
    joined = "".join(words)
    if match := re.fullmatch(r"(.*)(left|(?<!up)right)(.*)", joined):
        return match[2], match[1] + match[3]
    return None, joined or name


def parse_joints(names: Sequence[str]) -> list[tuple[str | None, str]]:
    """As `parse_joint`, and also pairs such as `lwrist` and `rwrist`, or `paw_fl` and `paw_fr`."""
    parsed = [parse_joint(name) for name in names]
    sideless = {part: at for at, (side, part) in enumerate(parsed) if side is None}
    for part, at in sideless.items():
        for letter in re.finditer("l", part):
            before, after = part[: letter.start()], part[letter.end() :]
            if (partner := sideless.get(f"{before}r{after}")) is not None:
                parsed[at], parsed[partner] = ("left", before + after), ("right", before + after)
    return parsed


@dataclass(frozen=True)
class Skeleton:
    joints: tuple[str, ...]
    links: tuple[tuple[str, str], ...] = ()
    sigmas: tuple[float, ...] | None = None
    pairs: tuple[tuple[str, str], ...] | None = None  # (left, right) beside the names'; () for none

    def __len__(self) -> int:
        return len(self.joints)

    @cached_property
    def _parsed(self) -> list[tuple[str | None, str]]:
        return parse_joints(self.joints)

    def find(self, *names: str) -> np.ndarray:
        """The position of each named joint, however it is spelt; -1 where there is none."""
        spelt = {name: position for position, name in enumerate(self.joints)}
        meant = {parsed: position for position, parsed in enumerate(self._parsed)}
        pairs = zip(names, parse_joints(names), strict=True)
        return np.array([spelt.get(name, meant.get(parsed, -1)) for name, parsed in pairs], int)

    def has(self, *names: str) -> bool:
        return bool((self.find(*names) >= 0).all())

    @cached_property
    def link_joints(self) -> list[np.ndarray]:
        """The positions of each link's two ends."""
        return [self.find(*link) for link in self.links]

    @cached_property
    def sides(self) -> tuple[str | None, ...]:
        given = {n: s for p in self.pairs or () for n, s in zip(p, ("left", "right"), strict=True)}
        return tuple(
            given.get(n, side) for n, (side, _) in zip(self.joints, self._parsed, strict=True)
        )

    @cached_property
    def flip_pairs(self) -> tuple[tuple[str, str], ...]:
        """(left, right) names of the joints that trade places in a mirror."""
        if self.pairs == ():
            return ()
        given, pairs = {name for pair in self.pairs or () for name in pair}, self.pairs or ()
        named = {p: n for p, n in zip(self._parsed, self.joints, strict=True) if n not in given}
        found = ((n, named.get(("right", part))) for (s, part), n in named.items() if s == "left")
        return (*pairs, *((left, right) for left, right in found if right))

    @property
    def can_mirror(self) -> bool:
        """Whether there are left and right joints, and each has its partner."""
        return 0 < 2 * len(self.flip_pairs) == sum(side is not None for side in self.sides)

    @cached_property
    def mirror_order(self) -> np.ndarray:
        """(K,) the joint that each one becomes in a mirror."""
        order = np.arange(len(self))
        for pair in self.flip_pairs:
            left, right = self.find(*pair)
            order[[left, right]] = right, left
        return order

    @property
    def oks_sigmas(self) -> np.ndarray:
        parts = (part for _, part in self._parsed)
        return np.array(self.sigmas or [COCO_SIGMAS.get(part, FALLBACK_SIGMA) for part in parts])


def chains(*paths: str) -> tuple[tuple[str, str], ...]:
    """The links along paths of joint names, where `*` stands for both sides in turn."""
    links: list[tuple[str, str]] = []
    for path in paths:
        for side in ("left", "right") if "*" in path else ("",):
            names = path.replace("*", side).split()
            links += pairwise(names)
    return tuple(links)


LEGS = "*_hip *_knee *_ankle"
ARMS = "*_shoulder *_elbow *_wrist"

LSP = Skeleton(
    joints=(
        "right_ankle", "right_knee", "right_hip", "left_hip", "left_knee", "left_ankle",
        "right_wrist", "right_elbow", "right_shoulder", "left_shoulder", "left_elbow",
        "left_wrist", "neck", "head_top",
    ),
    links=chains(f"*_shoulder {LEGS}", f"neck {ARMS}", "left_hip right_hip", "neck head_top"),
)  # fmt: skip
MPII = Skeleton(
    joints=(*LSP.joints[:6], "pelvis", "thorax", "neck", "head_top", *LSP.joints[6:12]),
    links=chains(f"pelvis {LEGS}", f"thorax {ARMS}", "pelvis thorax neck head_top"),
)
# Penn Action's README calls the first of each pair the left one; its labels show the right.
PENN_ACTION = Skeleton(
    joints=(
        "head", "right_shoulder", "left_shoulder", "right_elbow", "left_elbow", "right_wrist",
        "left_wrist", "right_hip", "left_hip", "right_knee", "left_knee", "right_ankle",
        "left_ankle",
    ),
    links=chains(f"*_shoulder {LEGS}", f"head {ARMS}", "left_hip right_hip"),
)  # fmt: skip
HUMAN36M = Skeleton(
    joints=(
        "pelvis", "right_hip", "right_knee", "right_ankle", "left_hip", "left_knee", "left_ankle",
        "spine", "neck", "nose", "head_top", "left_shoulder", "left_elbow", "left_wrist",
        "right_shoulder", "right_elbow", "right_wrist",
    ),
    links=chains(f"pelvis {LEGS}", f"neck {ARMS}", "pelvis spine neck nose head_top"),
)  # fmt: skip
COCO = Skeleton(
    joints=("nose", *(f"{s}_{part}" for part in list(COCO_SIGMAS)[1:] for s in ("left", "right"))),
    links=chains(
        f"*_shoulder {LEGS}", ARMS, "nose *_eye *_ear", "left_shoulder right_shoulder",
        "left_hip right_hip",
    ),
)  # fmt: skip
