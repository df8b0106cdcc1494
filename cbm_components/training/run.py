"""One training run: what it learns from, and how it ends as a calibrated, scored and complete bundle."""

import logging
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from cbm_components.bundle.configs import CONFIGS, has_stock_model, source_files, with_trained_model
from cbm_components.bundle.metadata import (
    FLAGGED,
    HEADS,
    MANUAL_PRIOR,
    METADATA,
    MODEL,
    NEW_IDENTITY,
    OUR_AUTHORS,
    PREDICTIONS,
    REFERENCE,
    network_data_format,
)
from cbm_components.bundle.model_info import model_card
from cbm_components.bundle.recipe import PRIOR_SOURCES, reads_hidden_labels
from cbm_components.bundle.trained import IMAGE_KINDS, TrainedBundle
from cbm_components.data.dataset import LesionDataset
from cbm_components.data.flags import flagged_rows
from cbm_components.data.modalities import Modality
from cbm_components.data.modalities.kinds import ImageKind, kinds_seen
from cbm_components.data.partition import Partition
from cbm_components.errors import InputError
from cbm_components.files import csv_text, digest, json_text, write_bytes, write_text
from cbm_components.model.network import HybridCBM
from cbm_components.model.weights import save_tensors
from cbm_components.training.answer_weights import answer_weights_of
from cbm_components.training.drawn import announce, drawn_start
from cbm_components.training.heads import with_features
from cbm_components.training.metrics import compute_drift, nulled
from cbm_components.training.predictions import Predictions, calibrate, predictions_table
from cbm_components.training.reference import fit_reference, negatives_of_run
from cbm_components.training.run_folder import RunFolder, package_versions
from cbm_components.training.start import check_cohort, leakage_record_of, select_prior

_PHANTOM_MEANING = "A label drawn at random for a generated phantom. It says nothing of real lesions."

logger = logging.getLogger(__name__)


class TrainingRun:
    """Checks and divides the cohort, and chooses the prior, as the recipe says.

    Args:
        folder: Where the run goes, with its settings.
        network: With its starting weights.
        preprocessing: What made the crops.
        cohort: Every lesion.

    Attributes:
        partition: With a frozen backbone it holds features, so that the backbone never runs again.
        drawn: What drawings teach it, if any do.
        heads_only: Whether to keep only the scores, the predictions and the heads.
        reads_negatives: Whether the model gets a lesion check, which would take much of a frozen run's time.
        metrics: Those of `metrics.json`, once the run has finished.
    """

    def __init__(
        self, *, folder: RunFolder, network: HybridCBM, preprocessing: Modality, cohort: LesionDataset
    ) -> None:
        self.folder, self.settings, self.network, self.preprocessing = folder, folder.settings, network, preprocessing
        self.heads_only = False
        self.metrics: dict[str, Any] = {}
        recipe = self.settings.recipe
        self.reads_negatives = not recipe.frozen
        if list(cohort.concepts) != recipe.concepts:
            raise InputError(
                f"The cohort has the concepts {cohort.concepts}, and the recipe {recipe.concepts}. "
                "Set them for both with --concepts."
            )
        check_cohort(cohort, preprocessing, self.settings)
        self.partition = Partition(
            cohort=with_features(cohort, network) if recipe.frozen else replace(cohort, features=None),
            start_record=leakage_record_of(recipe.init_from),
            **recipe.model_dump(include={"fold", "seed", "annotation_fraction", "annotation_seed"}),
        )
        self.drawn = drawn_start(self.settings)
        announce(self.drawn, self.settings)
        known = TrainedBundle(recipe.init_from).training["concepts"] if recipe.init_from else ()
        self.prior = select_prior(
            source=recipe.prior,
            partition=self.partition,
            method=recipe.method,
            bundle_root=self.settings.bundle,
            taught=self.drawn.drawings if self.drawn else known,
        )

    def finish(self, epochs: dict[str, int]) -> None:
        """Calibrate, score and write. Scores are computed in float32, as any machine's inference gives them."""
        network, partition, recipe, out = self.network, self.partition, self.settings.recipe, self.folder.work
        size = recipe.batch_size
        by_split = {"validation": calibrate(network, Predictions.of(network, partition.validation, "Validating", size))}
        if recipe.evaluate_test and len(partition.test):
            by_split["test"] = Predictions.of(network, partition.test, "Testing", size)
        train = None
        if self.heads_only:
            heads = {key: value for key, value in network.state_dict().items() if "backbone." not in key}
            save_tensors(heads, out / HEADS)
        else:
            train = Predictions.of(network, partition.train, "Describing the training lesions", size, amp=recipe.amp)
            network.concept_mean.copy_(train.logits[:, :-1].sigmoid().mean(dim=0))
            seen = train, by_split["validation"]
            negatives = negatives_of_run(self.settings, self.preprocessing, *seen) if self.reads_negatives else ()
            outliers = fit_reference(network, *seen, negatives, amp=recipe.amp)
            outliers.save(out / REFERENCE)
            by_split = {split: predictions.flagged_by(outliers) for split, predictions in by_split.items()}

        # For calibrated probabilities, sensitivity + specificity peaks here. A search on few lesions would be noisier.
        threshold = partition.validation.base_rate
        source = self.prior.source if self.prior else None
        identity = {
            "method": network.method,
            "prior": source,
            "prior_read_hidden_labels": reads_hidden_labels(source, recipe.annotation_fraction),
            "drawings": dict(self.drawn.drawings) if self.drawn else {},
            **partition.draw,
        }
        metrics: dict[str, Any] = {
            **identity,
            "trained_on_phantoms": partition.train.has_phantoms,
            **epochs,
            "train": partition.counts(),
            "drift": nulled(compute_drift(network, self.prior)),
            "answer_weights": answer_weights_of(network, recipe, partition.train, by_split["validation"], train),
            "test": None,
            **{split: predictions.scores(threshold) for split, predictions in by_split.items()},
        }
        if not self.heads_only:
            _write_bundle(self, _metadata(self, identity, metrics), metrics)
        write_text(out / PREDICTIONS, predictions_table(by_split))
        lesions = {"train": partition.train} | {split: part.dataset for split, part in by_split.items()}
        if flagged := [row | {"split": split} for split in lesions for row in flagged_rows(lesions[split].warnings)]:
            write_text(out / FLAGGED, csv_text(list(flagged[0]), flagged))
        self.folder.finish(metrics)
        for split in by_split:
            if caution := metrics[split]["caution"]:
                logger.warning("The %s scores: %s", split, caution)
        logger.info("The trained %s in %s.", "heads are" if self.heads_only else "bundle is", self.folder.path)
        self.metrics = metrics

    def print_metrics(self) -> None:
        sys.stdout.write(json_text(self.metrics))


