"""The model names, and the task, trunk, head and default settings that each one stands for.

Tasks and trunks are named as `module:Class`, so that reading a model's settings needs no PyTorch.
"""

from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class TrunkSpec:
    network: str  # a subclass of `networks.trunks.base.Trunk`
    backbone: str  # timm's name for it, where timm has it
    input_multiple: int  # of the input's height and width
    lr: float | None = None  # the defaults of `train.trunk_lr` and `train.layer_decay`
    layer_decay: float = 1.0
    cuts_windows: bool = False  # whether it cuts a larger input into windows of `input_size`


@dataclass(frozen=True)
class HeadSpec:
    low_share: float  # the low-level channels for each channel of the decoder
    strides: tuple[int, ...]  # the heatmap strides that it supports
    box_maps: bool  # whether five more heatmaps give the subject's box
    always_decodes: bool  # otherwise `wasp: none` leaves a single convolution, as in HRNet
    single_pass: bool = False  # it gives the maps of `runtime.grouping`, for an input of any size


@dataclass(frozen=True)
class Architecture:
    task: str  # `tasks.crop.CropTask`, or a subclass of it
    trunk: TrunkSpec
    head: HeadSpec
    defaults: dict[str, Any] = field(default_factory=dict)


CROP = "wasp_pose.tasks.crop:CropTask"
VIDEO = "wasp_pose.tasks.video:VideoTask"
DEPTH = "wasp_pose.tasks.depth:DepthTask"
SINGLE_PASS = "wasp_pose.tasks.single_pass:SinglePassTask"
SINGLE_PASS_HEAD = HeadSpec(1 / 2, (4,), box_maps=False, always_decodes=True, single_pass=True)
UNIPOSE_HEAD = HeadSpec(48 / 256, (4, 8), box_maps=True, always_decodes=True)
OMNIPOSE_HEAD = HeadSpec(1 / 8, (4,), box_maps=False, always_decodes=False)


def _resnet(backbone: str) -> TrunkSpec:
    return TrunkSpec("wasp_pose.networks.trunks.resnet:ResNet", backbone, 8)


def _hrnet(backbone: str, network: str = "HRNet") -> TrunkSpec:
    return TrunkSpec(f"wasp_pose.networks.trunks.hrnet:{network}", backbone, 32)


def _dinov2(size: str) -> TrunkSpec:
    network, backbone = "wasp_pose.networks.trunks.dinov2:Dinov2", f"vit_{size}_patch14_dinov2"
    return TrunkSpec(
        network, f"{backbone}.lvd142m", 16, lr=1e-4, layer_decay=0.85, cuts_windows=True
    )


_VITPOSE = TrunkSpec(
    "wasp_pose.networks.trunks.vitpose:ViTPose", "vitpose_small", 16, lr=1e-4, layer_decay=0.85
)

_MOBILENET = TrunkSpec(
    "wasp_pose.networks.trunks.mobilenet:MobileNet", "mobilenetv4_conv_small.e2400_r224_in1k", 32
)

PAPER_RATES = {"v1": (6, 12, 18, 24), "v2": (1, 6, 12, 18)}
PAPER_SIGMA = 3

_UNIPOSE = {
    "input_size": (368, 368), "wasp": "v1", "rates": PAPER_RATES["v1"], "wasp_width": 256,
    "decoder_width": 256, "heatmap_stride": 8, "modulation": "output", "dropout": 0.5,
}  # fmt: skip
# In neither paper: sized for a laptop. Its deepest map is 8×8, which large rates would overshoot.
# Without the trunk's last stage it trains twice as fast, and scores higher in the same time.
_UNIPOSE_SMALL = _UNIPOSE | {
    "input_size": (128, 128), "rates": (1, 2, 3, 4), "wasp_width": 128, "decoder_width": 64,
    "backbone_stages": 3, "heatmap_stride": 4,
    "dropout": 0.0, "lstm_width": 32, "lstm_kernel": 3, "depth_width": 64,
}  # fmt: skip
_UNIPOSE_HRNET = _UNIPOSE | {"input_size": (256, 256), "modulation": "full"}
_UNIPOSE_DINOV2 = _UNIPOSE_SMALL | {"input_size": (192, 192), "backbone_stages": 4}
_UNIPOSE_TRUNKS = {
    "resnet18": (_resnet("resnet18"), _UNIPOSE_SMALL),
    "resnet50": (_resnet("resnet50"), _UNIPOSE),
    "resnet101": (_resnet("resnet101"), _UNIPOSE),
    "senet154": (_resnet("senet154"), _UNIPOSE | {"backbone_stride": 32}),
    "hrnet-w32": (_hrnet("hrnet_w32"), _UNIPOSE_HRNET),
    "hrnet-w48": (_hrnet("hrnet_w48"), _UNIPOSE_HRNET),
    "dinov2-small": (_dinov2("small"), _UNIPOSE_DINOV2),
    "dinov2-base": (_dinov2("base"), _UNIPOSE_DINOV2),
}
_UNIPOSE_TASKS = {"unipose": CROP, "unipose-lstm": VIDEO, "unipose3d": DEPTH}


def _omnipose(trunk: TrunkSpec, width: int, **changes: Any) -> Architecture:
    defaults = {
        "input_size": (256, 256), "wasp": "v2", "rates": PAPER_RATES["v2"], "wasp_width": width,
        "decoder_width": width, "heatmap_stride": 4, "modulation": "full", "dropout": 0.0,
        "detect": "person",
    }  # fmt: skip
    return Architecture(CROP, trunk, OMNIPOSE_HEAD, defaults | changes)


def _single_pass(trunk: TrunkSpec, defaults: dict[str, Any]) -> Architecture:
    """Its input is the window that training cuts from a picture."""
    own = {
        "input_size": (160, 160), "rates": (1, 2, 3, 4), "heatmap_stride": 4, "sigma": 1.2,
        "dropout": 0.0, "detect": None, "second_look": True,
    }  # fmt: skip
    return Architecture(
        SINGLE_PASS, replace(trunk, input_multiple=32), SINGLE_PASS_HEAD, defaults | own
    )


ARCHITECTURES = {
    f"{family}-{name}": Architecture(task, trunk, UNIPOSE_HEAD, defaults)
    for family, task in _UNIPOSE_TASKS.items()
    for name, (trunk, defaults) in _UNIPOSE_TRUNKS.items()
} | {
    "omnipose-w18": _omnipose(_hrnet("hrnet_w18_small_v2"), 32),
    "omnipose-w32": _omnipose(_hrnet("hrnet_w32"), 32),
    "omnipose-w48": _omnipose(_hrnet("hrnet_w48"), 48),
    "omnipose-lite": _omnipose(_hrnet("hrnet_w48", "SeparableHRNet"), 48),
    "hrnet-w32": _omnipose(_hrnet("hrnet_w32"), 32, wasp="none", modulation="output"),
    "hrnet-w48": _omnipose(_hrnet("hrnet_w48"), 48, wasp="none", modulation="output"),
    "vitpose-small": _omnipose(
        _VITPOSE, 32, wasp="none", modulation="output", input_size=(256, 192)
    ),
}
ARCHITECTURES |= {
    name.replace("-", "-single-pass-", 1): _single_pass(each.trunk, each.defaults)
    for name, each in ARCHITECTURES.items()
    if each.task == CROP and name.startswith(("unipose", "omnipose"))
}
ARCHITECTURES["unipose-single-pass-mobilenet"] = _single_pass(
    _MOBILENET, _UNIPOSE_SMALL | {"wasp_width": 64, "decoder_width": 32}
)
