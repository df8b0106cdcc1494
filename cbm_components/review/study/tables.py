"""The readers' reads, their agreement and their disagreements, as tables."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from cbm_components.data.terms import Term
from cbm_components.review.annotations import Annotations
from cbm_components.review.reads import Reads
from cbm_components.review.store.records import UNSURE, Answers
from cbm_components.review.study.agreement import Agreement, Rated, measure_agreement
from cbm_components.training.statistics import Estimate

READS_COLUMNS = ("case", "reader", "concept", "answer", "blind", "seconds", "malignancy_estimate", "comment", "model")
AGREEMENT_COLUMNS = (
    *("concept", "kappa", "kappa_low", "kappa_high", "method", "lesions", "readers", "observed_agreement", "blind"),
    *("weighted_kappa", "weighted_kappa_low", "weighted_kappa_high"),
    *("kappa_with_model", "kappa_with_model_low", "kappa_with_model_high", "lesions_with_model"),
)
DISAGREEMENT_COLUMNS = ("case", "concept", "reader", "answer", "settled")

Row = dict[str, Any]


def read_cases(annotations: Annotations) -> dict[str, dict[str, Reads]]:
    """By case and then by reader, without the cases that turned out to be no lesion."""
    cohort = annotations.cohort
    cases = (case for case in cohort.cases() if case not in cohort.removed)
    return {case: dict(sorted(reads.items())) for case in cases if (reads := annotations.all_reads(case))}


def patient_key(annotations: Annotations, case: str) -> str:
    """What is resampled as one. Lesions on one image are of one patient, even if nobody knows which."""
    lesion = annotations.cohort[case]
    return annotations.cohort.patient_of(lesion) or f"{lesion.image} {lesion.series_uid}"


def reads_rows(annotations: Annotations) -> Iterator[Row]:
    """A read with an estimate or a comment, but no answer, has one row with no concept."""
    concepts = annotations.cohort.concepts
    for case, by_reader in read_cases(annotations).items():
        for reader, reads in by_reader.items():
            for read in filter(None, (reads.blind, reads.assisted)):
                answers = {name: _answer(read.answers[name]) for name in concepts if name in read.answers}
                if not answers and (read.malignancy is not None or read.comment):
                    answers = {"": ""}
                seconds = None if read.seconds is None else round(read.seconds, 1)
                rest = int(read.blind), seconds, read.malignancy, read.comment, read.model
                for concept, answer in answers.items():
                    yield dict(zip(READS_COLUMNS, (case, reader, concept, answer, *rest), strict=True))


def agreement_rows(annotations: Annotations, terms: Mapping[str, Term]) -> Iterator[Row]:
    """`kappa` is of each reader's blind answer, or where they gave none, of the one that they gave with the model."""
    cases = read_cases(annotations)
    patients = {case: patient_key(annotations, case) for case in cases}

    def measure(name: str, answers_in: Callable[[Reads], Answers]) -> Agreement | None:
        rated = []
        for case, by_reader in cases.items():
            given = {reader: answers_in(reads).get(name, UNSURE) for reader, reads in by_reader.items()}
            levels = {reader: terms[name].nearest(float(one)) for reader, one in given.items() if one != UNSURE}
            rated.append(Rated(patients[case], levels))
        return measure_agreement(rated, len(terms[name].answers))

    for name, term in terms.items():
        row: Row = dict.fromkeys(AGREEMENT_COLUMNS) | {"concept": name, "lesions": 0}
        if first := measure(name, lambda reads: {**_assisted(reads), **_blind(reads)}):
            row |= {"method": first.method, "lesions": first.lesions, "readers": first.readers}
            row |= {"observed_agreement": _number(first.observed), **_with_interval("kappa", first.kappa)}
            row |= _with_interval("weighted_kappa", first.weighted) if term.is_grade else {}
            shared = (reads for by_reader in cases.values() if len(by_reader) > 1 for reads in by_reader.values())
            row["blind"] = int(all(name in _blind(reads) or name not in _assisted(reads) for reads in shared))
        if helped := measure(name, _assisted):
            row |= {"lesions_with_model": helped.lesions, **_with_interval("kappa_with_model", helped.kappa)}
        yield row


def disagreement_rows(annotations: Annotations) -> Iterator[Row]:
    for case in read_cases(annotations):
        for name in annotations.disagreements(case):
            settled = _answer(annotations.settled(case).get(name, ""))
            for reader, review in sorted(annotations.reviews(case).items()):
                if name in review.answers:
                    cells = case, name, reader, _answer(review.answers[name]), settled
                    yield dict(zip(DISAGREEMENT_COLUMNS, cells, strict=True))


def _blind(reads: Reads) -> Answers:
    return reads.blind.answers if reads.blind else {}


def _assisted(reads: Reads) -> Answers:
    return reads.assisted.answers if reads.assisted else {}


def _answer(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def _with_interval(name: str, estimate: Estimate) -> Row:
    values = map(_number, (estimate.value, *estimate.interval))
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


def _number(value: float) -> float | None:
    return None if math.isnan(value) else round(value, 8) + 0
