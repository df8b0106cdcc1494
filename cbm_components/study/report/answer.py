"""The study's answer in plain words."""

from collections.abc import Mapping
from itertools import pairwise

from cbm_components.reporting.cells import Rows, percent, verdict, with_interval
from cbm_components.study.design import Design
from cbm_components.study.experiments import mean_gain_of_prior, prior_name
from cbm_components.study.report.fewest import candidates, fewest_patients, reads_hidden_labels
from cbm_components.study.scorer import LEAST_ANNOTATED, StudyScorer
from cbm_components.training.statistics import Estimate

_MOST_OF_THE_GAIN = 0.8
_HELPED = ("helped", "hurt", "made no clear difference")


def marginal_gains(lead: Rows) -> Rows:
    """One method's curve, with what each step along it buys for every ten further annotated patients."""
    kept = ("annotated_patients", "fraction", "concept_auc", "concept_gain_over_diagnosis_only", "folds")
    rows = [{name: row[name] for name in kept} for row in lead]
    for earlier, row in pairwise(rows):
        if (added := row["annotated_patients"] - earlier["annotated_patients"]) > 0:
            step = row["concept_auc"] - earlier["concept_auc"]
            row["gain_per_ten_more_patients"] = Estimate(step.values * 10 / added, is_difference=True)
    return rows


def answer(scorer: StudyScorer, design: Design, curves: Rows, tables: Mapping[str, Rows]) -> list[str]:
    """Paragraphs. Each claim of a difference rests on its 95% interval."""
    if design.focus is None:
        return [f"The black box's diagnosis AUC is {with_interval(row['diagnosis_auc'])}." for row in curves[:1]]
    lead = [row for row in curves if row["method"] == design.focus.method]
    focus = next(row for row in lead if row["fraction"] == design.focus.fraction)
    is_whole = all(row.get("folds", design.spec.folds) == design.spec.folds for row in curves)
    paragraphs = [
        "" if is_whole else "Runs are missing, so some of these figures average fewer fold models than others.",
        shortage(scorer),
        fewest_patients(candidates(scorer, design)),
        annotation_verdict(scorer.diagnosis_only.concept_auc, lead),
        " ".join(filter(None, [_prior(scorer, design), *_each_alone(focus, tables["drawings"])])),
        _other_priors(focus, tables["priors"]),
        _diagnosis(focus),
    ]
    return list(filter(None, paragraphs))


def shortage(scorer: StudyScorer) -> str:
    """Why the study cannot judge concepts, and what to do about it. Blank if it can."""
    if scorer.can_judge_concepts:
        return ""
    test = scorer.test
    return (
        f"Of the {len(test.patients)} test patients, {len(test.annotated_patients)} have concept labels. "
        f"It takes {LEAST_ANNOTATED} to tell what annotations or a prior do for the concepts, so concept scores get no "
        "interval and no verdict. Annotate more test patients (a run's predictions.csv names their lesions), or put "
        "more annotated patients in test with a split column."
    )


def annotation_verdict(line: Estimate, lead: Rows) -> str:
    """What annotation buys one method above the diagnosis-only `line`."""
    name = f"{lead[0]['method']} CBM"
    if not line.is_defined:
        return "Concepts cannot be scored, since none is both present and absent in the test split. Annotate it."
    scored = list({row["annotated_patients"]: row for row in lead if row["concept_auc"].is_defined}.values())
    if not scored:
        return f"No run of the {name} has finished."
    first, last = scored[0], scored[-1]
    ends = " and ".join(
        f"{row['concept_auc'].value:.3f} with {row['annotated_patients']} annotated patients"
        for row in (scored if first is last else (first, last))
    )
    sentences = [
        f"Knowing only each lesion's diagnosis gives a mean concept AUC of {line.value:.3f}. The {name} gives {ends}."
    ]
    if reads_hidden_labels(first):
        uses = {"its prior": first["patients_in_prior"] > first["patients_in_loss"]}
        uses["the choice of λd"] = first["patients_in_validation"] > 0
        readers = " and ".join(use for use, is_read in uses.items() if is_read)
        sentences.append(
            f"Even the first rests on the concept labels of {first['patients_read']} patients, through {readers}, so "
            "its counts do not say how many you need to annotate."
        )
    if not line.has_interval or reads_hidden_labels(first):
        return " ".join(sentences)
    gain = "concept_gain_over_diagnosis_only"
    if not (above := [row for row in scored if row[gain].interval[0] > 0]):
        return " ".join([*sentences, "At no count is it clearly above the diagnosis-only line."])
    sentences.append(
        f"It is first clearly above the diagnosis-only line with {above[0]['annotated_patients']} annotated patients, "
        f"by {with_interval(above[0][gain])}."
    )
    enough = next((row for row in scored if row[gain].value >= _MOST_OF_THE_GAIN * last[gain].value > 0), last)
    if enough is not last:
        few, many = enough["annotated_patients"], last["annotated_patients"]
        sentences.append(f"With {few} it has at least {percent(_MOST_OF_THE_GAIN)} of the gain that {many} bring.")
    return " ".join(sentences)


def _prior(scorer: StudyScorer, design: Design) -> str:
    # With no annotation nothing ties a standard CBM's concepts to their names, and any prior would seem to win.
    fractions = [fraction for fraction in design.low_fractions if fraction not in design.unannotated]
    if not fractions and design.focus and design.focus.fraction not in design.unannotated:
        fractions = [design.focus.fraction]
    if not ({"hybrid", "standard"} <= {*design.spec.methods} and fractions):
        return ""
    if not (gain := mean_gain_of_prior(scorer, design, fractions)).has_interval:
        return ""
    span = " to ".join(dict.fromkeys(str(scorer.mean_annotated_patients(fractions[end])) for end in (0, -1)))
    source = prior_name(design.hybrid(0))
    name = "Your prior file" if source == "file" else f"The {source} prior"
    name += ", with the drawings," * design.has_drawings
    return (
        f"{name} {verdict(gain, *_HELPED)}: with {span} annotated patients it changed the mean concept AUC by "
        f"{with_interval(gain)} against the standard CBM."
    )


def _each_alone(focus: dict, drawings: Rows) -> list[str]:
    return [
        f"With {row['annotated_patients']} annotated patients, the {row['taught_by']} {verdict(gain, *_HELPED)}: "
        f"{with_interval(gain)}."
        for row in drawings
        if row["fraction"] == focus["fraction"] and row["taught_by"] != "both" and row["annotated_patients"]
        if (gain := row["concept_gain_over_standard"]) and gain.has_interval
    ]


def _other_priors(focus: dict, priors: Rows) -> str:
    return " ".join(
        f"With {row['annotated_patients']} annotated patients, the {row['prior']} prior, which read "
        f"{row['patients_in_prior']} patients' labels, {verdict(gain, *_HELPED)}: {with_interval(gain)}."
        for row in priors
        if row["fraction"] == focus["fraction"] and row["prior"] != focus["prior"] and row["annotated_patients"]
        if (gain := row["concept_gain_over_standard"]) and gain.has_interval
    )


def _diagnosis(focus: dict) -> str:
    if not focus["diagnosis_auc"].is_defined:
        return ""
    auc = with_interval(focus["diagnosis_auc"])
    text = f"With {focus['annotated_patients']} annotated patients, the diagnosis AUC is {auc}"
    gap = focus["diagnosis_gain_over_blackbox"]
    if gap is None or not gap.is_defined:
        return f"{text}."
    side = verdict(gap, "above", "below", "not clearly apart from")
    return f"{text}: {side} the black box, by {with_interval(gap)}."
