"""The settings that decide prepared and synthetic data."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt

from wasp_pose.core.settings.base import ADDED, Settings, Side


class LabelSettings(Settings):
    """How to read a labelling tool's export."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    category: str | None = None
    """The name or id of the category to read, where several have keypoints. As `--category`."""
    skeleton: str | None = None
    """A file of [overrides](own-data.md#the-skeleton), as `--skeleton`. By default it is the
    `skeleton.yaml` beside the labels."""

    @classmethod
    def of(cls, category: str | None, skeleton: str | Path | None) -> Self:
        """From the options of a command."""
        return cls(category=category, skeleton=None if skeleton is None else str(skeleton))


class PrepareSettings(LabelSettings):
    resolution: Annotated[int, Field(ge=32)] = 384
    """The pixels that are kept across a padded training box."""
    context: Annotated[float, Field(ge=1.25)] = 3.0
    """The side of the patch that is kept around a subject, as a multiple of its box's side."""
    whole_pictures: Annotated[bool, ADDED] = False
    """Also keep each picture whole, with or without subjects. Single-pass models train on those."""


class SyntheticSettings(Settings):
    kind: Literal["figures", "figures3d", "scenes", "clips"] = "figures"
    """What is [drawn](data.md#synthetic-figures)."""
    train: PositiveInt = 2000
    """The number of training pictures, or clips."""
    val: PositiveInt = 100
    """The number of validation pictures, or clips."""
    test: PositiveInt = 300
    """The number of test pictures, or clips."""
    size: Side = 96
    """The side of a square picture, in pixels. A scene is twice as high and three times as wide."""
    frames: PositiveInt = 10
    """The number of frames in a clip."""
    seed: NonNegativeInt = 0
    """The random seed."""
