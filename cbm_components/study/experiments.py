"""The tables that compare arms. Each is a list of rows, whose estimates carry their intervals."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cbm_components.bundle.recipe import PRIOR_SOURCES
from cbm_components.data.dataset import LesionDataset
from cbm_components.reporting.cells import Rows
from cbm_components.reporting.scores import Scores
from cbm_components.study.design import Arm, Design
from cbm_components.study.scorer import StudyScorer
from cbm_components.training.statistics import Estimate


def select_lambda_d(scorer: StudyScorer, design: Design) -> tuple[float | None, Rows]:
    """The paper's rule: the best mean validation concept AUC at scarce annotation. Ties go to the smaller weight.

    Returns:
        The weight, or None if a run is missing or validation has no concept AUC, and the table behind it.
    """
    arms: dict[Any, list[Arm]] = defaultdict(list)
    for arm in design.selection:
        arms[arm.lambda_d].append(arm)
    aucs = {
        weight: float(np.mean([scorer.ensemble(arm).mean_metric("validation", "concept_auc") for arm in group]))
        for weight, group in arms.items()
    }
    is_whole = _folds(scorer, design.selection) == scorer.spec.folds and not np.isnan(list(aucs.values())).any()
    best = max(aucs, key=aucs.__getitem__) if aucs and is_whole else None
    return best, [{"lambda_d": w, "validation_concept_auc": auc, "selected": w == best} for w, auc in aucs.items()]


def curves(scorer: StudyScorer, design: Design) -> Rows:
    """`results.csv`: the paper's Figures 2 and 3, with what it leaves out."""
    rows, arms = [], design.curves
    for (method, fraction), arm in arms.items():
        scores, rivals = scorer.scores(arm), {}
        for rival in ("standard", "blackbox"):
            other = arms.get((rival, fraction)) if rival != method != "blackbox" else None
            rivals[rival] = scorer.scores(other) if other else None
        standard, blackbox = rivals.values()
        rows.append(
            {
                "method": method,
                "fraction": fraction,
                "prior": prior_name(arm),
                "annotated_patients": 0 if method == "blackbox" else scorer.mean_annotated_patients(fraction),
                **_all_scores(scorer, scores),
                "concept_gain_over_standard": standard and scores.concept_auc - standard.concept_auc,
                "diagnosis_gain_over_standard": standard and scores.diagnosis_auc - standard.diagnosis_auc,
                "diagnosis_gain_over_blackbox": blackbox and scores.diagnosis_auc - blackbox.diagnosis_auc,
                **labels_read(scorer, arm, was_selected=design.lambda_d is not None),
                "folds": _folds(scorer, [arm]),
            }
        )
    if scorer.vlm_probabilities is not None:
        scored = _all_scores(scorer, scorer.score(scorer.vlm_probabilities))
        rows += [
            {"method": "vlm", "fraction": fraction, "annotated_patients": 0, **scored}
            for fraction in design.spec.fractions
        ]
    return rows


def drawings(scorer: StudyScorer, design: Design) -> Rows:
    rows = []
    for (variant, fraction), arm in design.drawings.items():
        gain = scorer.scores(arm).concept_auc - scorer.scores(design.drawings["neither", fraction]).concept_auc
        row = {"taught_by": variant, "fraction": fraction}
        row |= {"annotated_patients": scorer.mean_annotated_patients(fraction), **_averaged(scorer, [arm])}
        rows.append(row | {"concept_gain_over_standard": None if variant == "neither" else gain})
    return rows


def sweep(scorer: StudyScorer, design: Design) -> Rows:
    return [
        {"prior": prior_name(arm), "lambda_d": weight, "fraction": fraction, **_averaged(scorer, [arm])}
        for (_, weight, fraction), arm in design.sweep.items()
    ]


def sweep_summary(scorer: StudyScorer, design: Design) -> Rows:
    """The sweep averaged over scarce annotation, with each manual prior set against the study's own."""
    rows = []
    for prior, weight in dict.fromkeys(key[:2] for key in design.sweep):
        arms = [Arm("hybrid", fraction, prior, weight) for fraction in design.low_fractions]
        if not arms:
            continue
        row = {"prior": prior_name(arms[0]), "lambda_d": weight, **_averaged(scorer, arms)}
        if prior != design.spec.prior:
            own = _averaged(scorer, [replace(arm, prior=design.spec.prior) for arm in arms])
            row["concept_change"] = row["concept_auc"] - own["concept_auc"]
        rows.append(row)
    return rows


def priors(scorer: StudyScorer, design: Design) -> Rows:
    rows = []
    for (prior, fraction), arm in design.priors.items():
        row = {"prior": prior, "fraction": fraction, "annotated_patients": scorer.mean_annotated_patients(fraction)}
        gain = scorer.scores(arm).concept_auc - scorer.scores(design.priors["none", fraction]).concept_auc
        row |= _averaged(scorer, [arm]) | {"concept_gain_over_standard": None if prior == "none" else gain}
        rows.append(row | labels_read(scorer, arm, was_selected=False))
    return rows


