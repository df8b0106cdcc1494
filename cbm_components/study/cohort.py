"""A study's lesions, decoded and embedded once and then shared by all its runs."""

from dataclasses import astuple, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ConfigParser
from torch import Tensor

from cbm_components import __version__
from cbm_components.bundle.metadata import MODEL
from cbm_components.bundle.shipped import find_bundle
from cbm_components.data.dataset import Case, LesionDataset, manifest_in
from cbm_components.data.images import hashing_once, image_digest
from cbm_components.data.manifest import BadRow, Lesion, read_manifest
from cbm_components.data.reading import read_rows
from cbm_components.errors import InputError, first_line, refuse_all
from cbm_components.files import digest, file_digest, replacing
from cbm_components.model.backbones import Backbone
from cbm_components.study.size import lesion_sizes
from cbm_components.training.frozen import with_features


@dataclass(frozen=True)
class StoredCohort:
    """The cohort in its file.

    Attributes:
        key: Changes with any image, label or setting that went into it.
        lesions: With features and no pixels, if the runs need none.
        sizes: Each lesion's, by `case_id`.
    """

    key: str
    path: Path
    lesions: LesionDataset
    sizes: dict[str, float]


class AbsentBackbone(Backbone):
    """Takes a frozen backbone's place in a run that is given its features and keeps only its heads."""

    def __init__(self, *, num_features: int) -> None:
        super().__init__()
        self.num_features = num_features

    def _load_published(self) -> None:
        """The weights have done their work already."""

    def _load_tensors(self, tensors: dict[str, Tensor], source: str) -> None:
        """The weights have done their work already."""


@hashing_once()  # for the key, and then for each lesion's content
def store_cohort(recipe: ConfigParser, folder: Path, *, keep_pixels: bool) -> StoredCohort:
    """Read the recipe's cohort into `folder`, unless it is there already."""
    is_frozen = recipe.get("frozen", False)
    keep_pixels = keep_pixels or not is_frozen
    embedding = [recipe.get(name) for name in ("network_def", "backbone", "views", "turned_views", "weights", "seed")]
    embedding *= is_frozen
    weights = find_bundle(start) / MODEL if (start := recipe.get("init_from")) else Path(recipe["weights"])
    key = digest([__version__, _data_digest(recipe), embedding, weights.is_file() and file_digest(weights)])[:16]
    path = folder / f"{key}-{'crops' if keep_pixels else 'features'}.pt"
    if not path.exists():
        cohort = recipe.get_parsed_content("cohort")
        sizes = lesion_sizes(cohort, recipe.get_parsed_content("preprocessing"))
        if is_frozen:
            cohort = with_features(cohort, recipe.get_parsed_content("network"))
        if not keep_pixels:
            cohort = replace(cohort, images=torch.empty(len(cohort), 0))
        with replacing(path) as partial, partial.open("wb") as file:
            torch.save({**vars(cohort), "cases": list(map(astuple, cohort.cases)), "sizes": sizes}, file)
    stored = _read(path)
    return StoredCohort(key, path, load_stored_cohort(str(path)), stored["sizes"])


@lru_cache(1)
def load_stored_cohort(path: str) -> LesionDataset:
    """What a study's run has as its `cohort`. A worker loads it once, and workers on one machine share its memory."""
    stored = _read(Path(path))
    cases = [Case(*case) for case in stored["cases"]]
    return LesionDataset(cases, stored["concepts"], stored["images"], stored["labels"], stored["features"])


def _read(path: Path) -> dict[str, Any]:
    if not path.exists():
        raise InputError(f"A worker cannot see {path}. Put output_dir on a file system that all workers share.")
    try:
        return torch.load(path, weights_only=True, mmap=True)
    except Exception as error:  # a damaged file fails in many ways
        raise InputError(f"{path} is damaged ({first_line(error)}). Delete it, and it is made again.") from error


def _data_digest(recipe: ConfigParser) -> str:
    """Of every image's bytes, position and label, and of how it is cropped. No image is decoded for it."""
    concepts, preprocessing = recipe["concepts"], recipe.get_parsed_content("preprocessing")

    def describe(lesion: Lesion) -> str:
        image = image_digest(lesion.image, lesion.series_uid)
        place = [image, lesion.center, lesion.box, lesion.pixel_mm]
        return digest([lesion.case_id, lesion.patient_id, lesion.split, *place, lesion.labels])

    with manifest_in(recipe["dataset_dir"], concepts, preprocessing, recipe["phantoms"]) as manifest:
        rows = list(read_rows(describe, read_manifest(manifest, concepts)))
    refuse_all(manifest, [row.problem for row in rows if isinstance(row, BadRow)])
    return digest([sorted(map(str, rows)), concepts, repr(preprocessing)])
