"""The `docs/README.md` of a trained bundle."""

from typing import Any

from cbm_components.bundle.facts import RESEARCH_ONLY


def model_card(metadata: dict[str, Any], metrics: dict[str, Any]) -> str:
    """Describe this one model, since the figures in its source bundle's README are another's."""
    train = metrics["train"]
    origin = (
        f"Trained on {train['lesions']} lesions of {train['patients']} patients, {train['annotated_patients']} of "
        f"them with concept annotations (fold {metrics['fold']}, seed {metrics['seed']})."
    )
    return _card(metadata, origin, {name: metrics[name] for name in ("validation", "test") if metrics[name]})


def recalibrated_card(metadata: dict[str, Any]) -> str:
    origin = "Trained on one cohort and recalibrated on another, which is the validation below."
    return _card(metadata, origin, {"validation": metadata["validation"]})


def _card(metadata: dict[str, Any], origin: str, splits: dict[str, Any]) -> str:
    training = metadata["training"]
    rows = {
        "diagnosis": [scores["diagnosis_auc"] for scores in splits.values()],
        "mean of concepts": [scores["concept_auc"] for scores in splits.values()],
    }
    for concept in metadata["training"]["concepts"]:
        rows[f"`{concept}`"] = [scores["concept_aucs"][concept] for scores in splits.values()]
    table = [
        ["AUC", *(f"{name} ({scores['lesions']} lesions)" for name, scores in splits.items())],
        ["---"] * (len(splits) + 1),
        *([name, *("undefined" if auc is None else f"{auc:.3f}" for auc in aucs)] for name, aucs in rows.items()),
    ]
    is_ct = metadata["network_data_format"]["inputs"]["image"]["modality"] == "CT"
    lines = [
        f"# {metadata['name']}",
        "",
        RESEARCH_ONLY,
        "",
        *(["**Trained on generated phantoms. It refuses real images.**", ""] * metadata["trained_on_phantoms"]),
        f"- Method: {training['method']}. Prior: {training['prior'] or 'none'}.",
        f"- {origin}",
        f"- What malignancy means: {metadata['label_meaning']}",
        f"- Calibrated where {metadata['calibration_prevalence']:.0%} of lesions were malignant.",
        f"- At its operating threshold of {metadata['operating_threshold']:.2f}, validation sensitivity is "
        f"{splits['validation']['sensitivity']:.2f} and specificity {splits['validation']['specificity']:.2f}.",
        "",
        *(f"| {' | '.join(row)} |" for row in table),
        "",
        "With `cbm-components` installed, from this bundle's folder:",
        "",
        "```sh",
        f"cbm predict . IMAGE {'--at X,Y,Z' if is_ct else '--box X0,Y0,X1,Y1'} --report lesion.html",
        "python -m monai.bundle run inference --config_file configs/inference.json --dataset_dir DIR",
        "```",
    ]
    return "\n".join(lines) + "\n"
