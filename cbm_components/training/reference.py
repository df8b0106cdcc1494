"""The reference by which a trained model flags wrong input, with a lesion check where negatives can be had."""

import logging
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cbm_components.bundle.configs import Settings
from cbm_components.data.flags import spread_sample
from cbm_components.data.manifest import BadRow, Lesion, ManifestRows
from cbm_components.data.modalities import MammogramCrop, Modality
from cbm_components.data.modalities.boxed import BoxCrop
from cbm_components.data.modalities.scan import ScanCrop
from cbm_components.data.negatives import beside, too_tight
from cbm_components.data.reading import LesionReader, read_rows
from cbm_components.data.task.definition import read_task
from cbm_components.errors import InputError
from cbm_components.model.inference import infer
from cbm_components.model.lesion_check import FOLDS, HELD_OUT, NEGATIVE, TRAINED, LesionCheck
from cbm_components.model.network import HybridCBM
from cbm_components.model.outliers import OutlierDetector, check_inputs
from cbm_components.progress import progress_bar
from cbm_components.training.predictions import Predictions

_FALSE_ALARMS = 0.03  # of real lesions, for all of a model's checks together
_LEAST_LESIONS = 120  # fewer show too little of their tail to set a limit
_LEAST_NEGATIVES = 100
_BESIDE_EACH = 2
_USED_IN_A_RUN = 300  # lesions, so that the check takes a small share of its time
_BATCH = 64
_STOCK_COHORT = {"_target_": "cbm_components.load_cohort", "dataset_dir": "@dataset_dir"}

logger = logging.getLogger(__name__)


class Negative(NamedTuple):
    """A crop that the `check` of that name should doubt. `source` says what it is, for the log."""

    check: str
    source: str
    patient_id: str
    pixels: np.ndarray


def fit_reference(
    network: HybridCBM, train: Predictions, validation: Predictions, negatives: Iterable[Negative], *, amp: bool = False
) -> OutlierDetector:
    """With each check for which there are enough negatives. They are not read if the lesions are too few."""
    parts, checks = (train, validation), {}
    patients = [case.patient_id for part in parts for case in part.dataset.cases]
    found = _described(network, iter(negatives), amp) if len(patients) >= _LEAST_LESIONS else {}
    found = {name: rows for name, rows in found.items() if len(rows) >= _LEAST_NEGATIVES}
    lesions = [check_inputs(part.dataset.images, part.features) for part in parts] if found else []
    for name, rows in found.items():
        sources, others, inputs = zip(*rows, strict=True)
        folds = torch.tensor([zlib.crc32(patient.encode()) % FOLDS for patient in (*patients, *others)])
        roles = torch.tensor(
            [TRAINED] * len(train.dataset) + [HELD_OUT] * len(validation.dataset) + [NEGATIVE] * len(rows)
        )
        everything = torch.cat([*lesions, torch.stack(inputs)])
        checks[name], doubted = LesionCheck.fit(everything, roles, folds, _FALSE_ALARMS / len(found))
        sources = ("validation lesions",) * len(validation.dataset) + sources
        for source in dict.fromkeys(sources):
            caught = doubted[roles != TRAINED].numpy()[np.array(sources) == source]
            share = f"{caught.mean():.1%} of {len(caught):,} {source}"
            logger.info("The check %s flags %s, each with its patient left out.", name, share)
    return OutlierDetector.fit(train.dataset.images, train.features, validation.features, checks)


def negatives_of_run(settings: Settings, preprocessing: Modality, *parts: Predictions) -> Iterator[Negative]:
    """From the images of some of these lesions."""
    local, cohort = settings.local, settings.config["cohort"]
    is_from_manifest = isinstance(cohort, dict) and _STOCK_COHORT.items() <= cohort.items()
    if not (local.dataset_dir and is_from_manifest):
        return
    patients = {case.case_id: case.patient_id for part in parts for case in part.dataset.cases}
    try:
        rows = ManifestRows(local.dataset_dir, local.pixel_mm, read_task(settings.bundle))
        yield from own_negatives(preprocessing, rows, dict(spread_sample(sorted(patients.items()), _USED_IN_A_RUN)))
    except InputError as error:  # it changed during the run, whose work must not be lost over a warning
        logger.warning("The model gets no lesion check, since its manifest can no longer be read: %s", error)


def own_negatives(
    preprocessing: Modality, rows: Iterable[Lesion | BadRow], patients: dict[str, str]
) -> Iterator[Negative]:
    """What lies beside the lesions that `patients` has by `case_id`, clear of all `rows`, and masses in tight boxes."""
    on_image, reader = defaultdict(list), LesionReader(preprocessing)
    lesions = {row.case_id: row for row in rows if isinstance(row, Lesion)}
    for lesion in lesions.values():
        on_image[lesion.image].append(lesion)
    has_margin = isinstance(preprocessing, MammogramCrop) and not preprocessing.specks

    def cut(lesion: Lesion, image: Any, rng: np.random.Generator) -> Iterator[Negative]:
        patient, located = patients[lesion.case_id], reader.locate(lesion)
        others = [reader.locate(other) for other in on_image[lesion.image] if other is not lesion]
        for pixels in beside(preprocessing, image, [located, *others], _BESIDE_EACH, rng):
            yield Negative("no_lesion", "places beside the lesions", patient, pixels)
        if has_margin:
            yield Negative("tight_box", "boxes that are too tight", patient, too_tight(preprocessing, image, located))

    def has_any(lesion: Lesion) -> bool:
        is_boxed = isinstance(preprocessing, BoxCrop) and bool(lesion.box or lesion.mask)
        return is_boxed or has_margin or isinstance(preprocessing, ScanCrop)

    chosen = (lesions[case] for case in sorted(patients.keys() & lesions.keys()))
    return negatives_from(reader, list(filter(has_any, chosen)), cut)


def negatives_from(
    reader: LesionReader,
    lesions: Sequence[Lesion],
    cut: Callable[[Lesion, Any, np.random.Generator], Iterable[Negative]],
) -> Iterator[Negative]:
    """What `cut` makes of each lesion and its open image, the same every time. One that it refuses gives none."""

    def read(lesion: Lesion) -> list[Negative]:
        rng = np.random.default_rng(zlib.crc32(lesion.case_id.encode()))
        return list(cut(lesion, reader.open(lesion.image, reader.locate(lesion).series_uid), rng))

    with closing(read_rows(read, lesions)) as results:
        for result in progress_bar("Reading negatives", results, total=len(lesions), unit="lesion"):
            yield from () if isinstance(result, BadRow) else result


def _described(
    network: HybridCBM, negatives: Iterator[Negative], amp: bool
) -> dict[str, list[tuple[str, str, Tensor]]]:
    """By check: each negative's source, patient and inputs."""
    found = defaultdict(list)
    while batch := list(islice(negatives, _BATCH)):
        images = torch.from_numpy(np.stack([negative.pixels for negative in batch]))
        inputs = check_inputs(images, infer(network, images, amp=amp).features.mean(dim=1))
        for negative, row in zip(batch, inputs, strict=True):
            found[negative.check].append((negative.source, negative.patient_id, row))
    return found
