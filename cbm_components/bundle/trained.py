"""A trained bundle, and what it may be used on."""

import logging
from dataclasses import asdict
from pathlib import Path

import torch

from cbm_components.bundle import blueprint
from cbm_components.bundle.facts import ModelFacts
from cbm_components.bundle.metadata import METADATA, METRICS, MODEL, PREDICTIONS, RECORD, REFERENCE, read_versioned
from cbm_components.bundle.shipped import TASKS, shipped_bundle
from cbm_components.data.crops import Preprocessing
from cbm_components.data.dataset import LesionDataset
from cbm_components.data.partition import draw_roles, held_out_patients, patients_with, roles_digest
from cbm_components.data.seen import NOTHING_SEEN, EarlierRun, SeenLesions, UnrecordedRun
from cbm_components.data.table import read_table
from cbm_components.errors import InputError
from cbm_components.files import read_json
from cbm_components.model.network import HybridCBM
from cbm_components.model.reference import TrainingReference
from cbm_components.model.weights import load_strictly, read_tensors

logger = logging.getLogger(__name__)


class TrainedBundle:
    """The output folder of a training run, or a copy of it."""

    def __init__(self, *, bundle_root: str | Path) -> None:
        self.root = Path(bundle_root)
        self.metadata = read_versioned(self.root / METADATA)
        if not (self.root / MODEL).is_file() or "training" not in self.metadata:
            raise InputError(
                f"{self.root} is not a trained bundle: it needs the {MODEL} and {METADATA} that training writes. "
                "Train it, then use that run's output folder."
            )
        self.training = self.metadata["training"]
        if self.metadata["format_version"] == 1:
            self._upgrade_format_1()
        if self.metadata["format_version"] <= 2:
            self._upgrade_format_2()
        self.threshold: float = self.metadata["operating_threshold"]

    def _upgrade_format_1(self) -> None:
        """Fill in, in memory, what format 2 states in the metadata."""
        metrics = read_json(self.root / METRICS) if (self.root / METRICS).exists() else {}
        self.metadata["validation"] = metrics.get("validation") or {}
        self.metadata["operating_threshold"] = self.metadata["calibration_prevalence"]

    def _upgrade_format_2(self) -> None:
        """Fill in, in memory, the settings that format 3 added."""
        if self.training.get("blueprint"):
            self.training["blueprint"].setdefault("turned_views", False)
        if self.metadata["network_data_format"]["inputs"]["image"]["modality"] == "MG":
            self.training["preprocessing"].setdefault("specks", 0)

    def facts(self, modality: str) -> ModelFacts:
        return ModelFacts(
            name=self.metadata["name"],
            modality=modality,
            label_meaning=self.metadata["label_meaning"],
            prevalence=self.metadata["calibration_prevalence"],
            threshold=self.threshold,
            validation=self.metadata["validation"],
            concept_descriptions=self.metadata.get("concept_descriptions", {}),
        )

    def reference(self) -> TrainingReference | None:
        if self.metadata["format_version"] > 1:
            return TrainingReference.load(self.root / REFERENCE)
        logger.warning("%s has format 1, so it flags few inputs that are unlike its training lesions.", self.root)
        return None

    def build(self) -> tuple[HybridCBM, Preprocessing]:
        """The network, still untrained, and the preprocessing. Only a bundle with no blueprint has its config run."""
        if self.training.get("blueprint"):
            return blueprint.build(self.training)
        from monai.bundle import ConfigParser

        config = ConfigParser({**read_json(self.root / "configs" / "inference.json"), "bundle_root": str(self.root)})
        return config.get_parsed_content("network_def"), config.get_parsed_content("preprocessing")

    def load(self, network: HybridCBM, preprocessing: Preprocessing, device: torch.device | str = "cpu") -> HybridCBM:
        """Fill `network` with the trained weights, or refuse if it or `preprocessing` is not what was trained."""
        for name, given in (("concepts", network.concepts), ("preprocessing", asdict(preprocessing))):
            if given != self.training[name]:
                raise InputError(
                    f"{self.root} was trained with the {name} {self.training[name]}, but this config has {given}. "
                    f"Use the configs in {self.root / 'configs'} unchanged."
                )
        load_strictly(network, read_tensors(self.root / MODEL), self.root / MODEL)
        return network.to(device).eval()

    def admit(self, cohort: LesionDataset) -> LesionDataset:
        """Return `cohort`, unless it gives real images to a model of phantoms, or the reverse."""
        for case in cohort.cases:
            self.require_same_kind(case.case_id, case.is_phantom)
        return cohort

    def require_same_kind(self, case_id: str, is_phantom: bool) -> None:
        if self.metadata["trained_on_phantoms"] and not is_phantom:
            raise InputError(
                f"{self.root} was trained on generated phantoms and knows nothing of real images such as "
                f"{case_id!r}. Train with --dataset_dir on real lesions, and use that run."
            )
        if is_phantom and not self.metadata["trained_on_phantoms"]:
            raise InputError(
                f"{self.root} was trained on real lesions, but {case_id!r} is a generated phantom. "
                "Give it real images: for a bundle's config, pass --dataset_dir with the folder of your manifest.csv."
            )

    def seen_lesions(self) -> SeenLesions:
        """What trained or calibrated the model, if it has kept its record."""
        # A download of a shipped model has no record, but the package does.
        twins = (root for root in map(shipped_bundle, TASKS) if read_json(root / METADATA)["training"] == self.training)
        root = self.root if (self.root / RECORD).exists() else next(twins, None)
        if root is None:
            return SeenLesions(unrecorded=UnrecordedRun(*map(self.training.get, ("data_fingerprint", "seed", "fold"))))
        record = read_versioned(root / RECORD)
        seen = frozenset(record["seen_lesions"])
        if "untrained_lesions" in record:
            return SeenLesions(seen, frozenset(record["untrained_lesions"]))
        predictions = self.root / PREDICTIONS
        rows = read_table(predictions, "case_id").rows.values() if predictions.exists() else ()
        validated = frozenset(row["case_id"] for row in rows if row.get("split") == "validation")
        return SeenLesions(seen, earlier=EarlierRun(self.training["seed"], self.training["fold"], validated))

    def select(self, cohort: LesionDataset, split: str) -> LesionDataset:
        """The `test` or `validation` lesions, divided as in training, or `all` of them."""
        self.admit(cohort)
        seen = self.seen_lesions()
        chosen = cohort if split == "all" else self._held_out(cohort, split, seen)
        if seen.unrecorded and (split == "all" or cohort.fingerprint != seen.unrecorded.data_fingerprint):
            logger.warning("%s has no %s, so it cannot tell whether these lesions trained it.", self.root, RECORD)
        repeats = [case.case_id for case in seen.among(chosen.cases)]
        if repeats and split != "validation":
            found = (
                f"{len(repeats)} of the {len(chosen)} lesions, such as {repeats[0]!r}, trained or validated {self.root}"
            )
            if split == "test":
                raise InputError(f"{found}, so they are no test of it. Take their patients out of the test split.")
            logger.warning("%s. Its scores on them flatter it.", found)
        return chosen

    def _held_out(self, cohort: LesionDataset, split: str, seen: SeenLesions) -> LesionDataset:
        seed = self.training["seed"]
        is_drawn = split == "validation" or cohort.cases[0].split is None
        # A fresh draw from another manifest could put the model's own training patients on the scored side.
        if is_drawn and cohort.fingerprint != self.training["data_fingerprint"]:
            raise InputError(
                f"This is not the data that {self.root} was trained on, so its {split} patients are not known. Pass "
                "--split all for a cohort that it has not seen, or mark rows as test in a split column."
            )
        patients = (
            patients_with(split, self._roles(cohort, seen)) if is_drawn else held_out_patients(cohort.cases, seed)
        )
        if not patients:
            raise InputError("The manifest has no test rows. Mark some in its split column, or pass --split all.")
        return cohort.of_patients(patients)

    def _roles(self, cohort: LesionDataset, record: SeenLesions) -> dict[str, str]:
        """As they are drawn, which needs no record, unless the model that this one started from changed them."""
        seed, fold = self.training["seed"], self.training["fold"]
        for seen in (NOTHING_SEEN, record):
            roles = draw_roles(cohort.cases, cohort.diagnoses, seed=seed, fold=fold, seen=seen)
            # Up to release 0.3.0 no digest was kept, and every run took the fold as dealt.
            if self.training.get("roles_digest") in (None, roles_digest(roles)):
                return roles
        raise InputError(
            f"{self.root} was fine-tuned, and only the {RECORD} of that run tells how it divided its patients. "
            f"Restore that file, or read the scores in {self.root / METADATA}."
        )
