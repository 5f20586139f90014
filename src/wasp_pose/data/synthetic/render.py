"""Painting figures, backgrounds and occluders.

Nothing marks a limb as left or right, or a mirrored picture would be wrongly labelled. As with
people, the sides follow from which way the figure faces: it has a face and a shirt front.
"""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from wasp_pose.core.geometry import Size
from wasp_pose.data.synthetic.body import SIDES

Colour = np.ndarray
SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class Camera:
    focal: float  # pixels
    centre: np.ndarray  # (2,) pixels

    def project(self, points: np.ndarray) -> np.ndarray:
        return points[..., :2] / points[..., 2:] * self.focal + self.centre


@dataclass(frozen=True)
class Look:
    skin: Colour
    hair: Colour
    shirt: Colour
    forearms: Colour
    trousers: Colour
    shins: Colour
    shoes: Colour
    girth: float

    @classmethod
    def sample(cls, rng: np.random.Generator) -> Self:
        skin = np.array([250, 205, 170]) * rng.uniform(0.55, 1)
        shirt, trousers = rng.uniform(10, 200, (2, 3))
        forearms, shins = (cloth if rng.random() < 0.35 else skin for cloth in (shirt, trousers))
        hair, shoes = np.array([70, 45, 25]) * rng.uniform(0.1, 1.2), rng.uniform(0, 255, 3)
        return cls(skin, hair, shirt, forearms, trousers, shins, shoes, rng.uniform(0.85, 1.25))


def draw_figure(image: np.ndarray, at: dict[str, np.ndarray], look: Look, camera: Camera) -> None:
    """Paint rounded limbs from the farthest to the nearest; `at` holds camera coordinates."""
    face = at["head"] * 0.6 + at["nose"] * 0.4
    limbs: list[
        tuple[np.ndarray, np.ndarray, float, Colour]
    ] = [  # start, end, thickness in mm, colour
        (at["neck"], at["head"], 90, look.skin),
        (at["head"], at["head"], 205, look.hair),
        (face, face, 165, look.skin),
    ]
    for side in SIDES:
        limbs += [
            (at[f"{side}_{start}"], at[f"{side}_{end}"], thickness * look.girth, colour)
            for start, end, thickness, colour in (
                ("hip", "knee", 135, look.trousers),
                ("knee", "ankle", 95, look.shins),
                ("ankle", "toe", 80, look.shoes),
                ("shoulder", "elbow", 90, look.shirt),
                ("elbow", "wrist", 70, look.forearms),
                ("wrist", "wrist", 90, look.skin),
            )
        ]
    depths = [(start[2] + end[2]) / 2 for start, end, *_ in limbs]
    depths[0] = depths[1] + 100  # the neck stays under the head

    def pixel(point: np.ndarray) -> list[int]:
        return [round(value * 2**SUBPIXEL_BITS) for value in camera.project(point).tolist()]

    def draw(
        start: np.ndarray, end: np.ndarray, mm: float, colour: Colour, *, outlined: bool = False
    ) -> None:
        depth = float(start[2] + end[2]) / 2
        shade = min(max(1 - (depth - at["pelvis"][2]) / 1200, 0.6), 1.3)  # nearer is brighter
        a, b = pixel(start), pixel(end)
        for thickness, paint in [(mm + 30, colour * 0.35)] * outlined + [(mm, colour)]:
            width = max(round(thickness * camera.focal / depth), 1)
            cv2.line(image, a, b, (paint * shade).tolist(), width, cv2.LINE_AA, SUBPIXEL_BITS)

    def draw_trunk() -> None:
        edge = [at[name] for name in ("left_shoulder", "right_shoulder", "right_hip", "left_hip")]
        outline = np.array(list(map(pixel, edge)), np.int32)
        for start, end in zip(edge, edge[1:] + edge[:1], strict=True):
            draw(start, end, 90 * look.girth, look.shirt)
        cv2.fillPoly(image, [outline], look.shirt.tolist(), cv2.LINE_AA, SUBPIXEL_BITS)
        draw(at["spine"] * 0.3 + at["pelvis"] * 0.7, at["spine"], 200 * look.girth, look.shirt)
        if (at["chest"] - (at["spine"] + at["neck"]) / 2) @ at["chest"] < 0:
            draw(at["chest"], at["belly"], 85, np.full(3, 245.0), outlined=True)

    for part in np.argsort([*depths, at["spine"][2]])[::-1]:
        if part == len(limbs):
            draw_trunk()
        else:
            draw(*limbs[part], outlined=True)
    for side in SIDES:
        if (at[f"{side}_eye"] - at["head"]) @ at["head"] < 0:
            draw(at[f"{side}_eye"], at[f"{side}_eye"], 28, np.zeros(3))


def background(size: Size, rng: np.random.Generator) -> np.ndarray:
    """A smooth wash of colour with faint clutter."""
    wash = (rng.uniform(50, 220, 3) + rng.normal(0, 25, (3, 3, 3))).clip(0, 255).astype(np.uint8)
    image = cv2.resize(wash, size[::-1], interpolation=cv2.INTER_CUBIC)
    clutter = image.copy()
    for _ in range(rng.integers(2, 9)):
        corners = (rng.uniform(-0.2, 1.2, (2, 2)) * size[::-1]).astype(int).tolist()
        shape = cv2.rectangle if rng.random() < 0.5 else cv2.line
        shape(
            clutter,
            corners[0],
            corners[1],
            rng.uniform(0, 255, 3).tolist(),
            int(rng.integers(1, 8)),
        )
    return cv2.addWeighted(image, 0.55, clutter, 0.45, 0)


def occlude(
    image: np.ndarray, centre: np.ndarray, side: float, rng: np.random.Generator
) -> np.ndarray:
    """Cover about `side` pixels around `centre` with a block, and return its two corners."""
    half = side * rng.uniform(0.35, 0.65, 2)
    corners = centre + rng.uniform(-0.6, 0.6, 2) * half + np.array([-half, half])
    low, high = corners.round().astype(int).tolist()
    cv2.rectangle(image, low, high, rng.uniform(0, 255, 3).tolist(), cv2.FILLED)
    return corners


def motion_blur(image: np.ndarray, length: float, rng: np.random.Generator) -> np.ndarray:
    radius, angle = max(round(length / 2), 1), rng.uniform(0, np.pi)
    reach = np.round(radius * np.array([np.cos(angle), np.sin(angle)])).astype(int)
    kernel = np.zeros((2 * radius + 1,) * 2, np.float32)
    cv2.line(kernel, (radius - reach).tolist(), (radius + reach).tolist(), (1.0,))
    return cv2.filter2D(image, -1, kernel / kernel.sum())
