"""What a pooled bundle's card says of it, and the command prints."""

from typing import Any

from cbm_components.bundle.trained import ENSEMBLE

COMPARED = {"diagnosis_auc": "diagnosis AUC", "concept_auc": "mean concept AUC", "brier_score": "Brier score"}


def origin(metrics: dict[str, Any]) -> str:
    ensemble, train = metrics[ENSEMBLE], metrics["train"]
    is_black_box = metrics["method"] == "blackbox"
    backbones = "on one frozen backbone" if ensemble["shares_backbone"] else "each with its own backbone"
    sentences = [
        f"It pools {ensemble['members']} of a study's fold models (seed {metrics['seed']}), {backbones}.",
        *[f"Fold {fold} failed, and is left out." for fold in range(ensemble["of"]) if fold not in ensemble["folds"]],
        f"Between them they trained on {train['lesions']} lesions of {train['patients']} patients, "
        f"{train['annotated_patients']} of them with concept annotations.",
        "Their logits are averaged." if is_black_box else "Their concepts are averaged, before one diagnosis head.",
        f"Its calibration and its validation scores are out of fold: each of {metrics['validation']['lesions']} "
        "lesions was scored by a fold model that it did not train.",
    ]
    if names := ensemble["unannotated_concepts"]:
        sentences.append(
            f"No fold model saw a label of {', '.join(names)}, so nothing ties these concepts to their names. Their "
            "signs were made to agree, which the study does not do."
        )
    return " ".join(sentences)


def comparison(metrics: dict[str, Any]) -> str:
    ours, theirs = (metrics[ENSEMBLE]["test"][rule] for rule in ("bundle", "study"))
    scores = [
        f"{words} {ours[name]:.3f} ({theirs[name]:.3f})"
        for name, words in COMPARED.items()
        if None not in (ours[name], theirs[name])
    ]
    return (
        f"On the {metrics['test']['lesions']} test lesions: {', '.join(scores)}. In brackets is what the study "
        "reports, which averages the fold models' own probabilities of malignancy."
    )
