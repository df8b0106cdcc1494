"""The study's headline: the fewest patients whose concepts a user must annotate, by whichever method."""

from typing import Any

from cbm_components.reporting.cells import Rows, with_interval
from cbm_components.study.design import Arm, Design
from cbm_components.study.experiments import labels_read, prior_name
from cbm_components.study.scorer import StudyScorer

_GAIN = "concept_gain_over_diagnosis_only"


def candidates(scorer: StudyScorer, design: Design) -> Rows:
    """Each model that a user could choose, with its gain and all the labels that it read."""
    arms = dict.fromkeys([*design.curves.values(), *design.priors.values(), *design.drawings.values()])
    return [
        {
            "model": _name(arm, design),
            "fraction": arm.fraction,
            "annotated_patients": scorer.mean_annotated_patients(arm.fraction),
            _GAIN: scorer.scores(arm).concept_auc - scorer.diagnosis_only.concept_auc,
            **labels_read(scorer, arm, was_selected=arm.lambda_d is not None),
        }
        for arm in arms
        # With no annotation, nothing ties a standard CBM's concepts to their names.
        if arm.method == "hybrid" or (arm.method == "standard" and arm.fraction not in design.unannotated)
    ]


def reads_hidden_labels(row: dict[str, Any]) -> bool:
    return row["patients_read"] > row["patients_in_loss"]


def fewest_patients(models: Rows) -> str:
    """Blank if the test split cannot tell. A model that read hidden labels is charged for them."""

    def needed(row: dict[str, Any]) -> int:
        return row["patients_read"] if reads_hidden_labels(row) else row["annotated_patients"]

    if not any(row[_GAIN].has_interval for row in models):
        return ""
    if not (above := [row for row in models if row[_GAIN].interval[0] > 0]):
        return "No model in this study reads the concepts clearly better than a guess from the diagnosis."
    best = min(above, key=lambda row: (needed(row), -row[_GAIN].value))
    text = (
        "The fewest annotated patients with which any model reads the concepts clearly better than a guess from the "
        f"diagnosis is {needed(best)}, for {best['model']}: {with_interval(best[_GAIN])} in mean concept AUC."
    )
    if best["patients_read"] > needed(best):
        return f"{text} That count is for each fold model; they read {best['patients_read']} between them."
    return f"{text} That counts every patient whose concept labels it read."


def _name(arm: Arm, design: Design) -> str:
    if arm.method == "standard":
        return "the standard CBM"
    prior = "your prior file" if prior_name(arm) == "file" else f"the {arm.prior} prior"
    helps = [prior] * arm.uses_prior + ["the drawings"] * (arm.uses_drawings and design.has_drawings)
    helps += ["the selected λd"] * (arm.lambda_d is not None and arm.uses_prior)
    return f"the hybrid CBM with {' and '.join(helps)}"
