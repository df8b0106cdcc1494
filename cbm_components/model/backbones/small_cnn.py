"""A small network that learns from scratch in a minute on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn

from cbm_components.model.backbones.base import Backbone
from cbm_components.model.weights import load_strictly

_WIDTHS = (16, 32, 64, 128)
_LAYERS: dict[int, tuple[Any, ...]] = {
    2: (nn.Conv2d, nn.BatchNorm2d, nn.MaxPool2d, nn.AdaptiveAvgPool2d),
    3: (nn.Conv3d, nn.BatchNorm3d, nn.MaxPool3d, nn.AdaptiveAvgPool3d),
}


class SmallCNN(Backbone):
    """Four stages of two convolutions, for crops of about 48 pixels a side. It has no published weights."""

    has_published_weights = False

    def __init__(self, *, spatial_dims: int = 2, channels: int = 1) -> None:
        super().__init__()
        self.spatial_dims = spatial_dims
        self.num_features = _WIDTHS[-1]
        convolution, norm, pool, average = _LAYERS[spatial_dims]
        layers: list[nn.Module] = []
        for width in _WIDTHS:
            if layers:
                layers.append(pool(2))
            for _ in range(2):
                layers += [convolution(channels, width, 3, padding=1, bias=False), norm(width), nn.ReLU(inplace=True)]
                channels = width
        self.layers = nn.Sequential(*layers, average(1), nn.Flatten())
        self.to(memory_format=torch.channels_last if spatial_dims == 2 else torch.channels_last_3d)

    def forward(self, image: Tensor) -> Tensor:
        return self.layers(4 * image - 2)

    def _load_tensors(self, tensors: dict[str, Tensor], source: str) -> None:
        load_strictly(self, tensors, source)
