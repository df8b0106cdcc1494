"""Med3D's 3D ResNet18 (Chen, Ma and Zheng, 2019)."""

import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from monai.networks.nets import resnet18
from torch import Tensor, nn

from cbm_components.model.backbones.base import Backbone, not_downloaded
from cbm_components.model.weights import load_strictly

_REPOSITORY = "TencentMedicalNet/MedicalNet-Resnet18"
_FILE = "resnet_18_23dataset.pth"


class Med3DResNet18(Backbone):
    """ResNet18 in the geometry that Med3D's weights were trained in: a 48-voxel cube ends as a 6-voxel one.

    MONAI's `resnet18` accepts the same weights but strides where Med3D dilates, and so computes something else.
    """

    def __init__(self) -> None:
        super().__init__()
        self.spatial_dims = 3
        self.num_features = 512
        self.model = resnet18(n_input_channels=1, conv1_t_stride=2, shortcut_type="A", feed_forward=False)
        for name, stride, dilation in (("layer2", 2, 1), ("layer3", 1, 2), ("layer4", 1, 4)):
            blocks = getattr(self.model, name)
            first = blocks[0]
            first.conv1.stride = (stride,) * 3
            first.downsample = _PaddedShortcut(stride, first.conv1.out_channels - first.conv1.in_channels)
            for convolution in blocks.modules():
                if isinstance(convolution, nn.Conv3d):
                    convolution.dilation = convolution.padding = (dilation,) * 3

    def forward(self, image: Tensor) -> Tensor:
        return self.model(image)

    def _load_published(self) -> None:
        try:
            path = hf_hub_download(_REPOSITORY, _FILE)
        except Exception as error:  # the hub client has no one base class for its failures
            raise not_downloaded(f"{_FILE} from huggingface.co/{_REPOSITORY}", error) from error
        self.load_weights(path)

    def _load_tensors(self, tensors: dict[str, Tensor], source: str) -> None:
        encoder = {key: value for key, value in tensors.items() if not key.startswith("conv_seg.")}
        load_strictly(self.model, encoder, source)


class _PaddedShortcut(nn.Module):
    """ResNet's type-A shortcut. Unlike MONAI's, it passes gradients and survives export."""

    def __init__(self, stride: int, added_channels: int) -> None:
        super().__init__()
        self.stride = stride
        self.added_channels = added_channels

    def forward(self, features: Tensor) -> Tensor:
        strided = features[:, :, :: self.stride, :: self.stride, :: self.stride]
        return F.pad(strided, [0, 0, 0, 0, 0, 0, 0, self.added_channels])
