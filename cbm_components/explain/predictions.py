"""Probabilities for a set of lesions, and their table."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events
from monai.engines import SupervisedEvaluator
from torch import Tensor, nn

from cbm_components.bundle.metadata import PREDICTIONS
from cbm_components.data.dataset import LesionDataset
from cbm_components.files import csv_text, refuse_to_replace, write_text
from cbm_components.progress import progress_bar


@dataclass(frozen=True)
class Predictions:
    """The network's output for `dataset`. A black box has no `concepts`.

    Attributes:
        logits: Shape (lesions, concepts + 1).
        features: The backbone's, averaged over views: shape (lesions, features).
    """

    dataset: LesionDataset
    concepts: Sequence[str]
    logits: Tensor
    features: Tensor

    @property
    def columns(self) -> list[str]:
        return ["case_id", "malignancy", *self.concepts]

    def rows(self) -> list[dict[str, Any]]:
        names = [*self.concepts, "malignancy"]
        probabilities = self.logits.double().sigmoid().round(decimals=8).tolist()
        return [
            {"case_id": case.case_id, **dict(zip(names, row, strict=True))}
            for case, row in zip(self.dataset.cases, probabilities, strict=True)
        ]


def predict(evaluator: SupervisedEvaluator, description: str = "Predicting") -> Predictions:
    """Run an evaluator of a `HybridCBM` over its `OrderedBatches`."""
    batches: Any = evaluator.data_loader
    network: Any = evaluator.network
    logits, features = [], []
    with progress_bar(description, total=len(batches), unit="batch") as bar:

        def keep(engine: Engine) -> None:
            logits.append(evaluator.state.output["pred"])
            bar.update()

        def keep_features(module: nn.Module, inputs: tuple[Tensor]) -> None:
            features.append(inputs[0].mean(dim=1))

        with (
            evaluator.add_event_handler(Events.ITERATION_COMPLETED, keep),
            network.dropout.register_forward_pre_hook(keep_features),
        ):
            evaluator.run()
    return Predictions(batches.dataset, network.concepts, torch.cat(logits).cpu(), torch.cat(features).cpu())


def write_predictions(evaluator: SupervisedEvaluator, output_dir: str | None = None, overwrite: bool = False) -> None:
    """What the `inference.json` of a format 1 bundle runs: write `predictions.csv` into `output_dir`, or to stdout."""
    refuse_to_replace(output_dir, [PREDICTIONS], overwrite)
    predictions = predict(evaluator)
    text = csv_text(predictions.columns, predictions.rows())
    if output_dir:
        write_text(Path(output_dir) / PREDICTIONS, text)
    else:
        sys.stdout.write(text)
