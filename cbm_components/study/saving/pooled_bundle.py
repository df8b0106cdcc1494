"""The bundle of an arm's fold models, calibrated on their out-of-fold predictions."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from cbm_components.bundle.configs import Config, source_files
from cbm_components.bundle.metadata import FORMAT_VERSION, METADATA, METRICS, MODEL, PREDICTIONS, RECORD, REFERENCE
from cbm_components.bundle.migration import read_config
from cbm_components.bundle.model_info import model_card
from cbm_components.bundle.monai_adapter import build_parts
from cbm_components.bundle.trained import ENSEMBLE, TrainedBundle
from cbm_components.data.dataset import LesionDataset
from cbm_components.data.flags import count_flagged
from cbm_components.errors import InputError
from cbm_components.files import json_text, new_folder, read_json, write_bytes, write_text
from cbm_components.model.ensemble import FoldEnsemble
from cbm_components.model.weights import read_tensors, save_tensors
from cbm_components.study.design import Arm
from cbm_components.study.saving.first_member import whole_bundle
from cbm_components.study.saving.members import Member, align, joint_record, members_of, out_of_fold, pooled_as_stored
from cbm_components.study.saving.wording import COMPARED, comparison, origin
from cbm_components.study.scorer import StudyScorer
from cbm_components.training.metrics import nulled
from cbm_components.training.predictions import Predictions, calibrate, predictions_table
from cbm_components.training.run import eval_metrics

_TOLERANCE = 0.01  # in a concept's probability or a black box's; another device moves them far less


def write_pooled_bundle(scorer: StudyScorer, arm: Arm, out: Path, device: str) -> list[str]:
    """Write the folder `out` whole or not at all, and return paragraphs on what it holds."""
    members = members_of(scorer, arm)
    with new_folder(out) as folder, TemporaryDirectory() as scratch, torch.random.fork_rng([]):
        root, cohort = whole_bundle(members[0].job, scorer.grid.cohort.lesions, Path(scratch))
        first, cohort = TrainedBundle(root), replace(cohort, features=None)
        recipe = first.training["recipe"]
        shape = {"members": len(members), "shares_backbone": bool(recipe.get("frozen"))}
        configs = {name: _pooling(read_config(root, name), shape) for name in ("inference.json", "evaluate.json")}
        network, preprocessing = build_parts(
            {**configs["inference.json"], "bundle_root": str(root)}, "network_def", "preprocessing"
        )
        if has_free_signs := arm.method == "standard" and not recipe.get("init_from"):
            align(members)
        network.load_members([read_tensors(root / MODEL) | members[0].tensors, *(one.tensors for one in members[1:])])

        test = Predictions.of(network.to(device), cohort.of_patients(scorer.test.patients).diagnosed(), "Testing")
        _require_the_studys(test, members)
        validation = calibrate(network, out_of_fold(members, cohort))
        network.concept_mean.copy_(validation.logits[:, :-1].sigmoid().mean(dim=0))
        test.logits[:, -1] = float(network.logit_scale) * test.logits[:, -1] + float(network.logit_shift)
        by_split = {"validation": validation, "test": test.flagged_by(first.outliers())}

        metrics = _metrics(first, members, cohort, by_split)
        metrics[ENSEMBLE] = {**shape, "folds": [one.job.options["fold"] for one in members], "of": scorer.spec.folds}
        metrics[ENSEMBLE] |= {"unannotated_concepts": _unannotated(members) if has_free_signs else []}
        metrics[ENSEMBLE] |= {"test": _both_rules(scorer, arm, test)}
        metadata = _metadata(first, metrics, validation.dataset.base_rate)
        paragraphs = [origin(metrics), comparison(metrics)]
        contents = {Path("configs", name): config for name, config in configs.items()}
        contents |= {METADATA: metadata, Path(METRICS): metrics}
        contents[Path(RECORD)] = {"format_version": FORMAT_VERSION, **joint_record(members).as_record()}
        for name in [*source_files(root), REFERENCE]:
            write_bytes(folder / name, (root / name).read_bytes())
        for name, content in contents.items():
            write_text(folder / name, json_text(content))
        card = model_card(metadata, preprocessing, metrics, "\n\n".join(paragraphs) + "\n")
        write_text(folder / "docs" / "README.md", card)
        write_text(folder / PREDICTIONS, predictions_table(by_split))
        save_tensors(network.state_dict(), folder / MODEL)
    return paragraphs


def _pooling(config: Config, shape: dict[str, Any]) -> Config:
    network = config["network_def"]
    if not (isinstance(network, dict) and network.get("_target_") == "cbm_components.HybridCBM"):
        raise InputError(
            "The study's network_def is no cbm_components.HybridCBM, so its folds cannot be pooled. Give your network "
            "to one as its backbone, or use a single run's folder, which keep_models: true makes a whole bundle."
        )
    return config | {"network_def": network | {"_target_": f"cbm_components.{FoldEnsemble.__name__}", **shape}}


def _require_the_studys(test: Predictions, members: Sequence[Member]) -> None:
    """Before calibration. A frozen study kept only features, so its backbone and crops were made again."""
    stored = pooled_as_stored(members, [test.dataset] * len(members), test.dataset).logits
    compared = slice(0, max(1, len(test.concepts)))
    if not (gap := float((test.logits.sigmoid() - stored.sigmoid())[:, compared].abs().max())) <= _TOLERANCE:
        raise InputError(
            f"The pooled network differs from the study's runs by {gap:.2g} in a probability, so its backbone or its "
            "crops are not those that they read. Set keep_models: true in the study file, and run this command again."
        )


def _metrics(
    first: TrainedBundle, members: Sequence[Member], cohort: LesionDataset, by_split: dict[str, Predictions]
) -> dict[str, Any]:
    """With a run's keys, apart from those that describe the training of one member."""
    metrics = read_json(first.root / METRICS)
    trains = [member.partition.train for member in members]
    train = cohort.of_patients({patient for part in trains for patient in part.patients})
    annotated = {case for part in trains for case, has in zip(part.cases, part.is_annotated, strict=True) if has}
    counts = {
        "lesions": len(train),
        "patients": len(train.patients),
        "annotated_lesions": len(annotated),
        "annotated_patients": len({case.patient_id for case in annotated}),
        "flagged_lesions": count_flagged(train.warnings.values()),
    }
    threshold = by_split["validation"].dataset.base_rate
    return {
        **{name: value for name, value in metrics.items() if name not in ("fold", "epochs_run", "epoch_kept", "drift")},
        "train": counts,
        "answer_weights": _answer_weights(members),
        **{split: predictions.scores(threshold) for split, predictions in by_split.items()},
    }


