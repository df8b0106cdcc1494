"""Probabilities for a set of lesions, and their table."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events
from monai.engines import SupervisedEvaluator
from torch import Tensor

from cbm_components.data.dataset import LesionDataset
from cbm_components.errors import InputError
from cbm_components.files import csv_text, write_text
from cbm_components.progress import progress_bar

PREDICTIONS = "predictions.csv"


@dataclass(frozen=True)
class Predictions:
    """The network's logits for `dataset`, of shape (lesions, concepts + 1). A black box has no `concepts`."""

    dataset: LesionDataset
    concepts: Sequence[str]
    logits: Tensor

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
    logits = []
    with progress_bar(description, total=len(batches), unit="batch") as bar:

        def keep(engine: Engine) -> None:
            logits.append(evaluator.state.output["pred"])
            bar.update()

        with evaluator.add_event_handler(Events.ITERATION_COMPLETED, keep):
            evaluator.run()
    return Predictions(batches.dataset, network.concepts, torch.cat(logits).cpu())


def write_predictions(evaluator: SupervisedEvaluator, output_dir: str | None = None, overwrite: bool = False) -> None:
    """Write `predictions.csv` into `output_dir`, or to stdout if there is none."""
    refuse_to_replace(output_dir, [PREDICTIONS], overwrite)
    predictions = predict(evaluator)
    text = csv_text(predictions.columns, predictions.rows())
    if output_dir:
        write_text(Path(output_dir) / PREDICTIONS, text)
    else:
        sys.stdout.write(text)


def refuse_to_replace(output_dir: str | None, names: Sequence[str], overwrite: bool) -> None:
    for name in names:
        if output_dir and not overwrite and (Path(output_dir) / name).exists():
            raise InputError(
                f"{Path(output_dir) / name} exists. Choose another --output_dir, or pass --overwrite true."
            )
