"""A page with each reader's accuracy, with and without the model, and the readers' agreement."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from statistics import median
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from cbm_components import __version__
from cbm_components.bundle.model_info import LEAST_POSITIVES, RESEARCH_ONLY
from cbm_components.errors import InputError
from cbm_components.review.annotations import Annotations
from cbm_components.review.reads import Reads
from cbm_components.review.served import ServedModel
from cbm_components.review.study.tables import Row, patient_key, read_cases
from cbm_components.training.statistics import Bootstrap, Estimate

_KINDS = ("blind", "assisted")


def readers_page(annotations: Annotations, served: ServedModel, agreement: Sequence[Row]) -> str:
    cohort, cases = annotations.cohort, read_cases(annotations)
    scores = {}
    for case, by_reader in cases.items():
        reads = (read for one in by_reader.values() for read in (one.blind, one.assisted) if read)
        if any(read.malignancy is not None for read in reads) and not math.isnan(_diagnosis(annotations, case)):
            with suppress(InputError):  # a lesion that the model refuses can still be read
                scores[case] = served.explain(*cohort.views(case)).malignancy
    readers = sorted({reader for by_reader in cases.values() for reader in by_reader})
    patients = {cohort[case].patient_id for case in cases}
    # A retraining has learned from the patients outside the test split too.
    known = {one for one in patients if one in cohort.known or (served.run and cohort.roles[one] != "test")}
    assisted = [one.assisted for by_reader in cases.values() for one in by_reader.values() if one.assisted]
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    templates.filters["estimate"] = _shown
    return templates.get_template("readers.html").render(
        readers=[
            reader_accuracy(
                annotations, reader, {case: by[reader] for case, by in cases.items() if reader in by}, scores
            )
            for reader in readers
        ],
        agreement=agreement,
        served=served,
        has_diagnoses=cohort.has_diagnoses,
        known_patients=len(known),
        with_other_models=sum(read.model != served.id for read in assisted),
        least=LEAST_POSITIVES,
        notice=RESEARCH_ONLY,
        version=__version__,
    )


def reader_accuracy(
    annotations: Annotations, reader: str, reads: Mapping[str, Reads], scores: Mapping[str, float]
) -> dict[str, Any]:
    """Every AUC of one reader is on the same cases: those with an estimate in both reads, if there are any."""
    row: dict[str, Any] = {"reader": reader, "read": len(reads), "model": None, "gain": None}
    estimates: dict[str, dict[str, float]] = {}
    diagnoses = {case: diagnosis for case in reads if not math.isnan(diagnosis := _diagnosis(annotations, case))}
    for kind in _KINDS:
        given = {case: read for case, one in reads.items() if (read := getattr(one, kind))}
        times = [read.seconds for read in given.values() if read.seconds is not None]
        row |= {kind: None, f"{kind}_seconds": median(times) if times else None}
        estimates[kind] = {
            c: one.malignancy for c, one in given.items() if one.malignancy is not None and c in diagnoses
        }
    blind, assisted = (set(estimates[kind]) for kind in _KINDS)
    cases = sorted(blind & assisted or (blind if len(blind) >= len(assisted) else assisted))
    labels = np.array([diagnoses[case] for case in cases])
    row |= {"malignant": int(labels.sum()), "benign": int((1 - labels).sum())}
    if not (fewer := min(row["malignant"], row["benign"])):
        return row
    bootstrap = Bootstrap([patient_key(annotations, case) for case in cases])
    for kind, values in {**estimates, "model": scores}.items():
        if all(case in values for case in cases):
            auc = bootstrap.auc(np.array([values[case] for case in cases]), labels)
            row[kind] = auc if fewer >= LEAST_POSITIVES else auc.without_interval()
    return row | {"gain": row["assisted"] - row["blind"]} if row["blind"] and row["assisted"] else row


def _diagnosis(annotations: Annotations, case: str) -> float:
    """A lesion is malignant if any of its views is."""
    known = [view.labels[-1] for view in annotations.cohort.views(case) if not math.isnan(view.labels[-1])]
    return max(known, default=math.nan)


def _shown(estimate: Estimate | None) -> str:
    if estimate is None:
        return "\N{EN DASH}"
    form = "+.3f" if estimate.is_difference else ".3f"
    low, high = (format(end, form) for end in estimate.interval)
    return format(estimate.value, form) + f" ({low} to {high})" * estimate.has_interval
