"""A model's maps. Each is where the locator puts a concept, weighed by what the concept's own head reads there."""

import copy
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cbm_components.bundle.model_info import ModelInfo
from cbm_components.data.drawings import SUBJECTS
from cbm_components.explain.maps.concept_map import ConceptMap, Missing
from cbm_components.explain.maps.locator import Locator, load_locator, probe
from cbm_components.explain.maps.removal import elsewhere, marked, without
from cbm_components.explain.maps.subjects import PLACED
from cbm_components.model.cores import in_parts, on_one_thread
from cbm_components.model.device import half_precision
from cbm_components.model.network import HybridCBM

_LEAST_PROBABILITY = 0.5
_LEAST_PEAK = 0.2  # a fainter map would hardly show
_LEAST_FALL = 0.1  # in logits


class Located(NamedTuple):
    """In one crop: each placed concept's map before any check, the lesion's own place, and every concept's logit."""

    maps: dict[str, Tensor]
    lesion: Tensor
    logits: Tensor


class Mapper:
    """Does no work until a map is asked for. It reads a crop once, whatever the network's `views`."""

    def __init__(self, network: HybridCBM, info: ModelInfo) -> None:
        self.network, self.info = network, info

    def draw(self, pixels: np.ndarray, predicted: Mapping[str, float]) -> dict[str, ConceptMap]:
        """Every concept's map of a crop, given the probabilities that the model found in it."""
        image = torch.tensor(np.asarray(pixels), device=self._device)
        located = cache(lambda: self.locate(image))
        with on_one_thread(), half_precision(self._device, enabled=False):
            return {name: self.checked(name, chance, image, located) for name, chance in predicted.items()}

    def checked(self, name: str, chance: float, image: Tensor, located: Callable[[], Located]) -> ConceptMap:
        missing = self.why_never(name) or (Missing.UNLIKELY if chance < _LEAST_PROBABILITY else None)
        if not missing:
            values = located().maps[name]
            if values.max() >= _LEAST_PEAK and passes(*self.falls(image, located(), name)):
                return ConceptMap(values.cpu().numpy())
        return ConceptMap(np.zeros(image.shape[-2:], dtype=np.float32), missing or Missing.FAILED)

    def why_never(self, name: str) -> Missing | None:
        """Why a concept has no map on any lesion."""
        if not self.subject:
            return Missing.MODEL
        drawn, placed = self.info.task.drawing_of(name), PLACED[self.subject]
        if drawn not in placed.concepts:
            return Missing.WHOLE if drawn in SUBJECTS[self.subject].concepts else Missing.NOT_DRAWN
        return Missing.UNRELIABLE if drawn in placed.unreliable else None

    @cached_property
    def subject(self) -> str | None:
        """That of the locator that can read this model's crops and early features, if there is one."""
        subject = next((name for name, placed in PLACED.items() if placed.fits(self.info.preprocessing)), None)
        if not subject or not hasattr(self._backbone, "early_features"):
            return None
        with torch.no_grad(), half_precision(self._device, enabled=False):
            reads = self._backbone.early_features(probe().to(self._device)).mean(dim=(0, 2, 3))
        return subject if torch.allclose(reads.cpu(), load_locator(subject).reads, rtol=0.01, atol=0.01) else None

    @torch.no_grad()
    def locate(self, image: Tensor) -> Located:
        """For a crop of shape (1, side, side)."""
        stages, placed = self._backbone.stage_maps(image[None]), PLACED[str(self.subject)].concepts
        *places, lesion = _enlarged(self._locator(stages[0]), image).sigmoid()
        pooled, head = [stages[index] for index in self._backbone.pooled_stages()], self.network.first_head
        # Each concept's logit, had the features been pooled at that pixel alone.
        logits = head.bias[:, None, None]
        for stage, weights in zip(pooled, head.weight.split([one.shape[1] for one in pooled], dim=1), strict=True):
            logits = logits + _enlarged(F.conv2d(stage, weights[..., None, None]), image)
        maps = {
            name: places[placed.index(drawn)] * logit.sigmoid()
            for name, logit in zip(self.network.concepts, logits, strict=True)
            if (drawn := self.info.task.drawing_of(name)) in placed
        }
        return Located(maps, lesion, self.network.concept_head(self._backbone.pool(stages))[0])

    @torch.no_grad()
    def falls(self, image: Tensor, located: Located, name: str) -> tuple[float, float]:
        """How far a concept's logit falls without the place that its map marks, and without as much elsewhere."""
        place, index = marked(located.maps[name]), self.network.concepts.index(name)
        changed = without(image.expand(2, -1, -1, -1), torch.stack([place, elsewhere(place, located.lesion)])[:, None])
        there, other = located.logits[index] - self.network.concept_head(in_parts(self._backbone, changed))[:, index]
        return float(there), float(other)

    @property
    def _device(self) -> torch.device:
        return self.network.logit_scale.device

    @property
    def _backbone(self) -> Any:
        """A `ShortConvNeXt` if there is a `subject`. Importing that class would import timm."""
        return self.network.backbone

    @cached_property
    def _locator(self) -> Locator:
        return copy.deepcopy(load_locator(str(self.subject))).to(self._device)


def passes(fall_there: float, fall_elsewhere: float) -> bool:
    return fall_there > max(fall_elsewhere, _LEAST_FALL)


def _enlarged(maps: Tensor, image: Tensor) -> Tensor:
    return F.interpolate(maps, image.shape[1:], mode="bilinear")[0]
