"""What `evaluate.json` runs."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from monai.engines import SupervisedEvaluator

from cbm_components.bundle.metadata import METRICS, PREDICTIONS
from cbm_components.bundle.trained import TrainedBundle
from cbm_components.errors import InputError
from cbm_components.explain.predictions import Predictions, predict
from cbm_components.files import csv_text, json_text, refuse_to_replace, write_text
from cbm_components.training.recalibration import write_recalibrated
from cbm_components.training.scores import score

# What every result says of the model that it is about.
IDENTITY = ("method", "prior", "annotation_fraction", "fold", "seed")


def write_split_predictions(path: Path, by_split: Mapping[str, Predictions]) -> None:
    rows = [{**row, "split": split} for split, predictions in by_split.items() for row in predictions.rows()]
    write_text(path, csv_text([*next(iter(by_split.values())).columns, "split"], rows))


def write_evaluation(
    evaluator: SupervisedEvaluator,
    bundle: TrainedBundle,
    split: str,
    output_dir: str | None = None,
    overwrite: bool = False,
    recalibrate_to: str | None = None,
    label_meaning: str | None = None,
) -> None:
    """Print a split's scores as JSON. With `output_dir`, also write them and the predictions there.

    With `recalibrate_to`, also write there a copy of the bundle that is calibrated on these lesions, whose label means
    `label_meaning`. The scores are those of the bundle as it was.
    """
    if recalibrate_to and Path(recalibrate_to).exists():
        raise InputError(f"--recalibrate_to {recalibrate_to} exists. Give a new folder; the bundle is copied there.")
    if label_meaning and not recalibrate_to:
        raise InputError("--cohort_label_meaning is for a recalibration. Add --recalibrate_to, or drop it.")
    refuse_to_replace(output_dir, [METRICS, PREDICTIONS], overwrite)
    predictions = predict(evaluator)
    identity = {key: bundle.training[key] for key in IDENTITY}
    on_phantoms = bundle.metadata["trained_on_phantoms"]
    text = json_text({**identity, "trained_on_phantoms": on_phantoms, split: score(predictions, bundle.threshold)})
    if recalibrate_to:
        network: Any = evaluator.network
        write_recalibrated(Path(recalibrate_to), bundle, network, predictions, label_meaning)
    if output_dir:
        write_split_predictions(Path(output_dir) / PREDICTIONS, {split: predictions})
        write_text(Path(output_dir) / METRICS, text)
    sys.stdout.write(text)
