"""Batches cut straight from a dataset's tensors and augmented whole, with no worker process and no work per lesion."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from cbm_components.data.dataset import LesionDataset


class OrderedBatches:
    """Every lesion once, in order."""

    def __init__(self, *, dataset: LesionDataset, batch_size: int = 32) -> None:
        self.dataset = dataset
        self.batch_size = batch_size

    def __len__(self) -> int:
        return math.ceil(len(self.dataset) / self.batch_size)

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        return (self.dataset[start : start + self.batch_size] for start in range(0, len(self.dataset), self.batch_size))


class TrainingBatches:
    """Every lesion once an epoch, shuffled and augmented on the device with torch's random generator.

    Args:
        dataset: The training lesions.
        batch_size: The most lesions in a batch. Batches are evened out, so that none is too small to normalize.
        annotated_per_batch: Where annotated lesions are scarcer than this, each batch is topped up with repeats of
            them, to about this number and at most half of it.
        augmentation: Applied to each batch of images, and not to features.
        device: Where the dataset is kept.
    """

    def __init__(
        self,
        *,
        dataset: LesionDataset,
        batch_size: int = 32,
        annotated_per_batch: int = 0,
        augmentation: Callable[[Tensor], Tensor] | None = None,
        device: torch.device | str = "cpu",
    ) -> None:
        self.dataset = dataset.to(device)
        self.batch_size = batch_size
        self.augmentation = augmentation if dataset.features is None else None
        self.device = device
        self.annotated = self.dataset.is_annotated.nonzero()[:, 0]
        by_chance = round(batch_size * len(self.annotated) / len(dataset))
        self.repeats = max(0, min(annotated_per_batch, batch_size // 2) - by_chance) if len(self.annotated) else 0
        self.steps = min(math.ceil(len(dataset) / (batch_size - self.repeats)), len(dataset) // 2)

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        for rows in torch.randperm(len(self.dataset), device=self.device).tensor_split(self.steps):
            if self.repeats:
                drawn = torch.randint(len(self.annotated), (self.repeats,), device=self.device)
                rows = torch.cat([rows, self.annotated[drawn]])
            batch = self.dataset[rows] | {"row": rows}
            if self.augmentation:
                batch["image"] = self.augmentation(batch["image"])
            yield batch


@dataclass(frozen=True, kw_only=True)
class RandomBatchAffine:
    """Turns each image by any angle in the axial plane, and mirrors, zooms and shifts it. No concept depends on these.

    Args:
        zoom: The largest change of scale, as a natural logarithm: 0.1 is about 10%.
        shift: The largest shift along each axis, as a share of the side.
        rescale: Whether each result is scaled from its own minimum to maximum, as the crop of another box would be.
        turn: False only swaps left and right, for images that have an up and a down.
    """

    zoom: float = 0.1
    shift: float = 0.04
    rescale: bool = False
    turn: bool = True

    def __call__(self, images: Tensor) -> Tensor:
        """Augment images of shape (batch, channels, *spatial), in 2D or 3D."""
        batch, dims = len(images), images.ndim - 2

        def uniform(*shape: int) -> Tensor:
            return 2 * torch.rand(batch, *shape, device=images.device) - 1

        angle = math.pi * uniform() * self.turn
        rotation = torch.eye(dims, device=images.device).repeat(batch, 1, 1)
        rotation[:, :2, :2] = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=1).view(-1, 2, 2)
        scale, signs = (self.zoom * uniform(1, 1)).exp(), uniform(1, dims)
        if not self.turn:
            signs[..., 1:] = 1
        linear = rotation * scale.copysign(signs)
        # The grid runs from -1 to 1, so a side is 2 long.
        affine = torch.cat([linear, 2 * self.shift * uniform(dims, 1)], dim=2)
        grid = F.affine_grid(affine, list(images.shape), align_corners=False)
        moved = F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
        if not self.rescale:
            return moved
        low, high = (limit.view(-1, *[1] * (dims + 1)) for limit in moved.flatten(1).aminmax(dim=1))
        return (moved - low) / (high - low).clamp(min=1e-6)
