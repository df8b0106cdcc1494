"""The tables that look inside one arm: its concepts, what its diagnosis rests on, correction and calibration."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from cbm_components.model.priors import PRESENT_ABOVE
from cbm_components.reporting import correction
from cbm_components.reporting.cells import Rows
from cbm_components.reporting.scores import calibration_bins
from cbm_components.study.design import Arm
from cbm_components.study.scorer import StudyScorer

_RANDOM_ORDERS = 10


def concepts(scorer: StudyScorer, arm: Arm) -> Rows:
    scores, labels, rows = scorer.scores(arm), scorer.labels, []
    patients = np.array([case.patient_id for case in scorer.test.cases])
    visible = [(part.train.labels > PRESENT_ABOVE).sum(dim=0).numpy() for part in scorer.partitions(arm.fraction)]
    for index, name in enumerate(scorer.concepts):
        present, absent = labels[:, index] > PRESENT_ABOVE, labels[:, index] <= PRESENT_ABOVE
        row = {
            "concept": name,
            "test_labels": int((present | absent).sum()),
            "test_positives": int(present.sum()),
            "malignant_positives": int(labels[present, -1].sum()),
            "annotated_positives": round(np.mean(visible, axis=0)[index]),
            "diagnosis_only_auc": scorer.diagnosis_only.concept_aucs[index].value,
        }
        rows.append(row | scores.concept_cells(index, patients))
    return rows


def reliance(scorer: StudyScorer, arm: Arm) -> Rows:
    ensemble = scorer.ensemble(arm)
    predicted = ensemble.probabilities[:, -1]
    sources = {
        "predicted concepts": predicted,
        "predicted concepts rounded to 0 or 1": correction.malignancy(ensemble, ensemble.by_fold[..., :-1].round()),
    }
    if scorer.can_judge_concepts:
        with_truth = correction.from_truth(ensemble, scorer.labels[:, :-1])
        sources["true concepts, through the model's head"] = _where_annotated(scorer, with_truth)
        if (fitted := _from_true_concepts(scorer)) is not None:
            sources["true concepts, through a head fitted on them"] = _where_annotated(scorer, fitted)
    return _against_first(scorer, "diagnosis_from", sources | {"lesion size alone": _from_size(scorer)})


def oracle(scorer: StudyScorer, arm: Arm) -> Rows:
    if not scorer.can_judge_concepts:
        return []
    ensemble = scorer.ensemble(arm)
    corrected = correction.with_oracle(ensemble, scorer.labels[:, :-1])
    sources = {"predicted": ensemble.probabilities[:, -1], "corrected": corrected}
    return _against_first(scorer, "concepts", {name: _where_annotated(scorer, sources[name]) for name in sources})


def checks(scorer: StudyScorer, arm: Arm) -> Rows:
    """Diagnosis AUC by the number of checks, of which an exclusive group is one. Random is a mean over orders."""
    if not scorer.can_judge_concepts:
        return []
    ensemble, truth, rng = scorer.ensemble(arm), scorer.labels[:, :-1], np.random.default_rng(scorer.spec.seed)
    columns = {}
    for policy in correction.POLICIES:
        orders = [
            [
                scorer.diagnosis_auc(_where_annotated(scorer, malignancy))
                for malignancy in correction.after_each_check(ensemble, truth, scorer.terms, policy, rng)
            ]
            for _ in range(_RANDOM_ORDERS if policy == "random" else 1)
        ]
        columns[policy.replace(" ", "_")] = map(scorer.bootstrap.mean_of_all, zip(*orders, strict=True))
    return [
        {"concepts_checked": count, **dict(zip(columns, aucs, strict=True))}
        for count, aucs in enumerate(zip(*columns.values(), strict=True))
    ]


def reliability(scorer: StudyScorer, arms: list[Arm]) -> Rows:
    """The share of malignant lesions against the mean prediction, in bins of equal count."""
    rows, diagnoses = [], scorer.labels[:, -1]
    for arm in arms:
        predicted = scorer.scores(arm).probabilities[:, -1]
        rows += [
            {
                "method": arm.method,
                "lesions": len(members),
                "predicted": predicted[members].mean(),
                "observed": diagnoses[members].mean(),
            }
            for members in calibration_bins(predicted)
        ]
    return rows


def _where_annotated(scorer: StudyScorer, scores: np.ndarray) -> np.ndarray:
    """Leaves out the lesions with no true concept to give, which would water down what true concepts do."""
    return np.where(scorer.test.is_annotated.numpy(), scores, np.nan)


def _against_first(scorer: StudyScorer, column: str, sources: dict[str, np.ndarray]) -> Rows:
    """Each source's AUC on the lesions that it scores, and its change from the first source's on the same lesions."""
    rows: Rows = []
    first = next(iter(sources.values()))
    for name, scores in sources.items():
        auc, is_scored = scorer.diagnosis_auc(scores), ~np.isnan(scores)
        change = auc - scorer.diagnosis_auc(np.where(is_scored, first, np.nan)) if rows else None
        rows.append({column: name, "lesions": int(is_scored.sum()), "diagnosis_auc": auc, "diagnosis_change": change})
    return rows


def _from_true_concepts(scorer: StudyScorer) -> np.ndarray | None:
    """A logistic regression on the annotated lesions outside the test split. A blank cell takes its column's mean."""
    labels = scorer.development.labels[scorer.development.is_annotated]
    if labels[:, -1].unique().numel() < 2:
        return None
    means = labels[:, :-1].nanmean(dim=0).nan_to_num().numpy()
    train, test = (np.where(np.isnan(cells), means, cells) for cells in (labels[:, :-1].numpy(), scorer.labels[:, :-1]))
    return LogisticRegression(max_iter=1000).fit(train, labels[:, -1].numpy()).decision_function(test)


def _from_size(scorer: StudyScorer) -> np.ndarray:
    """Size, signed by whether larger lesions are more often malignant outside the test split."""
    sizes, development = scorer.grid.cohort.sizes, scorer.development
    known = np.array([sizes[case.case_id] for case in development.cases])
    is_malignant = development.labels[:, -1].numpy() == 1
    direction = 1 if np.median(known[is_malignant]) >= np.median(known[~is_malignant]) else -1
    return direction * np.array([sizes[case_id] for case_id in scorer.case_ids])
