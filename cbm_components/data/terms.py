"""A concept as a reader meets it."""

from typing import NamedTuple

ABSENT_OR_PRESENT = (("Absent", 0), ("Present", 1))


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