def eval_metrics(metrics: dict[str, Any]) -> dict[str, float]:
    return {
        f"{split}_{name}": metrics[split][name]
        for split in ("validation", "test")
        for name in ("diagnosis_auc", "concept_auc")
        if metrics[split] and metrics[split][name] is not None
    }


def _metadata(run: TrainingRun, identity: dict[str, Any], metrics: dict[str, Any]) -> dict[str, Any]:
    packages, source, settings = package_versions(), run.folder.source_metadata, run.settings
    kinds = kinds_seen(ImageKind(*case.kind) for case in (*run.partition.train.cases, *run.partition.validation.cases))
    return {
        **source,
        **(NEW_IDENTITY if source.get("authors") == OUR_AUTHORS else {}),
        "monai_version": packages["monai"],
        "pytorch_version": packages["torch"],
        "numpy_version": packages["numpy"],
        "required_packages_version": {"cbm-components": packages["cbm-components"]},
        "network_data_format": network_data_format(run.network.concepts, run.preprocessing),
        "eval_metrics": eval_metrics(metrics),
        "trained_on_phantoms": metrics["trained_on_phantoms"],
        "label_meaning": _PHANTOM_MEANING if metrics["trained_on_phantoms"] else settings.recipe.label_meaning,
        "calibration_prevalence": run.partition.validation.base_rate,
        "operating_threshold": run.partition.validation.base_rate,
        "validation": metrics["validation"],
        "training": {
            **identity,
            "concepts": run.network.concepts,
            "recipe": settings.recipe.model_dump(exclude_unset=True) | settings.recipe.names_for_paths(),
            "stock_model": run.preprocessing.modality if has_stock_model(settings.config) else None,
            "preprocessing": asdict(run.preprocessing),
            **({IMAGE_KINDS: kinds} if kinds else {}),
            "prior_values": run.prior and run.prior.as_dict(),
            "answer_weights": metrics["answer_weights"],
            "data_fingerprint": run.partition.fingerprint,
            "roles_digest": digest(run.partition.roles),  # tells whether a later draw is this one, and names no patient
            "packages": packages,
        },
    }


def _write_bundle(run: TrainingRun, metadata: dict[str, Any], metrics: dict[str, Any]) -> None:
    out, settings, copies = run.folder.work, run.settings, source_files(run.settings.bundle)
    if settings.recipe.prior not in PRIOR_SOURCES:
        copies[MANUAL_PRIOR] = Path(settings.recipe.prior)
    training = settings.portable_config()
    configs = {name: with_trained_model(config, training) for name, config in run.folder.source_configs.items()}
    texts = {Path("configs", name): json_text(configs.get(name, training)) for name in CONFIGS}
    texts[Path("docs", "README.md")] = model_card(metadata, run.preprocessing, metrics)
    texts[METADATA] = json_text(metadata)
    for name in copies.keys() - texts.keys():
        write_bytes(out / name, copies[name].read_bytes())
    for name, text in texts.items():
        write_text(out / name, text)
    save_tensors(run.network.state_dict(), out / MODEL)
