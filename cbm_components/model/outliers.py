"""What a model's training lesions looked like, so that an input unlike them can be flagged."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path

import torch
from torch import Tensor

from cbm_components.errors import InputError
from cbm_components.model.weights import read_tensors, save_tensors

_COMPONENTS = 32
_LESIONS_A_COMPONENT = 8
_FAR_QUANTILE = 0.99
_LEAST_LIMIT = 1.5  # times the median distance, since a few validation lesions show little of the tail
_TAIL = 0.005

UNFAMILIAR = "The network's features lie far from those of the training lesions."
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
    """

    mean: Tensor
    axes: Tensor
    variances: Tensor
    distance_limit: Tensor
    measure_limits: Tensor

    @classmethod
    def fit(cls, images: Tensor, features: Tensor, held_out_features: Tensor) -> "OutlierDetector":
        """Describe the training `images` and their `features`. New lesions lie further out, so they set the limit."""
        mean = features.mean(dim=0)
        _, singular_values, axes = torch.linalg.svd(features - mean, full_matrices=False)
        spectrum = singular_values.square() / len(features)
        kept = min(_COMPONENTS, len(features) // _LESIONS_A_COMPONENT, len(mean) - 1)
        rest = spectrum[kept:].sum() / (len(mean) - kept)
        variances = torch.cat([spectrum[:kept], rest[None]]).clamp(min=1e-12)
        distances = _distances(held_out_features - mean, axes[:kept], variances)
        limit = torch.maximum(distances.quantile(_FAR_QUANTILE), _LEAST_LIMIT * distances.median())
        measures = torch.cat([_measure(batch) for batch in images.split(256)])
        return cls(mean, axes[:kept].clone(), variances, limit, measures.quantile(1 - _TAIL, dim=0))

    @classmethod
    def load(cls, path: Path) -> "OutlierDetector":
        tensors = read_tensors(path)
        if tensors.keys() != {field.name for field in fields(cls)}:
            raise InputError(f"{path} is not the file that training wrote. Restore it from a complete copy.")
        return cls(**tensors)

    def save(self, path: Path) -> None:
        save_tensors(asdict(self), path)

    def warnings(self, images: Tensor, features: Tensor) -> list[list[str]]:
        """For each lesion, the ways in which it is unlike the training lesions."""
        is_far = _distances(features - self.mean, self.axes, self.variances) > self.distance_limit
        flags = torch.cat([_measure(images) > self.measure_limits, is_far[:, None]], dim=1).tolist()
        return [[text for text, flag in zip((*_UNUSUAL, UNFAMILIAR), row, strict=True) if flag] for row in flags]


def _distances(centered: Tensor, axes: Tensor, variances: Tensor) -> Tensor:
    along = centered @ axes.T
    rest = (centered - along @ axes).square().sum(dim=1, keepdim=True)
    return (torch.cat([along.square(), rest], dim=1) / variances).sum(dim=1).sqrt()


def _measure(images: Tensor) -> Tensor:
    """Of shape (batch, 4), and signed so that high is unusual."""
    brightness = images.mean(dim=1)
    center, disk = (brightness[:, _radius(images) < limit] for limit in (0.08, 0.5))
    roughness = images.diff(dim=-1).abs().flatten(1).mean(dim=1)
    return torch.stack([-center.mean(dim=1), disk.quantile(0.05, dim=1), -disk.std(dim=1), roughness], dim=1)


def _radius(images: Tensor) -> Tensor:
    """Each pixel's distance from the center, as a share of the side."""
    side = images.shape[-1]
    offsets = (torch.arange(side) - (side - 1) / 2) / side
    return torch.stack(torch.meshgrid([offsets] * (images.ndim - 2), indexing="ij")).norm(dim=0)
