"""A copy of a model that is calibrated on another cohort."""

import logging
from pathlib import Path

from cbm_components.bundle.configs import source_files
from cbm_components.bundle.metadata import FORMAT_VERSION, METADATA, MODEL, RECORD, REFERENCE
from cbm_components.bundle.model_info import recalibrated_card
from cbm_components.explain.model import Model
from cbm_components.files import json_text, new_folder, write_bytes, write_text
from cbm_components.model.weights import save_tensors
from cbm_components.training.predictions import Predictions, calibrate, require_calibration_data

logger = logging.getLogger(__name__)


def write_recalibrated(out: Path, model: Model, predictions: Predictions, label_meaning: str | None) -> None:
    """Refit the scale and shift of the logit. No concept and no ranking changes."""
    require_calibration_data(predictions)
    bundle, cohort = model.bundle, predictions.dataset
    metadata = {
        **bundle.metadata,
        "label_meaning": label_meaning or bundle.metadata["label_meaning"],
        "calibration_prevalence": cohort.base_rate,
        "operating_threshold": cohort.base_rate,
        "validation": calibrate(model.network, predictions).scores(cohort.base_rate),
    }
    record = bundle.leakage_record().after_recalibration(cohort.cases).as_record()
    with new_folder(out) as copy:
        for name in [*source_files(bundle.root), *[REFERENCE] * bool(model.outliers)]:
            write_bytes(copy / name, (bundle.root / name).read_bytes())
        save_tensors(model.network.state_dict(), copy / MODEL)
        write_text(copy / METADATA, json_text(metadata))
        write_text(copy / "docs" / "README.md", recalibrated_card(metadata, model.preprocessing))
        write_text(copy / RECORD, json_text({"format_version": FORMAT_VERSION, **record}))
    logger.info("The recalibrated bundle is in %s.", out)