def ablations(scorer: StudyScorer, design: Design) -> Rows:
    groups: dict[str, list[Arm]] = defaultdict(list)
    for (variant, _), arm in design.ablations.items():
        groups[variant].append(arm)
    rows = [{"variant": variant, **_averaged(scorer, arms)} for variant, arms in groups.items()]
    for row in rows[1:]:
        row |= {f"{name}_change": row[f"{name}_auc"] - rows[0][f"{name}_auc"] for name in ("diagnosis", "concept")}
    return rows


def drift(scorer: StudyScorer, design: Design) -> Rows:
    names = ("l2", "relative_l2", "cosine_to_prior")
    return [
        {
            "variant": variant,
            **{name: scorer.ensemble(arm).mean_metric("drift", name) for name in names},
            "folds": _folds(scorer, [arm]),
        }
        for variant, arm in design.drift.items()
    ]


def draws(scorer: StudyScorer, design: Design) -> Rows:
    return [
        {"method": method, "fraction": fraction, "draw": draw, **_averaged(scorer, [arm])}
        for (method, fraction, draw), arm in design.draws.items()
    ]


# Each makes the table of its own name from the scorer and the design.
COMPARISONS = (drawings, sweep, sweep_summary, priors, ablations, drift, draws)


def draw_spread(draw_rows: Rows) -> Rows:
    rows = []
    for method in dict.fromkeys(row["method"] for row in draw_rows):
        for score in ("diagnosis_auc", "concept_auc"):
            values = np.array([row[score].value for row in draw_rows if row["method"] == method])
            spread = {"mean": values.mean(), "sd": values.std(ddof=1), "lowest": values.min(), "highest": values.max()}
            rows.append({"method": method, "score": score, "draws": len(values), **spread})
    return rows


def mean_gain_of_prior(scorer: StudyScorer, design: Design, fractions: Sequence[float]) -> Estimate:
    """The hybrid's concept AUC over the standard CBM's, averaged over `fractions`."""
    hybrid, standard = (
        _averaged(scorer, [design.curves[method, fraction] for fraction in fractions])["concept_auc"]
        for method in ("hybrid", "standard")
    )
    return hybrid - standard


def prior_name(arm: Arm) -> str | None:
    """A prior file's path stays out of the results."""
    if arm.method != "hybrid":
        return None
    return arm.prior if arm.prior in PRIOR_SOURCES else "file"


def _all_scores(scorer: StudyScorer, scores: Scores) -> dict[str, Any]:
    benign, malignant = map(scorer.bootstrap.mean_of_defined, scores.concept_aucs_within)
    return {
        "diagnosis_auc": scores.diagnosis_auc,
        "concept_auc": scores.concept_auc,
        "concepts_scored": sum(auc.is_defined for auc in scores.concept_aucs),
        "common_concept_auc": scores.common_concept_auc,
        "concept_auc_in_benign": benign,
        "concept_auc_in_malignant": malignant,
        "brier_score": scores.brier_score,
        "concept_gain_over_diagnosis_only": scores.concept_auc - scorer.diagnosis_only.concept_auc,
    }


def _averaged(scorer: StudyScorer, arms: Sequence[Arm]) -> dict[str, Any]:
    scores, mean = [scorer.scores(arm) for arm in arms], scorer.bootstrap.mean_of_all
    return {
        "diagnosis_auc": mean([item.diagnosis_auc for item in scores]),
        "concept_auc": mean([item.concept_auc for item in scores]),
        "folds": _folds(scorer, arms),
    }


def _folds(scorer: StudyScorer, arms: Sequence[Arm]) -> int:
    """The fewest finished folds of any of the arms."""
    return min((len(scorer.ensemble(arm).jobs) for arm in arms), default=0)


def labels_read(scorer: StudyScorer, arm: Arm, *, was_selected: bool) -> dict[str, int]:
    """The patients whose concept labels any of the arm's fold models read, by use, and the labels in all.

    `was_selected` says whether their `lambda_d` was chosen by validation concept AUC.
    """
    partitions = [] if arm.method == "blackbox" else scorer.partitions(arm.fraction)
    is_hybrid = arm.method == "hybrid"
    visible = [partition.train for partition in partitions]
    unhidden = [replace(part.train, labels=part.unhidden_labels) for part in partitions]
    counted = {"data": unhidden, "annotated": visible, "updated": visible}
    uses = {
        "loss": _labels_by_lesion(visible),
        "prior": _labels_by_lesion(counted.get(arm.prior, []) if is_hybrid else []),
        "validation": _labels_by_lesion([part.validation for part in partitions] if is_hybrid and was_selected else []),
    }
    together = {lesion: count for lesions in uses.values() for lesion, count in lesions.items()}
    patients = {f"patients_in_{use}": len({patient for patient, _ in lesions}) for use, lesions in uses.items()}
    return {
        **patients,
        "patients_read": len({patient for patient, _ in together}),
        "labels_read": sum(together.values()),
    }


def _labels_by_lesion(parts: list[LesionDataset]) -> dict[tuple[str, str], int]:
    return {
        (case.patient_id, case.case_id): count
        for part in parts
        for case, count in zip(part.cases, part.labels[:, :-1].isfinite().sum(dim=1).tolist(), strict=True)
        if count
    }
