"""Batches cut straight from a dataset's tensors, with no worker processes and no work per lesion."""

import math
from collections.abc import Callable, Iterator

import torch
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
            batch = self.dataset[rows]
            if self.augmentation:
                batch["image"] = self.augmentation(batch["image"])
            yield batch
