"""Any of timm's 2D models, and the half of one that is the default backbone."""

import re
import sys
from typing import Any, NamedTuple

import timm
import torch
from torch import Tensor, nn

from cbm_components.errors import InputError, first_line, nearest
from cbm_components.model.backbones.base import OWN_BACKBONES, Backbone, not_downloaded
from cbm_components.model.weights import load_strictly

# timm's own default for this name is a later retraining, not the usual ImageNet weights.
_ALIASES = {"densenet121": "densenet121.tv_in1k"}
# torchvision's published file spells `norm1` as `norm.1`.
_OLD_DENSENET_KEY = re.compile(r"(denselayer\d+\.(?:norm|conv))\.(\d)")

_PUBLISHED = "convnext_tiny.in12k_ft_in1k"
_THIRD_STAGE_BLOCKS = 9
_CHANNELS = (96, 192, 384)
_STRIDES = (4, 8, 16)


class TimmBackbone(Backbone):
    """A timm model without its classifier. Grey images are repeated to three channels and normalized as it expects."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, *, image_size: int) -> None:
        super().__init__()
        self.name = _ALIASES.get(name, name).removeprefix("timm/")
        self.image_size = image_size
        if not timm.is_model(self.name):
            match = nearest(name, [*OWN_BACKBONES, *timm.list_models()])
            remedy = f"Did you mean {match}?" if match else f"Use {', '.join(OWN_BACKBONES)} or a timm model's name."
            raise InputError(f"There is no backbone {name!r}. {remedy}")
        try:
            self.model = self._create_encoder()
            with torch.no_grad():  # a deep network cannot take a small image
                self.model.eval()(torch.zeros(1, 3, image_size, image_size))
            self.model.train()
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f"timm cannot build {name} for {image_size} px images ({first_line(error)}). "
                "Check --backbone and --image_size."
            ) from error
        self.spatial_dims = 2
        self.num_features = self.model.head_hidden_size
        self.register_buffer("mean", torch.tensor(self.model.pretrained_cfg["mean"]).view(1, -1, 1, 1))
        self.register_buffer("std", torch.tensor(self.model.pretrained_cfg["std"]).view(1, -1, 1, 1))
        self.model.to(memory_format=torch.channels_last)

    def forward(self, image: Tensor) -> Tensor:
        return self.model(self._normalize(image))

    def _normalize(self, image: Tensor) -> Tensor:
        return ((image - self.mean) / self.std).contiguous(memory_format=torch.channels_last)

    def _create_encoder(self) -> Any:
        return self._create()

    def _create(self, **options: Any) -> Any:
        published = timm.get_pretrained_cfg(self.name)
        if published and published.fixed_input_size:
            options["img_size"] = self.image_size
        return timm.create_model(self.name, num_classes=0, **options)

    def _published(self) -> Any:
        try:
            return self._create(pretrained=True)
        except Exception as error:  # the hub client has no one base class for its failures
            raise not_downloaded(f"huggingface.co/timm/{self.name}", error) from error

    def _load_published(self) -> None:
        self.model.load_state_dict(self._published().state_dict())

    def _load_tensors(self, tensors: dict[str, Tensor], source: str) -> None:
        # timm's own loader lets a key go missing once the classifier is left out, so only its key renaming is used.
        family = sys.modules[type(self.model).__module__]
        try:
            if hasattr(family, "checkpoint_filter_fn"):
                tensors = family.checkpoint_filter_fn(tensors, self.model)
        except (KeyError, RuntimeError, ValueError) as error:
            raise InputError(
                f"{source} does not fit {self.name} ({first_line(error)}). Use weights made for it."
            ) from error
        left_out = tuple(f"{name}." for name in self._left_out())
        encoder = {
            _OLD_DENSENET_KEY.sub(r"\1\2", key): value for key, value in tensors.items() if not key.startswith(left_out)
        }
        load_strictly(self.model, encoder, source)

    def _left_out(self) -> list[str]:
        """The modules of the published model that this one lacks."""
        heads = self.model.pretrained_cfg.get("classifier") or ()
        return [heads] if isinstance(heads, str) else list(heads)


class Window(NamedTuple):
    """A soft ring about the middle of the crop, over which one stage's output is averaged.

    Attributes:
        stage: Counted from 0.
        radius: As a share of the side. 0 makes it a disk.
        width: The standard deviation of its Gaussian profile, as a share of the side.
        drop: How far its center lies below the middle, as a share of the side.
    """

    stage: int
    radius: float
    width: float
    drop: float = 0

    def weights(self, image_size: int) -> Tensor:
        side = image_size // _STRIDES[self.stage]
        offsets = (torch.arange(side) + 0.5) / side - 0.5
        exponents = -0.5 * ((torch.hypot(offsets[:, None] - self.drop, offsets) - self.radius) / self.width) ** 2
        return exponents.flatten().softmax(dim=0).view(side, side)


# The blocks kept of the third stage, and two windows. A box fits its lesion, so the margin lies in a ring.
_LAYOUTS = {
    "convnext_breast": (6, Window(2, 0, 0.12), Window(2, 0.3, 0.08)),
    "convnext_nodule": (3, Window(1, 0, 0.12), Window(2, 0, 0.12)),
    "convnext_ultrasound": (3, Window(2, 0, 0.13), Window(2, 0.3, 0.08)),
}
_BENEATH = Window(1, 0, 0.13, drop=0.47)
_AROUND_LESION = 0.2  # of the side, at each edge


class ShortConvNeXt(TimmBackbone):
    """The first half of ConvNeXt-T (Liu et al., 2022), which describes a lesion better than the whole of it.

    It ends within the third stage, and pools where the lesion is, not over the whole crop.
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
        return self.pool(self.stage_maps(image))

    def stage_maps(self, image: Tensor) -> list[Tensor]:
        """Each stage's output, at a quarter, an eighth and a sixteenth of the image's side."""
        maps = [self.model.stem(self._normalize(image))]
        for stage in self.model.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]

    def early_features(self, image: Tensor) -> Tensor:
        """The first of `stage_maps`. Training never changes it."""
        return self.model.stages[0](self.model.stem(self._normalize(image)))

    def pooled_stages(self) -> list[int]:
        """The stages whose channels make up the features, in their order there."""
        return [self.first_stage, -1]

    def pool(self, maps: list[Tensor]) -> Tensor:
        """From each stage's output to the features."""
        return self._window_means(maps)

    def _window_means(self, maps: list[Tensor]) -> Tensor:
        first, last = maps[self.first_stage] * self.first_window, maps[-1] * self.last_window
        return torch.cat([first.sum(dim=[2, 3]), last.sum(dim=[2, 3])], dim=1)

    def _create_encoder(self) -> Any:
        # As convolutions, the pointwise layers run nearly twice as fast on an AMD processor in float32.
        model = self._create(depths=(3, 3, self.blocks, 0), conv_mlp=True)
        model.stages, model.head.norm = model.stages[:3], nn.Identity()  # its head then has no weights
        return model

    def _load_published(self) -> None:
        self._load_tensors(self._published().state_dict(), _PUBLISHED)

    def _load_tensors(self, tensors: dict[str, Tensor], source: str) -> None:
        as_kernels = {key: value[..., None, None] for key, value in tensors.items() if value.ndim == 2}
        super()._load_tensors(tensors | as_kernels, source)

    def _left_out(self) -> list[str]:
        return ["head", "stages.3", *(f"stages.2.blocks.{index}" for index in range(self.blocks, _THIRD_STAGE_BLOCKS))]


class UltrasoundConvNeXt(ShortConvNeXt):
    """It also pools beneath the lesion, for shadowing and enhancement, and takes each feature's peak within it.

    A mean would dilute what is seen in one spot alone, such as a calcification or one lobule of the margin.
    """

    beneath_window: Tensor

    def __init__(self, layout: str, *, image_size: int) -> None:
        super().__init__(layout, image_size=image_size)
        self.beneath_stage = _BENEATH.stage
        self.border = round(_AROUND_LESION * len(self.last_window))
        self.num_features += _CHANNELS[-1] + _CHANNELS[_BENEATH.stage]
        self.register_buffer("beneath_window", _BENEATH.weights(image_size), persistent=False)

    def pooled_stages(self) -> list[int]:
        return [*super().pooled_stages(), -1, self.beneath_stage]

    def pool(self, maps: list[Tensor]) -> Tensor:
        end = maps[-1].shape[-1] - self.border
        peaks = maps[-1][:, :, self.border : end, self.border : end].amax(dim=[2, 3])
        beneath = (maps[self.beneath_stage] * self.beneath_window).sum(dim=[2, 3])
        return torch.cat([self._window_means(maps), peaks.to(beneath.dtype), beneath], dim=1)
