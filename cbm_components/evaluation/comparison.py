"""`--compare`: the model against a clinical score, or against another model, on the same lesions."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cbm_components.errors import InputError, listed
from cbm_components.evaluation.diagnosis import at_cutoff, unless_perfect
from cbm_components.evaluation.own_columns import MOST_LEVELS, OwnColumns
from cbm_components.evaluation.units import Sample, Units
from cbm_components.spelling import ANSWERS

_CATEGORY = re.compile(r"(?P<scale>[a-z][a-z -]*)?(?P<number>\d+) ?(?P<letter>[a-z]?)")  # 4, 4a, BI-RADS 4A, TR3
_WORDS = {**ANSWERS, "benign": 0.0, "malignant": 1.0}


class Comparator(NamedTuple):
    """A column's score for each unit, NaN where it has none. Higher is more suspicious.

    Attributes:
        levels: For a scale of categories, the score of each, from the lowest up.
        incomplete: How many rows have the category 0 of a scale such as BI-RADS, which is no assessment.
    """

    column: str
    scores: np.ndarray
    levels: dict[str, float]
    incomplete: int


def read_comparator(own: OwnColumns, column: str, case_ids: Sequence[str], lesions: Units, units: Units) -> Comparator:
    """A lesion has the highest category of its views, or the mean of their measures, and a patient their highest."""
    name, cells = own.name(column), own.stated(column, case_ids)
    numbers = own.numbers(column, cells)
    ranks = {cell: (numbers[cell], "") if cell in numbers else _rank(cell) for cell in dict.fromkeys(cells) if cell}
    if unranked := [cell for cell, rank in ranks.items() if rank is None]:
        raise InputError(
            f"{own.path}, row {own.row_number(case_ids[cells.index(unranked[0])])}: --compare cannot rank "
            f"{listed([f'{cell!r:.60}' for cell in unranked])} in the column {name}. Give numbers, or categories such "
            "as 3, 4a and 4b, where higher is more suspicious. Leave a cell blank if it has no score."
        )
    matches = filter(None, (_CATEGORY.fullmatch(cell.lower()) for cell in ranks))
    if len(scales := {re.sub("[ -]", "", match["scale"]) for match in matches if match["scale"]}) > 1:
        raise InputError(f"{own.path}: the column {name} mixes the scales {listed(sorted(scales))}. Give one scale.")
    known = {cell: rank for cell, rank in ranks.items() if rank}
    is_measure = len(set(numbers.values())) > MOST_LEVELS and numbers.keys() == known.keys()
    is_rads = "rads" in f"{name} {' '.join(known)}".lower() and max(known.values(), default=(0,))[0] > 1
    incomplete = {cell for cell, rank in known.items() if rank == (0, "") and is_rads and not is_measure}
    if not (known := {cell: rank for cell, rank in known.items() if cell not in incomplete}):
        raise InputError(f"{own.path}: the column {name} has no score for any of these lesions. Fill it in.")
    places = {rank: place for place, rank in enumerate(sorted(set(known.values())))}
    by_cell = numbers if is_measure else {cell: places[rank] for cell, rank in known.items()}
    scores = np.array([by_cell.get(cell, np.nan) for cell in cells], dtype=float)
    if is_measure:
        return Comparator(name, units.highest(lesions.mean(scores)[lesions.owners]), {}, 0)
    spellings = {rank: cell for cell, rank in reversed(known.items())}
    levels = {spellings[rank]: float(place) for rank, place in places.items()}
    return Comparator(name, units.highest(scores), levels, sum(cell in incomplete for cell in cells))


def compare(sample: Sample, comparator: Comparator) -> dict[str, Any]:
    """Both AUCs are on the units that the column scores, and on the same resamples, so their difference is paired."""
    is_scored = ~np.isnan(comparator.scores)
    shared, scores = sample.where(is_scored), comparator.scores[is_scored]
    ours, theirs = shared.auc(), shared.auc(scores)
    cutoffs = list(comparator.levels.items())[1:] if len(comparator.levels) <= MOST_LEVELS else []
    return {
        "column": comparator.column,
        **shared.counts,
        "is_small": shared.is_small,
        "without_a_score": len(sample) - len(shared),
        "incomplete_rows": comparator.incomplete,
        "order": list(comparator.levels),
        "model_auc": unless_perfect(ours),
        "column_auc": unless_perfect(theirs),
        "auc_difference": ours - theirs,
        "cutoffs": [{"from": level, **at_cutoff(shared, scores >= place)} for level, place in cutoffs],
    }


def _rank(cell: str) -> tuple[float, str] | None:
    if cell.lower() in _WORDS:
        return _WORDS[cell.lower()], ""
    match = _CATEGORY.fullmatch(cell.lower())
    return (float(match["number"]), match["letter"]) if match else None
