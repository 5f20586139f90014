"""MobileNetV4 (Qin et al., 2024), the trunk for real time on a CPU."""

from collections import OrderedDict

from torch import Tensor, nn

from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.networks.trunks.base import Trunk, timm_model


class MobileNet(Trunk):
    """Its first three stages, which give maps at strides 4, 8 and 16.

    Unlike earlier MobileNets, it never takes a mean over the whole input. So it answers a training
    window as it does a whole picture.
    """

    def __init__(self, settings: ModelSettings, pretrained: bool) -> None:
        super().__init__()
        source = timm_model(settings.architecture.trunk.backbone, pretrained)
        stages = [(f"layer{n}", stage) for n, stage in enumerate(source.blocks[:3], start=1)]
        stem = nn.Sequential(source.conv_stem, source.bn1)
        self.trunk = nn.Sequential(OrderedDict([("stem", stem), *stages]))
        self.channels = [each["num_chs"] for each in source.feature_info[1:4]]

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        low = self.trunk.layer1(self.trunk.stem(images))
        middle = self.trunk.layer2(low)
        return low, middle, self.trunk.layer3(middle)
