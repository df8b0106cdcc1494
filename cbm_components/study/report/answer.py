"""The study's answer in plain words."""

from itertools import pairwise

from cbm_components.study.design import Design
from cbm_components.study.evidence import Evidence
from cbm_components.study.experiments import Rows, mean_gain_of_prior
from cbm_components.study.report.cells import METHOD_NAMES, percent, with_interval
from cbm_components.study.statistics import Estimate

_MOST_OF_THE_GAIN = 0.8


def marginal_gains(lead: Rows) -> Rows:
    """One method's curve, with what each step along it buys for every ten further annotated patients."""
    kept = ("annotated_patients", "fraction", "concept_auc", "concept_gain_over_diagnosis_only")
    rows = [{name: row[name] for name in kept} for row in lead]
    for earlier, row in pairwise(rows):
        if (added := row["annotated_patients"] - earlier["annotated_patients"]) > 0:
            step = row["concept_auc"] - earlier["concept_auc"]
            row["gain_per_ten_more_patients"] = Estimate(step.values * 10 / added, is_difference=True)
    return rows


def answer(evidence: Evidence, design: Design, curves: Rows, priors: Rows) -> list[str]:
    """Paragraphs. Each claim of a difference rests on its 95% interval."""
    if design.focus is None:
        return [f"The black box's diagnosis AUC is {with_interval(row['diagnosis_auc'])}." for row in curves[:1]]
    lead = [row for row in curves if row["method"] == design.focus.method]
    focus = next(row for row in lead if row["fraction"] == design.focus.fraction)
    paragraphs = [_annotations(evidence, lead), _prior(evidence, design, focus, priors), _diagnosis(focus)]
    return list(filter(None, paragraphs))


def _annotations(evidence: Evidence, lead: Rows) -> str:
    line, name = (
        evidence.diagnosis_only.concept_auc,
        METHOD_NAMES[lead[0]["method"]].replace("Hy", "hy").replace("St", "st"),
    )
    if not line.is_defined:
        return "Concepts cannot be scored, since none is both present and absent in the test split. Annotate it."
    if not (scored := [row for row in lead if row["concept_auc"].is_defined]):
        return f"No run of the {name} has finished."
    first, last = scored[0], scored[-1]
    text = f"Knowing only each lesion's diagnosis gives a mean concept AUC of {line.value:.3f}. The {name} gives "
    text += " and ".join(
        f"{row['concept_auc'].value:.3f} with {row['annotated_patients']} annotated patients"
        for row in ([first, last] if len(scored) > 1 else [first])
    )
    above = [row for row in scored if row["concept_gain_over_diagnosis_only"].interval[0] > 0]
    if not above:
        return f"{text}. At no count is it clearly above that line."
    text += (
        f". It is first clearly above that line with {above[0]['annotated_patients']} patients, by "
        f"{with_interval(above[0]['concept_gain_over_diagnosis_only'])}."
    )
    most = _MOST_OF_THE_GAIN * last["concept_gain_over_diagnosis_only"].value
    enough = next((row for row in scored if row["concept_gain_over_diagnosis_only"].value >= most > 0), last)
    if enough is not last:
        few, many = enough["annotated_patients"], last["annotated_patients"]
        text += f" With {few} it has at least {percent(_MOST_OF_THE_GAIN)} of the gain that {many} bring."
    return text


def _prior(evidence: Evidence, design: Design, focus: dict, priors: Rows) -> str:
    gain = mean_gain_of_prior(evidence, design)
    if gain is None or not gain.is_defined:
        return ""
    low = design.low_fractions
    span = " to ".join(map(percent, dict.fromkeys([low[0], low[-1]])))
    text = (
        f"The {focus['prior']} prior {_verdict(gain, 'helped', 'hurt', 'made no clear difference')}: at {span} "
        f"annotation it changed the mean concept AUC by {with_interval(gain)} against the standard CBM."
    )
    if focus["patients_read"] > focus["patients_in_loss"]:
        text += (
            f" That is not free: at {percent(focus['fraction'])}, {focus['patients_in_loss']} patients count as "
            f"annotated in some fold, but the labels of {focus['patients_read']} were read."
        )
    for row in priors:
        if row["prior"] in {"annotated", "manual"} - {focus["prior"]} and row["fraction"] == focus["fraction"]:
            change = with_interval(row["concept_gain_over_standard"])
            text += f" The {row['prior']} prior reads no more than the loss does, and changed it there by {change}."
    return text


def _diagnosis(focus: dict) -> str:
    if not focus["diagnosis_auc"].is_defined:
        return ""
    auc = with_interval(focus["diagnosis_auc"])
    text = f"With {focus['annotated_patients']} annotated patients, the diagnosis AUC is {auc}"
    gap = focus["diagnosis_gain_over_blackbox"]
    if gap is None or not gap.is_defined:
        return f"{text}."
    verdict = _verdict(gap, "above", "below", "not clearly apart from")
    return f"{text}: {verdict} the black box, by {with_interval(gap)}."


def _verdict(difference: Estimate, better: str, worse: str, unclear: str) -> str:
    low, high = difference.interval
    return better if low > 0 else worse if high < 0 else unclear
