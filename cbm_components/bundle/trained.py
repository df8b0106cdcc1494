"""A trained bundle, and what it may be used on."""

import logging
from dataclasses import asdict
from pathlib import Path

import torch

from cbm_components.bundle.metadata import METADATA, MODEL, RECORD, read_versioned
from cbm_components.data.crops import Preprocessing
from cbm_components.data.dataset import LesionDataset
from cbm_components.data.partition import Partition, held_out_patients
from cbm_components.errors import InputError
from cbm_components.model.network import HybridCBM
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
                "Train it, then use the configs in that run's output folder."
            )
        self.training = self.metadata["training"]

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
        on_phantoms = self.metadata["trained_on_phantoms"]
        stranger = next((case for case in cohort.cases if case.is_phantom != on_phantoms), None)
        if stranger and on_phantoms:
            raise InputError(
                f"{self.root} was trained on generated phantoms and knows nothing of real images such as "
                f"{stranger.case_id!r}. Train with --dataset_dir on real lesions, and use that run."
            )
        if stranger:
            raise InputError(
                f"{self.root} was trained on real lesions, but {stranger.case_id!r} is a generated phantom. "
                "Pass --dataset_dir with the folder of your manifest.csv."
            )
        return cohort

    def select(self, cohort: LesionDataset, split: str) -> LesionDataset:
        """The `test` or `validation` lesions, divided as in training, or `all` of them."""
        self.admit(cohort)
        chosen = cohort if split == "all" else self._held_out(cohort, split)
        seen = set(read_versioned(self.root / RECORD)["seen_lesions"]) if (self.root / RECORD).exists() else set()
        repeats = [case.case_id for case in chosen.cases if case.content in seen]
        if repeats and split != "validation":
            found = (
                f"{len(repeats)} of the {len(chosen)} lesions, such as {repeats[0]!r}, trained or validated {self.root}"
            )
            if split == "test":
                raise InputError(f"{found}, so they are no test of it. Take their patients out of the test split.")
            logger.warning("%s. Its scores on them flatter it.", found)
        return chosen

    def _held_out(self, cohort: LesionDataset, split: str) -> LesionDataset:
        seed = self.training["seed"]
        is_drawn = split == "validation" or cohort.cases[0].split is None
        # A fresh draw from another manifest could put the model's own training patients on the scored side.
        if is_drawn and cohort.fingerprint != self.training["data_fingerprint"]:
            raise InputError(
                f"This is not the data that {self.root} was trained on, so its {split} patients are not known. Pass "
                "--split all for a cohort that it has not seen, or mark rows as test in a split column."
            )
        if split == "validation":
            return Partition(cohort=cohort, fold=self.training["fold"], seed=seed).validation
        if not (patients := held_out_patients(cohort, seed)):
            raise InputError("The manifest has no test rows. Mark some in its split column, or pass --split all.")
        return cohort.of_patients(patients)
