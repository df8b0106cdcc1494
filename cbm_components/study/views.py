"""A study's scores with the views of each lesion pooled. Every other table scores each view alone."""

import numpy as np
import torch

from cbm_components.data.views import view_indices
from cbm_components.model.pooling import pool_logits
from cbm_components.reporting.cells import Rows
from cbm_components.study.design import Design
from cbm_components.study.scorer import STORED_PRECISION, StudyScorer


def pooled_views(scorer: StudyScorer, design: Design) -> Rows:
    """Each fold's model pools the views as it would in prediction, and the folds are then averaged as ever."""
    if not (lesions := view_indices(scorer.test.cases)):
        return []
    rows: Rows = []
    for (method, fraction), arm in design.curves.items():
        ensemble = scorer.ensemble(arm)
        if not ensemble.jobs or (method == "blackbox" and any(row["method"] == method for row in rows)):
            continue
        logits = torch.from_numpy(ensemble.by_fold).logit(STORED_PRECISION)
        pooled = scorer.score(np.mean([pool_logits(fold, lesions).sigmoid().numpy() for fold in logits], axis=0))
        single = scorer.scores(arm)
        rows.append(
            {
                "method": method,
                "fraction": fraction,
                "concept_auc": pooled.concept_auc,
                "concept_gain_over_single_view": pooled.concept_auc - single.concept_auc,
                "diagnosis_auc": pooled.diagnosis_auc,
                "diagnosis_gain_over_single_view": pooled.diagnosis_auc - single.diagnosis_auc,
                "brier_score": pooled.brier_score,
                "folds": len(ensemble.jobs),
            }
        )
    return rows
