"""Bundles of earlier formats in today's form. Formats 1 to 3 stored their whole program, and 4 had no task file.

They open in memory and unchanged on disk. `upgrade_bundle` writes down what opening makes of them.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeGuard

from cbm_components import __version__
from cbm_components.bundle.configs import CONFIGS, Config, has_stock_model, references, shipped_config
from cbm_components.bundle.metadata import FORMAT_VERSION, METADATA, METRICS, read_versioned
from cbm_components.bundle.recipe import Recipe
from cbm_components.errors import InputError
from cbm_components.files import digest, json_text, new_folder, read_json, write_bytes, write_text

BACKUP = "configs_before_upgrade"

# What the formats that had no such options did.
UNSTATED_UP_TO_FORMAT_4: Config = {"drawings": None, "lambda_h": 1.0, "corrections": "replace"}
UNSTATED_UP_TO_FORMAT_5: Config = {"lambda_v": 0.0}
UNSTATED_CT_UP_TO_FORMAT_5: Config = {"centering": False, "widening": 0}
_UNSTATED = {
    **UNSTATED_CT_UP_TO_FORMAT_5,
    "turned_views": False,
    "specks": 0,
    "fit_heads": False,
    "sum_cells": False,
    "lambda_t": 0,
    "prior_coupling": 0,
}
# Components that today's wiring takes as they are, with whatever a user changed in them.
_KEPT = ("preprocessing", "augmentation", "network_def", "optimizer", "loss", "cohort")
_MANIFEST_READERS = ("cbm_components.load_cohort", "cbm_components.open_manifest_rows")
_REWIRED = ("$@network.parameter_groups(@head_learning_rate, @prior_init)", "$@partition.train.base_rate")
_PLUMBING = {
    *("run_folder", "network", "inputs", "partition", "concept_prior", "lr_schedule", "selector", "train", "validate"),
    *("trained", "model", "dataset", "dataloader", "inferer", "evaluator"),
    *("initialize", "training", "evaluation", "inference", "run"),
}
# `_plumbing_digest` of each config that was ever released. Any other was changed by its user.
_RELEASED = (
    "04113b8c 185b58d6 2a41b0eb 3f65fc21 44ef47fb 53d7deac 553d9e35 "
    "5be2b6d3 66a96421 6b34dedb 98574e0b 9ee2bdc6 e2414770"
)


def is_earlier_config(config: Mapping[str, Any]) -> bool:
    return "trained" in config or "lr_schedule" in config


def has_changed_plumbing(config: Config) -> bool:
    """Whether it is an earlier config with a user's change that `upgrade_config` would drop."""
    return is_earlier_config(config) and _plumbing_digest(config) not in _RELEASED.split()


def upgrade_config(config: Config, file_name: str) -> Config:
    """Today's wiring, with the config's own values, components and ids. One of today is returned as it is."""
    if file_name == "train.json":
        unstated = UNSTATED_UP_TO_FORMAT_4 | UNSTATED_UP_TO_FORMAT_5
        config = config | {name: value for name, value in unstated.items() if name not in config}
    if not is_earlier_config(config):
        return _with_ct_options(_with_task_file(config, file_name))
    new, old = shipped_config(config, file_name), _without_study_parts(config)
    for name, value in old.items():
        if name in _KEPT:
            new |= {name: _merged(new[name], value, old)} if name in new else {}
        elif name not in _PLUMBING:
            new[name] = value
    return new | {name: value for name, value in _UNSTATED.items() if name in new and name not in old}


def _with_ct_options(config: Config) -> Config:
    crop = config.get("preprocessing")
    if not (isinstance(crop, dict) and crop.get("_target_") == "cbm_components.CTCrop"):
        return config
    unstated = {name: value for name, value in UNSTATED_CT_UP_TO_FORMAT_5.items() if name not in config | crop}
    return config | unstated | {"preprocessing": crop | {name: f"@{name}" for name in unstated}}


def _with_task_file(config: Config, file_name: str) -> Config:
    readers = {name: part for name in ("cohort", "dataset") if _reads_manifest(part := config.get(name))}
    if "task" in config or not readers or file_name not in CONFIGS:
        return config
    new = shipped_config(config, file_name)
    return config | {"task": new["task"]} | {name: part | {"task": "@task"} for name, part in readers.items()}


def _reads_manifest(part: Any) -> TypeGuard[Config]:
    return isinstance(part, dict) and part.get("_target_") in _MANIFEST_READERS


def runnable_config(config: Config, path: Path) -> Config:
    """`upgrade_config`, unless that would drop a change of the user's."""
    if has_changed_plumbing(config):
        raise InputError(
            f"{path} is of an earlier release, and its handlers or engines are changed, in the file or by an override. "
            f"Run: cbm upgrade {path.parent.parent}\nThen make that change again in the new config."
        )
    return upgrade_config(config, path.name)


