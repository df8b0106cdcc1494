"""The process of one retraining: a fine-tuning, and then both models on the same validation lesions."""

import os
import sys
import threading
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from ignite.engine import State

from cbm_components.bundle.trained import TrainedBundle
from cbm_components.errors import find_refusal, first_line
from cbm_components.explain.model import Model
from cbm_components.files import json_text, read_json, write_text
from cbm_components.model.allocator import reuse_freed_memory
from cbm_components.review.export import training_options
from cbm_components.review.retraining import BUNDLE, JOB, LOG, OUTCOME, PROGRESS
from cbm_components.review.store import now
from cbm_components.training.predictions import Predictions
from cbm_components.training.train import open_training_config, train

_WATCH_SECONDS = 0.2
_LOW_PRIORITY = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 19)  # on Windows, or else a niceness


def main(arguments: Sequence[str]) -> None:
    folder, original, served = map(Path, arguments[:3])
    threading.Thread(target=_end_with_the_server, args=[int(arguments[4])], daemon=True).start()
    psutil.Process().nice(_LOW_PRIORITY)  # the reader goes first
    reuse_freed_memory()
    try:
        comparison = _train_and_compare(folder, original, Model(served), int(arguments[3] or 0))
        outcome: dict[str, Any] = {"status": "DONE", "comparison": comparison}
    except Exception as error:  # whatever it is, the reader must hear of it
        traceback.print_exc()
        cause = find_refusal(error) or f"{first_line(error)}; see {folder / LOG}."
        outcome = {"status": "ERROR", "details": [str(cause)]}
    write_text(folder / OUTCOME, json_text({**outcome, "end_ts": now()}))


def _end_with_the_server(pid: int) -> None:
    """However it ends. Waiting on a pipe from it would, on Windows, block this process's loading of libraries."""
    with suppress(psutil.NoSuchProcess):
        server = psutil.Process(pid)
        while server.is_running() and server.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_WATCH_SECONDS)
    os._exit(1)


def _train_and_compare(folder: Path, original: Path, served: Model, epochs: int) -> dict[str, Any]:
    def report_epoch(state: State) -> None:
        if (state.iteration - 1) % (state.epoch_length or 1) == 0:
            _report(folder, f"Epoch {state.epoch} of {state.max_epochs}", (state.epoch - 1) / (state.max_epochs or 1))

    options: dict[str, Any] = training_options(folder, TrainedBundle(original)) | ({"epochs": epochs} if epochs else {})
    _report(folder, "Reading the images", 0)
    cohort = open_training_config(original, "train", options)["cohort"]
    # The server has checked the flags already.
    new = train(
        original, output_dir=folder / BUNDLE, cohort=cohort, on_step=report_epoch, allow_flagged=True, **options
    )
    _report(folder, "Comparing the two models", 1)
    validation = new.bundle.select(cohort, "validation")
    # Once the manifest has changed, an accepted retraining may have trained on patients who now validate.
    trained = served.bundle.leakage_record().trained_patients(cohort.cases, cohort.diagnoses)
    fair = validation.of_patients(validation.patients - trained - set(read_json(folder / JOB)["moved_patients"]))
    comparison: dict[str, Any] = {"lesions": len(fair), "lesions_with_concepts": int(fair.is_annotated.sum())}
    for name, model in (("served", served), ("new", new)):
        scores = Predictions.of(model.network, fair, "Comparing").scores(model.info.threshold)
        comparison[name] = {key: scores[key] for key in ("diagnosis_auc", "concept_auc", "concept_aucs", "caution")}
        comparison |= {key: scores[key] for key in ("concept_positives", "malignant_lesions")}
    return comparison


def _report(folder: Path, stage: str, share: float) -> None:
    write_text(folder / PROGRESS, json_text({"stage": stage, "share": share}))


if __name__ == "__main__":
    main(sys.argv[1:])
