"""The readers' answers, and the labels that follow from them."""

import math
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from cbm_components.data.manifest import Lesion
from cbm_components.data.terms import Term
from cbm_components.errors import ConflictError
from cbm_components.explain.corrections import check_corrections, concepts_named
from cbm_components.explain.questions import settled_by
from cbm_components.review.cohort import Cohort, identity_of, is_about, is_fully_labeled
from cbm_components.review.store import UNSURE, Review, ReviewStore, now


class Annotations:
    """Each reader's current answers. One reader's save never touches another's.

    Attributes:
        current: By lesion and then by reader, the last review, if that holds an answer.
        set_aside: The reviewed lesions that the manifest lacks, or gives another patient, image or position.
    """

    def __init__(self, cohort: Cohort, store: ReviewStore) -> None:
        self.cohort, self.store = cohort, store
        self.current: dict[str, dict[str, Review]] = {}
        self.set_aside: set[str] = set()
        self._lock = threading.Lock()
        for review in store.latest():
            lesion = cohort.lesions.get(review.case_id)
            if lesion and is_about(review.lesion, lesion):
                self._note(review)
            elif review.answers:
                self.set_aside.add(review.case_id)

    def save(
        self,
        case_id: str,
        reader: str,
        answers: Mapping[str, float | str],
        *,
        blind: bool,
        model: str,
        version: int | None = None,
        term_for: Callable[[str], Term] = Term,
    ) -> None:
        """Make `answers` the reader's whole review of a lesion.

        With a `version`, refuse unless that is the reader's next. Repeating the last save then does no harm.
        `term_for` tells the grades, whose names are stored as values, and the exclusive groups, which are stored whole.
        """
        lesion, answers = (
            self.cohort[case_id],
            _checked(answers, {name: term_for(name) for name in self.cohort.concepts}),
        )
        with self._lock:
            earlier = [review for review in self.store.history(case_id) if review.reader == reader]
            of_this_lesion = [review for review in earlier if is_about(review.lesion, lesion)]
            if of_this_lesion:
                last = of_this_lesion[-1]
                # Answers given under a model with other concepts are not this save's to remove.
                answers |= {name: value for name, value in last.answers.items() if name not in self.cohort.concepts}
                blind = blind and last.blind
                if (version, answers) == (last.version, last.answers):
                    return
            if version not in (None, len(earlier) + 1):
                raise ConflictError(
                    f"This save is version {version} of {reader}'s review of {case_id}, but {len(earlier)} are saved "
                    "already, perhaps from another window. Open the lesion again."
                )
            review = Review(case_id, reader, len(earlier) + 1, answers, blind, model, identity_of(lesion), now())
            self.store.add(review)
            self._note(review)

    def summary(self) -> str:
        text = f"{len(self.current):,} of {len(self.cohort.lesions):,} lesions have reviews in {self.store.path}."
        if not self.set_aside:
            return text
        return (
            f"{text}\nwarning: {len(self.set_aside)} reviewed lesions, such as {min(self.set_aside)!r}, have left the "
            "manifest or have another patient, image or position. Their reviews are kept, but unused until the rows "
            "are back."
        )

    def reviews(self, case_id: str) -> dict[str, Review]:
        return self.current.get(case_id, {})

    def is_complete(self, review: Review) -> bool:
        """Whether every concept has an answer, be it unsure."""
        return all(name in review.answers for name in self.cohort.concepts)

    def labeled(self, lesion: Lesion) -> Lesion:
        """The lesion with every answer in place of the manifest's cell."""
        return self._merged(lesion, lesion.labels, self.reviews(lesion.case_id).values())

    def completely_read(self, lesion: Lesion) -> Lesion:
        """The lesion with only the labels of complete reads, which were not picked out by the model's errors."""
        cells = lesion.labels if is_fully_labeled(lesion) else [math.nan] * len(lesion.labels)
        return self._merged(lesion, cells, filter(self.is_complete, self.reviews(lesion.case_id).values()))

    def _merged(self, lesion: Lesion, cells: Sequence[float], reviews: Iterable[Review]) -> Lesion:
        answers = [review.answers for review in reviews]
        labels = []
        for name, cell in zip(self.cohort.concepts, cells, strict=False):
            values = [float(given[name]) for given in answers if given.get(name, UNSURE) != UNSURE]
            labels.append(fmean(values) if values else cell)
        return replace(lesion, labels=(*labels, lesion.labels[-1]))

    def _note(self, review: Review) -> None:
        # A new dictionary, since another thread may be reading the old one.
        reviews = {reader: other for reader, other in self.reviews(review.case_id).items() if reader != review.reader}
        if review.answers.keys() & self.cohort.concepts:
            reviews[review.reader] = review
        if reviews:
            self.current[review.case_id] = reviews
        else:
            self.current.pop(review.case_id, None)


def _checked(answers: Mapping[str, float | str], terms: Mapping[str, Term]) -> dict[str, float | str]:
    checked: dict[str, float | str] = {}
    for subject, answer in answers.items():
        if answer == UNSURE:
            checked |= dict.fromkeys(concepts_named(subject, terms)[0], UNSURE)
    checked |= check_corrections([pair for pair in answers.items() if pair[1] != UNSURE], terms)
    return checked | settled_by(checked, terms)
