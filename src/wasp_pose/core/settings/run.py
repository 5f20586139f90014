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
from wasp_pose.core.settings.base import ADDED, NOT_IN_KEY, Settings, Share, Side

DEFAULT_MODEL = "unipose-resnet18"
FRESH_STARTS = ("imagenet", "random")


def _presets(name: str, modulation: Any) -> dict[str, Any]:
    """An architecture's defaults. Only the networks that revision 2 changes are given it."""
    defaults, trunk = ARCHITECTURES[name].defaults, ARCHITECTURES[name].trunk.network
    is_modulated = (modulation or defaults["modulation"]) in ("blur", "full")
    is_revised = trunk.endswith(":SeparableHRNet") or (trunk.endswith(":HRNet") and is_modulated)
    return defaults | ({"revision": 2} if is_revised else {})


class ModelSettings(Settings):
    """The network and its codec. Fields with no default here take the named architecture's."""

    name: str
    """The architecture: one of `wasp-pose models`."""
    input_size: tuple[Side, Side]
    """The height and width of a crop, in multiples of 8, of 16 for DINOv2 and ViTPose, or of 32
    for HRNet. For a single-pass model it is the window that training cuts from a picture, in
    multiples of 32."""
    backbone_stride: Literal[8, 16, 32] = 16
    """The stride of a ResNet's deepest map: 8, 16 or 32."""
    backbone_stages: Literal[3, 4] = 4
    """How many of a ResNet's stages are used. The fourth has most of the weights, and without it
    ResNet-18 trains twice as fast."""
    backbone_blocks: Annotated[int, Field(ge=1, le=12), ADDED] = 12
    """How many of DINOv2's or ViTPose's 12 blocks are used."""
    wasp: Literal["none", "v1", "v2"]
    """The waterfall module: `none`, `v1` or `v2`."""
    rates: Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
    """The dilation rate of each stage of the waterfall."""
    wasp_width: Annotated[int, Field(ge=8)]
    """The number of channels in the waterfall."""
    decoder_width: PositiveInt
    """The number of channels in the decoder."""
    heatmap_stride: Literal[4, 8]
    """The input pixels for each heatmap cell: 4 or 8."""
    modulation: Literal["none", "output", "blur", "full"]
    """`none` decodes by argmax and a quarter-cell step. `output` blurs the final maps and decodes
    with DARK. `blur` also gives HRNet deconvolutions with a Gaussian, and `full` adds the paper's
    rescaling to them."""
    dropout: Annotated[float, Field(ge=0, lt=1)]
    """The dropout rate in the head."""
    sigma: PositiveFloat | None = None
    """The width of the target Gaussians, in heatmap cells. By default it is the heatmap's height ÷
    32, and at least 1."""
    flip_test: bool = True
    """Average each prediction with that of the mirrored crop. This halves the speed."""
    detect: str | None = None
    """The class that a detector must find for a model that trains on crops. By default it is the
    labels' category. Whether a model needs boxes at all [follows from its
    data](own-data.md#boxes)."""
    subject_size: Annotated[int, Field(ge=16, le=512), ADDED] = 64
    """For a single-pass model: pictures are scaled so that the joints of the usual subject span
    this many pixels. More is slower, and finds small subjects."""
    second_look: Annotated[bool, ADDED] = False
    """Look at each subject again, in a crop around its joints. A single-pass model has this on, and
    keeps it if it scores higher on validation data. A model of one subject that fills the picture
    uses it where the subject turns out to be small."""
    lstm_hidden: PositiveInt = 48
    """The number of channels in the ConvLSTM's state."""
    lstm_width: PositiveInt = 128
    """The number of channels in the convolutions after the ConvLSTM."""
    lstm_kernel: Literal[3, 5, 7, 9, 11] = 11
    """The kernel size of those convolutions."""
    depth_width: Annotated[int, Field(ge=8)] = 256
    """The number of channels in the depth module."""
    revision: Annotated[Literal[1, 2], ADDED] = 1
    """The form of Lite's trunk and of HRNet's modulated deconvolutions. Networks with either start
    at 2. Models from the first release have 1, and so does a run that starts from one of them."""

    @model_validator(mode="before")
    @classmethod
    def _fill_from_name(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        name = str(given.get("name", DEFAULT_MODEL))
        if name not in ARCHITECTURES:
            raise ValueError(f"there is no model '{name}'. {suggestion(name, ARCHITECTURES)}")
        return _presets(name, given.get("modulation")) | given | {"name": name}

    @model_validator(mode="after")
    def _check_fit(self) -> Self:
        multiple, strides = self.architecture.trunk.input_multiple, self.architecture.head.strides
        if any(side % multiple for side in self.input_size):
            raise ValueError(f"{self.name} needs an input_size in multiples of {multiple}")
        if self.heatmap_stride not in strides:
            raise ValueError(f"{self.name} needs a heatmap_stride of {strides[0]}")
        return self

    def presets(self) -> dict[str, Any]:
        return _presets(self.name, self.modulation)

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURES[self.name]

    @property
    def is_single_pass(self) -> bool:
        return self.architecture.head.single_pass

    @property
    def heatmap_size(self) -> tuple[int, int]:
        return self.input_size[0] // self.heatmap_stride, self.input_size[1] // self.heatmap_stride

    @property
    def target_sigma(self) -> float:
        return self.sigma or max(self.heatmap_size[0] / 32, 1.0)


class AugmentSettings(Settings):
    mirror: Share = 0.5
    """The chance of mirroring. It is off, like the flip test, if the joints form no left and right
    pairs."""
    scale: Annotated[float, Field(ge=0, lt=1)] = 0.25
    """The standard deviation of the zoom, which is also its limit."""
    rotation: NonNegativeFloat = 30.0
    """The standard deviation of the rotation, in degrees. The limit is twice that. With 180,
    subjects face every way."""
    rotation_chance: Share = 0.6
    """The chance of rotating at all."""
    shift: Share = 0.0
    """The largest shift, as a share of the crop's height."""
    half_body: Share = 0.0
    """The chance of showing only a person's upper or lower body."""
    light: Annotated[Share, ADDED] = 0.0
    """The largest change of brightness, contrast and gamma, as a share."""
    colour: Annotated[Share, ADDED] = 0.0
    """The largest change of each colour channel, as a share."""
    blur: Annotated[Share, ADDED] = 0.0
    """The chance of blurring."""
    bend: Annotated[float, Field(ge=0, le=0.1), ADDED] = 0.0
    """For a single-pass model: how far a smooth random distortion moves a subject's parts, as a
    share of its size. It gives poses that a few labelled frames lack."""


class TrainSettings(Settings):
    epochs: PositiveInt = 20
    """The number of epochs. One shows as many frames as the data has; with `mix`, as many as the
    first data set has."""
    samples_per_epoch: Annotated[PositiveInt | None, ADDED] = None
    """The samples in an epoch, over all data sets, in place of that rule. The next epoch goes on
    where this one stopped, so all of the data is still shown."""
    batch_size: PositiveInt = 32
    """The samples in a batch, over all workers. For a video model, a sample is a clip."""
    optimiser: Literal["adamw", "muon"] = "adamw"
    """`adamw` is Adam when there is no weight decay, as in the papers. `muon` takes over the dense
    convolutions, and learns more in a short run."""
    lr: PositiveFloat = 2e-3
    """The peak learning rate."""
    trunk_lr: Annotated[PositiveFloat | None, ADDED] = None
    """The peak learning rate of the trunk's last layer. By default it is `lr`, but 0.0001 for
    DINOv2 and ViTPose, which forget what they know at a head's rate."""
    layer_decay: Annotated[Annotated[float, Field(gt=0, le=1)] | None, ADDED] = None
    """Each layer of the trunk learns at this share of the next one's rate. By default it is 1, but
    0.85 for DINOv2 and ViTPose."""
    weight_decay: NonNegativeFloat = 0.0
    """Decoupled weight decay."""
    warmup_steps: NonNegativeInt = 30
    """The steps over which the learning rate rises to `lr`."""
    schedule: Literal["linear", "step"] = "linear"
    """How the learning rate falls: `linear` or `step`."""
    decay_share: Annotated[float, Field(gt=0, le=1)] = 0.6
    """For `linear`: the last part of the run, over which the rate falls to zero."""
    milestones: tuple[PositiveInt, ...] = ()
    """For `step`: the epochs after which the rate is multiplied by `gamma`."""
    gamma: PositiveFloat = 0.1
    """For `step`: the factor at each milestone."""
    freeze: Literal["none", "stem", "layer1"] | NonNegativeInt = "none"
    """`stem` or `layer1` keeps the trunk up to there as it starts, which trains faster. A number
    does so for the stem and that many layers after it, such as DINOv2's blocks."""
    peak_weight: NonNegativeFloat = 0.0
    """The extra weight of the loss at a target's peak. With 0, the loss is plain MSE."""
    box_weight: NonNegativeFloat = 0.25
    """The weight of a box heatmap's loss, relative to a joint's."""
    depth_weight: NonNegativeFloat = 0.1
    """The weight of the depth loss: λ_reg in UniPose+."""
    geometric_weight: NonNegativeFloat = 0.0
    """The weight of the bone-length loss: λ_geo in UniPose+."""
    frames: PositiveInt = 5
    """The number of frames in a video model's training clip."""
    mix: tuple[PositiveInt, ...] | None = None
    """The parts of a batch that each data set fills, such as `[1, 1]`. By default they are mixed by
    size."""
    validate_every: NonNegativeInt = 1
    """The epochs between validations. The best validated weights are saved. With 0, the run also
    trains on the validation split, and saves its last weights."""
    watch_every: Annotated[NonNegativeInt, ADDED, NOT_IN_KEY] = 0
    """The epochs between scores on the reported split, or 0 for none. They are shown and logged as
    `watched_*`, and never choose the weights. A change here starts no run again."""
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    """`fp32`, `bf16` or `fp16`. `auto` is bf16 where the hardware has it, fp16 with loss scaling on
    other GPUs, and else fp32."""
    seed: NonNegativeInt = 0
    """The random seed of the starting weights, the order of samples and the augmentation."""

    @property
    def frozen_stages(self) -> int | None:
        """The trunk's layers after the stem that do not learn. None if the stem learns too."""
        named = {"none": None, "stem": 0, "layer1": 1}
        return self.freeze if isinstance(self.freeze, int) else named[self.freeze]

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

    init: str = "imagenet"
    """The starting weights: `imagenet` (timm's pretrained trunk, fetched once from
    huggingface.co), `random`, or the name of another run."""
    model: ModelSettings = Field(default_factory=lambda: ModelSettings.model_validate({}))
    augment: AugmentSettings = AugmentSettings()
    train: TrainSettings = TrainSettings()

    def shortened(self, epochs: int) -> Self:
        """As a search tries it: the whole schedule in `epochs`, and validated after each."""
        milestones = tuple(math.ceil(m * epochs / self.train.epochs) for m in self.train.milestones)
        changes = {
            "epochs": epochs,
            "milestones": milestones,
            "validate_every": 1,
            "watch_every": 0,
        }
        return self.model_copy(update={"train": self.train.model_copy(update=changes)})
