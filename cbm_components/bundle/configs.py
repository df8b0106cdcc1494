"""What of a bundle travels: its files, and its config without this machine's settings."""

from pathlib import Path
from typing import Any

from cbm_components.bundle.metadata import MANUAL_PRIOR
from cbm_components.bundle.options import PRIOR_SOURCES

# Where and how a run was made, not what it makes: these neither travel with a bundle nor stop a run from resuming.
LOCAL_SETTINGS = {
    "bundle_root": "$cbm_components.bundle_root()",
    "dataset_dir": None,
    "output_dir": None,
    "cache_dir": None,
    "overwrite": False,
    "device": "$cbm_components.default_device()",
}
_MANIFEST_COHORT = {
    "_target_": "cbm_components.load_cohort",
    **{name: f"@{name}" for name in ("dataset_dir", "concepts", "preprocessing", "cache_dir", "phantoms")},
}


def source_files(bundle: Path) -> dict[Path, Path]:
    """What a run copies from the bundle that it trains, by each file's path inside it."""
    paths = [path for pattern in ("LICENSE", "docs/*", "configs/*") for path in bundle.glob(pattern)]
    return {path.relative_to(bundle): path for path in paths if path.is_file()}


def prior_file(prior: str, bundle: str | Path) -> Path | None:
    """Where a prior is written down, or None for one that is counted from labels."""
    if prior == "manual":
        return Path(bundle) / MANUAL_PRIOR
    return None if prior in PRIOR_SOURCES else Path(prior)


def portable_training_config(config: dict[str, Any]) -> dict[str, Any]:
    """The config as it ran, without this machine's paths. A prior file travels as the bundle's manual prior."""
    prior = config["prior"] if config["prior"] in PRIOR_SOURCES else "manual"
    names = {key: Path(config[key]).absolute().name for key in ("weights", "init_from") if config.get(key)}
    return {**config, **LOCAL_SETTINGS, **own_cohort(config), "prior": prior, **names}


def own_cohort(config: dict[str, Any]) -> dict[str, Any]:
    """The `cohort` that reads `dataset_dir`, if `config` is of a study's run and would go on reading the study's."""
    cohort = config.get("cohort")
    is_a_studys = isinstance(cohort, dict) and str(cohort.get("_target_")).startswith("cbm_components.study.")
    return {"cohort": dict(_MANIFEST_COHORT)} if is_a_studys else {}
