"""One reader's stored reviews of a case, as the reads that they come to."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from cbm_components.review.store.records import Answers, Review


@dataclass(frozen=True)
class Reads:
    """`reviews` holds the last of each row, blind and not, in the order in which they were saved.

    A save gives every view of a lesion the same review. Only those made before the rows were views can differ.
    """

    reviews: dict[tuple[str, bool], Review] = field(default_factory=dict)

    def after(self, review: Review) -> "Reads":
        review = replace(review, blind=False) if review.blind and not self.is_blind else review
        key = review.case_id, review.blind
        return Reads({**{other: one for other, one in self.reviews.items() if other != key}, key: review})

    @property
    def is_blind(self) -> bool:
        return all(blind for _, blind in self.reviews)

    @cached_property
    def last(self) -> Review | None:
        """What the reader says now."""
        return _merged(self.reviews.values())

    @cached_property
    def blind(self) -> Review | None:
        """What the reader said before they saw any other answer."""
        return self.last if self.is_blind else _merged(one for one in self.reviews.values() if one.blind)

    @property
    def assisted(self) -> Review | None:
        return None if self.is_blind else self.last

    def answers_for(self, case_id: str) -> Answers:
        """For one view: what was said of the lesion, and before that what was said of this row."""
        own = self.reviews.get((case_id, False)) or self.reviews.get((case_id, True))
        return {**(self.last.answers if self.last else {}), **(own.answers if own else {})}


def _merged(reviews: Iterable[Review]) -> Review | None:
    """Where views differ, the later answer stands."""
    by_row: dict[str, Review] = {}
    for review in reviews:
        by_row.pop(review.case_id, None)
        by_row[review.case_id] = review
    if len(rows := list(by_row.values())) < 2:
        return next(iter(rows), None)
    return replace(
        rows[-1],
        answers={name: value for review in rows for name, value in review.answers.items()},
        malignancy=next((review.malignancy for review in reversed(rows) if review.malignancy is not None), None),
        comment=" ".join(dict.fromkeys(review.comment for review in rows if review.comment)),
    )
