"""Learn where a task's concepts lie from drawings alone, and store that in the package. No real image is read.

.venv/bin/python scripts/learn_places.py mass
"""

import argparse
import random
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from cbm_components import RandomBatchAffine, load_model, reuse_freed_memory
from cbm_components.data.drawings.crops import FIRST_HELD_OUT, drawn_crops
from cbm_components.explain.maps.locator import Locator, probe
from cbm_components.explain.maps.subjects import PLACED
from cbm_components.model.backbones.timm_model import ShortConvNeXt
from cbm_components.model.device import half_precision
from cbm_components.progress import progress_bar

BATCH_SIZE = 16
COPIES = 2  # of each drawing, turned and zoomed anew
LEARNING_RATE = 1e-2
ON_A_PLACE = 3.0  # how much more a pixel counts there, since places are small
# Whether a concept is there is for the model to say. So the drawings that lack it count less than those that have it.
WHERE_ABSENT = 0.3
CPU = torch.device("cpu")

Batch = tuple[Tensor, Tensor]


@torch.no_grad()
def examples(task: str, backbone: ShortConvNeXt, count: int) -> list[Batch]:
    """Early features and places. Half are of the smallest crop that the locator serves, and half of the largest."""
    preprocessing, batches = load_model(task, "cpu").preprocessing, []
    augment = RandomBatchAffine(zoom=0.2, shift=0.06, turn=preprocessing.turns_freely)
    for end in (0, 1):
        crop = replace(preprocessing, **{field: ends[end] for field, ends in PLACED[task].crop.items()})  # type: ignore[arg-type]
        for indices in progress_bar("Drawing", torch.arange(end, count, 2).split(BATCH_SIZE), unit="batch"):
            drawn = torch.cat(drawn_crops(task, PLACED[task].concepts, crop, indices.tolist()), dim=1)
            for moved in map(augment, [drawn] * COPIES):
                with half_precision(CPU):
                    early = backbone.early_features(moved[:, :1])
                batches.append((early.bfloat16(), F.avg_pool2d(moved[:, 1:], 2).bfloat16()))
    return batches


def fit(locator: Locator, batches: list[Batch], epochs: int) -> None:
    share = torch.cat([places.amax(dim=(2, 3)) > 0 for _, places in batches]).float().mean(dim=0).clamp(0.01, 0.99)
    steps = [batch for _ in range(epochs) for batch in random.sample(batches, len(batches))]
    optimizer = torch.optim.AdamW(locator.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=len(steps), pct_start=0.15)
    for early, places in progress_bar("Learning", steps, unit="step"):
        with half_precision(CPU):
            logits = locator(early.float()).float()
        losses = F.binary_cross_entropy_with_logits(
            logits, places.float(), pos_weight=torch.tensor(ON_A_PLACE), reduction="none"
        )
        weights = torch.where(places.amax(dim=(2, 3)) > 0, 1 / share, WHERE_ABSENT / (1 - share))
        optimizer.zero_grad()
        (weights * losses.mean(dim=(2, 3))).mean().backward()
        optimizer.step()
        schedule.step()


def learn(task: str, count: int, epochs: int) -> Locator:
    random.seed(0)
    torch.manual_seed(0)
    backbone, locator = load_model(task, "cpu").network.backbone, Locator(task)
    assert isinstance(backbone, ShortConvNeXt)
    locator.reads = backbone.early_features(probe()).mean(dim=(0, 2, 3))
    fit(locator, examples(task, backbone, count), epochs)
    return locator


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=PLACED)
    parser.add_argument("--epochs", type=int, default=5)
    options = parser.parse_args()
    reuse_freed_memory()
    learn(options.task, FIRST_HELD_OUT, options.epochs).save()


if __name__ == "__main__":
    main()
