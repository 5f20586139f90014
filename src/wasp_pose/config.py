"""The typed settings of a run. `docs/settings.md` lists them for users."""

import math
import os
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from wasp_pose.architectures import ARCHITECTURES, Architecture
from wasp_pose.errors import suggestion

DEFAULT_MODEL = "unipose-resnet18"
FRESH_STARTS = ("imagenet", "random")

Share = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(ge=32, le=2048)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ModelSettings(Settings):
    """The network and its codec. Fields with no default here take the named architecture's."""

    name: str
    input_size: tuple[Side, Side]  # height, width
    backbone_stride: Literal[8, 16, 32] = 16  # of a ResNet's deepest map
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
        multiple = 32 if self.architecture.is_hrnet else 8
        if any(side % multiple for side in self.input_size):
            raise ValueError(f"{self.name} needs an input_size in multiples of {multiple}")
        if self.architecture.head == "omnipose" and self.heatmap_stride != 4:
            raise ValueError(f"{self.name} has a heatmap_stride of 4")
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


class Range(Settings):
    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if not (0 if self.log else -math.inf) < self.low < self.high:
            raise ValueError("needs low < high, and with log also 0 < low")
        return self


class TuneSettings(Settings):
    """A search. Each key of `space`, such as `model.sigma`, has a list of choices or a range."""

    space: Annotated[
        dict[str, Annotated[list[Any], Field(min_length=1)] | Range], Field(min_length=1)
    ] = {
        "model.rates": [[1, 2, 3, 4], [1, 2, 4, 8], [2, 4, 6, 8], [3, 6, 9, 12]],
        "model.sigma": Range(low=1, high=3),
    }
    trials: PositiveInt = 8
    epochs: PositiveInt = 4  # of a trial that is never stopped
    first_check: PositiveInt = 1  # the epoch after which trials are first compared
    reduction: Annotated[int, Field(ge=2)] = 2  # one in so many goes on, for so many times longer
    concurrent: PositiveInt = 1  # above 1, a search need not repeat exactly


class PrepareSettings(Settings):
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


class ClusterSettings(Settings):
    """Where training runs. A change here reruns no stage."""

    address: str | None = None  # of a Ray cluster; by default one is started on this machine
    workers: PositiveInt | None = None  # by default one for each GPU, or else one
    cpus_per_worker: PositiveInt | None = None  # by default an equal share
    gpus_per_worker: Annotated[int, Field(ge=0, le=1)] | None = (
        None  # by default 1 if there are GPUs
    )
    samples_per_pass: PositiveInt | None = None  # on a worker; gradients accumulate beyond it
    sync_batch_norm: bool = False  # GPUs only
    storage: str | None = None  # a shared folder or s3:// URL for shards and checkpoints
    checkpoint_minutes: PositiveFloat = 10.0
    wait_minutes: PositiveFloat = 10.0  # for a cluster to find room for the workers
    retries: NonNegativeInt = 3  # after the loss of a worker or a node

    @model_validator(mode="before")
    @classmethod
    def _fill_from_environment(cls, given: Any) -> Any:
        """A cluster can describe itself, as WASP_POSE_WORKERS and so on, for every recipe."""
        variables = {key: os.environ.get(f"WASP_POSE_{key.upper()}") for key in cls.model_fields}
        known = {key: value for key, value in variables.items() if value}
        return known | given if isinstance(given, dict) else given
