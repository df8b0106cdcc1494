"""Prior-guided concept bottleneck models for cancer imaging.

Every public name lives here, as configs spell it (`cbm_components.PriorDistributionLoss`), and is imported on first
use, so that importing the package does not import torch.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_EXPORTS = {
    "bundle.runner": ["bundle_root", "running_config"],
    "bundle.settings": ["check_settings"],
    "bundle.trained": ["TrainedBundle"],
    "data.augmentation": ["RandomBatchAffine"],
    "data.batches": ["OrderedBatches", "TrainingBatches"],
    "data.crops": ["CTCrop", "MammogramCrop"],
    "data.dataset": ["LesionDataset", "load_cohort"],
    "data.manifest": ["read_manifest"],
    "data.partition": ["Partition"],
    "data.phantoms": ["write_phantoms"],
    "errors": ["InputError"],
    "explain.predictions": ["write_predictions"],
    "model.backbones": ["Backbone", "create_backbone"],
    "model.losses": ["AnchorLoss", "ConceptLoss", "DiagnosisLoss", "HybridCBMLoss", "PriorDistributionLoss"],
    "model.network": ["HybridCBM"],
    "model.precision": ["MixedPrecisionInferer", "default_device"],
    "model.prior_file": ["read_prior"],
    "model.priors": ["ConceptPrior"],
    "training.bundle_writer": ["BundleWriter"],
    "training.evaluation": ["write_evaluation"],
    "training.handler_group": ["HandlerGroup"],
    "training.metrics": ["ConceptAUC", "DiagnosisAUC", "HeadDrift"],
    "training.monitor": ["TrainingMonitor"],
    "training.resume": ["ResumeHandler"],
    "training.run_folder": ["RunFolder"],
    "training.schedule": ["EpochSelector", "LearningRateSchedule"],
    "training.start": ["PriorInitializationHandler", "select_prior", "start_network"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
