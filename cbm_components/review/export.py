"""Reviews as a manifest and a prior, which training takes as they are."""

import math
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import yaml

from cbm_components.bundle.trained import TrainedBundle
from cbm_components.data.manifest import BOX, CENTER, MANIFEST, Lesion
from cbm_components.errors import InputError
from cbm_components.files import csv_text, read_json, write_text
from cbm_components.review.annotations import Annotations

PRIOR = "prior.yaml"
# The model's own prior counts as this many lesions, so that the first few reads cannot set a prevalence to 0 or 1.
_MODEL_PRIOR_LESIONS = 10
_KINDS = ("benign", "malignant")


def export_reviews(folder: Path, annotations: Annotations, bundle: TrainedBundle) -> str:
    """Write every lesion and the prior into `folder`, and return the command that trains on them."""
    if taken := [name for name in (MANIFEST, PRIOR) if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} exists. Export into a new folder.")
    cohort = annotations.cohort
    write_prior(folder, annotations, bundle)
    write_manifest(folder, cohort.concepts, [annotations.labeled(lesion) for lesion in cohort.lesions.values()])
    words = [word for name, value in training_options(folder, bundle).items() for word in (f"--{name}", str(value))]
    return shlex.join(["python", "-m", "monai.bundle", "run", "training", *words])


def can_fine_tune(bundle: TrainedBundle) -> bool:
    """The config of a format 1 bundle cannot, and trains from the start."""
    return "init_from" in read_json(bundle.root / "configs" / "train.json")


def training_options(folder: Path, bundle: TrainedBundle) -> dict[str, Any]:
    """The bundle runner's options that fine-tune `bundle` on `folder`, with the folds that it was trained with."""
    # Absolute, since --init_from would take a folder called lidc for the shipped model.
    root, folder = bundle.root.absolute(), folder.absolute()
    return {
        "config_file": str(root / "configs" / "train.json"),
        **({"init_from": str(root)} if can_fine_tune(bundle) else {}),
        "dataset_dir": str(folder),
        "prior": str(folder / PRIOR),
        "annotation_fraction": 1,
        "seed": bundle.training["seed"],
        "fold": bundle.training["fold"],
    }


def write_manifest(folder: Path, concepts: Sequence[str], lesions: Sequence[Lesion]) -> None:
    base = folder.resolve()
    rows: list[dict[str, Any]] = [
        {
            "case_id": lesion.case_id,
            "patient_id": lesion.patient_id,
            # With the leading dot, no path looks like a formula.
            "image": f"./{os.path.relpath(lesion.image.parent.resolve() / lesion.image.name, base)}",
            **dict(zip(CENTER, lesion.center or [None] * 3, strict=True)),
            "series_uid": lesion.series_uid,
            **dict(zip(BOX, lesion.box or [None] * 4, strict=True)),
            "pixel_mm": lesion.pixel_mm,
            "split": lesion.split,
            **dict(zip([*concepts, "malignant"], map(_cell, lesion.labels), strict=True)),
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
    entries: dict[str, dict[str, float]] = {name: {} for name in cohort.concepts}
    for index, name in enumerate(cohort.concepts):
        rows = [row for row in labels if not math.isnan(row[index])]
        starts = {kind: share for kind in _KINDS if (share := stated.get(name, {}).get(kind)) is not None}
        # Where the model knows nothing, both diagnoses start alike, or the start itself would be a diagnosis weight.
        neutral = fmean(starts.values() or [row[index] for row in rows] or [0.5])
        for diagnosis, kind in enumerate(_KINDS):
            read = [row[index] for row in rows if row[-1] == diagnosis]
            total = sum(read) + _MODEL_PRIOR_LESIONS * starts.get(kind, neutral)
            entries[name][kind] = round(total / (len(read) + _MODEL_PRIOR_LESIONS), 6)
    write_text(folder / PRIOR, yaml.safe_dump({"concepts": entries}, sort_keys=False, allow_unicode=True))


def _cell(label: float) -> str:
    return "" if math.isnan(label) else f"{label:g}"
