"""An evaluation in sentences: what to beware of, what was found, and the methods for a paper."""

from typing import Any

from cbm_components import __version__
from cbm_components.bundle.metadata import MODEL
from cbm_components.evaluation.cohort import CAUSES
from cbm_components.evaluation.findings import Findings
from cbm_components.files import file_digest
from cbm_components.reporting.cells import verdict, with_interval
from cbm_components.reporting.scores import LEAST_PATIENTS
from cbm_components.training.statistics import Estimate

_DIGEST_SHOWN = 12


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def cautions(findings: Findings) -> list[str]:
    tables, overall, found = findings.tables, findings.tables["diagnosis"], []
    bundle = findings.model.bundle
    if findings.predictions.dataset.has_phantoms:
        found.append("These are generated phantoms. Nothing here holds for real lesions.")
    if seen := tables["seen_rows"]:
        found.append(
            f"This is no independent test: {seen:,} of the {counted(tables['rows'], 'row')} trained or calibrated the "
            "model, so the scores flatter it."
        )
    elif bundle.leakage_record().unrecorded:
        found.append("The model has no record of its lesions, so make sure yourself that none of these trained it.")
    if not findings.has_both_diagnoses:
        found.append(
            f"Every {tables['per']} here is {'malignant' if overall['malignant'] else 'benign'}, so the AUC and the "
            "calibration are undefined, and the predictive values say nothing."
        )
    elif overall["is_small"]:
        found.append(
            f"This cohort is small: fewer than {LEAST_PATIENTS} patients have one of the diagnoses. Most scores get no "
            "interval, and none should be trusted."
        )
    if overall["auc"].interval[1] < 0.5 or (overall["auc"].value == 0 and not overall["is_small"]):
        found.append("The AUC is clearly below chance. Check that 1 means malignant in the manifest.")
    if unreadable := tables["left_out"]["unreadable"]:
        found.append(f"The scores leave out {counted(unreadable, 'row')} that could not be read.")
    return found


def summary(findings: Findings) -> list[str]:
    tables, overall = findings.tables, findings.tables["diagnosis"]
    names = {"auc": "the AUC", "sensitivity": "sensitivity", "specificity": "specificity"}
    scores = [f"{name} is {with_interval(overall[key])}" for key, name in names.items() if overall[key].is_defined]
    found = " and ".join(filter(None, [", ".join(scores[:-1]), scores[-1]]))
    paragraphs = [f"On {_cohort(tables)}, {found}. The model's threshold is {tables['threshold']:.3f}."]
    paragraphs.append(_left_out(tables))
    if flagged := tables["flagged_rows"]:
        rest = tables["without_flagged"]
        without = f" Without them the AUC is {with_interval(rest['auc'])}." if rest and rest["auc"].is_defined else ""
        paragraphs.append(f"The scores include {counted(flagged, 'row')} flagged as doubtful input.{without}")
    if comparison := tables["comparison"]:
        paragraphs.append(_comparison(comparison, tables["per"]))
    if tables["corrections"] and (gain := tables["corrections"][-1]["auc_gain"]).has_interval:
        paragraphs.append(f"Answering every concept as it is labeled would change the AUC by {with_interval(gain)}.")
    return list(filter(None, paragraphs))


def methods(findings: Findings) -> str:
    tables, bundle = findings.tables, findings.model.bundle
    kind = "concept bottleneck model" if findings.model.concepts else "image classifier"
    sentences = [
        f'We evaluated the {kind} "{findings.model.info.name}" (version {bundle.metadata["version"]}, weights SHA-256 '
        f"{file_digest(bundle.root / MODEL)[:_DIGEST_SHOWN]}) with cbm-components {__version__} on {_cohort(tables)}.",
        _left_out(tables),
    ]
    if seen := tables["seen_rows"]:
        sentences.append(
            f"Of the {counted(tables['rows'], 'row')} scored, {seen:,} had trained or calibrated the model."
        )
    if tables["rows"] > tables["lesions"]:
        sentences.append(f"The {tables['rows']:,} views were pooled into one prediction for each lesion.")
    if tables["per"] == "patient":
        sentences.append("Each patient had the score of their highest-scoring lesion, and was malignant if any was.")
    sentences += [
        f"The weights and the operating threshold ({tables['threshold']:.3f}) were those stored with the model.",
        f"The input checks flagged {counted(tables['flagged_rows'], 'image')}; none was excluded for that.",
        "Discrimination was measured by the area under the ROC curve (AUC), and calibration by the Brier score and by "
        "logistic regression on the predicted logit (slope, and intercept at a slope of 1).",
        "Net benefit was found by decision curve analysis." * bool(tables["net_benefit"]),
        f"The 95% intervals are percentiles of {tables['resamples']:,} bootstrap resamples of patients.",
        f"A proportion of 0 or 1, or one on fewer than {LEAST_PATIENTS} patients, has a Clopper-Pearson interval.",
    ]
    if comparison := tables["comparison"]:
        sentences.append(
            f"The AUC was compared with that of {comparison['column']} on the "
            f"{counted(comparison['count'], tables['per'])} that had both, by a two-sided paired bootstrap test."
        )
    if columns := [by.column for by in findings.plan.subgroups]:
        sentences.append(f"Subgroups by {' and '.join(columns)} were not corrected for multiple comparisons.")
    return " ".join(filter(None, sentences))


def _cohort(tables: dict[str, Any]) -> str:
    overall = tables["diagnosis"]
    lesions, patients = counted(tables["lesions"], "lesion"), counted(overall["patients"], "patient")
    malignant = f"{overall['malignant']:,} {'malignant' if tables['per'] == 'lesion' else 'with a malignant lesion'}"
    return (
        f"{lesions} ({malignant}) of {patients}"
        if tables["per"] == "lesion"
        else f"{patients} ({malignant}) and their {lesions}"
    )


def _left_out(tables: dict[str, Any]) -> str:
    parts = [f"{count:,} {CAUSES[cause]}" for cause, count in tables["left_out"].items() if count]
    return f"Rows were left out: {'; '.join(parts)}." if parts else ""


def _comparison(comparison: dict[str, Any], per: str) -> str:
    column, gap = comparison["column"], comparison["auc_difference"]
    if not gap.is_defined:
        return f"{column} cannot be compared, since the {per}s that it scores all have one diagnosis."
    text = (
        f"On the {counted(comparison['count'], per)} that {column} scores, its AUC is "
        f"{with_interval(comparison['column_auc'])} and the model's {with_interval(comparison['model_auc'])}."
    )
    if not gap.has_interval:
        return f"{text} They are too few for a test."
    side = verdict(gap, "The model is better", "The model is worse", "There is no clear difference")
    reversal = f" {column} is below chance: check that higher means more suspicious in it."
    return f"{text} {side}: {with_interval(gap)}, {_p_value(gap)}." + reversal * (
        comparison["column_auc"].interval[1] < 0.5
    )


def _p_value(difference: Estimate) -> str:
    return "p < 0.001" if difference.p_value < 0.001 else f"p = {difference.p_value:.3f}"
