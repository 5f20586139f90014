"""ResNet and SENet, the trunks of UniPose+."""

from torch import Tensor

from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.networks.layers import HalvingPool
from wasp_pose.networks.trunks.base import Trunk, timm_trunk

MULTI_GRID = (1, 2, 4)  # multiplies the dilation in the blocks of a deep ResNet's last stage


class ResNet(Trunk):
    """A ResNet or SENet whose last stages dilate, so that they need not stride."""

    def __init__(self, settings: ModelSettings, pretrained: bool) -> None:
        super().__init__()
        stride, stages = settings.backbone_stride, settings.backbone_stages
        self.trunk = timm_trunk(
            settings.architecture.trunk.backbone,
            pretrained,
            out_indices=(1, stages),
            output_stride=stride,
        )
        self.trunk.maxpool = HalvingPool()
        self.channels = self.trunk.feature_info.channels()
        if stages == 4 and stride < 32 and len(self.trunk.layer4) == len(MULTI_GRID):
            for block, multiple in zip(self.trunk.layer4, MULTI_GRID, strict=True):
                block.conv2.dilation = block.conv2.padding = (multiple * 32 // stride,) * 2

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        low, deep = self.trunk(images)
        return low, deep
