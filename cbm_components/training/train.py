"""Training from Python. It runs the bundle's own `train.json`, as `python -m monai.bundle run training` does."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events, State
from torch import nn

from cbm_components.bundle.configs import is_deferred
from cbm_components.bundle.monai_adapter import OpenConfig
from cbm_components.data.dataset import LesionDataset
from cbm_components.errors import InputError, did_you_mean
from cbm_components.explain.model import Model
from cbm_components.model.network import HybridCBM
from cbm_components.shipped import find_bundle
from cbm_components.training.run import TrainingRun

_NO_RECIPES = ("metadata", "evaluate", "inference")


def train(
    task: str | Path,
    *,
    dataset_dir: str | Path | None = None,
    output_dir: str | Path | None = None,
    recipe: str | Path = "train",
    cohort: LesionDataset | None = None,
    on_step: Callable[[State], object] | None = None,
    **options: Any,
) -> Model:
    """Train a model into `output_dir` and return it, or raise `InputError`.

    Args:
        task: `lidc`, `mass`, `calc`, `ultrasound` or the folder of a bundle.
        dataset_dir: A manifest, or its folder. Without one, generated phantoms are used.
        output_dir: By default a new folder in `runs`.
        recipe: `train`, the name of one of the bundle's overlays, such as `quick` or `paper`, or an overlay's path.
        cohort: From `load_cohort` with this recipe's crop, so that several runs read their images once.
        on_step: Called after each step with the trainer's state, which has `epoch`, `max_epochs` and `iteration`.
        options: Any of the config's, such as `annotation_fraction=0.1` or `**{"augmentation#zoom": 0.2}`.
    """
    for name, path in (("dataset_dir", dataset_dir), ("output_dir", output_dir)):
        if path is not None:
            options[name] = f"./{path}" if is_deferred(str(path)) else str(path)
    run = run_training(task, recipe, options, cohort=cohort, on_step=on_step)
    return Model(run.folder.path, device=run.settings.local.device)


def run_training(
    task: str | Path,
    recipe: str | Path,
    options: Mapping[str, Any],
    *,
    cohort: LesionDataset | None = None,
    on_step: Callable[[State], object] | None = None,
    heads_only: bool = False,
) -> TrainingRun:
    """All of `train` but opening the model. With `heads_only` the run keeps no backbone, and so makes no model."""
    with torch.random.fork_rng(range(torch.cuda.device_count())):  # the run's seed is not the caller's
        config = open_training_config(task, recipe, options)
        _ = config["run_folder"]  # refuses a folder before any work
        if cohort is not None:
            config.provide("cohort", cohort)
            if heads_only and cohort.features is not None:
                heads = config.settings.recipe.model_dump(include={"concepts", "method", "dropout"})
                network = HybridCBM(backbone=nn.Identity(), num_features=cohort.features.shape[-1], **heads)
                config.provide("network_def", network)
        trainer, run = config["train#trainer"], config["training_run"]
        run.heads_only = heads_only
        if on_step:
            trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: on_step(trainer.state))
        trainer.run()
    return run


def open_training_config(task: str | Path, recipe: str | Path, options: Mapping[str, Any]) -> OpenConfig:
    configs = find_bundle(task).absolute() / "configs"
    recipes = {path.stem: path for path in sorted(configs.glob("*.json")) if path.stem not in _NO_RECIPES}
    if not (overlay := recipes.get(str(recipe), Path(recipe))).is_file():
        raise InputError(f"{configs.parent} has no recipe {str(recipe)!r}. {did_you_mean(str(recipe), recipes)}")
    return OpenConfig(
        list(dict.fromkeys([configs / "train.json", overlay])), {**options, "bundle_root": str(configs.parent)}
    )
