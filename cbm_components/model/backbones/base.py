"""What every backbone offers, and any torch module as one, such as a network of `monai.networks.nets`."""

from abc import ABC, abstractmethod
from pathlib import Path

import torch
from torch import Tensor, nn

from cbm_components.errors import InputError, first_line
from cbm_components.model.weights import load_strictly, read_tensors

SHORT_CONVNEXTS = ("convnext_breast", "convnext_nodule")
OWN_BACKBONES = (*SHORT_CONVNEXTS, "small_cnn", "med3d_resnet18")

_TRIAL_SIDE = 64


class Backbone(nn.Module, ABC):
    """Maps images of shape (batch, channels, *spatial), scaled to [0, 1], to (batch, `num_features`)."""

    num_features: int
    spatial_dims: int
    has_published_weights = True
    is_trained = False  # whether its features mean anything yet

    def load_weights(self, weights: str) -> None:
        """Load the `default` published weights or a file, or keep the `random` ones. Nothing falls back to those."""
        if weights == "default":
            self._load_published()
        elif weights != "random":
            # A published checkpoint may be nested, and may carry DataParallel's prefix.
            tensors = read_tensors(Path(weights), unwrap="state_dict")
            self._load_tensors({key.removeprefix("module."): value for key, value in tensors.items()}, weights)
        self.is_trained = self.has_published_weights if weights == "default" else weights != "random"

    def _load_published(self) -> None:
        """A backbone with none keeps the weights that it was built with."""

    @abstractmethod
    def _load_tensors(self, tensors: dict[str, Tensor], source: str) -> None: ...


def not_downloaded(what: str, error: Exception) -> InputError:
    return InputError(
        f"Cannot get the pretrained weights {what} ({first_line(error)}). Download them where you can and pass "
        "--weights FILE, or pass --weights random to train from scratch on purpose."
    )


class ModuleBackbone(Backbone):
    """The module's output is the features. Maps are averaged, of a list the last is taken, and of a tuple the first.

    The module keeps the weights that it was built with, unless a file of them is loaded.
    """

    has_published_weights = False

    def __init__(self, module: nn.Module, num_features: int | None = None) -> None:
        super().__init__()
        self.model = module
        self.num_features = num_features or self._count_features()

    def forward(self, image: Tensor) -> Tensor:
        output = self.model(image)
        if isinstance(output, list):
            features = output[-1]
        elif isinstance(output, tuple):
            features = output[0]
        else:
            features = output
        return features.flatten(2).mean(dim=2) if features.dim() > 2 else features

    @torch.no_grad()
    def _count_features(self) -> int:
        kernel = next((values for values in self.parameters() if values.dim() > 3), torch.empty(0, 1, 0, 0))
        channels, was_training = 3 if kernel.shape[1] == 3 else 1, self.model.training
        try:
            return self.eval()(kernel.new_zeros(1, channels, *[_TRIAL_SIDE] * (kernel.dim() - 2))).shape[1]
        except Exception as error:  # a network refuses a size in many ways
            kind = "color" if channels == 3 else "one-channel"
            raise InputError(
                f"The backbone cannot take a {kind} image {_TRIAL_SIDE} pixels wide "
                f"({first_line(error)}). Build it for the crop's channels, and give HybridCBM its num_features."
            ) from error
        finally:
            self.train(was_training)

    def _load_tensors(self, tensors: dict[str, Tensor], source: str) -> None:
        load_strictly(self.model, tensors, source)
