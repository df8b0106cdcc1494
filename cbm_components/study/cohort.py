"""A study's lesions, decoded and embedded once and then shared by all its runs."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import torch

from cbm_components import __version__
from cbm_components.bundle.metadata import MODEL
from cbm_components.bundle.monai_adapter import OpenConfig
from cbm_components.data.dataset import LesionDataset, LesionSummary, manifest_in
from cbm_components.data.flags import check_flags
from cbm_components.data.images import image_digest
from cbm_components.data.manifest import Lesion, read_manifest, summarize
from cbm_components.data.masks import mask_digest
from cbm_components.data.reading import read_rows
from cbm_components.errors import InputError, refuse_all
from cbm_components.files import digest, file_digest, replacing
from cbm_components.model.weights import load_checkpoint
from cbm_components.shipped import find_bundle
from cbm_components.training.heads import with_features
from cbm_components.training.start import check_cohort


@dataclass(frozen=True)
class StoredCohort:
    """The cohort in its file.

    Attributes:
        key: Changes with any image, label or setting that went into it.
        lesions: With features and no pixels, if the runs need none. Their `lesion_id` is the manifest's of today:
            no run depends on it, so neither the key nor the file holds it.
        sizes: Each lesion's, by `case_id`.
    """

    key: str
    path: Path
    lesions: LesionDataset
    sizes: dict[str, float]


def store_cohort(config: OpenConfig, folder: Path, *, keep_pixels: bool) -> StoredCohort:
    """Read the config's cohort into `folder`, unless it is there already, and check its flags."""
    recipe, digest_of = config.settings.recipe, cache(image_digest)
    keep_pixels = keep_pixels or not recipe.frozen
    embedding = [
        config.settings.config["network_def"],
        recipe.backbone,
        recipe.views,
        recipe.turned_views,
        recipe.weights,
        recipe.seed,
    ]
    weights = find_bundle(recipe.init_from) / MODEL if recipe.init_from else Path(recipe.weights)
    weights_digest = weights.is_file() and file_digest(weights)
    data_digest, lesion_ids = _describe_data(config, digest_of)
    key = digest([__version__, data_digest, embedding * recipe.frozen, weights_digest])[:16]
    path = folder / f"{key}-{'crops' if keep_pixels else 'features'}.pt"
    if path.exists():
        check_flags(load_stored_cohort(path).warnings, allow_flagged=config.settings.local.allow_flagged)
    else:
        cohort = config.build("cohort", image_digest=digest_of)
        check_cohort(cohort, config["preprocessing"], config.settings)
        size_of, crops = config["preprocessing"].lesion_size, zip(cohort.cases, cohort.images.numpy(), strict=True)
        sizes = {case.case_id: size_of(pixels, case.box_pixels) for case, pixels in crops}
        if recipe.frozen:
            cohort = with_features(cohort, config["network"])
        if not keep_pixels:
            cohort = replace(cohort, images=torch.empty(len(cohort), 0))
        cohort = _with_lesion_ids(cohort, {})
        with replacing(path) as partial, partial.open("wb") as file:
            torch.save({**vars(cohort), "cases": list(map(astuple, cohort.cases)), "sizes": sizes}, file)
    return StoredCohort(key, path, _with_lesion_ids(load_stored_cohort(path), lesion_ids), _read(path)["sizes"])


def _with_lesion_ids(cohort: LesionDataset, ids: dict[str, str]) -> LesionDataset:
    return replace(cohort, cases=[replace(case, lesion_id=ids.get(case.case_id, "")) for case in cohort.cases])


@lru_cache(1)
def load_stored_cohort(path: Path) -> LesionDataset:
    """A worker loads it once, and workers on one machine share its memory."""
    stored = _read(path)
    cases = [LesionSummary(*case) for case in stored["cases"]]
    return LesionDataset(cases, stored["concepts"], stored["images"], stored["labels"], stored["features"])


def _read(path: Path) -> dict[str, Any]:
    if not path.exists():
        raise InputError(f"A worker cannot see {path}. Put output_dir on a file system that all workers share.")
    return load_checkpoint(path, "Delete it, and it is made again.", mmap=True)


def _describe_data(config: OpenConfig, digest_of: Callable[[Path, str | None], str]) -> tuple[str, dict[str, str]]:
    """A digest of every image's and mask's bytes, position, label and crop, and each row's `lesion_id`.

    No image is decoded for it.
    """
    recipe, local, preprocessing = config.settings.recipe, config.settings.local, config["preprocessing"]

    def describe(lesion: Lesion) -> str:
        files = [digest_of(lesion.image, lesion.series_uid), *([mask_digest(lesion.mask)] if lesion.mask else [])]
        return lesion.crop_key(*files, lesion.case_id, lesion.patient_id, lesion.split, lesion.labels)

    with manifest_in(local.dataset_dir, recipe.concepts, preprocessing, recipe.phantoms) as manifest:
        task = config["task"] if local.dataset_dir else None
        lesions = read_manifest(manifest, recipe.concepts, pixel_mm=local.pixel_mm, task=task)
        rows = list(read_rows(describe, lesions))
    refuse_all(manifest, summarize(rows))
    lesion_ids = {lesion.case_id: lesion.lesion_id for lesion in lesions}
    return digest([sorted(map(str, rows)), recipe.concepts, repr(preprocessing)]), lesion_ids
