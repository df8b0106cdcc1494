"""The diagnosis after a reader has answered, by each model's own rule. The heads stay as they are."""

from collections.abc import Iterator, Mapping
from typing import Protocol

import numpy as np
from scipy.special import expit

from cbm_components.data.terms import Term
from cbm_components.explain.answers import Forecast, combine
from cbm_components.explain.questions import open_questions
from cbm_components.model.priors import PRESENT_ABOVE

POLICIES = ("random", "uncertainty", "expected effect")


class Folds(Protocol):
    """A study's `Ensemble`, which gives the shapes, or one model as its only fold."""

    @property
    def by_fold(self) -> np.ndarray: ...
    @property
    def heads(self) -> tuple[np.ndarray, np.ndarray]: ...
    @property
    def answer_weights(self) -> np.ndarray: ...


def malignancy(ensemble: Folds, concepts: np.ndarray) -> np.ndarray:
    """The folds' mean probability, for concepts of shape (folds, lesions, concepts)."""
    return expit(_logits(ensemble, concepts)).mean(axis=0)


def from_truth(ensemble: Folds, truth: np.ndarray) -> np.ndarray:
    """The malignancy from the labels in place of the predictions, where there are any."""
    return malignancy(ensemble, np.where(np.isnan(truth), ensemble.by_fold[..., :-1], truth))


def with_oracle(ensemble: Folds, truth: np.ndarray) -> np.ndarray:
    """The paper's correction: only the concepts on the wrong side of 0.5, which takes knowing them all."""
    is_wrong = (ensemble.by_fold[..., :-1] > PRESENT_ABOVE) != (truth > PRESENT_ABOVE)
    return malignancy(ensemble, _combined(ensemble, np.where(is_wrong, truth, np.nan)))


def after_each_check(
    ensemble: Folds, truth: np.ndarray, terms: Mapping[str, Term], policy: str, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """The malignancy after no check, one, and so on up to every question. An exclusive group is one question.

    A policy sees the predictions and the answers so far. It asks last the questions that no label answers.
    """

    def by_name(values: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(terms, np.moveaxis(values, -1, 0), strict=True))

    predicted = ensemble.by_fold[..., :-1]
    head = by_name(predicted), by_name(ensemble.heads[0]), by_name(ensemble.answer_weights)
    questions = open_questions(head[0], terms)
    covers = np.array([[name in question.concepts for name in terms] for question in questions])
    is_settled = ((truth == 1) @ covers.T) @ covers  # a member that is present settles its group's blanks
    truth = np.where(is_settled & np.isnan(truth), 0, truth)
    is_answerable = ~np.isnan(truth) @ covers.T
    is_asked = np.zeros_like(is_answerable)
    doubt = 0.5 - np.abs(predicted.mean(axis=0) - 0.5)
    for _ in range(len(questions) + 1):
        concepts = _combined(ensemble, np.where(is_asked @ covers, truth, np.nan))
        yield malignancy(ensemble, concepts)
        if policy == "random":
            priority = rng.random(is_asked.shape)
        elif policy == "uncertainty":
            priority = (doubt[:, None] * covers).max(axis=-1)
        else:
            forecast = Forecast(_logits(ensemble, concepts), *head)
            priority = np.column_stack([forecast.expected_change(question).mean(axis=0) for question in questions])
        is_asked[np.arange(len(truth)), np.where(is_answerable & ~is_asked, priority, -1).argmax(axis=1)] = True


def _logits(ensemble: Folds, concepts: np.ndarray) -> np.ndarray:
    weights, biases = ensemble.heads
    return (concepts * weights).sum(axis=-1) + biases


def _combined(ensemble: Folds, answers: np.ndarray) -> np.ndarray:
    predicted = ensemble.by_fold[..., :-1]
    return np.where(np.isnan(answers), predicted, combine(predicted, answers, ensemble.answer_weights))
