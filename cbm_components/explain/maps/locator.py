"""A small network that marks where each concept would lie. `scripts/learn_places.py` teaches it from drawings."""

from functools import cache
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cbm_components.explain.maps.subjects import PLACED
from cbm_components.model.weights import load_strictly, read_tensors, save_tensors

_FOLDER = Path(__file__).with_name("locators")
_EARLY_CHANNELS, _FINE, _COARSE = 96, 32, 48
_SPLIT = 2  # each cell of the features is answered in 2 by 2 parts, since a spicule is thinner than a cell


class Locator(nn.Module):
    """A U-Net on a `ShortConvNeXt`'s early features. No training changes those, so it serves every such model.

    It gives logits at half the crop's side, for each of the subject's placed concepts and then for the whole lesion.

    Attributes:
        reads: The mean of the early features of `probe`, by which the backbone that it learned on is known.
    """

    reads: Tensor

    def __init__(self, subject: str) -> None:
        super().__init__()
        self.path = _FOLDER / f"{subject}.pt"
        self.fine = _layer(_EARLY_CHANNELS, _FINE, size=1)
        self.middle = nn.Sequential(_layer(_FINE, _COARSE, stride=2), _layer(_COARSE, _COARSE))
        self.coarse = nn.Sequential(
            _layer(_COARSE, _COARSE, stride=2), _layer(_COARSE, _COARSE), _layer(_COARSE, _COARSE, dilation=2)
        )
        self.up_middle, self.up_fine = _layer(_COARSE, _FINE), _layer(_FINE, _FINE)
        self.marks = nn.Conv2d(_FINE, _SPLIT**2 * (len(PLACED[subject].concepts) + 1), 1)
        self.register_buffer("reads", torch.zeros(_EARLY_CHANNELS))
        self.to(memory_format=torch.channels_last)

    def forward(self, early: Tensor) -> Tensor:
        fine = self.fine(early)
        middle = self.middle(fine)
        middle = self.up_middle(middle + F.interpolate(self.coarse(middle), middle.shape[2:]))
        return F.pixel_shuffle(self.marks(self.up_fine(fine + F.interpolate(middle, fine.shape[2:]))), _SPLIT)

    def save(self) -> None:
        tensors = self.state_dict()
        save_tensors({key: value.half() if value.dim() > 1 else value for key, value in tensors.items()}, self.path)


@cache
def load_locator(subject: str) -> Locator:
    with torch.random.fork_rng([]):  # building draws random weights, which must not move the caller's seed
        locator = Locator(subject)
    load_strictly(locator, read_tensors(locator.path), locator.path)
    return locator.eval()


def probe() -> Tensor:
    """A small picture with edges in it."""
    return torch.eye(32).cumsum(dim=0)[None, None]


def _layer(inputs: int, outputs: int, *, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, dilation * (size // 2), dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())
