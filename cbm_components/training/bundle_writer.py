"""The end of a run: calibrate the network, score it, and make its folder a complete bundle."""

import logging
import shutil
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events
from monai.engines import SupervisedEvaluator
from monai.inferers import Inferer

from cbm_components.bundle.blueprint import blueprint_of
from cbm_components.bundle.configs import portable_training_config, source_files
from cbm_components.bundle.metadata import (
    FORMAT_VERSION,
    HEADS,
    MANUAL_PRIOR,
    METADATA,
    MODEL,
    NEW_IDENTITY,
    OUR_AUTHORS,
    PREDICTIONS,
    REFERENCE,
    network_data_format,
    read_versioned,
)
from cbm_components.bundle.model_card import model_card
from cbm_components.bundle.model_config import with_trained_model
from cbm_components.bundle.options import PRIOR_SOURCES
from cbm_components.data.batches import OrderedBatches
from cbm_components.data.crops import Preprocessing
from cbm_components.data.dataset import LesionDataset
from cbm_components.data.partition import Partition, roles_digest
from cbm_components.explain.predictions import Predictions, predict
from cbm_components.files import json_text, read_json, replacing, write_text
from cbm_components.model.network import HybridCBM
from cbm_components.model.precision import MixedPrecisionInferer
from cbm_components.model.priors import ConceptPrior
from cbm_components.model.reference import TrainingReference
from cbm_components.model.weights import save_tensors
from cbm_components.training.calibration import calibrate
from cbm_components.training.evaluation import write_split_predictions
from cbm_components.training.metrics import compute_drift
from cbm_components.training.run_folder import RunFolder, package_versions
from cbm_components.training.schedule import EpochSelector
from cbm_components.training.scores import nulled, score

_PHANTOM_MEANING = "A label drawn at random for a generated phantom. It says nothing of real lesions."

logger = logging.getLogger(__name__)


