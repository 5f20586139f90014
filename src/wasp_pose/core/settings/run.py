"""The settings that decide a model."""

import math
from itertools import accumulate, pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from wasp_pose.core.errors import suggestion
from wasp_pose.core.settings.architectures import ARCHITECTURES, Architecture
from wasp_pose.core.settings.base import Settings, Share, Side

DEFAULT_MODEL = "unipose-resnet18"
FRESH_STARTS = ("imagenet", "random")


class ModelSettings(Settings):
    """The network and its codec. Fields with no default here take the named architecture's."""

    name: str
    input_size: tuple[Side, Side]  # height, width
    backbone_stride: Literal[8, 16, 32] = 16  # of a ResNet's deepest map
    backbone_stages: Literal[3, 4] = 4  # of a ResNet; the fourth has most of its weights
    wasp: Literal["none", "v1", "v2"]
    rates: Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
    wasp_width: Annotated[int, Field(ge=8)]
    decoder_width: PositiveInt
    heatmap_stride: Literal[4, 8]
    # `output` modulates the final heatmaps. `blur` and `full` add HRNet's deconvolutions,
    # with the Gaussian alone or followed by the paper's rescaling.
    modulation: Literal["none", "output", "blur", "full"]
    dropout: Annotated[float, Field(ge=0, lt=1)]
    sigma: PositiveFloat | None = None  # in heatmap cells; by default it follows the map's height
    flip_test: bool = True
    detect: str | None = None  # the class that a detector finds; None takes the whole image
    lstm_hidden: PositiveInt = 48
    lstm_width: PositiveInt = 128
    lstm_kernel: Literal[3, 5, 7, 9, 11] = 11
    depth_width: Annotated[int, Field(ge=8)] = 256

    @model_validator(mode="before")
    @classmethod
    def _fill_from_name(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        name = str(given.get("name", DEFAULT_MODEL))
        if name not in ARCHITECTURES:
            raise ValueError(f"there is no model '{name}'. {suggestion(name, ARCHITECTURES)}")
        return ARCHITECTURES[name].defaults | given | {"name": name}

    @model_validator(mode="after")
    def _check_fit(self) -> Self:
        multiple, strides = self.architecture.trunk.input_multiple, self.architecture.head.strides
        if any(side % multiple for side in self.input_size):
            raise ValueError(f"{self.name} needs an input_size in multiples of {multiple}")
        if self.heatmap_stride not in strides:
            raise ValueError(f"{self.name} needs a heatmap_stride of {strides[0]}")
        return self

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURES[self.name]

    @property
    def heatmap_size(self) -> tuple[int, int]:
        return self.input_size[0] // self.heatmap_stride, self.input_size[1] // self.heatmap_stride

    @property
    def target_sigma(self) -> float:
        return self.sigma or max(self.heatmap_size[0] / 32, 1.0)


class AugmentSettings(Settings):
    mirror: Share = 0.5  # chance
    scale: Annotated[float, Field(ge=0, lt=1)] = 0.25  # deviation of the zoom, and its limit
    rotation: NonNegativeFloat = 30.0  # deviation in degrees; the limit is twice that
    rotation_chance: Share = 0.6
    shift: Share = 0.0  # limit, as a share of the window's height
    half_body: Share = 0.0  # chance


class TrainSettings(Settings):
    epochs: PositiveInt = 20
    batch_size: PositiveInt = 32  # over all workers; clips for video
    optimiser: Literal["adamw", "muon"] = "adamw"  # Muon takes the dense convolutions alone
    lr: PositiveFloat = 2e-3
    weight_decay: NonNegativeFloat = 0.0  # decoupled; at 0 the optimiser is plain Adam
    warmup_steps: NonNegativeInt = 30
    schedule: Literal["linear", "step"] = "linear"
    decay_share: Annotated[float, Field(gt=0, le=1)] = 0.6  # linear: the end part, falling to 0
    milestones: tuple[PositiveInt, ...] = ()  # step: the epochs after which the rate drops
    gamma: PositiveFloat = 0.1
    freeze: Literal["none", "stem", "layer1"] = "none"  # the trunk up to here stays as it starts
    peak_weight: NonNegativeFloat = 0.0  # extra loss weight at a target's peak; 0 is plain MSE
    box_weight: NonNegativeFloat = 0.25  # of a box map, against a joint's
    depth_weight: NonNegativeFloat = 0.1
    geometric_weight: NonNegativeFloat = 0.0
    frames: PositiveInt = 5  # in a training clip
    mix: tuple[PositiveInt, ...] | None = None  # each data set's parts of a batch; else by size
    validate_every: NonNegativeInt = 1  # epochs; 0 trains on the validation split too
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    seed: NonNegativeInt = 0

    @property
    def batch_parts(self) -> list[int]:
        """The samples that each entry of `mix` gives to a batch."""
        mix = self.mix or (1,)
        ends = [round(end * self.batch_size / sum(mix)) for end in accumulate(mix, initial=0)]
        return [end - start for start, end in pairwise(ends)]

    @model_validator(mode="after")
    def _check_mix(self) -> Self:
        if 0 in self.batch_parts:
            raise ValueError("this mix leaves a data set no sample in a batch of this size")
        return self


class RunSettings(Settings):
    """All that decides a model's weights, apart from the data and the code."""

    init: str = "imagenet"  # one of FRESH_STARTS, or a model
    model: ModelSettings = Field(default_factory=lambda: ModelSettings.model_validate({}))
    augment: AugmentSettings = AugmentSettings()
    train: TrainSettings = TrainSettings()

    def shortened(self, epochs: int) -> Self:
        """As a search tries it: the whole schedule in `epochs`, and validated after each."""
        milestones = tuple(math.ceil(m * epochs / self.train.epochs) for m in self.train.milestones)
        changes = {"epochs": epochs, "milestones": milestones, "validate_every": 1}
        return self.model_copy(update={"train": self.train.model_copy(update=changes)})
