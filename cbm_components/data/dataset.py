"""Lesions with their crops, in memory that does not grow with the cohort."""

import logging
import math
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import compress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from cbm_components.data.flags import by_remark
from cbm_components.data.images import is_dicom
from cbm_components.data.images.dicom_files import find_dicom_files
from cbm_components.data.manifest import MANIFEST, BadRow, Lesion, find_manifest, read_manifest, summarize
from cbm_components.data.modalities import Crop, Modality
from cbm_components.data.phantoms import write_phantoms_for
from cbm_components.data.reading import LesionReader, read_rows
from cbm_components.data.specks import FILM_PIXEL_MM
from cbm_components.data.task.definition import Task
from cbm_components.errors import InputError, refuse_all
from cbm_components.files import digest
from cbm_components.progress import progress_bar

MAX_CROP_BYTES = 8_000_000_000

MOST_BYTES_IN_MEMORY = 256_000_000

_UID = re.compile(r"\d+(?:\.\d+){3,}")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LesionSummary:
    """What is known of a lesion apart from its pixels and labels.

    Attributes:
        content: A digest of its image file and its position there.
        box_pixels: For a mammogram, the area of its box.
        pixel_mm: As the manifest states it, if the crop depends on it.
        warnings, notes: Those of its crop.
        series_uids: Each DICOM UID that may be that of its scan.
        kind: The fields of its crop's `ImageKind`, as a plain tuple, which a study can store.
        lesion_id: Training does not read it, so it is no part of a fingerprint.
    """

    case_id: str
    patient_id: str
    split: str | None
    content: str
    is_phantom: bool
    box_pixels: int = 0
    pixel_mm: float | None = None
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    series_uids: tuple[str, ...] = ()
    kind: tuple[str, ...] = ()
    lesion_id: str = ""


@dataclass(frozen=True)
class LesionDataset(Dataset):
    """Crops and labels, each held as one tensor.

    Attributes:
        images: Shape (lesions, channels, *spatial).
        labels: Shape (lesions, concepts + 1): the concepts and then the diagnosis, NaN where not known.
        features: A frozen backbone's, of shape (lesions, views, features). Batches then hold these, not the images.
    """

    cases: Sequence[LesionSummary]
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
        return float(self.labels[:, -1].nanmean())

    def diagnosed(self) -> "LesionDataset":
        """Without the lesions whose diagnosis is not known, which can train their concepts but score nothing."""
        known = self.labels[:, -1].isfinite()
        return self if known.all() else self.of_rows(known.nonzero()[:, 0].tolist())

    @property
    def has_phantoms(self) -> bool:
        return any(case.is_phantom for case in self.cases)

    @property
    def fingerprint(self) -> str:
        """Changes with any image, position, identifier, split or label, but not with row order or location on disk."""
        return self._fingerprint(unlisted=[None])

    @property
    def fingerprints(self) -> set[str]:
        """Also as a model recorded it that was trained while film's pixel size could go unstated."""
        return {self.fingerprint, self._fingerprint(unlisted=[None, FILM_PIXEL_MM])}

    def _fingerprint(self, unlisted: list[float | None]) -> str:
        rows = []
        for case, labels in zip(self.cases, self.labels.tolist(), strict=True):
            scale = [] if case.pixel_mm in unlisted else [case.pixel_mm]
            rows.append([case.case_id, case.patient_id, case.split, case.content, *scale, labels])
        return digest(sorted(rows))

    @property
    def warnings(self) -> dict[str, tuple[str, ...]]:
        return {case.case_id: case.warnings for case in self.cases}

    def of_patients(self, patients: set[str]) -> "LesionDataset":
        """These patients' lesions, ordered by case so that the order of the manifest does not reach training."""
        kept = [index for index, case in enumerate(self.cases) if case.patient_id in patients]
        return self.of_rows(sorted(kept, key=lambda index: self.cases[index].case_id))

    def of_rows(self, kept: list[int]) -> "LesionDataset":
        cases, features = [self.cases[index] for index in kept], None if self.features is None else self.features[kept]
        images = empty_crops((len(kept), *self.images.shape[1:]))
        torch.index_select(self.images, 0, torch.tensor(kept, dtype=torch.long), out=images)
        return LesionDataset(cases, self.concepts, images, self.labels[kept], features)


def series_in_headers(image: Path) -> set[str]:
    with suppress(InputError):  # a user's own modality may read files of any kind
        files = find_dicom_files(image) if is_dicom(image) else []
        return {str(file.read_header(["SeriesInstanceUID"]).get("SeriesInstanceUID") or "") for file in files}
    return set()


def series_uids_of(lesion: Lesion, in_headers: set[str]) -> tuple[str, ...]:
    """The UIDs in a lesion's row, in its image's path and in its headers. A converted scan keeps one only as a name."""
    stated = [lesion.series_uid] if lesion.series_uid else in_headers
    names = [lesion.case_id, lesion.patient_id, lesion.image, lesion.image.resolve(), *stated]
    return tuple(sorted({uid for name in names for uid in _UID.findall(str(name))}))


