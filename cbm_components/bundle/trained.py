"""A trained bundle, and what it may be used on."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from cbm_components.bundle.metadata import METADATA, MODEL, PREDICTIONS, RECORD, REFERENCE, read_versioned
from cbm_components.bundle.migration import read_config, read_metadata
from cbm_components.bundle.recipe import reads_hidden_labels
from cbm_components.data.dataset import LesionDataset
from cbm_components.data.leakage import EMPTY_RECORD, EarlierRun, LeakageRecord, UnrecordedRun
from cbm_components.data.modalities import STOCK_MODALITIES, Modality
from cbm_components.data.modalities.kinds import ImageKind, mismatch
from cbm_components.data.partition import draw_roles, held_out_patients, patients_with
from cbm_components.data.table import read_table
from cbm_components.data.task.definition import Task, read_task
from cbm_components.errors import InputError
from cbm_components.files import digest
from cbm_components.model.backbones import create_backbone
from cbm_components.model.ensemble import FoldEnsemble
from cbm_components.model.network import HybridCBM
from cbm_components.model.outliers import OutlierDetector
from cbm_components.model.weights import load_strictly, read_tensors
from cbm_components.shipped import find_bundle

# What every result says of the model that it is about.
IDENTITY = ("method", "prior", "annotation_fraction", "fold", "seed")
IMAGE_KINDS = "image_kinds"  # under `training`, where the crop reads more than one kind
ENSEMBLE = "ensemble"  # under `training`, where the model pools a study's folds
PUBLIC_SERIES = "patient_of_series"  # a key of the shipped records alone
_SHIPPED_RECORDS = Path(__file__).with_name("shipped_records")

logger = logging.getLogger(__name__)


class TrainedBundle:
    """A shipped model by its name, or the output folder of a training run, in any format that was ever released."""

    def __init__(self, model: str | Path) -> None:
        self.root = find_bundle(model)
        self.metadata = read_metadata(self.root)
        if not (self.root / MODEL).is_file() or "training" not in self.metadata:
            raise InputError(
                f"{self.root} is not a trained bundle: it needs the {MODEL} and {METADATA} that training writes. "
                "Train it, then use that run's output folder."
            )
        self.training = self.metadata["training"]
        self.identity = {key: self.training[key] for key in IDENTITY}
        prior, fraction = self.training["prior"], self.training["annotation_fraction"]
        self.identity["prior_read_hidden_labels"] = reads_hidden_labels(prior, fraction)
        self.ensemble = self.training.get(ENSEMBLE)
        if self.ensemble:
            self.identity |= {"fold": None, "folds": self.ensemble["folds"]}

    @cached_property
    def task(self) -> Task:
        return read_task(self.root)

    @property
    def shipped_record(self) -> Path:
        """Where the package keeps the record of any model that it ever shipped, since no download holds one."""
        run = digest([self.training[key] for key in ("data_fingerprint", "seed", "fold")])
        return _SHIPPED_RECORDS / f"{run[:16]}.json"

    def outliers(self) -> OutlierDetector | None:
        if not self.training.get("lacks_reference"):
            return OutlierDetector.load(self.root / REFERENCE)
        logger.warning("%s is of release 0.1.0, so it flags few inputs that are unlike its own lesions.", self.root)
        return None

    def stock_preprocessing(self) -> Modality:
        return STOCK_MODALITIES[self.training["stock_model"]](**self.training["preprocessing"])

    def build(self) -> tuple[HybridCBM, Modality]:
        """The network, still untrained, and the preprocessing. Only parts of a user's own need MONAI and a config."""
        if not self.training["stock_model"]:
            from cbm_components.bundle.monai_adapter import build_parts

            config = {**read_config(self.root, "inference.json"), "bundle_root": str(self.root)}
            return tuple(build_parts(config, "network_def", "preprocessing"))
        recipe, crop = self.training["recipe"], self.stock_preprocessing()
        backbone = create_backbone(
            recipe["backbone"],
            image_size=crop.image_size,
            spatial_dims=crop.spatial_dims,
            channels=crop.channels,
            weights="random",
        )
        options = {name: recipe[name] for name in ("concepts", "method", "views", "turned_views")}
        options |= {name: self.ensemble[name] for name in ("members", "shares_backbone")} if self.ensemble else {}
        kind = FoldEnsemble if self.ensemble else HybridCBM
        return kind(backbone=backbone, turns_freely=crop.turns_freely, **options), crop

    def load(self, network: HybridCBM, preprocessing: Modality) -> None:
        """Fill `network` with the trained weights, or refuse if it or `preprocessing` is not what was trained."""
        for name, given in (("concepts", network.concepts), ("preprocessing", preprocessing.as_stored())):
            if given != self.training[name]:
                raise InputError(
                    f"{self.root} was trained with the {name} {self.training[name]}, but this config has {given}. "
                    f"Use the configs in {self.root / 'configs'} unchanged."
                )
        load_strictly(network, read_tensors(self.root / MODEL), self.root / MODEL)

    def require_same_kind(self, case_id: str, is_phantom: bool, kind: Sequence[str] = ()) -> None:
        """`kind` holds the fields of an `ImageKind`."""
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
        if words := mismatch(ImageKind(*kind), self.training.get(IMAGE_KINDS, {})):
            raise InputError(
                f"{self.root} was trained on {words[0]}, but {case_id!r} is {words[1]}. "
                "Give it the kind that it knows, or train a model on a cohort that has this kind."
            )

    def leakage_record(self) -> LeakageRecord:
        """What trained or calibrated the model, if it has kept its record."""
        return replace(self._own_record(), patient_of_series=_public_series())

    def _own_record(self) -> LeakageRecord:
        path = self.root / RECORD if (self.root / RECORD).exists() else self.shipped_record
        if not path.exists():
            return LeakageRecord(
                unrecorded=UnrecordedRun(*map(self.training.get, ("data_fingerprint", "seed", "fold")))
            )
        stored = read_versioned(path)
        used = frozenset(stored["seen_lesions"])
        if "untrained_lesions" in stored:
            return LeakageRecord(used, frozenset(stored["untrained_lesions"]))
        predictions = self.root / PREDICTIONS
        rows = read_table(predictions, "case_id").rows.values() if predictions.exists() else ()
        validated = frozenset(row["case_id"] for row in rows if row.get("split") == "validation")
        return LeakageRecord(used, earlier=EarlierRun(self.training["seed"], self.training["fold"], validated))

    def select(self, cohort: LesionDataset, split: str) -> LesionDataset:
        """The `test` or `validation` lesions, divided as in training, or `all` of them."""
        if split == "validation" and self.ensemble and self.ensemble["members"] > 1:
            raise InputError(
                f"{self.root} pools a study's folds, and each fold's validation patients trained the others. Read its "
                f"stored validation scores in {self.root / METADATA}, or pass --split test."
            )
        for case in cohort.cases:
            self.require_same_kind(case.case_id, case.is_phantom, case.kind)
        record = self.leakage_record()
        chosen = _with_diagnoses(cohort if split == "all" else self._held_out(cohort, split, record))
        if record.unrecorded and (split == "all" or record.unrecorded.data_fingerprint not in cohort.fingerprints):
            logger.warning("%s has no %s, so it cannot tell whether these lesions trained it.", self.root, RECORD)
        repeats = record.among(chosen.cases)
        if repeats and split != "validation":
            example = record.describe(repeats[0])
            found = f"{len(repeats)} of the {len(chosen)} lesions, such as {example}, trained or validated {self.root}"
            if split == "test":
                raise InputError(f"{found}, so they are no test of it. Take their patients out of the test split.")
            logger.warning("%s. Its scores on them flatter it.", found)
        return chosen

    def _held_out(self, cohort: LesionDataset, split: str, record: LeakageRecord) -> LesionDataset:
        seed = self.training["seed"]
        is_drawn = split == "validation" or cohort.cases[0].split is None
        # A fresh draw from another manifest could put the model's own training patients on the scored side.
        if is_drawn and self.training["data_fingerprint"] not in cohort.fingerprints:
            raise InputError(
                f"This is not the data that {self.root} was trained on, so its {split} patients are not known. Pass "
                "--split all for a cohort that it has not seen, or mark rows as test in a split column."
            )
        patients = (
            patients_with(split, self._roles(cohort, record)) if is_drawn else held_out_patients(cohort.cases, seed)
        )
        if not patients:
            raise InputError("The manifest has no test rows. Mark some in its split column, or pass --split all.")
        return cohort.of_patients(patients)

    def _roles(self, cohort: LesionDataset, record: LeakageRecord) -> dict[str, str]:
        """As they are drawn, which needs no record, unless the model that this one started from changed them."""
        seed, fold = self.training["seed"], self.training["fold"]
        # Up to release 0.4.0 no patient was known by a series.
        for start in (EMPTY_RECORD, record, replace(record, patient_of_series={})):
            roles = draw_roles(cohort.cases, cohort.diagnoses, seed=seed, fold=fold, record=start)
            # Up to release 0.3.0 no digest was kept, and every run took the fold as dealt.
            if self.training.get("roles_digest") in (None, digest(roles)):
                return roles
        raise InputError(
            f"{self.root} was fine-tuned, and only the {RECORD} of that run tells how it divided its patients. "
            f"Restore that file, or read the scores in {self.root / METADATA}."
        )


def _with_diagnoses(cohort: LesionDataset) -> LesionDataset:
    diagnosed = cohort.diagnosed()
    if not len(diagnosed):
        raise InputError(f"None of the {len(cohort)} lesions has a diagnosis to score. Fill it in, or use cbm predict.")
    if blank := len(cohort) - len(diagnosed):
        logger.warning("%d of the %d lesions have no diagnosis, and are not scored.", blank, len(cohort))
    return diagnosed


def _public_series() -> dict[str, str]:
    """Of every shipped model, since one that was fine-tuned from it has recorded only the patients."""
    records = map(read_versioned, sorted(_SHIPPED_RECORDS.glob("*.json")))
    return {uid: patient for record in records for uid, patient in record.get(PUBLIC_SERIES, {}).items()}
