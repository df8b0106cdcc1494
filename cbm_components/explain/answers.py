"""The one rule by which a reader's answer moves the score. `report/head.js` repeats it in the pages.

The diagnosis head reads a weighted mean of the network's probability and the answer. An answer weight of 1 is the
paper's rule, which replaces the probability. Every number here may also be an array, as in a study.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from scipy.special import expit

from cbm_components.explain.questions import Question


def combine(predicted: Any, answer: Any, answer_weight: Any) -> Any:
    """The value that the diagnosis head reads for a concept that has an answer."""
    return (1 - answer_weight) * predicted + answer_weight * answer


class Forecast(NamedTuple):
    """What further answers would do to a malignancy `logit`. The other fields are by concept."""

    logit: Any
    predicted: Mapping[str, Any]
    weights: Mapping[str, Any]
    answer_weights: Mapping[str, Any]

    def malignancy_after(self, answers: Mapping[str, Any]) -> Any:
        """For concepts that have no answer yet."""
        return expit(self.logit + sum(self._move(name, answer) for name, answer in answers.items()))

    def expected_change(self, question: Question) -> Any:
        """How far the answer is expected to move the malignancy, up or down."""
        now = expit(self.logit)
        return sum(one.chance * abs(self.malignancy_after(one.values) - now) for one in question.outcomes)

    def _move(self, name: str, answer: Any) -> Any:
        predicted = self.predicted[name]
        return self.weights[name] * (combine(predicted, answer, self.answer_weights[name]) - predicted)