def read_config(bundle: Path, file_name: str) -> Config:
    return upgrade_config(read_json(bundle / "configs" / file_name), file_name)


def read_metadata(bundle: Path) -> dict[str, Any]:
    metadata = read_versioned(bundle / METADATA)
    version, training = metadata.get("format_version", FORMAT_VERSION), metadata.get("training")
    if training and "lowest_hu" in training.get("preprocessing", ()):  # a `CTCrop`, or a user's subclass of it
        training["preprocessing"] = UNSTATED_CT_UP_TO_FORMAT_5 | training["preprocessing"]
    if version == FORMAT_VERSION:
        return metadata
    if training and version == 1:
        metrics = read_json(bundle / METRICS) if (bundle / METRICS).exists() else {}
        metadata["validation"] = metrics.get("validation") or {}
        metadata["operating_threshold"] = metadata["calibration_prevalence"]
        training["lacks_reference"] = True
    if training and version < 4:
        _add_recipe(training, read_config(bundle, "train.json"))
    return metadata | {"format_version": FORMAT_VERSION, "required_packages_version": {"cbm-components": __version__}}


def upgrade_bundle(bundle: Path) -> list[str] | None:
    """Rewrite a bundle's configs, and keep the old ones in `BACKUP`. No weight and no result changes.

    Returns:
        The configs that held a change which could not be carried over, or None if there was nothing to upgrade.
    """
    configs = {name: read_json(bundle / "configs" / name) for name in CONFIGS if (bundle / "configs" / name).exists()}
    earlier = {name: config for name, config in configs.items() if upgrade_config(config, name) != config}
    metadata = read_metadata(bundle)
    if not earlier and metadata == read_json(bundle / METADATA):
        return None
    if not (bundle / BACKUP).exists():  # or else it is that of an interrupted upgrade, or holds still older configs
        with new_folder(bundle / BACKUP) as backup:
            for name in (*configs, METADATA.name):
                write_bytes(backup / name, (bundle / "configs" / name).read_bytes())
    for name, config in earlier.items():
        write_text(bundle / "configs" / name, json_text(upgrade_config(config, name)))
    write_text(bundle / METADATA, json_text(metadata))
    return [name for name, config in earlier.items() if has_changed_plumbing(config)]


def _add_recipe(training: dict[str, Any], config: Config) -> None:
    """The metadata has the last word, since a user may have edited the config to train again."""
    modality = "CT" if "crop_mm" in training["preprocessing"] else "MG"
    training["preprocessing"] = ({"specks": 0} if modality == "MG" else {}) | training["preprocessing"]
    blueprint = training.pop("blueprint", None)
    values = config | training["preprocessing"] | ({"turned_views": False, **blueprint} if blueprint else {})
    values |= {name: training[name] for name in ("method", "annotation_fraction", "fold", "seed")}
    values |= {"concepts": training["concepts"] or config["concepts"]}
    if values["head_learning_rate"] == "@learning_rate":  # as in paper.json
        values["head_learning_rate"] = values["learning_rate"]
    training["recipe"] = {name: values[name] for name in Recipe.model_fields if name in values}
    training["stock_model"] = modality if blueprint or has_stock_model(config) else None


def _merged(new: Config, old: Any, config: Config) -> Any:
    """The old component, with the arguments that did not exist for `config`. What its user left out stays out."""
    if not isinstance(old, dict) or old.get("_target_") != new["_target_"]:
        return old
    gained = {
        name: value for name, value in new.items() if name in ("training", "turn") or references(value) - config.keys()
    }
    merged = gained | {name: new[name] if value in _REWIRED else value for name, value in old.items()}
    if not {"prior", "sum_cells"} <= merged.keys():  # `distribution_loss` reads both from the loss
        merged.pop("distribution_loss", None)
    return merged


def _without_study_parts(config: Config) -> Config:
    """A study's run read the study's own file of lesions, and overrides set its annotation seed and what it kept."""
    config = json.loads(json_text(config))
    if "cbm_components.study." in str(config.get("cohort")):
        del config["cohort"]
    if "cbm_components.study." in str(config["network_def"]):
        del config["network_def"]
    for handler in config.get("train", {}).get("handlers", ()):
        if isinstance(handler, dict):
            handler.pop("keep_backbone", None)
    partition = config.get("partition")
    if isinstance(partition, dict) and type(seed := partition.pop("annotation_seed", None)) is int:
        config["annotation_seed"] = seed
    return config


def _plumbing_digest(config: Config) -> str:
    plumbing = {name: part for name, part in _without_study_parts(config).items() if name in _PLUMBING}
    return digest(json.dumps(plumbing, sort_keys=True).replace("::", "#"))[:8]
