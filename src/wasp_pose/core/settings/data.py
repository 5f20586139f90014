"""The settings that decide prepared and synthetic data."""

from typing import Annotated, Literal

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
)

from wasp_pose.core.settings.base import Settings, Side


class LabelSettings(Settings):
    """How to read a labelling tool's export."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    category: str | None = None  # its name or id, where several have keypoints
    skeleton: str | None = None  # a file of overrides; by default skeleton.yaml among the labels


class PrepareSettings(LabelSettings):
    resolution: Annotated[int, Field(ge=32)] = 384  # pixels kept across a padded training box
    context: Annotated[float, Field(ge=1.25)] = 3.0  # the side of what is kept, in box sides


class SyntheticSettings(Settings):
    kind: Literal["figures", "figures3d", "scenes", "clips"] = "figures"
    train: PositiveInt = 2000  # images, or clips
    val: PositiveInt = 100
    test: PositiveInt = 300
    size: Side = 96  # of a square picture; scenes are twice as high and three times as wide
    frames: PositiveInt = 10  # in a clip
    seed: NonNegativeInt = 0
