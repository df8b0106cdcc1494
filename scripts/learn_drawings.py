"""Learn a task's concepts from drawings alone, and store that in the package. No real image or label is read.

.venv/bin/python scripts/learn_drawings.py mass
"""

import argparse
import copy
import itertools

import torch
from torch import Tensor

from cbm_components import (
    ConceptLoss,
    HybridCBM,
    HybridCBMLoss,
    LesionDataset,
    TrainingBatches,
    load_cohort,
    reuse_freed_memory,
)
from cbm_components.data.drawings import SUBJECTS
from cbm_components.model.inference import infer, run_network
from cbm_components.progress import progress_bar
from cbm_components.shipped import TASKS
from cbm_components.training.drawn import DrawnWeights, apply_changes, low_rank
from cbm_components.training.heads import feature_scale, fit_heads
from cbm_components.training.train import open_training_config

BATCH_SIZE = 16
LEARNING_RATE = 2e-4
MOST_EMBEDDED = 2000
# Far more than drawings need. It keeps a head to the broad features, which are those that real lesions share.
RIDGE = 10


def embed(network: HybridCBM, drawings: LesionDataset) -> Tensor:
    return infer(network, drawings.images, amp=True, batch_size=BATCH_SIZE, description="Embedding").features[:, 0]


def ridge_heads(features: Tensor, labels: Tensor) -> Tensor:
    mean, spread = feature_scale(features)
    inputs, targets = (features - mean) / spread, labels[:, :-1] - labels[:, :-1].mean(dim=0)
    covariance = inputs.T @ inputs / len(inputs) + RIDGE * torch.eye(inputs.shape[1])
    return torch.linalg.solve(covariance, inputs.T @ targets / len(inputs)).T


def tune_backbone(network: HybridCBM, batches: TrainingBatches, epochs: int) -> None:
    """On the concepts alone, with the heads held still."""
    steps, loss = epochs * len(batches), ConceptLoss()
    optimizer = torch.optim.AdamW(network.backbone.parameters(), weight_decay=0, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=steps, pct_start=0.15)
    network.train()
    every_batch = itertools.chain.from_iterable(itertools.repeat(batches, epochs))
    for batch in progress_bar("Tuning", every_batch, total=steps, unit="step"):
        optimizer.zero_grad()
        loss(run_network(network, batch["image"], amp=True)[0][:, :-1], batch["label"][:, :-1]).backward()
        optimizer.step()
        schedule.step()


def learn(task: str, count: int, epochs: int) -> DrawnWeights:
    concepts = list(SUBJECTS[task].concepts)
    options = {"concepts": concepts, "method": "standard", "views": 1, "device": "cpu"}
    config = open_training_config(task, "train", options)
    network = config["network"]
    drawings = load_cohort(dataset_dir=None, concepts=concepts, preprocessing=config["preprocessing"], phantoms=count)
    sample, tuned = drawings.of_rows(list(range(min(count, MOST_EMBEDDED)))), copy.deepcopy(network)
    features = embed(network, sample)
    fit_heads(
        tuned, HybridCBMLoss(network=tuned, base_rate=0.5, sum_cells=True), features, sample.labels, shrinkage=0.2
    )
    batches = TrainingBatches(dataset=drawings, batch_size=BATCH_SIZE, augmentation=config["augmentation"])
    tune_backbone(tuned, batches, epochs)

    changes = {
        name: low_rank((after - network.backbone.get_parameter(name)).detach())
        for name, after in tuned.backbone.named_parameters()
        if after.requires_grad
    }
    apply_changes(network.backbone, changes)
    heads = (ridge_heads(found, sample.labels) for found in (features, embed(network, sample)))
    return DrawnWeights(next(heads), next(heads), changes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--drawings", type=int, default=3000)
    parser.add_argument("--epochs", type=int, default=2)
    options = parser.parse_args()
    reuse_freed_memory()
    learn(options.task, options.drawings, options.epochs).save(options.task)


if __name__ == "__main__":
    main()
