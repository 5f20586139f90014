"""HRNet, the trunk of OmniPose, and the separable form of it in OmniPose-Lite."""

from torch import Tensor, nn

from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.networks.layers import separable
from wasp_pose.networks.modulation import modulated_deconvolution
from wasp_pose.networks.trunks.base import Trunk, timm_trunk


class HRNet(Trunk):
    """HRNet's high-resolution branch, with OmniPose's changes where the settings ask for them."""

    is_separable = False

    def __init__(self, settings: ModelSettings, pretrained: bool) -> None:
        super().__init__()
        pretrained = pretrained and not self.is_separable  # no weights would fit
        trunk = timm_trunk(settings.architecture.trunk.backbone, pretrained, feature_location="")
        last = trunk.stage4[-1]
        last.fuse_layers = last.fuse_layers[:1]  # the other rows feed only the classifier
        if self.is_separable:
            _make_separable(trunk, settings.revision)
        if settings.modulation in ("blur", "full"):
            for module in (*trunk.stage2, *trunk.stage3, *trunk.stage4):
                for target, row in enumerate(module.fuse_layers):
                    for octaves, path in enumerate(row[target + 1 :], start=1):
                        channels, rescale = path[1].num_features, settings.modulation == "full"
                        path[2] = modulated_deconvolution(
                            channels, octaves, rescale, settings.revision
                        )
        self.trunk = trunk
        self.channels = [trunk.layer1[-1].bn3.num_features, last.num_in_chs[0]]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        trunk = self.trunk
        stem = trunk.act1(trunk.bn1(trunk.conv1(images)))
        low = trunk.layer1(trunk.act2(trunk.bn2(trunk.conv2(stem))))
        branches = trunk.stage2([transition(low) for transition in trunk.transition1])
        branches = trunk.stage3([*branches, trunk.transition2[-1](branches[-1])])
        branches = trunk.stage4([*branches, trunk.transition3[-1](branches[-1])])
        return low, branches[0]


class SeparableHRNet(HRNet):
    is_separable = True


def _make_separable(module: nn.Module, revision: int) -> None:
    """These layers read a ReLU's output, and have a ReLU after their depthwise kernel.

    So a channel whose kernel is negative gives zeros, and never learns. Revision 2 keeps the 1×1
    layers plain, because their kernel is one number, and starts the others with a positive sum.
    """
    for name, child in module.named_children():
        if not isinstance(child, nn.Conv2d):
            _make_separable(child, revision)
        elif revision == 1 or child.kernel_size != (1, 1):
            shape = child.in_channels, child.out_channels, child.kernel_size[0], child.stride[0]
            setattr(module, name, layers := separable(*shape))
            if revision > 1:
                kernels = layers.get_parameter("0.weight").data
                kernels *= kernels.sum(dim=(1, 2, 3), keepdim=True).sign()
