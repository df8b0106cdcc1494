"""Every number of an evaluation, from a model's predictions."""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from cbm_components.data.views import view_indices
from cbm_components.evaluation import diagnosis
from cbm_components.evaluation.calibration import calibration_line
from cbm_components.evaluation.cohort import CAUSES, Cohort
from cbm_components.evaluation.comparison import compare, read_comparator
from cbm_components.evaluation.concepts import score_concepts, score_corrections
from cbm_components.evaluation.own_columns import OwnColumns
from cbm_components.evaluation.request import Request
from cbm_components.evaluation.subgroups import read_subgroups, score_subgroups
from cbm_components.evaluation.units import RESAMPLES, Sample, Units
from cbm_components.explain.model import Model
from cbm_components.model.pooling import pool_logits
from cbm_components.training.predictions import Predictions


class Plan:
    """All that needs no prediction, so that a bad column is refused before the network runs.

    Attributes:
        units: The lesions, or the patients, as `--per` says.
    """

    def __init__(self, request: Request, cohort: Cohort, own: OwnColumns | None) -> None:
        self.request, self.cohort, self.own = request, cohort, own
        cases = cohort.lesions.cases
        self.case_ids = [case.case_id for case in cases]
        self.lesions, self.patients = Units.lesions(cases), Units([case.patient_id for case in cases])
        self.units = self.patients if request.per == "patient" else self.lesions
        columns = dict.fromkeys(own.name(column) for column in request.by if own)  # once, however it was spelled
        self.subgroups = [read_subgroups(own, column, self.case_ids, self.units) for column in columns if own]
        self.comparator = None
        if own and request.compare is not None:
            self.comparator = read_comparator(own, request.compare, self.case_ids, self.lesions, self.units)


class Findings:
    """A lesion's views are pooled as in prediction. It has a label, or a flag, if any of its views has.

    Attributes:
        probabilities, labels: Of shape (lesions, concepts + 1).
        lesions, sample: The diagnoses of the lesions, and of the plan's units.
    """

    def __init__(self, model: Model, plan: Plan, predictions: Predictions) -> None:
        self.model, self.plan, self.predictions = model, plan, predictions
        dataset = predictions.dataset
        pooled = expit(pool_logits(predictions.logits, view_indices(dataset.cases)).numpy())
        labels = dataset.labels[:, [*range(len(model.concepts)), -1]].double().numpy()
        self.probabilities, self.labels = pooled[plan.lesions.first_rows], plan.lesions.highest(labels)
        self.is_row_flagged = np.array([bool(case.warnings) for case in dataset.cases])
        rows = plan.patients.owners, pooled[:, -1], labels[:, -1]
        self.lesions = Sample.of(plan.lesions, *rows)
        self.sample = self.lesions if plan.units is plan.lesions else Sample.of(plan.units, *rows)

    @cached_property
    def tables(self) -> dict[str, Any]:
        """As `report` in `metrics.json` has them, but with an `Estimate` for each score."""
        model, plan, sample = self.model, self.plan, self.sample
        is_sound = plan.units.highest(self.is_row_flagged) == 0
        causes = Counter(row.cause for row in plan.cohort.left_out)
        by_lesion = self.probabilities, self.labels
        return {
            "per": plan.request.per,
            "threshold": model.info.threshold,
            "resamples": RESAMPLES,
            "rows": len(plan.case_ids),
            "lesions": len(plan.lesions),
            "seen_rows": len(model.bundle.leakage_record().among(plan.cohort.lesions.cases)),
            "flagged_rows": int(self.is_row_flagged.sum()),
            "left_out": {cause: causes[cause] for cause in CAUSES},
            "diagnosis": self._diagnosis(sample),
            "without_flagged": self._diagnosis(sample.where(is_sound)) if 0 < is_sound.sum() < len(sample) else None,
            "reliability": diagnosis.reliability(sample),
            "net_benefit": diagnosis.net_benefit(sample) if self.has_both_diagnoses else [],
            "comparison": compare(sample, plan.comparator) if plan.comparator else None,
            "subgroups": [row for by in plan.subgroups for row in score_subgroups(sample, by, model.info.threshold)],
            "concepts": score_concepts(model, self.lesions, *by_lesion),
            "corrections": score_corrections(model, sample, plan.units, plan.lesions, *by_lesion),
        }

    @property
    def has_both_diagnoses(self) -> bool:
        return 0 < self.sample.diagnoses.sum() < len(self.sample)

    def _diagnosis(self, sample: Sample) -> dict[str, Any]:
        threshold = self.model.info.threshold
        return {
            **sample.counts,
            "is_small": sample.is_small,
            **diagnosis.confusion(sample, threshold),
            **diagnosis.accuracy(sample, threshold),
            **calibration_line(sample),
            "mean_malignancy": float(sample.malignancy.mean()),
        }
