"""Whether the model should be recalibrated on the cohort."""

from typing import NamedTuple

from cbm_components.errors import InputError
from cbm_components.evaluation.calibration import calibration_line
from cbm_components.evaluation.findings import Findings
from cbm_components.reporting.cells import verdict
from cbm_components.training.predictions import require_calibration_data

# In a large cohort any miscalibration is clear, so it must also be this large to matter.
LEAST_SHIFT = 0.2  # in logits
SOUND_SLOPES = (0.8, 1.25)


class Advice(NamedTuple):
    """`is_advised` is None where the cohort cannot tell."""

    is_advised: bool | None
    reason: str


def recalibration_advice(findings: Findings) -> Advice:
    """By the lesions whatever `--per` says, since the model's probabilities are a lesion's."""
    lesions, tables = findings.lesions, findings.tables
    if tables["seen_rows"]:
        return Advice(None, "Lesions that the model has seen cannot tell whether to recalibrate it.")
    if lesions.is_small:
        return Advice(None, "There are too few patients of one diagnosis to tell whether to recalibrate.")
    try:
        require_calibration_data(findings.predictions)
    except InputError as refusal:
        return Advice(None, str(refusal))
    line = tables["diagnosis"] if findings.sample is lesions else calibration_line(lesions)
    slope, intercept = line["calibration_slope"], line["calibration_intercept"]
    faults = []
    if abs(intercept.value) > LEAST_SHIFT and (side := verdict(intercept, "low", "high", "")):
        faults.append(
            f"too {side} (they average {lesions.malignancy.mean():.0%}, and {lesions.diagnoses.mean():.0%} of the "
            "lesions are malignant)"
        )
    if slope.value < SOUND_SLOPES[0] and slope.interval[1] < 1:
        faults.append("too extreme")
    if slope.value > SOUND_SLOPES[1] and slope.interval[0] > 1:
        faults.append("too cautious")
    if faults:
        return Advice(True, f"Recalibrate before you rely on the probabilities: here they are {' and '.join(faults)}.")
    return Advice(False, "This cohort shows no clear need to recalibrate.")
