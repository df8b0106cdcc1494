"""An export: the data to train on, the readers' tables and page, and markups."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from cbm_components.bundle.trained import TrainedBundle
from cbm_components.data.manifest import MANIFEST
from cbm_components.data.terms import Term
from cbm_components.errors import InputError
from cbm_components.files import csv_text, write_text
from cbm_components.review.export import PRIOR, export_reviews, missing_for_training, path_from
from cbm_components.review.markups import write_markups
from cbm_components.review.places import Places
from cbm_components.review.study import tables
from cbm_components.review.study.report import readers_page
from cbm_components.review.worklist import Worklist

READS, AGREEMENT, DISAGREEMENTS, MARKS = "reads.csv", "agreement.csv", "disagreements.csv", "marks.csv"
READERS_PAGE, MARKUPS = "readers.html", "markups"

_FILES = (MANIFEST, PRIOR, READS, AGREEMENT, DISAGREEMENTS, READERS_PAGE, MARKS, MARKUPS)
_MARK_COLUMNS = ("case", "action", "reader", "saved_at", "image", "position")


class Exported(NamedTuple):
    """With anything `missing`, there is no `command` to train by."""

    folder: str
    files: list[str]
    command: str | None
    missing: list[str]


def export_results(folder: Path, worklist: Worklist, places: Places, bundle: TrainedBundle) -> Exported:
    """`bundle` is the model that training would start from, and the worklist's is the one that is being served."""
    annotations, cohort, served = worklist.annotations, worklist.cohort, worklist.served
    if taken := [name for name in _FILES if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} exists. Export into a new folder.")
    if not cohort.kept():
        raise InputError("There is no lesion to export. Add one to an image first.")
    cohort.divide_again()
    command = export_reviews(folder, annotations, bundle, worklist.findings.all_warnings)
    agreement = list(tables.agreement_rows(annotations, served.terms))
    write_text(folder / READS, csv_text(tables.READS_COLUMNS, tables.reads_rows(annotations)))
    write_text(folder / AGREEMENT, csv_text(tables.AGREEMENT_COLUMNS, agreement))
    write_text(folder / DISAGREEMENTS, csv_text(tables.DISAGREEMENT_COLUMNS, tables.disagreement_rows(annotations)))
    write_text(folder / READERS_PAGE, readers_page(annotations, served, agreement))
    if marks := list(_mark_rows(places, folder)):
        write_text(folder / MARKS, csv_text(_MARK_COLUMNS, marks))
    points = [annotations.labeled(lesion) for lesion in cohort.kept() if lesion.center]
    write_markups(folder / MARKUPS, points, {one.case_id: _in_words(one.labels, served.terms) for one in points})
    return Exported(
        str(folder), [name for name in _FILES if (folder / name).exists()], command, missing_for_training(cohort)
    )


def _mark_rows(places: Places, folder: Path) -> Iterator[dict[str, Any]]:
    cohort = places.cohort
    for row in (*cohort.images.values(), *cohort.lesions.values()):
        for mark in places.history(row.case_id):
            position = " ".join(f"{number:g}" for number in mark.place["center"] or mark.place["box"] or ())
            cells = mark.case_id, mark.action, mark.reader, mark.saved_at, path_from(folder.resolve(), row.image)
            yield dict(zip(_MARK_COLUMNS, (*cells, f"({position})" if position else ""), strict=True))


def _in_words(labels: tuple[float, ...], terms: Mapping[str, Term]) -> str:
    known = ((term, label) for term, label in zip(terms.values(), labels, strict=False) if 0 <= label <= 1)
    return "; ".join(f"{term.title}: {term.describe(label, '.2g')}" for term, label in known)
