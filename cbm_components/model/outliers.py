"""What a model's training lesions looked like, so that an input unlike them can be flagged."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from cbm_components.errors import InputError
from cbm_components.model.lesion_check import LesionCheck
from cbm_components.model.weights import read_tensors, save_tensors

_COMPONENTS = 32
_LESIONS_A_COMPONENT = 8
_FAR_TAIL = 0.01
_LEAST_LIMIT = 1.5  # times the median distance, since a few validation lesions show little of the tail
_TAIL = 0.005
_RARER = 5  # times, for both tails, where a lesion check does most of their work
_RINGS, _RING_WIDTH = 9, 1 / 14

UNFAMILIAR = "The network's features lie far from those of the training lesions."
NO_LESION = (
    "This does not look like a lesion of the model's kind. It may be a vessel, normal tissue or another finding."
)
TIGHT_BOX = "The box seems too tight, so the lesion's margin is cut off. Leave some tissue around it."
# By the name under which each is stored.
_CHECKS = {"no_lesion": NO_LESION, "tight_box": TIGHT_BOX}
# In the order of `_measure`. The network alone misses these: to it, empty lung is just a very small nodule.
_UNUSUAL = (
    "The center is darker than in nearly all training lesions, so there may be no lesion there.",
    "The surroundings are denser than in nearly all training lesions, so this may be another organ or an artifact.",
    "The crop is more uniform than nearly all training lesions, so there may be no lesion there.",
    "The crop is noisier than nearly all training lesions.",
)


@dataclass(frozen=True)
class OutlierDetector:
    """A Gaussian of the backbone's features (probabilistic PCA), and limits on four plain measures of the crop.

    Attributes:
        axes: The principal axes, of shape (components, features).
        variances: Along each axis, and last the mean over all other directions.
        distance_limit: The Mahalanobis distance past which a lesion is unfamiliar.
        checks: Those that were fitted, by their names in `_CHECKS`. Models of formats 1 to 5 have none.
    """

    mean: Tensor
    axes: Tensor
    variances: Tensor
    distance_limit: Tensor
    measure_limits: Tensor
    checks: Mapping[str, LesionCheck]

    @classmethod
    def fit(
        cls,
        images: Tensor,
        features: Tensor,
        held_out_features: Tensor,
        checks: Mapping[str, LesionCheck] | None = None,
    ) -> "OutlierDetector":
        """Describe the training `images` and their `features`. New lesions lie further out, so they set the limit."""
        mean = features.mean(dim=0)
        _, singular_values, axes = torch.linalg.svd(features - mean, full_matrices=False)
        spectrum = singular_values.square() / len(features)
        kept = min(_COMPONENTS, len(features) // _LESIONS_A_COMPONENT, len(mean) - 1)
        rest = spectrum[kept:].sum() / (len(mean) - kept)
        variances = torch.cat([spectrum[:kept], rest[None]]).clamp(min=1e-12)
        distances = _distances(held_out_features - mean, axes[:kept], variances)
        rarer = _RARER if "no_lesion" in (checks := checks or {}) else 1
        limit = torch.maximum(distances.quantile(1 - _FAR_TAIL / rarer), _LEAST_LIMIT * distances.median())
        measures = torch.cat([_measure(batch) for batch in images.split(256)])
        return cls(mean, axes[:kept].clone(), variances, limit, measures.quantile(1 - _TAIL / rarer, dim=0), checks)

    @classmethod
    def load(cls, path: Path) -> "OutlierDetector":
        tensors = read_tensors(path)
        own = [field.name for field in fields(cls) if field.name != "checks"]
        parts = {name: [f"{name}.{field.name}" for field in fields(LesionCheck)] for name in _CHECKS}
        parts = {name: keys for name, keys in parts.items() if keys[0] in tensors}
        if tensors.keys() != set(own).union(*parts.values()):
            raise InputError(f"{path} is not the file that training wrote. Restore it from a complete copy.")
        checks = {name: LesionCheck(*(tensors[key] for key in keys)) for name, keys in parts.items()}
        return cls(**{name: tensors[name] for name in own}, checks=checks)

    def save(self, path: Path) -> None:
        own = {name: value for name, value in vars(self).items() if name != "checks"}
        checks = {f"{name}.{key}": value for name, check in self.checks.items() for key, value in vars(check).items()}
        save_tensors(own | checks, path)

    def warnings(self, images: Tensor, features: Tensor) -> list[list[str]]:
        """For each lesion, the ways in which it is unlike the training lesions."""
        is_far = _distances(features - self.mean, self.axes, self.variances) > self.distance_limit
        inputs = check_inputs(images, features)
        doubts = [check.doubts(inputs) for check in self.checks.values()]
        is_unusual = inputs[:, : len(_UNUSUAL)] > self.measure_limits
        flags = torch.stack([*doubts, *is_unusual.T, is_far], dim=1).tolist()
        texts = (*(_CHECKS[name] for name in self.checks), *_UNUSUAL, UNFAMILIAR)
        return [[text for text, flag in zip(texts, row, strict=True) if flag] for row in flags]


def check_inputs(images: Tensor, features: Tensor) -> Tensor:
    """What a `LesionCheck` reads: the plain measures, the brightness of rings about the center, and the features."""
    rings = _rings(tuple(images.shape[2:]))
    plain = [torch.cat([_measure(part), part.mean(dim=1).flatten(1) @ rings], dim=1) for part in images.split(256)]
    return torch.cat([torch.cat(plain), features], dim=1)


def _distances(centered: Tensor, axes: Tensor, variances: Tensor) -> Tensor:
    along = centered @ axes.T
    rest = (centered - along @ axes).square().sum(dim=1, keepdim=True)
    return (torch.cat([along.square(), rest], dim=1) / variances).sum(dim=1).sqrt()


def _measure(images: Tensor) -> Tensor:
    """Of shape (batch, 4), and signed so that high is unusual."""
    brightness, radius = images.mean(dim=1).flatten(1), _radius(tuple(images.shape[2:]))
    center, disk = (brightness.index_select(1, (radius < limit).nonzero()[:, 0]) for limit in (0.08, 0.5))
    darkest = torch.from_numpy(np.quantile(disk.numpy(), 0.05, axis=1)).float()  # torch would sort them all
    roughness = images.diff(dim=-1).abs().flatten(1).mean(dim=1)
    return torch.stack([-center.mean(dim=1), darkest, -disk.std(dim=1), roughness], dim=1)


@lru_cache(4)
def _radius(shape: tuple[int, ...]) -> Tensor:
    """Each pixel's distance from the center, as a share of the side, in one row."""
    offsets = (torch.arange(shape[-1]) - (shape[-1] - 1) / 2) / shape[-1]
    return torch.stack(torch.meshgrid([offsets] * len(shape), indexing="ij")).norm(dim=0).flatten()


@lru_cache(4)
def _rings(shape: tuple[int, ...]) -> Tensor:
    """Of shape (pixels, rings). Each column averages over one ring."""
    is_in = torch.eye(_RINGS)[(_radius(shape) / _RING_WIDTH).long().clamp(max=_RINGS - 1)]
    return is_in / is_in.sum(dim=0).clamp(min=1)
