"""Lesions that are flagged as doubtful input, and the cohorts that hold too many of them."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from scipy.special import bdtrc

from cbm_components.errors import InputError, listed

WARNING_COLUMN = "input_warning"
NOTE_COLUMN = "input_note"
_SOUND_SHARE = 0.1  # the shipped models flag 2 to 4% of their own collections
_MOST_SHARE = 0.25
_CHANCE = 0.002  # that a sound cohort of a few lesions is stopped
_MOST_REMARKS = 10
_DETAIL = re.compile(r" \[[^\[]*\]\.$")

logger = logging.getLogger(__name__)

T = TypeVar("T")
Remarks = Mapping[str, Sequence[str]]  # each lesion's warnings, or its notes, by `case_id`


def count_flagged(warnings: Iterable[Sequence[str]]) -> int:
    return sum(map(bool, warnings))


def flagged_rows(warnings: Remarks) -> list[dict[str, str]]:
    return [{"case_id": case_id, WARNING_COLUMN: " ".join(found)} for case_id, found in warnings.items() if found]


def with_detail(remark: str, detail: str) -> str:
    """A sentence with figures that differ from lesion to lesion, and that `by_remark` leaves out."""
    return f"{remark} [{detail}]."


def by_remark(remarks: Remarks) -> list[str]:
    """A line for each remark, the commonest first, with the lesions that have it."""
    cases = defaultdict(list)
    for case_id, texts in remarks.items():
        for text in texts:
            cases[_DETAIL.sub(".", text)].append(case_id)
    commonest = sorted(cases, key=lambda text: -len(cases[text]))[:_MOST_REMARKS]
    return [f"{text} ({listed([*map(repr, cases[text])])})" for text in commonest]


def describe_flags(warnings: Remarks, total: int, lesions: str = "lesions") -> str:
    start = f"{count_flagged(warnings.values()):,} of {total:,} {lesions} are flagged as doubtful input:"
    return "\n  ".join([start, *by_remark(warnings)])


def check_flags(
    warnings: Remarks, *, allow_flagged: bool, calibrated_on: int | None = None, lesions: str = "lesions"
) -> None:
    """Count and list the flagged lesions, and refuse if their share is far above that of a sound cohort.

    Args:
        warnings: Those of every lesion that was checked, flagged or not.
        calibrated_on: How many lesions set the limits of the model that flagged them. After few, it flags far more.
        lesions: What to call those that were checked.
    """
    flagged, total = count_flagged(warnings.values()), len(warnings)
    if not flagged:
        return
    found = describe_flags(warnings, total, lesions)
    sound = min(max(_SOUND_SHARE, 3 / (calibrated_on or math.inf)), 0.6)
    if flagged > _MOST_SHARE * total and bdtrc(flagged - 1, total, sound) < _CHANCE and not allow_flagged:
        raise InputError(
            f"{found}\nA sound cohort has far fewer. Check the images and the positions; cbm predict --report shows "
            "what the model is given. If they are right, and just unlike those that the model knows, pass "
            "--allow_flagged true."
        )
    logger.warning(found)


def spread_sample(items: Sequence[T], count: int) -> list[T]:
    """At most `count` items, evenly spaced, so that a manifest sorted by site or diagnosis is sampled fairly."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]
