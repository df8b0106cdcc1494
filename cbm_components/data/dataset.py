"""Lesions with their crops."""

import logging
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.data import Dataset

from cbm_components.data.crop_store import crop_bytes, empty_crops
from cbm_components.data.crops import Crop, Preprocessing
from cbm_components.data.manifest import MANIFEST, BadRow, Lesion, read_manifest
from cbm_components.data.phantoms import write_phantoms
from cbm_components.data.reading import LesionReader, read_rows
from cbm_components.errors import InputError, refuse_all
from cbm_components.files import digest
from cbm_components.progress import progress_bar

MAX_CROP_BYTES = 8_000_000_000

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Case:
    """What is known of a lesion apart from its pixels and labels.

    Attributes:
        content: A digest of its image file and its position there.
        box_pixels: For a mammogram, the area of its box.
        pixel_mm: As the manifest states it, if the crop depends on it.
    """

    case_id: str
    patient_id: str
    split: str | None
    content: str
    is_phantom: bool
    box_pixels: int = 0
    pixel_mm: float | None = None


def _identity(case: Case) -> list[object]:
    # A pixel size is listed only if given, so that stored fingerprints still match.
    return [case.case_id, case.patient_id, case.split, case.content, *filter(None, [case.pixel_mm])]


def content_of(lesion: Lesion, image_digest: str) -> str:
    """The lesion's `Case.content`."""
    return digest([image_digest, lesion.center, lesion.box])[:20]


@dataclass(frozen=True)
class LesionDataset(Dataset):
    """Crops and labels, each held as one tensor.

    Attributes:
        images: Shape (lesions, 1, *spatial).
        labels: Shape (lesions, concepts + 1): the concepts, NaN where not annotated, then the diagnosis.
        features: A frozen backbone's, of shape (lesions, views, features). Batches then hold these, not the images.
    """

    cases: Sequence[Case]
    concepts: Sequence[str]
    images: Tensor
    labels: Tensor
    features: Tensor | None = None

    def __len__(self) -> int:
        return len(self.cases)

    def __getitem__(self, index: int | slice | Tensor) -> dict[str, Tensor]:
        inputs = self.images if self.features is None else self.features
        return {"image": inputs[index], "label": self.labels[index]}

    def to(self, device: torch.device | str) -> "LesionDataset":
        """With what its batches hold on `device`."""
        if self.features is None:
            return replace(self, images=self.images.to(device), labels=self.labels.to(device))
        return replace(self, features=self.features.to(device), labels=self.labels.to(device))

    @property
    def patients(self) -> set[str]:
        return {case.patient_id for case in self.cases}

    @property
    def diagnoses(self) -> list[float]:
        return self.labels[:, -1].tolist()

    @property
    def is_annotated(self) -> Tensor:
        """Which lesions have at least one concept label."""
        return self.labels[:, :-1].isfinite().any(dim=1)

    @property
    def annotated_patients(self) -> set[str]:
        return {case.patient_id for case in compress(self.cases, self.is_annotated.tolist())}

    @property
    def base_rate(self) -> float:
        return float(self.labels[:, -1].mean())

    @property
    def has_phantoms(self) -> bool:
        return any(case.is_phantom for case in self.cases)

    @property
    def fingerprint(self) -> str:
        """Changes with any image, position, identifier, split or label, but not with row order or location on disk."""
        rows = zip(self.cases, self.labels.tolist(), strict=True)
        return digest(sorted([*_identity(case), row] for case, row in rows))

    def of_patients(self, patients: set[str]) -> "LesionDataset":
        """These patients' lesions, ordered by case so that the order of the manifest does not reach training."""
        kept = [index for index, case in enumerate(self.cases) if case.patient_id in patients]
        kept.sort(key=lambda index: self.cases[index].case_id)
        cases, features = [self.cases[index] for index in kept], None if self.features is None else self.features[kept]
        images = empty_crops((len(kept), *self.images.shape[1:]))
        torch.index_select(self.images, 0, torch.tensor(kept, dtype=torch.long), out=images)
        return LesionDataset(cases, self.concepts, images, self.labels[kept], features)


def load_cohort(
    *,
    dataset_dir: str | Path | None,
    concepts: Sequence[str],
    preprocessing: Preprocessing,
    labeled: bool = True,
    cache_dir: str | Path | None = None,
    phantoms: int = 400,
) -> LesionDataset:
    """Read a manifest and crop every lesion, or refuse with a list of every row that cannot be read.

    Args:
        dataset_dir: The folder of `manifest.csv`. None stands for the built-in phantoms.
        concepts: The concept columns.
        preprocessing: Makes the crops.
        labeled: Whether patients and labels are needed.
        cache_dir: Where to keep crops for later runs. By default none is kept.
        phantoms: How many phantoms the built-in cohort has.
    """
    with manifest_in(dataset_dir, concepts, preprocessing, phantoms) as manifest:
        return _load(manifest, concepts, preprocessing, labeled, cache_dir)


@contextmanager
def manifest_in(
    dataset_dir: str | Path | None, concepts: Sequence[str], preprocessing: Preprocessing, phantoms: int
) -> Iterator[Path]:
    """The manifest in `dataset_dir`, or else that of the built-in phantoms, which last as long as the block."""
    if dataset_dir is not None:
        yield Path(dataset_dir) / MANIFEST
        return
    with tempfile.TemporaryDirectory() as folder:
        write_phantoms(folder, concepts, count=phantoms, spatial_dims=preprocessing.spatial_dims)
        logger.warning("No --dataset_dir was given: using %d generated phantoms, not real lesions.", phantoms)
        yield Path(folder) / MANIFEST


def _load(
    manifest: Path, concepts: Sequence[str], preprocessing: Preprocessing, labeled: bool, cache_dir: str | Path | None
) -> LesionDataset:
    lesions = read_manifest(manifest, concepts, labeled=labeled)
    shape = (len(lesions), 1, *[preprocessing.image_size] * preprocessing.spatial_dims)
    if (size := crop_bytes(shape)) > MAX_CROP_BYTES:
        raise InputError(
            f"{manifest}: its {len(lesions):,} crops would take {size / 1e9:.1f} GB, over the limit of "
            f"{MAX_CROP_BYTES / 1e9:g} GB. Use fewer rows or a smaller --image_size."
        )
    reader = LesionReader(preprocessing, cache_dir)

    def read(lesion: Lesion) -> tuple[Case, Crop]:
        crop = reader.crop(lesion)
        content = content_of(lesion, reader.image_digest(lesion.image, lesion.series_uid))
        sizes = crop.box_pixels, lesion.pixel_mm if getattr(preprocessing, "specks", 0) else None
        return Case(lesion.case_id, lesion.patient_id, lesion.split, content, crop.is_phantom, *sizes), crop

    images = empty_crops(shape)
    pixels, cases, problems = images.numpy(), [], []
    notes: Counter[str] = Counter()
    results = progress_bar("Reading images", read_rows(read, lesions), total=len(lesions), unit="lesion")
    for index, result in enumerate(results):
        if isinstance(result, BadRow):
            problems.append(result.problem)
        else:
            cases.append(result[0])
            pixels[index] = result[1].pixels
            notes.update(result[1].notes)
    refuse_all(manifest, problems)
    for note, count in notes.items():
        logger.warning("%d of %d lesions: %s", count, len(lesions), note)
    return LesionDataset(cases, list(concepts), images, torch.tensor([lesion.labels for lesion in lesions]))
