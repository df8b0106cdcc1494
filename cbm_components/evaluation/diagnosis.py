"""How well a sample's malignancy tells its diagnoses."""

from dataclasses import replace

import numpy as np
from scipy.stats import beta

from cbm_components.evaluation.units import Sample
from cbm_components.reporting.cells import Rows
from cbm_components.reporting.scores import LEAST_PATIENTS, calibration_bins
from cbm_components.training.statistics import Estimate

RISKS = (0.02, *(step / 20 for step in range(1, 19)))  # at which net benefit is found


def accuracy(sample: Sample, threshold: float) -> dict[str, Estimate]:
    return {
        "auc": unless_perfect(sample.auc()),
        **at_cutoff(sample, sample.malignancy >= threshold),
        "brier_score": sample.trusted(sample.bootstrap.average((sample.malignancy - sample.diagnoses) ** 2)),
    }


def unless_perfect(auc: Estimate) -> Estimate:
    """Every resample of a perfect ranking is perfect too, which says nothing of the next patient."""
    return auc.without_interval() if auc.value in (0, 1) else auc


def at_cutoff(sample: Sample, is_called: np.ndarray) -> dict[str, Estimate]:
    is_malignant = sample.diagnoses == 1
    among = {"sensitivity": is_malignant, "specificity": ~is_malignant, "ppv": is_called, "npv": ~is_called}
    return {name: share(sample, is_called == is_malignant, part) for name, part in among.items()}


def share(sample: Sample, is_counted: np.ndarray, among: np.ndarray) -> Estimate:
    """Resamples would be too sure of a few patients, or of 0% or 100%. Those get Clopper and Pearson's interval."""
    estimate = sample.bootstrap.ratio(is_counted & among, among)
    patients = len(np.unique(sample.patients[among]))
    if not patients or (patients >= LEAST_PATIENTS and 0 < estimate.value < 1):
        return estimate
    hits = estimate.value * patients
    low = beta.ppf(0.025, hits, patients - hits + 1) if hits else 0
    high = beta.ppf(0.975, hits + 1, patients - hits) if hits < patients else 1
    return replace(estimate, bounds=(float(low), float(high)))


def confusion(sample: Sample, threshold: float) -> dict[str, int]:
    kinds = np.bincount(2 * sample.diagnoses.astype(int) + (sample.malignancy >= threshold), minlength=4).tolist()
    return dict(zip(("true_negatives", "false_positives", "false_negatives", "true_positives"), kinds, strict=True))


def net_benefit(sample: Sample) -> Rows:
    """Vickers and Elkin's: true positives, less false ones at the odds of the risk from which one would act."""
    risks = np.array(RISKS)[:, None]
    worth = np.where(sample.diagnoses == 1, 1, -risks / (1 - risks))
    sums = sample.bootstrap.totals(np.vstack([worth * (sample.malignancy >= risks), worth, np.ones(len(sample))]))
    lowest, rows = sample.malignancy[sample.diagnoses == 1].min(), []
    for risk, model, everyone in zip(RISKS, *np.split(sums[:-1] / sums[-1], 2), strict=True):
        gain = sample.trusted(Estimate(model) - Estimate(everyone))
        row = {"risk": risk, "net_benefit": sample.trusted(Estimate(model)), "acting_on_all": float(everyone[0])}
        # Where the sample misses no cancer, no resample does, and the gain would seem certain.
        rows.append(row | {"gain_over_all": gain if lowest < risk else gain.without_interval()})
    return rows


def reliability(sample: Sample) -> Rows:
    rows = []
    for members in calibration_bins(sample.malignancy):
        observed = share(sample, sample.diagnoses == 1, np.isin(np.arange(len(sample)), members))
        rows.append({"count": len(members), "predicted": sample.malignancy[members].mean(), "observed": observed})
    return rows
