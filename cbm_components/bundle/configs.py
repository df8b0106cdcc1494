"""A bundle's configs as plain data: what one says, and what of it travels with a trained model."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cbm_components.bundle.metadata import MANUAL_PRIOR
from cbm_components.bundle.recipe import PRIOR_SOURCES, LocalOptions, Recipe
from cbm_components.bundle.templates import kind_like, template_config

CONFIGS = ("train.json", "evaluate.json", "inference.json")
LOCAL_DEFAULTS = {name: field.default for name, field in LocalOptions.model_fields.items()} | {
    "bundle_root": "$cbm_components.bundle_root()",
    "device": "$cbm_components.default_device()",
}
_MODEL_IDS = ("network_def", "preprocessing", "phantoms")

Config = dict[str, Any]


@dataclass(frozen=True)
class Settings:
    """One training run's `config`, with its overlays and overrides, and the values of the options in it."""

    config: Config
    recipe: Recipe
    local: LocalOptions

    @property
    def bundle(self) -> Path:
        return Path(self.local.bundle_root or ".")

    def portable_config(self) -> Config:
        """The config as it ran, without this machine's paths. A later change of the task file leaves its concepts."""
        return {**self.config, **LOCAL_DEFAULTS, **self.recipe.names_for_paths(), "concepts": self.recipe.concepts}


def is_deferred(value: Any) -> bool:
    """Whether MONAI takes the value for an expression, a reference or a macro."""
    return isinstance(value, str) and value.startswith(("$", "@", "%"))


def references(config: Any) -> set[str]:
    """The ids that a piece of config refers to with `@`, with `#` between their parts."""
    if isinstance(config, str):
        return set(re.findall(r"@([\w#]+)", config.replace("::", "#"))) if is_deferred(config) else set()
    parts = config.values() if isinstance(config, dict) else config if isinstance(config, list) else []
    return {name for part in parts for name in references(part)}


def shipped_config(like: Mapping[str, Any], file_name: str) -> Config:
    """Today's wiring for a bundle that reads the same kind of image as the config `like`."""
    return template_config(kind_like(like), file_name)


def has_stock_model(config: Config) -> bool:
    """Whether the recipe's values alone describe the network and the crop, so that no config need be run for them."""
    stock = shipped_config(config, "train.json")
    return all(config[name] == stock[name] for name in ("network_def", "preprocessing"))


def with_trained_model(config: Config, training: Config) -> Config:
    """An evaluation or inference config, with the network and preprocessing of `training` and all they refer to."""
    ids, waiting = set(), set(_MODEL_IDS)
    while waiting:
        ids |= waiting
        waiting = {name.split("#")[0] for name in references([training[name] for name in waiting])} - ids
    return {**config, **{name: value for name, value in training.items() if name in ids}}


def source_files(bundle: Path) -> dict[Path, Path]:
    """What a run copies from the bundle that it trains, by each file's path inside it."""
    paths = [path for pattern in ("LICENSE", "docs/*", "configs/*") for path in bundle.glob(pattern)]
    return {path.relative_to(bundle): path for path in paths if path.is_file()}


def prior_file(prior: str, bundle: str | Path) -> Path | None:
    """Where a prior is written down, or None for one that is counted from labels."""
    if prior == "manual":
        return Path(bundle) / MANUAL_PRIOR
    return None if prior in PRIOR_SOURCES else Path(prior)
