"""The readers' answers, and the labels that follow from them."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from cbm_components.data.manifest import Lesion
from cbm_components.data.terms import Term
from cbm_components.errors import ConflictError
from cbm_components.explain.corrections import check_corrections, concepts_named
from cbm_components.explain.questions import settled_by
from cbm_components.review.cohort import Cohort, identity_of, is_fully_labeled
from cbm_components.review.readers import Readers
from cbm_components.review.reads import Reads
from cbm_components.review.sights import Sights
from cbm_components.review.store import ReviewStore
from cbm_components.review.store.records import UNSURE, Answers, Review, Settlement, now

_NO_READS = Reads()
_SAME_ANSWER = 0.005  # a client may send a grade rounded, as 0.67


class Annotations:
    """Each reader's current answers. One reader's save never touches another's. Any view's `case_id` names its case.

    Attributes:
        current: By case and then by reader, the last review, if that says anything.
        set_aside: The reviewed lesions that the manifest lacks, or gives another patient, image or position.
        completed: By reader, the cases in which they have answered every concept.
        last_saved: The case that each reader saved last.
    """

    def __init__(self, cohort: Cohort, store: ReviewStore) -> None:
        self.cohort, self.store, self.readers = cohort, store, Readers(store.readers())
        self.current: dict[str, dict[str, Review]] = {}
        self.set_aside: set[str] = set()
        self.completed: dict[str, set[str]] = defaultdict(set)
        self.last_saved: dict[str, str] = {}
        self._concepts = frozenset(cohort.concepts)
        self._reads: dict[str, dict[str, Reads]] = {}
        self.sights = Sights(cohort, store)
        self._lock = threading.Lock()
        for review in store.latest():
            if cohort.holds(review.lesion, review.case_id):
                self._note(review)
            elif review.answers:
                self.set_aside.add(review.case_id)
        settlements = (one for one in store.all(Settlement) if cohort.holds(one.lesion, one.case_id))
        self._settlements = {cohort.case_of(one.case_id): one for one in settlements}

    def save(
        self,
        case_id: str,
        reader: str,
        answers: Answers,
        *,
        blind: bool,
        model: str,
        version: int | None = None,
        term_for: Callable[[str], Term] = Term,
        malignancy: float | None = None,
        comment: str = "",
        seconds: float | None = None,
        finished: bool = False,
    ) -> None:
        """Make this the reader's whole review of a case. It is stored as `blind` only if `is_blind` agrees.

        With a `version`, refuse unless that is the reader's next. Repeating the last save then does no harm.
        `term_for` tells the grades, whose names are stored as values, and the exclusive groups, which are stored whole.
        `seconds` are those since the reader's last save.
        """
        views, answers = self._views_to_answer(case_id), self._checked(answers, term_for)
        with self._lock:
            last, saved = self.reads(case_id, reader).last, self.version(case_id, reader)
            blind = blind and self.is_blind(case_id, reader)
            if last:
                # Answers given under a model with other concepts are not this save's to remove.
                answers |= {name: value for name, value in last.answers.items() if name not in self._concepts}
                said = version, answers, malignancy, comment
                if said == (saved, last.answers, last.malignancy, last.comment) and finished <= last.finished:
                    return
            if version not in (None, saved + 1):
                raise ConflictError(
                    f"This save is version {version} of {reader}'s review of {case_id}, but {saved} are saved "
                    "already, perhaps from another window. Open the lesion again."
                )
            if last and last.blind == blind:  # the same read goes on
                seconds = last.seconds if seconds is None else seconds + (last.seconds or 0)
                finished |= last.finished
            rest = now(), malignancy, comment, seconds, finished and self._concepts <= answers.keys()
            reviews = [
                Review(view.case_id, reader, saved + 1, answers, blind, model, identity_of(view), *rest)
                for view in views
            ]
            self.store.add(*reviews)
            for review in reviews:
                self._note(review)

    def is_blind(self, case_id: str, reader: str) -> bool:
        return not self.sights.has_seen(case_id, reader) and self.reads(case_id, reader).is_blind

    def settle(self, case_id: str, reader: str, changes: Mapping[str, float | None]) -> None:
        """Make these the case's labels, whatever its readers say. None takes one back."""
        views = self._views_to_answer(case_id)
        self._checked({name: value or 0 for name, value in changes.items()}, Term)
        with self._lock:
            answers = {name: value for name, value in {**self.settled(case_id), **changes}.items() if value is not None}
            settlements = [Settlement(view.case_id, answers, identity_of(view), reader) for view in views]
            self.store.add(*settlements)
            self._settlements[views[0].case_id] = settlements[0]

    def settled(self, case_id: str) -> Answers:
        settlement = self._settlements.get(self.cohort.case_of(case_id))
        return settlement.answers if settlement else {}

    def disagreements(self, case_id: str) -> list[str]:
        """The concepts on which readers differ now, settled or not. Being unsure is no opinion."""
        if len(reviews := self.reviews(case_id).values()) < 2:
            return []
        opinions = {name: _opinions(name, [review.answers for review in reviews]) for name in self.cohort.concepts}
        return [name for name, values in opinions.items() if values and max(values) - min(values) > _SAME_ANSWER]

    def summary(self) -> str:
        text = f"{len(self.current):,} of {len(self.cohort.cases()):,} lesions have reviews in {self.store.path}."
        if not self.set_aside:
            return text
        return (
            f"{text}\nwarning: {len(self.set_aside)} reviewed lesions, such as {min(self.set_aside)!r}, are gone, or "
            "have another patient, image or position. Their reviews are kept, but unused until they are back."
        )

    def reviews(self, case_id: str) -> dict[str, Review]:
        return self.current.get(self.cohort.case_of(case_id), {})

    def reads(self, case_id: str, reader: str) -> Reads:
        return self.all_reads(case_id).get(reader, _NO_READS)

    def all_reads(self, case_id: str) -> dict[str, Reads]:
        return self._reads.get(self.cohort.case_of(case_id), {})

    def version(self, case_id: str, reader: str) -> int:
        return self.store.last_version(reader, *self.cohort.view_ids(case_id))

    def is_complete(self, review: Review | None) -> bool:
        """Whether every concept has an answer, be it unsure."""
        return review is not None and self._concepts <= review.answers.keys()

    def labeled(self, lesion: Lesion) -> Lesion:
        """The lesion with every answer in place of the manifest's cell."""
        return self._merged(lesion, lesion.labels, self.all_reads(lesion.case_id).values())

    def completely_read(self, lesion: Lesion) -> Lesion:
        """The lesion with only the labels of complete reads, which were not picked out by the model's errors."""
        complete = [reads for reads in self.all_reads(lesion.case_id).values() if self.is_complete(reads.last)]
        cells = lesion.labels if is_fully_labeled(lesion) else [math.nan] * len(lesion.labels)
        return self._merged(lesion, cells, complete, is_settled=bool(complete))

    def _merged(self, row: Lesion, cells: Sequence[float], reads: Iterable[Reads], is_settled: bool = True) -> Lesion:
        answers, settled = [one.answers_for(row.case_id) for one in reads], [self.settled(row.case_id)] * is_settled
        labels = [
            fmean(_opinions(name, settled) or _opinions(name, answers) or [cell])
            for name, cell in zip(self.cohort.concepts, cells, strict=False)
        ]
        return replace(row, labels=(*labels, row.labels[-1]))

    def _views_to_answer(self, case_id: str) -> list[Lesion]:
        if self.cohort[case_id].case_id in self.cohort.removed:
            raise ConflictError(f"{case_id} is marked as no lesion. Restore it before you answer.")
        return self.cohort.views(case_id)

    def _checked(self, answers: Answers, term_for: Callable[[str], Term]) -> dict[str, float | str]:
        terms = {name: term_for(name) for name in self.cohort.concepts}
        checked: dict[str, float | str] = {}
        for subject, answer in answers.items():
            if answer == UNSURE:
                checked |= dict.fromkeys(concepts_named(subject, terms)[0], UNSURE)
        checked |= check_corrections([pair for pair in answers.items() if pair[1] != UNSURE], terms)
        return checked | settled_by(checked, terms)

    def _note(self, review: Review) -> None:
        # New dictionaries, since another thread may be reading the old ones.
        case, reader = self.cohort.case_of(review.case_id), review.reader
        reads = self._reads[case] = {**self.all_reads(case), reader: self.reads(case, reader).after(review)}
        if reviews := {name: one.last for name, one in reads.items() if one.last and self._says_anything(one.last)}:
            self.current[case] = reviews
        else:
            self.current.pop(case, None)
        (self.completed[reader].add if self.is_complete(reads[reader].last) else self.completed[reader].discard)(case)
        self.last_saved[reader] = case

    def _says_anything(self, review: Review) -> bool:
        return not self._concepts.isdisjoint(review.answers) or review.malignancy is not None or bool(review.comment)


def _opinions(concept: str, answers: Iterable[Answers]) -> list[float]:
    return [float(given[concept]) for given in answers if given.get(concept, UNSURE) != UNSURE]