def _answer_weights(members: Sequence[Member]) -> dict[str, float] | None:
    """Their mean, which reads no label that they did not. None, as theirs are, under the paper's rule."""
    each = [read_json(member.job.folder / METRICS).get("answer_weights") or {} for member in members]
    return {name: round(float(np.mean([one[name] for one in each])), 3) for name in each[0]} if all(each) else None


def _unannotated(members: Sequence[Member]) -> list[str]:
    is_annotated = torch.stack([member.is_annotated for member in members]).any(dim=0)
    return [name for name, has_label in zip(members[0].concepts, is_annotated, strict=True) if not has_label]


def _both_rules(scorer: StudyScorer, arm: Arm, test: Predictions) -> dict[str, Any]:
    """The test scores of this network, and of the members' mean probabilities, which the study reports."""
    probabilities = np.full(scorer.labels.shape, np.nan)
    probabilities[:, -test.logits.shape[1] :] = test.logits.double().sigmoid().numpy()
    rules = {"bundle": scorer.score(probabilities), "study": scorer.scores(arm)}
    return {rule: nulled({name: getattr(scores, name).value for name in COMPARED}) for rule, scores in rules.items()}


def _metadata(first: TrainedBundle, metrics: dict[str, Any], prevalence: float) -> dict[str, Any]:
    """Its `fold` stays the first member's, by which a review and a fine-tuning divide their patients."""
    own = {name: metrics[name] for name in ("answer_weights", ENSEMBLE)}
    return first.metadata | {
        "eval_metrics": eval_metrics(metrics),
        "calibration_prevalence": prevalence,
        "operating_threshold": prevalence,
        "validation": metrics["validation"],
        "training": first.training | own,
    }