class BundleWriter:
    """Finishes the run when its trainer completes, and prints its metrics as JSON. Attach it last.

    Args:
        folder: The run's folder.
        partition: Its data.
        preprocessing: What made its crops.
        prior: Its prior, if the method has one.
        selector: Knows which epoch was kept.
        label_meaning: What `malignant` means in this cohort.
        evaluate_test: False leaves the test split unscored, for comparing recipes.
        keep_backbone: False keeps only the scores, the predictions and the heads, which make no bundle.
    """

    def __init__(
        self,
        *,
        folder: RunFolder,
        partition: Partition,
        preprocessing: Preprocessing,
        prior: ConceptPrior | None,
        selector: EpochSelector,
        label_meaning: str,
        evaluate_test: bool = True,
        keep_backbone: bool = True,
    ) -> None:
        self.folder = folder
        self.partition = partition
        self.preprocessing = preprocessing
        self.prior = prior
        self.selector = selector
        self.label_meaning = _PHANTOM_MEANING if partition.train.has_phantoms else label_meaning
        self.evaluate_test = evaluate_test
        self.keep_backbone = keep_backbone
        # For calibrated probabilities, sensitivity + specificity peaks here. A search on few lesions would be noisier.
        self.threshold = partition.validation.base_rate
        # Read now, so that an incomplete bundle is refused before training and not after.
        self.source_metadata = read_versioned(folder.bundle_root / METADATA)
        self.source_configs = {
            name: read_json(folder.bundle_root / "configs" / name) for name in ("evaluate.json", "inference.json")
        }

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.COMPLETED, self)

    def __call__(self, trainer: Any) -> None:
        network, partition = trainer.network, self.partition
        by_split = {"validation": calibrate(network, _predict(trainer, partition.validation, "Validating"))}
        if self.evaluate_test and len(partition.test):
            by_split["test"] = _predict(trainer, partition.test, "Testing")

        scores = {"test": None} | {split: score(predictions, self.threshold) for split, predictions in by_split.items()}
        identity = {"method": network.method, "prior": self.prior.source if self.prior else None, **partition.draw}
        metrics = {
            **identity,
            "trained_on_phantoms": partition.train.has_phantoms,
            "epochs_run": trainer.state.epoch,
            "epoch_kept": self.selector.epoch,
            "train": partition.counts(),
            "drift": nulled(compute_drift(network, self.prior)),
            **scores,
        }
        if self.keep_backbone:
            self._describe_training_lesions(trainer, by_split["validation"])
            self._write_bundle(network, self._metadata(network, identity, metrics), metrics)
        else:
            weights = {key: value for key, value in network.state_dict().items() if not key.startswith("backbone.")}
            save_tensors(weights, self.folder.path / HEADS)
        write_split_predictions(self.folder.path / PREDICTIONS, by_split)
        self.folder.finish(metrics)
        logger.info("The trained %s in %s.", "bundle is" if self.keep_backbone else "heads are", self.folder.path)
        sys.stdout.write(json_text(metrics))

    def _describe_training_lesions(self, trainer: Any, validation: Predictions) -> None:
        lesions = self.partition.train
        train = _predict(trainer, lesions, "Describing the training lesions", trainer.inferer)
        trainer.network.concept_mean.copy_(train.logits[:, :-1].sigmoid().mean(dim=0))
        TrainingReference.fit(lesions.images, train.features, validation.features).save(self.folder.path / REFERENCE)

    def _metadata(self, network: HybridCBM, identity: dict[str, Any], metrics: dict[str, Any]) -> dict[str, Any]:
        packages = package_versions()
        return {
            **self.source_metadata,
            **(NEW_IDENTITY if self.source_metadata.get("authors") == OUR_AUTHORS else {}),
            "monai_version": packages["monai"],
            "pytorch_version": packages["torch"],
            "numpy_version": packages["numpy"],
            "required_packages_version": {"cbm-components": packages["cbm-components"]},
            "network_data_format": network_data_format(network.concepts, self.preprocessing),
            "eval_metrics": {
                f"{split}_{name}": metrics[split][name]
                for split in ("validation", "test")
                for name in ("diagnosis_auc", "concept_auc")
                if metrics[split] and metrics[split][name] is not None
            },
            "format_version": FORMAT_VERSION,
            "trained_on_phantoms": metrics["trained_on_phantoms"],
            "label_meaning": self.label_meaning,
            "calibration_prevalence": self.partition.validation.base_rate,
            "operating_threshold": self.threshold,
            "validation": metrics["validation"],
            "training": {
                **identity,
                "concepts": network.concepts,
                "blueprint": blueprint_of(network, self.preprocessing),
                "preprocessing": asdict(self.preprocessing),
                "prior_values": self.prior.as_dict() if self.prior else None,
                "data_fingerprint": self.partition.fingerprint,
                "roles_digest": roles_digest(self.partition.roles),
                "packages": packages,
            },
        }

    def _write_bundle(self, network: HybridCBM, metadata: dict[str, Any], metrics: dict[str, Any]) -> None:
        out, config, copies = self.folder.path, self.folder.config, source_files(self.folder.bundle_root)
        if config["prior"] not in PRIOR_SOURCES:
            copies[MANUAL_PRIOR] = Path(config["prior"])
        for name, original in copies.items():
            with replacing(out / name) as partial:
                shutil.copyfile(original, partial)

        training = portable_training_config(config)
        write_text(out / "configs" / "train.json", json_text(training))
        for file_name, content in self.source_configs.items():
            write_text(out / "configs" / file_name, json_text(with_trained_model(content, training)))
        write_text(out / METADATA, json_text(metadata))
        write_text(out / "docs" / "README.md", model_card(metadata, metrics))
        save_tensors(network.state_dict(), out / MODEL)


def _predict(trainer: Any, dataset: LesionDataset, description: str, inferer: Inferer | None = None) -> Predictions:
    """In float32 unless `inferer` says otherwise, so that scores are those that any machine's inference gives."""
    batches = OrderedBatches(dataset=dataset, batch_size=trainer.data_loader.batch_size)
    inferer = inferer or MixedPrecisionInferer(device=trainer.state.device, amp=False)
    evaluator = SupervisedEvaluator(trainer.state.device, batches, trainer.network, inferer=inferer, decollate=False)
    return predict(evaluator, description)
