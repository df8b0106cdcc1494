"""Taking a place out of a crop, by which a map is put to the test."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.ndimage import gaussian_filter
from torch import Tensor

_MARKED = 0.5  # of a map's peak
_PATCH = 1 / 24  # of the side


def marked(values: Tensor) -> Tensor:
    """Of a map of shape (side, side)."""
    return values >= _MARKED * values.max()


def elsewhere(place: Tensor, lesion: Tensor) -> Tensor:
    """An area as large as `place`, in patches on the rest of the lesion, and around it if that is too small."""
    reach = _PATCH * len(place)
    patches = gaussian_filter(np.random.default_rng(0).standard_normal(place.shape), reach)
    nearness = np.minimum(gaussian_filter(lesion.cpu().numpy(), reach), 0.5) ** 0.25
    order = torch.from_numpy(nearness + 0.1 * patches / np.ptp(patches)).to(place.device).masked_fill(place, -np.inf)
    chosen = order.flatten().topk(int(min(place.sum(), (~place).sum()))).indices
    return torch.zeros_like(place).flatten().index_fill(0, chosen, True).view_as(place)


def without(images: Tensor, places: Tensor) -> Tensor:
    """With each place filled in smoothly from its surroundings. Both have the shape (batch, 1, side, side)."""
    return _filled(images, 1 - places.float())


def _filled(images: Tensor, known: Tensor) -> Tensor:
    """What is not known comes from the picture at half its size, which is filled in the same way."""
    if images.shape[-1] == 1:
        return images
    share = F.avg_pool2d(known, 2, ceil_mode=True)
    small = _filled(F.avg_pool2d(images * known, 2, ceil_mode=True) / share.clamp(min=1e-6), (2 * share).clamp(max=1))
    return known * images + (1 - known) * F.interpolate(small, images.shape[2:], mode="bilinear")
