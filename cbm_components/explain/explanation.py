"""One lesion's diagnosis, taken apart into its concepts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from cbm_components.bundle.model_info import RESEARCH_ONLY, ModelInfo
from cbm_components.data.images import naming
from cbm_components.data.manifest import Lesion
from cbm_components.data.terms import Term
from cbm_components.errors import InputError
from cbm_components.explain.answers import Forecast, combine
from cbm_components.explain.corrections import check_corrections, concepts_named
from cbm_components.explain.maps.concept_map import ConceptMap
from cbm_components.explain.pooling import pool_views
from cbm_components.explain.questions import (
    Outcome,
    Question,
    Section,
    exclusive_groups,
    group_question,
    open_questions,
    sections,
    settled_by,
)
from cbm_components.explain.ready_crop import ReadyCrop
from cbm_components.explain.wording import describe_lack, format_against, format_probability, format_signed


@dataclass(frozen=True)
class Explanation:
    """Exact: sigmoid(`baseline` + the sum of `contributions`) = `malignancy`.

    Attributes:
        predicted: Each concept's probability, as the network sees it. A grade runs from 0, its lowest, to 1.
        weights: The logit that each concept adds from absent to present, calibration included.
        means: Each concept's mean probability over the training lesions.
        baseline: The logit of a lesion with every concept at its mean.
        corrections: A reader's answers, and those that follow from them.
        warnings: Why the input may be unlike what the model knows. With any, do not trust the numbers.
        notes: What was done to the input, such as trimming its box.
        views: If `predicted` is pooled, the explanation of each view of the lesion alone, with this one's first.
        features: The backbone's, averaged over mirror images.
        held_crop: The crop of an image that was given in memory. That of a file is cut again when it is asked for.
        draw_maps: From a crop and its concepts' probabilities to their maps, if the model is given the crop.
        settled: The `corrections` that were not stated: another member of their exclusive group is present.
    """

    case_id: str
    predicted: Mapping[str, float]
    weights: Mapping[str, float] = field(repr=False)
    means: Mapping[str, float] = field(repr=False)
    baseline: float
    model: ModelInfo = field(repr=False)
    lesion: Lesion = field(repr=False, compare=False)
    open_image: Callable[[], Any] = field(repr=False, compare=False)
    warnings: tuple[str, ...] = ()
    corrections: Mapping[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    views: tuple["Explanation", ...] = field(default=(), repr=False, kw_only=True)
    features: Any = field(default=None, repr=False, compare=False)
    held_crop: np.ndarray | None = field(default=None, repr=False, compare=False)
    draw_maps: Callable[..., dict[str, ConceptMap]] | None = field(default=None, repr=False, compare=False)
    settled: tuple[str, ...] = ()

    @cached_property
    def terms(self) -> dict[str, Term]:
        return {name: self.model.term_for(name) for name in self.predicted}

    @property
    def concepts(self) -> dict[str, float]:
        """Each concept's probability, or its correction."""
        return {**self.predicted, **self.corrections}

    @property
    def answer_weights(self) -> dict[str, float]:
        """How much an answer counts against each concept's probability. At 1 it replaces it, as in the paper."""
        return dict(self.model.answer_weights)

    @property
    def combined(self) -> dict[str, float]:
        """What the diagnosis head reads: each probability, moved towards its correction by its answer weight."""
        predicted, weights = self.predicted, self.answer_weights
        moved = {name: combine(predicted[name], answer, weights[name]) for name, answer in self.corrections.items()}
        return {**predicted, **moved}

    @property
    def contributions(self) -> dict[str, float]:
        """Each concept's weight x (its `combined` value - its mean), in logits. So an absent one is evidence too."""
        return {name: self.weights[name] * (value - self.means[name]) for name, value in self.combined.items()}

    @property
    def malignancy(self) -> float:
        return float(expit(self._logit))

    @property
    def uncorrected_malignancy(self) -> float:
        return replace(self, corrections={}).malignancy

    @property
    def single_view_malignancy(self) -> float:
        """What the model gives from this view alone, with no correction."""
        return (self.views[0] if self.views else self).uncorrected_malignancy

    def pooled_with(self, *others: "Explanation") -> "Explanation":
        """The lesion from this view and `others`: their mean concepts, through the one diagnosis head."""
        return pool_views([self, *others])

    @property
    def is_suspicious(self) -> bool | None:
        """Whether `malignancy` reaches the model's operating threshold. It is None for a flagged input."""
        return None if self.warnings else self.malignancy >= self.model.threshold

    @property
    def grades(self) -> dict[str, dict[str, Any]]:
        """For each graded concept, its nearest `grade`, its `estimate` on its own scale, and that `scale`."""
        values = self.concepts
        return {
            name: {
                "grade": term.answers[term.nearest(values[name])][0],
                "estimate": term.estimate(values[name]),
                "scale": {word: place for (word, _), place in zip(term.answers, term.scale, strict=True)},
            }
            for name, term in self.terms.items()
            if term.is_grade
        }

    @property
    def groups(self) -> dict[str, dict[str, Any]]:
        """For each exclusive group, its `concepts` and its `answer`: those set present, or the likeliest, or none."""
        groups, values = {}, self.concepts
        for title, names in exclusive_groups(self.terms).items():
            present = [name for name in names if self.corrections.get(name) == 1]
            likeliest = group_question(title, {name: values[name] for name in names}).likeliest.values
            groups[title] = {"concepts": names, "answer": present or [name for name in names if likeliest[name]]}
        return groups

    @property
    def sections(self) -> list[Section]:
        """The concepts as they are shown: the largest contribution first, and each group together."""
        shares = self.contributions
        return sections({name: self.terms[name] for name in sorted(shares, key=lambda name: -abs(shares[name]))})

    @property
    def expected_changes(self) -> dict[str, float]:
        """For each concept not yet corrected, how far `malignancy` is expected to move once a reader settles it.

        One answer settles all of an exclusive group, so its members have the same figure.
        """
        return {name: change for question, change in self._open_questions for name in question.concepts}

    @property
    def first_question(self) -> Question | None:
        """The question most worth a reader's answer: it must be both uncertain and influential."""
        return max(self._open_questions, key=lambda item: item[1])[0] if self._open_questions else None

    @property
    def check_first(self) -> str | None:
        """The concept of `first_question`, which for an exclusive group is its likeliest member."""
        return max(question.concepts, key=self.predicted.__getitem__) if (question := self.first_question) else None

    def advice(self, score: str = "Malignancy", *, titles: bool = False) -> str:
        """What to check first and what hangs on it, with concepts under their names or else their `titles`."""
        if not (question := self.first_question):
            return ""
        names = {name: self.terms[name].title if titles else name for name in question.concepts}
        subject = question.title if question.kind == "group" else names[question.concepts[0]]
        scores = [(self._malignancy_after(outcome), outcome.answer) for outcome in question.outcomes]
        if question.kind == "group":
            scores = sorted(((after, names.get(answer, answer)) for after, answer in scores), key=lambda pair: pair[0])
        (low, first), (high, last) = ((format_probability(after), answer) for after, answer in (scores[0], scores[-1]))
        effect = {
            "presence": f"is {high} if it is present, and {low} if not",
            "grade": f"runs from {low} at grade {first} to {high} at grade {last}",
            "group": f"runs from {low} ({first}) to {high} ({last})",
        }
        return f"Check first: {subject}. {score} {effect[question.kind]}."

    @cached_property
    def _logit(self) -> float:
        return self.baseline + sum(self.contributions.values())

    @cached_property
    def _open_questions(self) -> list[tuple[Question, float]]:
        """Each with how far its answer is expected to move `malignancy`."""
        unanswered = {name: value for name, value in self.predicted.items() if name not in self.corrections}
        questions = open_questions(unanswered, self.terms)
        return [(question, float(self._forecast.expected_change(question))) for question in questions]

    @cached_property
    def _forecast(self) -> Forecast:
        return Forecast(self._logit, self.predicted, self.weights, self.answer_weights)

    def _malignancy_after(self, outcome: Outcome) -> float:
        return float(self._forecast.malignancy_after(outcome.values))

    @cached_property
    def crop(self) -> np.ndarray:
        """What the network was given, of shape (1, *spatial)."""
        if self.held_crop is not None:
            return self.held_crop
        with naming(self.lesion.image):
            return ReadyCrop.of(self.model.preprocessing.cut(self.open_image(), self.lesion), self.model.preprocessing)

    @property
    def maps(self) -> dict[str, np.ndarray]:
        """Where each concept is seen, from 0 to 1 on the rows and columns of `crop`. With no map it is all 0."""
        return {name: drawn.values for name, drawn in self.concept_maps.items()}

    @property
    def missing_maps(self) -> dict[str, str]:
        """For each concept that has no map, why not."""
        return {name: drawn.missing.sentence for name, drawn in self.concept_maps.items() if drawn.missing}

    @cached_property
    def concept_maps(self) -> dict[str, ConceptMap]:
        """They are of this view alone, and of what the model saw, whatever was corrected."""
        if not self.predicted:
            return {}
        if self.draw_maps is None:
            raise InputError(f"{self.model.name} draws no maps. Use a trained model.")
        return self.draw_maps(self.crop, (self.views[0] if self.views else self).predicted)

    def correct(self, corrections: Mapping[str, float | str] | None = None, /, **by_name: float | str) -> "Explanation":
        """A copy with a reader's answers. The network does not run again.

        As in `correct(spiculated=1, breast_density="C", shape="oval")`. A member of an exclusive group that is present
        makes the others absent, but for those that were stated, now or before. Naming the group answers it anew.
        """
        given = [*(corrections or {}).items(), *by_name.items()]
        named = [concepts_named(subject, self.terms)[0] for subject, _ in given]
        dropped = set(self.settled).union(*named)
        stated = {name: value for name, value in self.corrections.items() if name not in dropped}
        stated |= check_corrections(given, self.terms)
        settled = settled_by(stated, self.terms)
        return replace(self, corrections=stated | settled, settled=tuple(settled))

    def describe(self, name: str) -> str:
        """A concept's probability, or its grade."""
        return self.terms[name].describe(self.concepts[name])

    def describe_score(self) -> str:
        """The malignancy, and on which side of the threshold it lies, unless the input is flagged."""
        if self.is_suspicious is None:
            return f"{format_probability(self.malignancy)}, not to be trusted: the input is flagged"
        score, threshold = format_against(self.malignancy, self.model.threshold)
        return f"{score}, {'at or above' if self.is_suspicious else 'below'} the threshold of {threshold}"

    def describe_lack(self, name: str) -> str:
        """`absent` or `low` where a contribution comes from there being less of the concept than usual."""
        excess = self.combined[name] - self.means[name]
        return describe_lack(self.terms[name], self.concepts[name], excess, self.weights[name] * excess)

    def describe_correction(self, name: str) -> str:
        if name not in self.corrections:
            return ""
        verb = "settled" if name in self.settled else "corrected"
        before = f"{verb} from {self.terms[name].describe(self.predicted[name])}"
        return ", ".join(filter(None, (before, self.describe_combined(name))))

    def describe_combined(self, name: str) -> str:
        """What a corrected concept counts as, unless that is simply the answer."""
        if name not in self.corrections or self.answer_weights[name] == 1:
            return ""
        return f"counts as {self.terms[name].describe(self.combined[name])}"

    def as_dict(self) -> dict[str, Any]:
        """What `cbm predict --json` prints."""
        return {
            "case_id": self.case_id,
            "malignancy": self.malignancy,
            "threshold": self.model.threshold,
            "suspicious": self.is_suspicious,
            "warnings": list(self.warnings),
            "notes": list(self.notes),
            "looked_at": self.lesion.looked_at and list(self.lesion.looked_at),
            "concepts": self.concepts,
            "grades": self.grades,
            "groups": self.groups,
            "contributions": self.contributions,
            "baseline": self.baseline,
            "check_first": self.check_first,
            "first_question": self._first_question_as_dict(),
            "corrections": dict(self.corrections),
            "settled": list(self.settled),
            "answer_weights": self.answer_weights,
            "combined": self.combined,
            "uncorrected_malignancy": self.uncorrected_malignancy,
            "single_view_malignancy": self.single_view_malignancy,
            "views": [
                {"case_id": one.case_id, "malignancy": one.malignancy, "concepts": one.concepts} for one in self.views
            ],
            "label_meaning": self.model.label_meaning,
            "calibration_prevalence": self.model.prevalence,
            "calibration_lesions": self.model.calibration_lesions,
            "notice": RESEARCH_ONLY,
        }

    def _first_question_as_dict(self) -> dict[str, Any] | None:
        if not (question := self.first_question):
            return None
        scores = {outcome.answer: self._malignancy_after(outcome) for outcome in question.outcomes}
        return {"kind": question.kind, "title": question.title, "concepts": question.concepts, "malignancy_if": scores}

    def _repr_html_(self) -> str:
        from cbm_components.explain.notebook import as_html  # only a notebook needs Jinja

        return as_html(self)

    def __str__(self) -> str:
        lines = [
            f"{self.case_id}: malignancy {self.describe_score()}",
            *(f"Pooled from {view.case_id}: {format_probability(view.malignancy)} alone" for view in self.views),
            *(f"WARNING: {warning}" for warning in self.warnings),
            *(f"Note: {note}" for note in self.notes),
        ]
        if self.corrections:
            lines.append(f"Before correction it was {format_probability(self.uncorrected_malignancy)}.")
        if self.predicted:
            lines += ["", *self._table()]
        if advice := self.advice():
            lines += ["", advice]
        return "\n".join(lines)

    def _table(self) -> list[str]:
        shares = self.contributions
        rows = [("concept", "estimate" if self.grades else "probability", "contribution", "")]
        for group, is_exclusive, names in self.sections:
            if group:
                rows.append((f"{group}{' (one of)' * is_exclusive}", "", "", ""))
            for name in names:
                bar = ("+" if shares[name] > 0 else "-") * min(round(4 * abs(shares[name])), 30)
                lack = self.describe_lack(name)
                words = ", ".join(filter(None, (lack and f"for being {lack}", self.describe_correction(name))))
                remark = f"{bar} {words}".strip()
                rows.append((f"  {name}" if group else name, self.describe(name), format_signed(shares[name]), remark))
        rows.append(("baseline", "", format_signed(self.baseline), ""))
        left, middle = (max(len(row[column]) for row in rows) for column in (0, 1))
        return [f"{name:<{left}}  {value:>{middle}}  {share:>12}  {rest}".rstrip() for name, value, share, rest in rows]
