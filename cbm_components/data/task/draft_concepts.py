"""The concepts that a sheet's columns seem to hold: answers, grades, or a concept for each word."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any, Self

from cbm_components.data.columns import COLUMNS, MASK
from cbm_components.data.table import Table
from cbm_components.data.task.rules import MOST_GRADES, as_number, split_values, value_key
from cbm_components.errors import nearest
from cbm_components.spelling import ANSWERS, UNKNOWN, column_key

SEPARATORS = ("&", ";", ",", "+", "|", " - ", "-")
BLANKS = {"not applicable", "not available", "not assessed", "not stated", "missing", "unclear", "?", "-"}
_YES_NO = {**ANSWERS, "y": 1, "n": 0, "1": 1, "0": 0}
_NEGATIVE = {"no", "none", "absent", "false"}
_BOTH = {"both", "combined"}
_LADDERS = (
    ("absent", "none", "no", "minimal", "slight", "mild", "moderate", "marked", "severe"),
    ("none", "very_low", "low", "medium", "intermediate", "high", "very_high"),
    tuple("abcdef"),
    ("i", "ii", "iii", "iv", "v"),
)
# A reader's verdict would hand the diagnosis to the model, and the rest cannot be seen in a lesion's crop.
_NO_CONCEPT = re.compile(
    r".*(rads|assessment|diagnos|patholog|histolog|interpret|impression|verif|biops|malignan|suspici|outcome|cancer|"
    r"symptom|history|file|comment|scanner|vendor|manufactur|hospital|laterality|left_or_right|gender|modality).*|"
    r"(.*_)?(id|uid|age|sex|site|cent(er|re)|date|year|side|view|signs?|notes?|reader|rater|stage|fold|class|label)"
)
_FEW_VALUES, _MOST_VALUES = 6, 30
_Entry = dict[str, Any]


@dataclass(frozen=True)
class Column:
    """A column under the sheet's own `name`, with how often it holds each value, and its words for a blank."""

    name: str
    counts: Counter[str]
    blanks: set[str]

    @classmethod
    def of(cls, table: Table, key: str) -> Self:
        cells = Counter(row[key] for row in table.rows.values() if row[key].lower() not in UNKNOWN)
        blanks = {cell for cell in cells if cell.lower() in BLANKS}
        return cls(table.spelling(key), Counter({cell: n for cell, n in cells.items() if cell not in blanks}), blanks)

    @cached_property
    def separators(self) -> list[str]:
        """A hyphen joins words as well as values, so it counts only where every part also occurs elsewhere."""
        if None not in map(as_number, self.counts):
            return []
        marks = [mark for mark in SEPARATORS[:-1] if any(mark in cell for cell in self.counts)]
        values = {value_key(part): part for cell in self.counts for part in split_values(cell, marks)}
        pieces = [list(map(value_key, value.split("-"))) for value in values.values()]
        seen = Counter(piece for group in pieces for piece in set(group))
        joined = [group for group in pieces if len(group) > 1]
        return marks + ["-"] * (2 * sum(all(seen[piece] > 1 for piece in group) for group in joined) > len(joined))

    @property
    def title(self) -> str:
        return self.name.replace("_", " ")

    @cached_property
    def misspellings(self) -> dict[str, str]:
        """Each rare value that is much like a commoner one, with that one."""
        keys = list(self.values)
        pairs = ((key, nearest(key, keys[:index], similarity=0.9)) for index, key in enumerate(keys))
        return {
            self.values[key]: self.values[match]
            for key, match in pairs
            if match and as_number(key) is None and self.counts[self.values[key]] < _FEW_VALUES
        }

    def rows_with(self, values: Sequence[str]) -> int:
        keys = set(map(value_key, values))
        parts = {cell: map(value_key, split_values(cell, self.separators)) for cell in self.counts}
        return sum(count for cell, count in self.counts.items() if not keys.isdisjoint(parts[cell]))

    @cached_property
    def values(self) -> dict[str, str]:
        """By `value_key`, one spelling of each single value, the commonest first."""
        parts = [part for cell, _ in self.counts.most_common() for part in split_values(cell, self.separators)]
        return {value_key(part): part for part in parts}


