"""Fit a finished run's lesion check again, from all of its own images and from further negatives.

.venv/bin/python scripts/fit_check.py runs/mass data/mass --other data/calc

Only models/reference.pt changes. No score does, and metrics.json and flagged.csv keep the run's own flags.
"""

import argparse
import logging
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from cbm_components import load_cohort, load_model, reuse_freed_memory
from cbm_components.bundle.metadata import REFERENCE
from cbm_components.cli.arguments import comma_separated
from cbm_components.data.flags import spread_sample
from cbm_components.data.manifest import Lesion, read_manifest
from cbm_components.data.modalities import Modality
from cbm_components.data.negatives import anywhere
from cbm_components.data.partition import held_out_patients
from cbm_components.data.reading import LesionReader
from cbm_components.training.predictions import Predictions
from cbm_components.training.reference import Negative, fit_reference, negatives_from, own_negatives

MOST_OTHERS = 1000
FROM_A_WHOLE_IMAGE = 300


def other_task(preprocessing: Modality, manifest: Path, tested: set[str], pixel_mm: float | None) -> Iterator[Negative]:
    """Its lesions, and parts of their crops, which stand for normal tissue. None is of a test patient."""
    lesions = read_manifest(manifest, (), pixel_mm=pixel_mm)
    left_out = tested | {lesion.patient_id for lesion in lesions if lesion.split == "test"}

    def cut(lesion: Lesion, image: Any, rng: np.random.Generator) -> Iterator[Negative]:
        whole = preprocessing.cut(image, lesion).pixels
        yield Negative("no_lesion", "lesions of the other task", lesion.patient_id, whole)
        for part in anywhere(preprocessing, image, lesion, 1, rng):
            yield Negative("no_lesion", "parts of the other task's crops", lesion.patient_id, part)

    kept = [lesion for lesion in lesions if lesion.patient_id not in left_out]
    return negatives_from(LesionReader(preprocessing), spread_sample(kept, MOST_OTHERS), cut)


def whole_image(preprocessing: Modality, path: str, position: str, pixel_mm: float | None) -> Iterator[Negative]:
    numbers = tuple(map(float, comma_separated(position)))
    center, box = (numbers, None) if len(numbers) == 3 else (None, numbers)
    lesion = Lesion(Path(path), center, box, pixel_mm=pixel_mm)
    crops = anywhere(
        preprocessing, preprocessing.open(Path(path)), lesion, FROM_A_WHOLE_IMAGE, np.random.default_rng(0)
    )
    return (Negative("no_lesion", f"places in {Path(path).name}", Path(path).name, pixels) for pixels in crops)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("dataset_dir", type=Path, help="the manifest that trained it, or its folder")
    parser.add_argument("--other", type=Path, help="a manifest of another kind of lesion in the same kind of image")
    parser.add_argument(
        "--whole",
        nargs=2,
        action="append",
        default=[],
        metavar=("IMAGE", "LESION"),
        help="a whole scan or mammogram, and the point or box of its one lesion",
    )
    parser.add_argument("--pixel_mm", type=float, help="for the images of --other and --whole, if the model needs one")
    options = parser.parse_args()
    logging.getLogger("cbm_components").setLevel(logging.INFO)
    logging.basicConfig(format="%(message)s")
    reuse_freed_memory()
    model = load_model(options.run)
    bundle, crop, concepts = model.bundle, model.preprocessing, model.bundle.training["recipe"]["concepts"]
    cohort = load_cohort(dataset_dir=options.dataset_dir, concepts=concepts, preprocessing=crop, task=bundle.task)
    tested, held_out = held_out_patients(cohort.cases, bundle.training["seed"]), bundle.select(cohort, "validation")
    trained = cohort.of_patients(cohort.patients - tested - held_out.patients)
    train, validation = (Predictions.of(model.network, part, "Describing", amp=True) for part in (trained, held_out))
    patients = {case.case_id: case.patient_id for case in (*trained.cases, *held_out.cases)}
    negatives = chain(
        own_negatives(crop, read_manifest(options.dataset_dir, (), task=bundle.task), patients),
        other_task(crop, options.other, tested, options.pixel_mm) if options.other else (),
        *(whole_image(crop, path, position, options.pixel_mm) for path, position in options.whole),
    )
    reference = fit_reference(model.network, train, validation, negatives, amp=True)
    reference.save(bundle.root / REFERENCE)
    print(f"{bundle.root / REFERENCE} has the checks: {', '.join(reference.checks) or 'none'}.")


if __name__ == "__main__":
    main()
