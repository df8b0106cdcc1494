"""Reviews as a manifest and a prior, which training takes as they are."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

from cbm_components.bundle.trained import TrainedBundle
from cbm_components.data.flags import WARNING_COLUMN
from cbm_components.data.manifest import BOX, CENTER, MANIFEST, Lesion
from cbm_components.data.splits import FOLDS, malignancy_by_patient
from cbm_components.files import csv_text, write_text
from cbm_components.model.priors import updated_prevalence
from cbm_components.review.annotations import Annotations
from cbm_components.review.cohort import Cohort
from cbm_components.spelling import command_line

PRIOR = "prior.yaml"
# The model's own prior counts as this many lesions, so that the first few reads cannot set a prevalence to 0 or 1.
_MODEL_PRIOR_LESIONS = 10
_KINDS = ("benign", "malignant")


def export_reviews(
    folder: Path, annotations: Annotations, bundle: TrainedBundle, find_warnings: Callable[[], Mapping[str, str]] = dict
) -> str | None:
    """Write every lesion and the prior into `folder`. Returns the command that trains on them, if they can train."""
    cohort, warnings = annotations.cohort, find_warnings()
    write_prior(folder, annotations, bundle)
    write_manifest(folder, cohort, list(map(annotations.labeled, cohort.kept())), warnings)
    if missing_for_training(cohort):
        return None
    options = {"config_file": bundle.root.absolute() / "configs" / "train.json", **training_options(folder, bundle)}
    words = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    return command_line(["python", "-m", "monai.bundle", "run", "training", *words])


def missing_for_training(cohort: Cohort) -> list[str]:
    """What must be filled in before these lesions can train a model, as sentences."""
    lesions, missing = cohort.kept(), []
    if unnamed := sum(not cohort.patient_of(lesion) for lesion in lesions):
        missing.append(
            f"{unnamed:,} of {len(lesions):,} rows have no patient_id. Fill it in, so that no patient can be in both "
            "training and test."
        )
    if not cohort.has_diagnoses:
        return [*missing, "No lesion has a diagnosis. Fill in malignant, with 1 or 0."]
    outside = cohort.with_role("train", "validation")
    kinds = [*malignancy_by_patient([one.patient_id for one in outside], [one.labels[-1] for one in outside]).values()]
    if min(malignant := kinds.count(True), benign := kinds.count(False)) < FOLDS:
        missing.append(
            f"Outside the test split, {malignant} patients have a malignant lesion and {benign} have none. Give at "
            f"least {FOLDS} patients of each kind."
        )
    elif not {0, 1} <= {lesion.labels[-1] for lesion in cohort.with_role("validation")}:
        missing.append(
            "Validation lacks a benign or a malignant lesion, since no patient who trained the model can validate. "
            "Add patients that are new to it."
        )
    return missing


def training_options(folder: Path, bundle: TrainedBundle) -> dict[str, Any]:
    """The options that fine-tune `bundle` on `folder`, with the folds that it was trained with."""
    # Absolute, since --init_from would take a folder called lidc for the shipped model.
    root, folder = bundle.root.absolute(), folder.absolute()
    return {
        "init_from": str(root),
        "dataset_dir": str(folder),
        "prior": str(folder / PRIOR),
        "annotation_fraction": 1,
        "seed": bundle.training["seed"],
        "fold": bundle.training["fold"],
    }


def write_manifest(folder: Path, cohort: Cohort, lesions: Sequence[Lesion], warnings: Mapping[str, str]) -> None:
    base, labels = folder.resolve(), list(map(cohort.task.plain_column, [*cohort.concepts, "malignant"]))
    rows: list[dict[str, Any]] = [
        {
            "case_id": lesion.case_id,
            "patient_id": cohort.patient_of(lesion),
            "lesion_id": lesion.lesion_id or None,
            "image": path_from(base, lesion.image),
            **dict(zip(CENTER, (not lesion.mask and lesion.center) or [None] * 3, strict=True)),
            "series_uid": lesion.series_uid,
            **dict(zip(BOX, (not lesion.mask and lesion.box) or [None] * 4, strict=True)),
            "mask": lesion.mask and path_from(base, lesion.mask),
            "mask_label": lesion.mask_label,
            "pixel_mm": lesion.pixel_mm,
            "split": lesion.split,
            **dict(zip(labels, map(_cell, lesion.labels), strict=True)),
            WARNING_COLUMN: warnings.get(lesion.case_id),
        }
        for lesion in lesions
    ]
    columns = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    write_text(folder / MANIFEST, csv_text(columns, rows))


def write_prior(folder: Path, annotations: Annotations, bundle: TrainedBundle) -> None:
    """Count only complete reads of training patients: a lone correction marks an error, and is no fair sample."""
    cohort = annotations.cohort
    labels = [annotations.completely_read(lesion).labels for lesion in cohort.with_role("train")]
    stated: Mapping[str, Any] = bundle.training.get("prior_values") or {}
    starts = np.array([[stated.get(name, {}).get(kind) for name in cohort.concepts] for kind in _KINDS], dtype=float)
    read = torch.tensor(labels, dtype=torch.float64).view(-1, len(cohort.concepts) + 1)
    shares = updated_prevalence(torch.from_numpy(starts), read, _MODEL_PRIOR_LESIONS).nan_to_num(0.5).round(decimals=6)
    pairs = (dict(zip(_KINDS, pair, strict=True)) for pair in shares.T.tolist())
    entries = dict(zip(cohort.concepts, pairs, strict=True))
    write_text(folder / PRIOR, yaml.safe_dump({"concepts": entries}, sort_keys=False, allow_unicode=True))


def path_from(folder: Path, path: Path) -> str:
    """With the leading dot, no path looks like a formula. On Windows, none leads to another drive."""
    path = path.parent.resolve() / path.name
    return f"./{os.path.relpath(path, folder)}" if path.drive == folder.drive else str(path)


def _cell(label: float) -> str:
    return "" if math.isnan(label) else f"{label:g}"
