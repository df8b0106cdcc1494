"""How a cell, as people fill it in, becomes a label from 0 to 1."""

import math
import operator
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Annotated, Any, Self

import numpy as np
from pydantic import model_validator

from cbm_components.errors import InputError, listed, nearest
from cbm_components.spelling import ANSWERS, UNKNOWN, column_key
from cbm_components.validation import Checked, number, rule

MOST_GRADES = 12
_THRESHOLDS = {"at_least": operator.ge, "above": operator.gt, "at_most": operator.le, "below": operator.lt}


def as_number(cell: str) -> float | None:
    with suppress(ValueError):
        if "_" not in cell and math.isfinite(value := float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))):
            return value
    return None


def value_key(cell: str) -> str:
    """One spelling for `Ill-defined` and `ILL_DEFINED`, and one for `3` and `3.0`."""
    return column_key(cell) if (value := as_number(cell)) is None else f"{value:.15g}"


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _by_name(grades: Any) -> Any:
    if isinstance(grades, list) and all(isinstance(name, str) for name in grades) and len(set(grades)) == len(grades):
        return dict.fromkeys(grades, ())
    return {name: _one_or_many(values) for name, values in grades.items()} if isinstance(grades, dict) else grades


def _are_grades(grades: dict[str, tuple[str, ...]]) -> bool:
    keys = [key for name, values in grades.items() for key in {value_key(name), *map(value_key, values)}]
    return 2 <= len(grades) <= MOST_GRADES and all(keys) and len(set(keys)) == len(keys)


Values = Annotated[tuple[str, ...], rule("Give a value, or several in square brackets.", all, _one_or_many)]
Text = Annotated[str, rule("Give one piece of text, in quotation marks if it holds a colon.")]
_Limit = Annotated[float | None, number("one number, such as 3", lambda _: True)]
_GRADES = rule(
    f"Give 2 to {MOST_GRADES} different grades from the lowest to the highest, as [1, 2, 3], or each with the sheet's "
    "value for it, as {A: 1, B: 2}.",
    _are_grades,
    _by_name,
)
_SCALE = rule("Give the lowest and the highest value, as [1, 5].", lambda ends: ends[0] < ends[1])


class Rule(Checked):
    """Reads one column by its values, a threshold or its grades. With none of these, it holds yes, no, or 0 to 1."""

    column: Text = ""
    present: Values = ()
    absent: Values = ()
    blank: Values = ()
    at_least: _Limit = None
    above: _Limit = None
    at_most: _Limit = None
    below: _Limit = None
    scale: Annotated[tuple[float, float] | None, _SCALE] = None
    grades: Annotated[dict[str, tuple[str, ...]], _GRADES] = {}  # noqa: RUF012 (pydantic copies it)

    @model_validator(mode="after")
    def _require_one_kind(self) -> Self:
        if sum(map(bool, (self.present, self.limits, self.grades))) > 1:
            raise ValueError("it has more than one of present, a threshold and grades. Keep one.")
        if self.absent and not self.present:
            raise ValueError("it has absent, but not present. List the values that mean present too.")
        if self.scale and not self.limits:
            raise ValueError(f"it has a scale, but no threshold. Add one of {', '.join(_THRESHOLDS)}, or use grades.")
        keys = [key for values in (self.present, self.absent, self.blank) for key in set(map(value_key, values))]
        if twice := next((key for key in keys if keys.count(key) > 1), None):
            raise ValueError(f"the value {twice} has two meanings. List it once.")
        return self

    @property
    def is_plain(self) -> bool:
        return not (self.present or self.limits or self.grades)

    @property
    def reads_numbers(self) -> bool:
        """Whether a 0 or a 1 in its column may mean something else than that label."""
        values = (*self.present, *self.absent, *self.blank, *self._levels)
        return bool(self.limits) or any(as_number(value) is not None for value in values)

    @property
    def answers(self) -> tuple[tuple[str, float], ...]:
        """Each grade with its label."""
        return tuple((name, index / (len(self.grades) - 1)) for index, name in enumerate(self.grades))

    def label(self, cell: str, known: Collection[str] = (), separators: Sequence[str] = ()) -> float | None:
        """None for a blank. The refusal of any other unknown value ends a sentence that begins with the cell.

        Args:
            known: The column's values that are listed elsewhere, which leave this one absent.
            separators: What joins several values in one cell.
        """
        key, values = value_key(cell), {value_key(value) for value in (*self.present, *self.absent, *known)}
        if key in map(value_key, self.blank) or (cell.lower() in UNKNOWN and key not in (*values, *self._levels)):
            return None
        if self.grades:
            return self._grade(cell)
        if self.limits:
            return self._passes(cell)
        if self.is_plain:
            return plain_label(cell)
        parts = [key] if key in values else list(map(value_key, split_values(cell, separators))) or [key]
        if (unknown := next((part for part in parts if part not in values), None)) is not None:
            hint = f"Did you mean {match}?" if (match := nearest(unknown, values)) else ""
            subject = "" if unknown == key else f"holds {unknown!r:.60}, which "
            raise InputError(
                f"{subject}is not known. {hint or f'The values are {listed(sorted(values), 20)}.'} "
                "Correct the cell, or list that value in the task file."
            )
        return int(not {*parts}.isdisjoint(map(value_key, self.present)))

    @property
    def limits(self) -> dict[str, float]:
        return {name: limit for name in _THRESHOLDS if (limit := getattr(self, name)) is not None}

    @property
    def _levels(self) -> dict[str, float]:
        return {value_key(value): level for name, level in self.answers for value in (name, *self.grades[name])}

    def _passes(self, cell: str) -> int:
        low, high = self.scale or (-math.inf, math.inf)
        if (value := as_number(cell)) is None or not low <= value <= high:
            expected = f"a number from {low:g} to {high:g}" if self.scale else "a number"
            raise InputError(f"is not {expected}. Correct the cell, or list it as blank in the task file.")
        return int(all(_THRESHOLDS[name](value, limit) for name, limit in self.limits.items()))

    def _grade(self, cell: str) -> float:
        if (key := value_key(cell)) in self._levels:
            return round(self._levels[key], 6)
        # The median of two readers may lie between two grades.
        scale = sorted((number, level) for key, level in self._levels.items() if (number := as_number(key)) is not None)
        is_ordered = len(scale) == len(self.grades) and len({*np.sign(np.diff([level for _, level in scale]))}) == 1
        if is_ordered and (value := as_number(cell) or 0) % 1 and scale[0][0] < value < scale[-1][0]:
            numbers, levels = np.transpose(scale)
            return round(float(np.interp(value, numbers, levels)), 6)
        raise InputError(
            f"is none of the grades {', '.join(self._levels)}. Correct the cell, or list it as blank in the task file."
        )


def plain_label(cell: str) -> float:
    if (value := ANSWERS.get(cell.lower(), as_number(cell))) is None or not 0 <= value <= 1:
        raise InputError("is not from 0 to 1. Use 1 for present, 0 for absent, or leave it blank if not annotated.")
    return value


def split_values(cell: str, separators: Sequence[str]) -> list[str]:
    parts = re.split("|".join(map(re.escape, separators)), cell) if separators else [cell]
    return [part.strip() for part in parts if part.strip()]
