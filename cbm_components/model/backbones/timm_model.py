"""Any of timm's 2D models."""

from typing import Any

import timm
import torch
from torch import Tensor

from cbm_components.errors import InputError, first_line, nearest
from cbm_components.model.backbones.base import Backbone, not_downloaded

# timm's own default for this name is a later retraining, not the usual ImageNet weights.
_ALIASES = {"densenet121": "densenet121.tv_in1k"}


class TimmBackbone(Backbone):
    """A timm model without its classifier. Grey images are repeated to three channels and normalized as it expects."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, *, image_size: int) -> None:
        super().__init__()
        self.name = _ALIASES.get(name, name)
        self.image_size = image_size
        if not timm.is_model(self.name):
            match = nearest(name, ["small_cnn", "med3d_resnet18", *timm.list_models()])
            remedy = f"Did you mean {match}?" if match else "Use small_cnn, med3d_resnet18 or a timm model's name."
            raise InputError(f"There is no backbone {name!r}. {remedy}")
        try:
            self.model = self._create()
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
        return self.model(((image - self.mean) / self.std).contiguous(memory_format=torch.channels_last))

    def _create(self, **options: Any) -> Any:
        published = timm.get_pretrained_cfg(self.name)
        if published and published.fixed_input_size:
            options["img_size"] = self.image_size
        return timm.create_model(self.name, num_classes=0, **options)

    def _load_published(self) -> None:
        try:
            pretrained = self._create(pretrained=True)
        except Exception as error:  # the hub client has no one base class for its failures
            raise not_downloaded(f"huggingface.co/timm/{self.name}", error) from error
        self.model.load_state_dict(pretrained.state_dict())

    def _load_tensors(self, tensors: dict[str, Tensor], source: str) -> None:
        # Through timm, which knows each model's older key names and resizes position embeddings. It loads strictly.
        if not tensors:
            raise InputError(f"{source} holds no tensors. Use the weights made for {self.name}.")
        try:
            pretrained = self._create(pretrained=True, pretrained_cfg_overlay={"state_dict": tensors})
        except (RuntimeError, KeyError) as error:
            cause = " ".join(str(error).split())[:400]
            raise InputError(f"{source} does not fit {self.name} ({cause}). Use the weights made for it.") from error
        self.model.load_state_dict(pretrained.state_dict())
