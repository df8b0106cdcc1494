"""What the zero-shot bundle's configs run."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch

from cbm_components.bundle.metadata import METRICS, PREDICTIONS
from cbm_components.data.dataset import load_cohort
from cbm_components.data.flags import check_flags
from cbm_components.data.manifest import MANIFEST, BadRow, Lesion, ManifestRows, find_manifest, read_manifest, summarize
from cbm_components.errors import InputError, refuse_all
from cbm_components.evaluation.output import print_metrics, scores_of
from cbm_components.explain.batch import BatchPredictor
from cbm_components.files import refuse_to_replace, write_text
from cbm_components.progress import progress_bar
from cbm_components.training.predictions import Predictions, predictions_table
from cbm_components.vlm.model import ZeroShotModel

_LEAST_PROBABILITY = 1e-15  # keeps a logit finite


def write_zero_shot_predictions(
    model: ZeroShotModel,
    dataset_dir: str | None,
    output_dir: str | None = None,
    overwrite: bool = False,
    pixel_mm: float | None = None,
) -> None:
    """Predict every row of a manifest, into `output_dir` or to stdout. Views are not pooled: studies read this."""
    rows = ManifestRows(_manifest(dataset_dir), pixel_mm=pixel_mm)
    BatchPredictor(model=model, rows=rows, pool_views=False).run(output_dir, overwrite)


def write_zero_shot_evaluation(
    model: ZeroShotModel,
    dataset_dir: str | None,
    split: str,
    output_dir: str | None = None,
    overwrite: bool = False,
    allow_flagged: bool = False,
    pixel_mm: float | None = None,
) -> None:
    """Print the scores of the standard CBM's `split` as JSON. With `output_dir`, also write them and the table."""
    manifest, standard = _manifest(dataset_dir), model.standard
    refuse_to_replace(output_dir, [METRICS, PREDICTIONS], overwrite)
    if output_dir:
        _require_writable(Path(output_dir))
    cohort = load_cohort(
        dataset_dir=dataset_dir, concepts=model.concepts, preprocessing=standard.preprocessing, pixel_mm=pixel_mm
    )
    dataset = standard.bundle.select(cohort, split)
    check_flags(dataset.warnings, allow_flagged=allow_flagged)
    by_name = {lesion.case_id: lesion for lesion in read_manifest(manifest, model.concepts, pixel_mm=pixel_mm)}
    probabilities = _probabilities(model, manifest, [by_name[case.case_id] for case in dataset.cases])
    logits = probabilities.logit(_LEAST_PROBABILITY)
    predictions = Predictions(dataset, model.concepts, logits, features=torch.empty(len(dataset), 0))
    identity = {"method": "vlm", **model.identity, "standard_model": standard.bundle.identity}
    text = print_metrics(scores_of(identity, standard, split, predictions), split)
    if output_dir:
        write_text(Path(output_dir, PREDICTIONS), predictions_table({split: predictions}))
        write_text(Path(output_dir, METRICS), text)


def _manifest(dataset_dir: str | None) -> Path:
    if dataset_dir is None:
        raise InputError(f"--dataset_dir is needed. It takes the folder that holds {MANIFEST}.")
    return find_manifest(Path(dataset_dir))


def _require_writable(folder: Path) -> None:
    """Asked first, so that the embedding is not in vain."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}. Choose another --output_dir.") from error


def _probabilities(model: ZeroShotModel, manifest: Path, lesions: Sequence[Lesion]) -> torch.Tensor:
    """Shape (lesions, concepts + 1). Embedding can take an hour, so every image is checked before any is embedded."""
    distinct = {model.presentation.view_of(lesion): lesion for lesion in lesions}.values()
    refuse_all(manifest, summarize(map(model.present, progress_bar("Checking images", distinct, unit="image"))))
    rows = []
    for result in progress_bar("Predicting", model.explain_rows(lesions), total=len(lesions), unit="lesion"):
        if isinstance(result, BadRow):
            raise InputError(f"{manifest}: {result.problem}")
        rows.append([*result.predicted.values(), result.malignancy])
    return torch.tensor(rows, dtype=torch.float64)
