"""From arms to jobs, each filed under its settings and data."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from cbm_components.bundle.configs import LOCAL_DEFAULTS, Config, prior_file
from cbm_components.bundle.metadata import MANUAL_PRIOR, METRICS, RECORD
from cbm_components.bundle.migration import has_changed_plumbing, is_earlier_config, upgrade_config
from cbm_components.bundle.recipe import Recipe
from cbm_components.data.task.definition import read_task
from cbm_components.files import digest, json_text, read_json, write_text
from cbm_components.model.priors import read_partial_prior, read_prior
from cbm_components.shipped import find_bundle
from cbm_components.study.cohort import StoredCohort, load_stored_cohort
from cbm_components.study.design import Arm
from cbm_components.study.jobs import Job
from cbm_components.study.spec import Spec

_EARLIER_NAMES = "earlier_names.json"


def shared_options(spec: Spec) -> dict[str, Any]:
    """What all runs have in common, with paths that hold in a worker's directory too."""
    settings = {**spec.settings, "seed": spec.seed, "evaluate_test": True}
    if Path(str(settings.get("weights"))).is_file():
        settings["weights"] = str(Path(settings["weights"]).resolve())
    if settings.get("init_from"):
        settings["init_from"] = str(find_bundle(settings["init_from"]).resolve())
    return {**settings, "dataset_dir": spec.dataset_dir and str(spec.dataset_dir.resolve())}


class Grid:
    """A study's jobs, from its bundle's `config` with `shared_options`. Arms that would train alike share one."""

    def __init__(self, spec: Spec, config: Config, cohort: StoredCohort, folder: Path) -> None:
        self.spec, self.config, self.cohort, self.folder = spec, config, cohort, folder
        self._shared = {**shared_options(spec), "allow_flagged": True}
        self._renamed_drawings = read_task(spec.bundle).renamed_drawings
        self._earlier_names = self._find_earlier_runs()
        self._jobs: dict[Arm, list[Job]] = {}

    def jobs_of(self, arm: Arm) -> list[Job]:
        """One for each fold."""
        if arm not in self._jobs:
            options, spec = arm.options(self.spec.seed), self.spec
            prior = self._stated(options["prior"]) if "prior" in options else None
            self._jobs[arm] = []
            for of_fold in ({**options, "fold": fold} for fold in range(spec.folds)):
                name = self._name(self.config | of_fold, prior)
                folder = self.folder / self._earlier_names.get(name, name)
                self._jobs[arm].append(Job(folder, spec, self._shared | of_fold, self.cohort.path))
        return self._jobs[arm]

    def distinct_jobs(self, arms: Iterable[Arm]) -> list[Job]:
        return list({job.folder: job for arm in arms for job in self.jobs_of(arm)}.values())

    def _stated(self, prior: str) -> object:
        """What a file says of the prior, if one does."""
        bundle, concepts = self.spec.bundle, self.cohort.lesions.concepts
        if prior == "updated":
            return [prior, read_partial_prior(bundle / MANUAL_PRIOR, concepts).tolist()]
        path = prior_file(prior, bundle)
        return path and read_prior(path, concepts, 0.5).as_dict()

    def _name(self, config: Config, stated_prior: object, cohort_key: str | None = None) -> str:
        """After everything that decides a run's result. A manual prior counts by its values, not by its path."""
        config = {**config, "prior": stated_prior or config["prior"]}
        if config.get("drawings"):
            config["drawings"] = [config["drawings"], self._renamed_drawings]
        unread = ("prior", "prior_init", "lambda_d", "lambda_r", "drawings") if config["method"] != "hybrid" else ()
        deciding = {
            name: float(value) if name in Recipe.model_fields and type(value) is int else value
            for name, value in config.items()
            if name not in (*LOCAL_DEFAULTS, *unread, "fold")
        }
        return f"{config['method']}-{digest([cohort_key or self.cohort.key, deciding])[:12]}-fold{config['fold']}"

    def _find_earlier_runs(self) -> dict[str, str]:
        """The finished runs of earlier releases that read these very crops, by the name that each would have today."""
        path, cohorts = self.folder / _EARLIER_NAMES, self.cohort.path.parent
        names = read_json(path) if path.exists() else {}
        same = [file.name for file in set(cohorts.glob("*.pt")) - {self.cohort.path} if self._holds_our_crops(file)]
        for run in (metrics.parent for metrics in self.folder.glob(f"*/{METRICS}") if same):
            record = read_json(run / RECORD)
            old = record["config"]
            prior = prior_file(old["prior"], ".") and record["prior"]
            prior = self._stated("updated") if old["prior"] == "updated" else prior
            if is_earlier_config(old):
                read_them = not has_changed_plumbing(old) and Path(old["cohort"]["path"]).name in same
            else:
                read_them = any(self._name(old, prior, name.partition("-")[0]) == run.name for name in same)
            # A file to start from may have changed since, and the record does not tell.
            if read_them and old["weights"] in ("default", "random") and not old.get("init_from"):
                names[self._name(upgrade_config(old, "train.json"), prior)] = run.name
        if same and names:
            write_text(path, json_text(names))
        return names

    def _holds_our_crops(self, path: Path) -> bool:
        ours, theirs = self.cohort.lesions, load_stored_cohort(path)
        inputs = [lesions[:]["image"] for lesions in (ours, theirs)]
        is_alike = theirs.fingerprint in ours.fingerprints and inputs[0].shape == inputs[1].shape
        return is_alike and torch.allclose(inputs[0], inputs[1], rtol=1e-3, atol=1e-3)
