"""A model's concepts as the questions that a reader answers. `report/head.js` repeats these rules in the pages."""

from collections.abc import Mapping
from math import comb
from typing import Any, NamedTuple

import numpy as np

from cbm_components.data.terms import Term

NONE_OF_THESE = "none of these"


class Section(NamedTuple):
    """Concepts that are shown together: a group, or one concept that has none."""

    group: str | None
    is_exclusive: bool
    concepts: list[str]


class Outcome(NamedTuple):
    """One answer to a question, the values that it gives the concepts, and how likely the model finds it."""

    answer: str
    values: dict[str, float]
    chance: float


class Question(NamedTuple):
    """What a reader settles with one answer. Its `kind` is `presence`, `grade` or `group`, an exclusive one."""

    kind: str
    title: str
    concepts: list[str]
    outcomes: list[Outcome]

    @property
    def likeliest(self) -> Outcome:
        return max(self.outcomes, key=lambda outcome: outcome.chance)


def sections(terms: Mapping[str, Term]) -> list[Section]:
    """In the concepts' order, with each group where its first member is."""
    found: dict[object, Section] = {}
    for name, term in terms.items():
        is_exclusive = bool(term.group) and term.is_exclusive and not term.is_grade
        key = (term.group, is_exclusive) if term.group else name
        found.setdefault(key, Section(term.group, is_exclusive, [])).concepts.append(name)
    return list(found.values())


def exclusive_groups(terms: Mapping[str, Term]) -> dict[str, list[str]]:
    return {str(section.group): section.concepts for section in sections(terms) if section.is_exclusive}


def settled_by(stated: Mapping[str, object], terms: Mapping[str, Term]) -> dict[str, float]:
    """The concepts that are absent because another of their exclusive group is present. What is stated stands."""
    answered = (names for names in exclusive_groups(terms).values() if any(stated.get(name) == 1 for name in names))
    return {name: 0.0 for names in answered for name in names if name not in stated}


def open_questions(predicted: Mapping[str, Any], terms: Mapping[str, Term]) -> list[Question]:
    """The questions about the concepts in `predicted`, which are those that nobody has answered.

    With an array of probabilities for each concept, every chance is such an array.
    """
    questions = []
    for section in sections(terms):
        values = {name: predicted[name] for name in section.concepts if name in predicted}
        if not section.is_exclusive:
            questions += [_about_concept(name, terms[name], value) for name, value in values.items()]
        elif values:
            questions.append(group_question(str(section.group), values))
    return questions


def group_question(title: str, probabilities: Mapping[str, float]) -> Question:
    """The network scores each member alone. What they leave of 1 is the chance of none, and more is scaled down."""
    total, absent = sum(probabilities.values()), dict.fromkeys(probabilities, 0.0)
    whole = np.maximum(total, 1)
    members = [Outcome(name, absent | {name: 1.0}, value / whole) for name, value in probabilities.items()]
    return Question("group", title, list(absent), [*members, Outcome(NONE_OF_THESE, absent, 1 - total / whole)])


def _about_concept(name: str, term: Term, value: float) -> Question:
    """The network gives only a grade's mean, so its levels get the binomial chances with that mean."""
    steps = len(term.answers) - 1
    outcomes = [
        Outcome(word, {name: level}, comb(steps, step) * value**step * (1 - value) ** (steps - step))
        for step, (word, level) in enumerate(term.answers)
    ]
    return Question("grade" if term.is_grade else "presence", term.title, [name], outcomes)
