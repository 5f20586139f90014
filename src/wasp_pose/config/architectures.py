"""The model names, and the settings that each one stands for."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Architecture:
    backbone: str  # timm's name for it
    head: Literal["unipose", "omnipose"]
    defaults: dict[str, Any] = field(default_factory=dict)
    extra: Literal["lstm", "depth"] | None = None
    separable: bool = False

    @property
    def is_hrnet(self) -> bool:
        return self.backbone.startswith("hrnet")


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
_UNIPOSE_BACKBONES = {
    "resnet18": ("resnet18", _UNIPOSE_SMALL),
    "resnet50": ("resnet50", _UNIPOSE),
    "resnet101": ("resnet101", _UNIPOSE),
    "senet154": ("senet154", _UNIPOSE | {"backbone_stride": 32}),
    "hrnet-w32": ("hrnet_w32", _UNIPOSE_HRNET),
    "hrnet-w48": ("hrnet_w48", _UNIPOSE_HRNET),
}
_UNIPOSE_FAMILIES: dict[str, Literal["lstm", "depth"] | None] = {
    "unipose": None,
    "unipose-lstm": "lstm",
    "unipose3d": "depth",
}


def _omnipose(backbone: str, width: int, separable: bool = False, **changes: Any) -> Architecture:
    defaults = {
        "input_size": (256, 256), "wasp": "v2", "rates": PAPER_RATES["v2"], "wasp_width": width,
        "decoder_width": width, "heatmap_stride": 4, "modulation": "full", "dropout": 0.0,
        "detect": "person",
    }  # fmt: skip
    return Architecture(backbone, "omnipose", defaults | changes, separable=separable)


ARCHITECTURES = {
    f"{family}-{name}": Architecture(backbone, "unipose", defaults, extra)
    for family, extra in _UNIPOSE_FAMILIES.items()
    for name, (backbone, defaults) in _UNIPOSE_BACKBONES.items()
} | {
    "omnipose-w18": _omnipose("hrnet_w18_small_v2", 32),
    "omnipose-w32": _omnipose("hrnet_w32", 32),
    "omnipose-w48": _omnipose("hrnet_w48", 48),
    "omnipose-lite": _omnipose("hrnet_w48", 48, separable=True),
    "hrnet-w32": _omnipose("hrnet_w32", 32, wasp="none", modulation="output"),
    "hrnet-w48": _omnipose("hrnet_w48", 48, wasp="none", modulation="output"),
}
