"""What a store holds. Each kind of record has a table, with a column for each of its fields."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

UNSURE = "unsure"

Answers = Mapping[str, float | str]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Review:
    """One version of one reader's answers for one row.

    Attributes:
        answers: A value from 0 to 1, or `UNSURE`, for each concept that the reader answered.
        blind: Whether the reader had been sent neither the model's answers nor another reader's.
        model: The id of the model that was being served.
        lesion: The image name, position and patient that `case_id` stood for.
        malignancy: The reader's own estimate, from 0 to 1.
        seconds: The time that this read has taken so far, if it was measured. A blind read is timed apart.
        finished: Whether the reader has handed this read in, as a study asks.
    """

    case_id: str
    reader: str
    version: int
    answers: Answers
    blind: bool
    model: str
    lesion: str
    saved_at: str
    malignancy: float | None = None
    comment: str = ""
    seconds: float | None = None
    finished: bool = False


@dataclass(frozen=True)
class Sight:
    """A reader was sent the answers of the model with the id `shown`, or of the other `readers`."""

    case_id: str
    reader: str
    shown: str
    saved_at: str = field(default_factory=now)


@dataclass(frozen=True)
class Mark:
    """A lesion was `added`, `moved`, found to be `no lesion`, or `restored`.

    Attributes:
        place: Its `image`, from the data's folder, and its `series_uid`, `center` and `box` after this.
        origin, lesion: As `Review.lesion`, before its first mark and after this one.
    """

    case_id: str
    action: str
    place: Mapping[str, Any]
    origin: str
    lesion: str
    reader: str
    saved_at: str = field(default_factory=now)


@dataclass(frozen=True)
class Settlement:
    """The answers that stand for a lesion, whatever its readers said. It replaces the lesion's last settlement."""

    case_id: str
    answers: Answers
    lesion: str
    reader: str
    saved_at: str = field(default_factory=now)


@dataclass(frozen=True)
class Assignment:
    """The start of a reader study, or with no `design` its end. With no `cases`, it has every lesion."""

    design: str | None
    reader: str
    seed: int = 0
    cases: Sequence[str] | None = None
    needs_estimate: bool = False
    saved_at: str = field(default_factory=now)


@dataclass(frozen=True)
class Run:
    """The number of a retraining, which no other may take even when its folder is gone."""

    run: int


@dataclass(frozen=True)
class Decision:
    """A verdict on a retraining of the model `original`. Run 0 is that model itself."""

    original: str
    run: int
    accepted: bool
    reader: str
    decided_at: str = field(default_factory=now)
