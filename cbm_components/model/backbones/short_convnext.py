"""The first half of ConvNeXt-T (Liu et al., 2022), which describes a lesion better than the whole of it."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from cbm_components.model.backbones.timm_model import TimmBackbone

_PUBLISHED = "convnext_tiny.in12k_ft_in1k"
_THIRD_STAGE_BLOCKS = 9
_CHANNELS = (96, 192, 384)
_STRIDES = (4, 8, 16)


class Window(NamedTuple):
    """A soft ring about the middle of the crop, over which one stage's output is averaged.

    Attributes:
        stage: Counted from 0.
        radius: As a share of the side. 0 makes it a disk.
        width: The standard deviation of its Gaussian profile, as a share of the side.
    """

    stage: int
    radius: float
    width: float

    def weights(self, image_size: int) -> Tensor:
        side = image_size // _STRIDES[self.stage]
        offsets = (torch.arange(side) + 0.5) / side - 0.5
        exponents = -0.5 * ((torch.hypot(offsets[:, None], offsets) - self.radius) / self.width) ** 2
        return exponents.flatten().softmax(dim=0).view(side, side)


# The blocks kept of the third stage, and two windows. A box fits its lesion, so the margin lies in a ring.
_LAYOUTS = {
    "convnext_breast": (6, Window(2, 0, 0.12), Window(2, 0.3, 0.08)),
    "convnext_nodule": (3, Window(1, 0, 0.12), Window(2, 0, 0.12)),
}


class ShortConvNeXt(TimmBackbone):
    """Ends within the third stage, and pools where the lesion is, not over the whole crop.

    The first stage and the depthwise filters stay as published: their gradients would take half of a step on a CPU.
    """

    first_window: Tensor
    last_window: Tensor

    def __init__(self, layout: str, *, image_size: int) -> None:
        self.blocks, first, last = _LAYOUTS[layout]
        super().__init__(_PUBLISHED, image_size=image_size)
        self.first_stage = first.stage
        self.num_features = _CHANNELS[first.stage] + _CHANNELS[last.stage]
        # Not stored, so that trained weights can be fine-tuned at another image size.
        self.register_buffer("first_window", first.weights(image_size), persistent=False)
        self.register_buffer("last_window", last.weights(image_size), persistent=False)
        for name, parameter in self.model.named_parameters():
            parameter.requires_grad_(not name.startswith(("stem.", "stages.0.")) and "conv_dw" not in name)

    def forward(self, image: Tensor) -> Tensor:
        maps = [self.model.stem(self._normalize(image))]
        for stage in self.model.stages:
            maps.append(stage(maps[-1]))
        first, last = maps[1 + self.first_stage] * self.first_window, maps[-1] * self.last_window
        return torch.cat([first.sum(dim=[2, 3]), last.sum(dim=[2, 3])], dim=1)

    def _create(self, **options: Any) -> Any:
        if not options.get("pretrained"):  # drawing weights for the blocks left out would slow every prediction's start
            options["depths"] = (3, 3, self.blocks, 0)
        model = super()._create(**options)
        model.stages, model.head.norm = model.stages[:3], nn.Identity()  # its head then has no weights
        model.stages[2].blocks = model.stages[2].blocks[: self.blocks]
        return model

    def _left_out(self) -> list[str]:
        return ["head", "stages.3", *(f"stages.2.blocks.{index}" for index in range(self.blocks, _THIRD_STAGE_BLOCKS))]
