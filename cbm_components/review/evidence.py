"""Which validation AUCs rest on enough lesions to be shown. On two lesions, an AUC is 0 or 1."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from cbm_components.bundle.model_info import LEAST_POSITIVES

_LEAST_OF_A_DIAGNOSIS = 3  # up to `LEAST_POSITIVES`, the comparison has a caution of its own


def sound_concept_aucs(
    aucs: Mapping[str, float | None], positives: Mapping[str, int], annotated: int
) -> dict[str, float]:
    """Those with enough lesions that have the concept, and enough that lack it. Older runs counted no `positives`."""
    counts = {name: positives.get(name, annotated // 2) for name in aucs}
    return {
        name: auc
        for name, auc in aucs.items()
        if auc is not None and min(counts[name], annotated - counts[name]) >= LEAST_POSITIVES
    }


def sound_comparison(comparison: Mapping[str, Any]) -> dict[str, Any]:
    """For the `served` and the `new` model, the scores that are worth showing. None stands for too few lesions."""
    positives, annotated = comparison.get("concept_positives", {}), comparison["lesions_with_concepts"]
    malignant = comparison.get("malignant_lesions", comparison["lesions"] // 2)
    has_diagnoses = min(malignant, comparison["lesions"] - malignant) >= _LEAST_OF_A_DIAGNOSIS
    sound = {}
    for model in ("served", "new"):
        aucs = sound_concept_aucs(comparison[model]["concept_aucs"], positives, annotated)
        sound[model] = {
            "diagnosis_auc": comparison[model]["diagnosis_auc"] if has_diagnoses else None,
            "concept_auc": fmean(aucs.values()) if aucs else None,
            "concept_aucs": aucs,
        }
    return sound