def load_cohort(
    *,
    dataset_dir: str | Path | None,
    concepts: Sequence[str],
    preprocessing: Modality,
    labeled: bool = True,
    cache_dir: str | Path | None = None,
    phantoms: int = 400,
    pixel_mm: float | None = None,
    task: Task | None = None,
    image_digest: Callable[[Path, str | None], str] | None = None,
) -> LesionDataset:
    """Read a manifest and crop every lesion, or refuse with every cause for which rows cannot be read.

    Args:
        dataset_dir: A manifest, or its folder. None stands for the built-in phantoms.
        concepts: The concept columns.
        preprocessing: Makes the crops.
        labeled: Whether patients and labels are needed.
        cache_dir: Where to keep crops for later runs. By default none is kept.
        phantoms: How many phantoms the built-in cohort has.
        pixel_mm: For each row that states none.
        task: From `read_task`, for a sheet with columns and values of its own.
        image_digest: In place of `images.image_digest`, for a caller that has hashed the images already.
    """
    with manifest_in(dataset_dir, concepts, preprocessing, phantoms) as manifest:
        task = task if dataset_dir else None  # the phantoms have a plain manifest
        lesions = read_manifest(manifest, concepts, labeled=labeled, pixel_mm=pixel_mm, task=task)
        reader = LesionReader(preprocessing, cache_dir, image_digest)
        cohort, bad_rows = crop_lesions(manifest, lesions, concepts, reader)
    refuse_all(manifest, summarize(bad_rows))
    return cohort


def crop_lesions(
    manifest: Path, lesions: Sequence[Lesion], concepts: Sequence[str], reader: LesionReader
) -> tuple[LesionDataset, list[BadRow]]:
    """The lesions whose images can be read, and the rows of the others."""
    preprocessing = reader.preprocessing
    series_in = lru_cache(4096)(series_in_headers)

    def read(lesion: Lesion) -> tuple[LesionSummary, Crop]:
        crop = reader.crop(lesion := reader.locate(lesion))
        content = lesion.content(reader.image_digest(lesion.image, lesion.series_uid))
        sizes = crop.box_pixels, lesion.pixel_mm if preprocessing.reads_pixel_mm else None
        names = lesion.case_id, lesion.patient_id, lesion.split
        series = series_uids_of(lesion, set() if lesion.series_uid else series_in(lesion.image))
        remarks = crop.warnings, crop.notes
        summary = LesionSummary(*names, content, crop.is_phantom, *sizes, *remarks, series, tuple(crop.kind))
        return replace(summary, lesion_id=lesion.lesion_id), crop

    images = _room_for_crops(manifest, len(lesions), preprocessing)
    pixels, labels, bad_rows = images.numpy(), [], []
    cases: list[LesionSummary] = []
    results = progress_bar("Reading images", read_rows(read, lesions), total=len(lesions), unit="lesion")
    for result, lesion in zip(results, lesions, strict=True):
        if isinstance(result, BadRow):
            bad_rows.append(result)
        else:
            pixels[len(cases)] = result[1].pixels
            cases.append(result[0])
            labels.append(lesion.labels)
    for line in by_remark({case.case_id: case.notes for case in cases}):
        logger.warning("Note: %s", line)
    return LesionDataset(cases, list(concepts), images[: len(cases)], torch.tensor(labels)), bad_rows


@contextmanager
def manifest_in(
    dataset_dir: str | Path | None, concepts: Sequence[str], preprocessing: Modality, phantoms: int
) -> Iterator[Path]:
    """The manifest at `dataset_dir`, or else that of the built-in phantoms, which last as long as the block."""
    if dataset_dir is not None:
        yield find_manifest(Path(dataset_dir))
        return
    with tempfile.TemporaryDirectory() as folder:
        write_phantoms_for(preprocessing, Path(folder), concepts, phantoms)
        logger.warning("No --dataset_dir was given: using %d generated phantoms, not real lesions.", phantoms)
        yield Path(folder) / MANIFEST


def _room_for_crops(manifest: Path, count: int, preprocessing: Modality) -> Tensor:
    shape = (count, preprocessing.channels, *preprocessing.shape)
    if (size := crop_bytes(shape)) > MAX_CROP_BYTES:
        raise InputError(
            f"{manifest}: its {count:,} crops would take {size / 1e9:.1f} GB, over the limit of "
            f"{MAX_CROP_BYTES / 1e9:g} GB. Use fewer rows or a smaller --image_size."
        )
    return empty_crops(shape)


def crop_bytes(shape: Sequence[int]) -> int:
    return 4 * math.prod(shape)


def empty_crops(shape: Sequence[int]) -> Tensor:
    """One float32 tensor. A large one is mapped to a file that has no name, and is gone when the process ends."""
    size = crop_bytes(shape)
    if size <= MOST_BYTES_IN_MEMORY:
        return torch.empty(*shape)
    folder = tempfile.gettempdir()
    if shutil.disk_usage(folder).free < size:  # a mapped file that fills its disk kills the process with no message
        raise InputError(f"The crops need {size / 1e9:.1f} GB in {folder}. Make room there, or set TMPDIR.")
    with tempfile.TemporaryFile() as file:
        return torch.from_numpy(np.memmap(file, np.float32, "w+", shape=tuple(shape)))
