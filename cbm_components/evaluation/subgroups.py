"""`--by`: the scores in each group of one of the user's columns."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cbm_components.errors import InputError, listed
from cbm_components.evaluation.diagnosis import accuracy
from cbm_components.evaluation.own_columns import MOST_LEVELS, OwnColumns
from cbm_components.evaluation.units import Sample, Units
from cbm_components.reporting.cells import Rows

MOST_GROUPS = 30
BLANK, MIXED = "(blank)", "(mixed)"


class Subgroups(NamedTuple):
    """A column's groups in their order, each with whether every unit is in it."""

    column: str
    members: dict[str, np.ndarray]


def read_subgroups(own: OwnColumns, column: str, case_ids: Sequence[str], units: Units) -> Subgroups:
    """A measure is cut at its quartiles. A unit whose rows are in different groups is `MIXED`."""
    cells = own.stated(column, case_ids)
    numbers, names = own.numbers(column, cells), {"": BLANK}
    spellings: dict[object, str] = {}
    for cell in filter(None, dict.fromkeys(cells)):  # the first spelling names `Site A` and `site a`, or 1 and 1.0
        names[cell] = spellings.setdefault(numbers.get(cell, " ".join(cell.casefold().split())), cell)
    values = np.array([numbers.get(cell, np.nan) for cell in cells])
    found = [{names[cells[row]] for row in rows} - {BLANK} for rows in units.rows]
    groups = [MIXED if len(stated) > 1 else next(iter(stated), BLANK) for stated in found]
    order = sorted(spellings.values(), key=lambda cell: (numbers.get(cell, np.inf), _natural(cell)))
    if len(set(numbers.values())) > MOST_LEVELS:
        quarters = _quarters(units.mean(values))
        groups = [quarters.get(unit, group) for unit, group in enumerate(groups)]
        order = [*quarters.values(), *order]
    present = set(groups)
    order = [name for name in dict.fromkeys([*order, MIXED, BLANK]) if name in present]
    if len(order) > MOST_GROUPS:
        raise InputError(
            f"--by {own.name(column)} gives {len(order):,} groups ({listed([*map(repr, order)])}), over the limit of "
            f"{MOST_GROUPS}. Add a column with fewer values, and give that."
        )
    return Subgroups(own.name(column), {name: np.array([group == name for group in groups]) for name in order})


def score_subgroups(sample: Sample, subgroups: Subgroups, threshold: float) -> Rows:
    rows = []
    for name, is_member in subgroups.members.items():
        group = sample.where(is_member)
        scores, gap = accuracy(group, threshold), None
        if not is_member.all():
            gap = scores["auc"] - sample.where(~is_member).auc()
        row = {"column": subgroups.column, "group": name, **group.counts, "is_small": group.is_small}
        rows.append(row | scores | {"auc_over_the_rest": gap})
    return rows


def _quarters(values: np.ndarray) -> dict[int, str]:
    """For each unit that has a value, from the lowest up, its quarter's range. Equal values stay together."""
    known = np.argsort(values)[: np.isfinite(values).sum()]
    quarters = np.searchsorted(np.quantile(values[known], [0.25, 0.5, 0.75]), values[known])
    names: dict[int, str] = {}
    for quarter in np.unique(quarters):
        units = known[quarters == quarter]
        ends = dict.fromkeys(f"{values[unit]:.10g}" for unit in units[[0, -1]])
        names |= dict.fromkeys(units.tolist(), " to ".join(ends))
    return names


def _natural(text: str) -> str:
    """Puts site 2 before site 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text.casefold())
