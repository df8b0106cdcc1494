"""Any of timm's 2D models."""

import re
import sys
from typing import Any

import timm
import torch
from torch import Tensor

from cbm_components.errors import InputError, first_line, nearest
from cbm_components.model.backbones.base import OWN_BACKBONES, Backbone, not_downloaded
from cbm_components.model.weights import load_strictly

# timm's own default for this name is a later retraining, not the usual ImageNet weights.
_ALIASES = {"densenet121": "densenet121.tv_in1k"}
# torchvision's published file spells `norm1` as `norm.1`.
_OLD_DENSENET_KEY = re.compile(r"(denselayer\d+\.(?:norm|conv))\.(\d)")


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
            self.model = self._create()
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
