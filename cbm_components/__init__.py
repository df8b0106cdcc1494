"""Prior-guided concept bottleneck models for cancer imaging.

Every public name lives here, as configs spell it (`cbm_components.PriorDistributionLoss`), and is imported on first
use, so that importing the package does not import torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # the prediction API, for type checkers and editors
    from cbm_components.data.manifest import BadRow as BadRow
    from cbm_components.errors import InputError as InputError
    from cbm_components.evaluation.run import evaluate as evaluate
    from cbm_components.explain.explanation import Explanation as Explanation
    from cbm_components.explain.model import Model as Model
    from cbm_components.explain.model import load_model as load_model
    from cbm_components.export.release import export_bundle as export_bundle
    from cbm_components.training.train import train as train

__version__ = "0.7.0"

_EXPORTS = {
    "bundle.monai_adapter": ["bundle_root", "check_settings", "running_settings"],
    "bundle.recipe": ["Recipe"],
    "data.batches": ["OrderedBatches", "RandomBatchAffine", "TrainingBatches"],
    "data.modalities": ["CTCrop", "MammogramCrop", "Modality", "PictureCrop", "UltrasoundCrop", "VolumeCrop"],
    "data.dataset": ["LesionDataset", "load_cohort"],
    "data.manifest": ["BadRow", "read_manifest"],
    "data.partition": ["Partition"],
    "data.phantoms": ["write_phantoms"],
    "data.task.definition": ["read_task"],
    "errors": ["InputError"],
    "evaluation.run": ["evaluate", "write_evaluation"],
    "explain.batch": ["BatchPredictor", "open_manifest_rows"],
    "explain.explanation": ["Explanation"],
    "explain.model": ["Model", "load_model"],
    "export.release": ["export_bundle"],
    "model.allocator": ["reuse_freed_memory"],
    "model.backbones": ["Backbone", "create_backbone"],
    "model.device": ["default_device"],
    "model.ensemble": ["FoldEnsemble"],
    "model.losses": ["AnchorLoss", "ConceptLoss", "DiagnosisLoss", "HybridCBMLoss", "PriorDistributionLoss"],
    "model.network": ["HybridCBM"],
    "model.precision": ["MixedPrecisionInferer"],
    "model.priors": ["ConceptPrior", "read_prior"],
    "training.handlers": ["TrainingHandlers"],
    "training.heads": ["HeadFitter"],
    "training.metrics": ["ConceptAUC", "DiagnosisAUC", "HeadDrift"],
    "training.run": ["TrainingRun"],
    "training.run_folder": ["RunFolder"],
    "training.start": ["PriorInitializationHandler", "select_prior", "start_network"],
    "training.train": ["train"],
    "vlm.model": ["ZeroShotModel"],
    "vlm.runs": ["write_zero_shot_evaluation", "write_zero_shot_predictions"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