def draft_concepts(columns: Sequence[Column], *, is_chosen: bool) -> tuple[dict[str, Any], list[str]]:
    """The task file's keys that define the concepts, and the guesses in them.

    A column that the user has chosen gives a concept whatever its name, and even if it is blank.
    """
    found: list[tuple[str, Column, _Entry]] = []
    used, grouped, exclusive, doubts = [], [], [], []
    for column in columns:
        is_ruled_out = not is_chosen and (_NO_CONCEPT.fullmatch(column_key(column.name)) or len(column.counts) == 1)
        if not (entries := {} if is_ruled_out else _entries(column, is_chosen)):
            continue
        found += [(name, column, {"column": column.name, **entry}) for name, entry in entries.items()]
        used.append(column)
        doubts += [f"In {column.name}, is {a!r} a misspelling of {b!r}?" for a, b in column.misspellings.items()]
        if len(entries) > 1:
            grouped.append(column)
            if shared := set.intersection(*(set(entry["present"]) for entry in entries.values())):
                doubts.append(f"In {column.name}, {shared.pop()!r} is taken for {' and '.join(entries)} together.")
            elif not column.separators:
                exclusive.append(column.title)
    concepts = _named(found, columns, exclusive)
    rows = (column.rows_with(entry["present"]) if "present" in entry else None for _, column, entry in found)
    if rare := [f"{name} ({n})" for name, n in zip(concepts, rows, strict=True) if n and n < _FEW_VALUES]:
        doubts.append(f"Few rows show these concepts, so delete or merge them: {', '.join(rare)}.")
    if unused := [column.name for column in columns if column not in used]:
        doubts.append(f"These columns were not taken for concepts: {', '.join(unused)}.")
    keys = {
        "separators": [mark for mark in SEPARATORS if any(mark in column.separators for column in used)],
        "blank": sorted({cell.lower() for column in used for cell in column.blanks}),
        # With these, a concept can be deleted. A misspelling is then refused, and not taken for an absence.
        "values": {
            column.name: [value for value in column.values.values() if value not in column.misspellings]
            for column in grouped
        },
        "exclusive_groups": exclusive,
        "concepts": concepts,
    }
    return {key: content for key, content in keys.items() if content}, doubts


def _named(
    found: Sequence[tuple[str, Column, _Entry]], columns: Sequence[Column], groups: Sequence[str]
) -> dict[str, _Entry]:
    """A name that could mean something else is lengthened."""
    taken = Counter([*(name for name, _, _ in found), *map(column_key, groups), "malignancy", *COLUMNS, *MASK])
    headings = {column_key(column.name) for column in columns}
    concepts = {}
    for name, column, entry in found:
        heading = _name(column.name)
        is_ambiguous = taken[name] > 1 or (name in headings and name != heading) or not name[0].isalpha()
        name = (f"{heading}_{name}" if name != heading else f"has_{name}") if is_ambiguous else name
        while name in concepts:
            name += "_2"
        concepts[name] = entry
    return concepts


def _name(text: str) -> str:
    """One that needs no quoting on a command line."""
    return re.sub(r"[\W_]+", "_", text.lower()).strip("_") or "other"


def _entries(column: Column, is_chosen: bool) -> dict[str, _Entry]:
    name, values = _name(column.name), column.values
    numbers = sorted(number for value in values if (number := as_number(value)) is not None)
    if values.keys() <= _YES_NO.keys() and values.keys() & {"y", "n"}:
        return {name: {"present": ["y", "yes"], "absent": ["n", "no"]}}
    if values.keys() <= _YES_NO.keys() or (len(numbers) == len(values) and numbers[0] >= 0 and numbers[-1] <= 1):
        return {name: {}}
    if len(numbers) == len(values):
        grades = range(int(numbers[0] // 1), -int(-numbers[-1] // 1) + 1)
        if 1 < len(grades) <= MOST_GRADES and not any(2 * number % 1 for number in numbers):
            return {name: {"grades": list(grades)}}
        return {f"high_{name}": {"at_least": median(numbers)}} if is_chosen else {}
    for ladder in _LADDERS:
        if values.keys() <= {*ladder} and len(values) > 2 and not column.separators:
            return {name: {"grades": [values[step] for step in ladder if step in values]}}
    is_free_text = len(values) > _MOST_VALUES or (len(values) > _FEW_VALUES and 2 * len(values) > column.counts.total())
    if is_free_text:
        return {}
    absent = [
        value for key, value in values.items() if key in _NEGATIVE or key.removeprefix("not_") in values.keys() - {key}
    ]
    present = [value for value in values.values() if value not in absent]
    if len(present) == 1 and absent:
        return {
            name if value_key(absent[0]) in _NEGATIVE else _name(present[0]): {"present": present, "absent": absent}
        }
    both = [value for value in present if value_key(value) in _BOTH]
    both = both if len(present) - len(both) == 2 else []
    by_name = defaultdict(list)
    for value in (value for value in present if value not in both):
        by_name[_name(value)].append(value)
    # A group's other values go under the file's `values`.
    rest = {"group": column.title} if len(by_name) > 1 else {"absent": absent} if absent else {}
    return {name: {"present": [*spellings, *both], **rest} for name, spellings in by_name.items()}
