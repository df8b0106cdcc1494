"""The lesions that the model got most wrong, each with its pictures and its explanation."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from cbm_components.data.manifest import Lesion
from cbm_components.data.modalities.display import crop_picture, picture_uri
from cbm_components.data.terms import Term
from cbm_components.evaluation.findings import Findings
from cbm_components.explain.explanation import Explanation
from cbm_components.model.priors import PRESENT_ABOVE

_MOST_OF_A_KIND = 4
_MOST_VIEWS = 4
_MOST_REASONS = 4


class Reason(NamedTuple):
    """A concept as the model saw it and as it is labeled, and its contribution in logits."""

    title: str
    seen: str
    label: str
    contribution: float


class WorstError(NamedTuple):
    case_ids: list[str]
    pictures: list[str]
    malignancy: float
    reasons: list[Reason]


def worst_errors(findings: Findings) -> dict[str, list[WorstError]]:
    """By true diagnosis. A flagged lesion's score is no verdict, so it is no error either."""
    lesions = findings.lesions
    is_wrong = (lesions.malignancy >= findings.model.info.threshold) != lesions.diagnoses
    is_wrong &= findings.plan.lesions.highest(findings.is_row_flagged) == 0
    ranked = np.argsort(-np.abs(lesions.malignancy - lesions.diagnoses), kind="stable")
    wrong = ranked[is_wrong[ranked]]
    return {
        name: [_error(findings, lesion) for lesion in wrong[lesions.diagnoses[wrong] == kind][:_MOST_OF_A_KIND]]
        for name, kind in (("malignant", 1), ("benign", 0))
    }


def _label_in_words(term: Term, label: float) -> str:
    if np.isnan(label):
        return ""
    if term.is_grade:
        return term.describe(label)
    return "present" if label > PRESENT_ABOVE else "absent"


def _error(findings: Findings, lesion: int) -> WorstError:
    model, dataset = findings.model, findings.predictions.dataset
    rows = findings.plan.lesions.rows[lesion]
    case_ids, (*concepts, malignancy) = [dataset.cases[row].case_id for row in rows], findings.probabilities[lesion]
    explanation = Explanation(
        case_id=case_ids[0],
        predicted=dict(zip(model.concepts, concepts, strict=True)),
        weights=model.weights,
        means=model.means,
        baseline=float(logit(malignancy)) if model.baseline is None else model.baseline,
        model=model.info,
        lesion=Lesion(Path()),
        open_image=lambda: None,
    )
    shares, labels = explanation.contributions, dict(zip(model.concepts, findings.labels[lesion], strict=False))
    reasons = []
    for name in sorted(shares, key=lambda name: -abs(shares[name]))[:_MOST_REASONS]:
        term, label = explanation.terms[name], labels[name]
        reasons.append(Reason(term.title, explanation.describe(name), _label_in_words(term, label), shares[name]))
    pictures = [picture_uri(crop_picture(dataset.images[row].numpy())) for row in rows[:_MOST_VIEWS]]
    return WorstError(case_ids, pictures, float(malignancy), reasons)
