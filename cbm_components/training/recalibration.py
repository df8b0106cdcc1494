"""A copy of a bundle whose probabilities and threshold fit another cohort."""

import logging
import shutil
from pathlib import Path
from typing import Any

from cbm_components.bundle.metadata import METADATA, MODEL, RECORD
from cbm_components.bundle.model_card import recalibrated_card
from cbm_components.bundle.trained import TrainedBundle
from cbm_components.errors import InputError
from cbm_components.explain.predictions import Predictions
from cbm_components.files import json_text, new_folder, write_text
from cbm_components.model.network import HybridCBM
from cbm_components.model.weights import save_tensors
from cbm_components.training.calibration import calibrate
from cbm_components.training.scores import score

_LEAST_LESIONS = 10

logger = logging.getLogger(__name__)


def write_recalibrated(
    out: Path, bundle: TrainedBundle, network: HybridCBM, predictions: Predictions, label_meaning: str | None
) -> None:
    """Refit the scale and shift of the logit on `predictions`. No concept and no ranking changes."""
    cohort = predictions.dataset
    malignant = int(cohort.labels[:, -1].sum())
    if min(malignant, len(cohort) - malignant) < _LEAST_LESIONS:
        raise InputError(
            f"These lesions are {malignant} malignant and {len(cohort) - malignant} benign. Recalibrate on at least "
            f"{_LEAST_LESIONS} of each; --split all takes every row."
        )
    metadata: dict[str, Any] = {
        **bundle.metadata,
        "label_meaning": label_meaning or bundle.metadata["label_meaning"],
        "calibration_prevalence": cohort.base_rate,
        "operating_threshold": cohort.base_rate,
        "validation": score(calibrate(network, predictions), cohort.base_rate),
    }
    seen = bundle.seen_lesions().after_recalibration(cohort.cases).as_record()
    with new_folder(out) as copy:
        for folder in ("configs", "docs", "models"):
            shutil.copytree(bundle.root / folder, copy / folder)
        for path in bundle.root.glob("LICENSE"):
            shutil.copy(path, copy)
        save_tensors(network.state_dict(), copy / MODEL)
        write_text(copy / METADATA, json_text(metadata))
        write_text(copy / "docs" / "README.md", recalibrated_card(metadata))
        write_text(copy / RECORD, json_text({"format_version": metadata["format_version"], **seen}))
    logger.info("The recalibrated bundle is in %s.", out)
