"""What is said of a model: in each of its explanations, and in the card that is its `docs/README.md`."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from cbm_components.bundle.recipe import reads_hidden_labels
from cbm_components.data.modalities import Modality
from cbm_components.data.task.definition import NO_TASK, Task, shipped_task
from cbm_components.data.terms import Term
from cbm_components.shipped import TASKS_OF_MODALITY

RESEARCH_ONLY = "For research use only. Not a medical device."
# With fewer of either kind, an AUC says little. Under `WEAK_AUC`, a reader should not rely on the concept.
LEAST_POSITIVES = 10
WEAK_AUC = 0.7


@dataclass(frozen=True)
class ModelInfo:
    """From a trained bundle's metadata.

    Attributes:
        label_meaning: What `malignant` meant in the training data.
        prevalence: The share of malignant lesions among those that calibrated the model.
        threshold: The malignancy from which a lesion is called suspicious.
        validation: The scores on those lesions, as in `metrics.json`.
        concept_descriptions: Words for its concepts in its metadata, where it has any.
        task: Its task file.
        answer_weights: How much a reader's answer counts against each concept's probability. At 1 it replaces it.
    """

    name: str
    preprocessing: Modality
    label_meaning: str
    prevalence: float
    threshold: float
    validation: Mapping[str, Any]
    concept_descriptions: Mapping[str, str]
    task: Task = NO_TASK
    answer_weights: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, metadata: Mapping[str, Any], preprocessing: Modality, task: Task = NO_TASK) -> Self:
        return cls(
            name=metadata["name"],
            preprocessing=preprocessing,
            label_meaning=metadata["label_meaning"],
            prevalence=metadata["calibration_prevalence"],
            threshold=metadata["operating_threshold"],
            validation=metadata["validation"],
            concept_descriptions=metadata.get("concept_descriptions", {}),
            task=task,
            answer_weights=stored_answer_weights(metadata["training"], metadata["training"]["concepts"]),
        )

    def term_for(self, concept: str) -> Term:
        return concept_term(concept, self.task, self.preprocessing.modality, self.concept_descriptions)

    @property
    def calibration_lesions(self) -> int | None:
        return self.validation.get("lesions")

    @property
    def calibration(self) -> str:
        """On how many lesions the probabilities and the threshold rest."""
        count = self.calibration_lesions
        stated = f"Calibrated where {self.prevalence:.0%} of {f'{count:,} ' if count else ''}lesions were malignant."
        is_few = count and round(count * min(self.prevalence, 1 - self.prevalence)) < LEAST_POSITIVES
        return f"{stated} That is too few to trust its probabilities or its threshold." if is_few else stated

    @property
    def score_meaning(self) -> str:
        return f"{self.label_meaning} {self.calibration}"

    @property
    def disclaimer(self) -> str:
        return textwrap.fill(f"The score: {self.score_meaning} {RESEARCH_ONLY}", 100)


def concept_term(concept: str, task: Task, modality: str, descriptions: Mapping[str, str]) -> Term:
    """A concept that the bundle does not describe is taken for the shipped one of its name, if there is one."""
    if concept in descriptions:
        return task.term(concept)._replace(meaning=descriptions[concept])
    is_described = concept in task.concepts and task.concepts[concept].description
    shipped = map(shipped_task, () if is_described else TASKS_OF_MODALITY.get(modality, ()))
    return task.term(concept, next((other.term(concept) for other in shipped if concept in other.concepts), None))


def stored_answer_weights(record: Mapping[str, Any], concepts: Sequence[str]) -> dict[str, float]:
    """From a run's metrics, or the `training` of its metadata. One that has none follows the paper's rule."""
    return record.get("answer_weights") or dict.fromkeys(concepts, 1.0)


def model_card(metadata: dict[str, Any], preprocessing: Modality, metrics: dict[str, Any], origin: str = "") -> str:
    """Describe this one model, since the figures in its source bundle's README are another's."""
    train = metrics["train"]
    origin = origin or (
        f"Trained on {train['lesions']} lesions of {train['patients']} patients, {train['annotated_patients']} of "
        f"them with concept annotations (fold {metrics['fold']}, seed {metrics['seed']})."
    )
    return _card(
        metadata, preprocessing, origin, {name: metrics[name] for name in ("validation", "test") if metrics[name]}
    )


def recalibrated_card(metadata: dict[str, Any], preprocessing: Modality) -> str:
    origin = "Trained on one cohort and recalibrated on another, which is the validation below."
    return _card(metadata, preprocessing, origin, {"validation": metadata["validation"]})


def _card(metadata: dict[str, Any], preprocessing: Modality, origin: str, splits: dict[str, Any]) -> str:
    training, validation = metadata["training"], splits["validation"]
    backbone = training["recipe"]["backbone"] if training["stock_model"] else "as in its configs"
    lines = [
        f"# {metadata['name']}",
        "",
        *(["**Trained on generated phantoms. It refuses real images.**", ""] * metadata["trained_on_phantoms"]),
        "## Intended use",
        "",
        RESEARCH_ONLY,
        f"What malignancy means: {metadata['label_meaning']}",
        "",
        "With `cbm-components` installed, from this bundle's folder:",
        "",
        "```sh",
        f"cbm predict . IMAGE {preprocessing.position_option} --report lesion.html",
        "python -m monai.bundle run inference --config_file configs/inference.json --dataset_dir DIR",
        "```",
        "",
        "## Data",
        "",
        origin,
        f"Method: {training['method']}. Backbone: {backbone}. Prior: {_prior_named(training)}.",
        *([f"Drawings helped to teach {', '.join(map(_code, drawn))}."] if (drawn := training.get("drawings")) else []),
        "See `data_license.txt` for the credit.",
        "",
        "## Performance",
        "",
        f"{ModelInfo.of(metadata, preprocessing).calibration} At its operating "
        f"threshold of {metadata['operating_threshold']:.2f}, validation sensitivity is "
        f"{validation['sensitivity']:.2f} and specificity {validation['specificity']:.2f}.",
        "",
        *(f"| {' | '.join(row)} |" for row in _auc_table(training["concepts"], splits)),
        "",
        *(_pooled_line(name, scores["pooled_views"]) for name, scores in splits.items() if "pooled_views" in scores),
        *(f"**The {name} scores:** {scores['caution']}\n" for name, scores in splits.items() if scores["caution"]),
        "## Failure modes",
        "",
        "- It assumes that there is a lesion where you point, and does not flag all other input.",
        "- Its probabilities hold for a cohort like the one that calibrated it. Test and recalibrate it on another.",
        *_doubtful_concepts(validation),
    ]
    return "\n".join(lines) + "\n"


def _prior_named(training: dict[str, Any]) -> str:
    prior, fraction = training["prior"], training["annotation_fraction"]
    if reads_hidden_labels(prior, fraction):
        return f"{prior}, which counted the concept labels that were hidden"
    return f"{prior}, which read no hidden label" if prior and fraction < 1 else prior or "none"


def _auc(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"


def _pooled_line(split: str, scores: dict[str, Any]) -> str:
    return (
        f"The {split} column scores each view alone. Of its {scores['lesions']} distinct lesions, "
        f"{scores['lesions_with_several_views']} have several views. With those pooled, the diagnosis AUC is "
        f"{_auc(scores['diagnosis_auc'])} and the mean concept AUC {_auc(scores['concept_auc'])}.\n"
    )


def _auc_table(concepts: list[str], splits: dict[str, Any]) -> list[list[str]]:
    def concept_cell(scores: dict[str, Any], name: str) -> str:
        return f"{_auc(scores['concept_aucs'][name])} ({scores['concept_positives'][name]} positive)"

    return [
        ["AUC", *(f"{name} ({scores['lesions']} lesions)" for name, scores in splits.items())],
        ["---"] * (len(splits) + 1),
        ["diagnosis", *(_auc(scores["diagnosis_auc"]) for scores in splits.values())],
        ["mean of concepts", *(_auc(scores["concept_auc"]) for scores in splits.values())],
        *([_code(name), *(concept_cell(scores, name) for scores in splits.values())] for name in concepts),
    ]


def _doubtful_concepts(validation: dict[str, Any]) -> list[str]:
    aucs, positives = validation["concept_aucs"], validation["concept_positives"]
    untested = [name for name in aucs if aucs[name] is None or positives[name] < LEAST_POSITIVES]
    weak = [name for name in aucs if name not in untested and aucs[name] < WEAK_AUC]
    findings = {"Too few validation labels to judge": untested, f"Validation AUC under {WEAK_AUC}": weak}
    return [f"- {finding}: {', '.join(map(_code, names))}." for finding, names in findings.items() if names]


def _code(name: str) -> str:
    return "`" + name.replace("|", r"\|").replace("`", "'") + "`"
