"""A concept as a reader meets it."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

ABSENT_OR_PRESENT = (("Absent", 0), ("Present", 1))
_ON_A_LEVEL = 1e-9


class Term(NamedTuple):
    """A concept's name and meaning for a reader.

    Attributes:
        code: Its scheme and keyword in pydicom's copy of DICOM PS3.16, if that has one.
        answers: What a reader may set it to. A grade's run evenly from 0 to 1.
        grade_codes: For a grade, the code of each of `answers`, if they have any.
        group: The title of the question that it shares with other concepts, such as Shape.
        is_exclusive: Whether a lesion shows at most one concept of that group.
    """

    title: str
    meaning: str = ""
    code: str | None = None
    answers: tuple[tuple[str, float], ...] = ABSENT_OR_PRESENT
    grade_codes: tuple[str, ...] = ()
    group: str | None = None
    is_exclusive: bool = False

    @property
    def is_grade(self) -> bool:
        return self.answers != ABSENT_OR_PRESENT

    @property
    def has_digits(self) -> bool:
        """Whether a bare 0 or 1 could be taken for the name of a level."""
        return any(letter.isdigit() for word, _ in self.answers for letter in word)

    @property
    def is_numbered(self) -> bool:
        """Whether the levels are named by numbers that rise, or fall, all the way."""
        numbers = [number for word, _ in self.answers if (number := as_number(word)) is not None]
        return len(numbers) == len(self.answers) and sorted(set(numbers)) in (numbers, numbers[::-1])

    @property
    def scale(self) -> list[float]:
        """Where each level lies on the grade's own scale: at its number, or else at its place counted from 1."""
        is_numbered = self.is_numbered
        return [float(word) if is_numbered else place for place, (word, _) in enumerate(self.answers, 1)]

    def nearest(self, value: float) -> int:
        """The index of the answer that is nearest to a value from 0 to 1."""
        return min(range(len(self.answers)), key=lambda index: abs(self.answers[index][1] - value))

    def estimate(self, value: float) -> float:
        """A value from 0 to 1 on the grade's own scale."""
        scale = self.scale
        place = value * (len(scale) - 1)
        below = min(int(place), len(scale) - 2)
        return scale[below] + (place - below) * (scale[below + 1] - scale[below])

    def value_at(self, estimate: float) -> float | None:
        """The reverse of `estimate`, or None off the scale."""
        for below, (start, end) in enumerate(pairwise(self.scale)):
            if 0 <= (share := (estimate - start) / (end - start)) <= 1:
                return (below + share) / (len(self.answers) - 1)
        return None

    def describe(self, value: float, number_format: str = ".2f") -> str:
        """A probability, or a grade's nearest level and its estimate, as in `C (2.8 of 4)` or `4 (3.8)`."""
        if not self.is_grade:
            return format(value, number_format)
        word, level = self.answers[self.nearest(value)]
        if abs(level - value) < _ON_A_LEVEL:
            return word
        return f"{word} ({self.estimate(value):.1f}{'' if self.is_numbered else f' of {len(self.answers)}'})"

    def for_page(self) -> dict[str, Any]:
        return {**self._asdict(), "is_grade": self.is_grade, "is_numbered": self.is_numbered, "scale": self.scale}


def as_number(text: str) -> float | None:
    try:
        return number if math.isfinite(number := float(text)) else None
    except ValueError:
        return None
