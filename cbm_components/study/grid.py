"""From arms to jobs, each filed under its settings and data."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from cbm_components.bundle.configs import LOCAL_SETTINGS, prior_file
from cbm_components.bundle.shipped import find_bundle
from cbm_components.files import digest
from cbm_components.model.prior_file import read_prior
from cbm_components.study.cohort import StoredCohort
from cbm_components.study.design import Arm
from cbm_components.study.jobs import Job
from cbm_components.study.spec import Spec

_COHORT_MODULE = "cbm_components.study.cohort"


def shared_overrides(spec: Spec) -> dict[str, Any]:
    """What all runs have in common, with paths that hold in a worker's directory too."""
    settings = {**spec.settings, "seed": spec.seed, "evaluate_test": True}
    if Path(str(settings.get("weights"))).is_file():
        settings["weights"] = str(Path(settings["weights"]).resolve())
    if settings.get("init_from"):
        settings["init_from"] = str(find_bundle(settings["init_from"]).resolve())
    return {**settings, "dataset_dir": spec.dataset_dir and str(spec.dataset_dir.resolve())}


def heads_only(config: Mapping[str, Any], cohort: StoredCohort) -> dict[str, Any]:
    """Overrides for a run that keeps no backbone. They save time and space, and change no result."""
    writer = [handler.get("_target_") for handler in config["train"]["handlers"]].index("cbm_components.BundleWriter")
    overrides: dict[str, Any] = {f"train#handlers#{writer}#keep_backbone": False}
    if (features := cohort.lesions.features) is not None and not config.get("init_from"):
        absent = {"_target_": f"{_COHORT_MODULE}.AbsentBackbone", "num_features": features.shape[-1]}
        overrides["network_def#backbone"] = absent
    return overrides


class Grid:
    """A study's jobs. Two arms that would train the same model get the same job.

    Args:
        spec: The study.
        recipe: Its bundle's config, as `shared_overrides` leaves it.
        cohort: Its lesions.
        folder: Holds one folder a run.
    """

    def __init__(self, spec: Spec, recipe: ConfigParser, cohort: StoredCohort, folder: Path) -> None:
        self.spec = spec
        self.cohort = cohort
        self.folder = folder
        self.config = {key: value for key, value in recipe.get().items() if key not in ("_meta_", *LOCAL_SETTINGS)}
        stored = {"_target_": f"{_COHORT_MODULE}.load_stored_cohort", "path": str(cohort.path)}
        savings = {} if spec.keep_models else heads_only(self.config, cohort)
        self._shared = {**shared_overrides(spec), "cohort": stored, **savings}
        self._jobs: dict[Arm, list[Job]] = {}

    def jobs_of(self, arm: Arm) -> list[Job]:
        """One for each fold."""
        if arm not in self._jobs:
            options = arm.options(self.spec.seed)
            identity = digest([self.cohort.key, self._identity(options)])
            self._jobs[arm] = [
                Job(
                    self.folder / f"{arm.method}-{identity[:12]}-fold{fold}",
                    self.spec.config_files,
                    {**self._shared, **options, "fold": fold},
                    self.spec.threads,
                    self.spec.keep_models,
                )
                for fold in range(self.spec.folds)
            ]
        return self._jobs[arm]

    def distinct_jobs(self, arms: Iterable[Arm]) -> list[Job]:
        return list({job.folder: job for arm in arms for job in self.jobs_of(arm)}.values())

    def _identity(self, options: dict[str, Any]) -> dict[str, Any]:
        config = {**self.config, **options}
        if options["method"] != "hybrid":
            return {**config, **dict.fromkeys(("prior", "prior_init", "lambda_d", "lambda_r"))}
        if path := prior_file(options["prior"], self.spec.bundle):
            config["prior"] = read_prior(path, self.cohort.lesions.concepts, 0.5).as_dict()
        return {
            **config,
            **{name: float(config[name]) for name in ("lambda_d", "lambda_r") if type(config[name]) is int},
        }
