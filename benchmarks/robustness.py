"""Score a model when lesions are marked carelessly, or come from another scanner.

python -m benchmarks.robustness lidc data/lidc
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from scipy.ndimage import uniform_filter1d, zoom

from benchmarks.harness.tasks import task_parser
from cbm_components import Model, load_cohort, load_model, reuse_freed_memory
from cbm_components.data.boxes import TIGHT, locate_box
from cbm_components.data.images import Picture, Volume
from cbm_components.data.manifest import Lesion, read_manifest
from cbm_components.data.positions import locate_center, on_nearest_slice
from cbm_components.data.specks import FILM_PIXEL_MM
from cbm_components.model.inference import infer
from cbm_components.training.metrics import compute_concept_aucs, compute_diagnosis_auc, mean_of_defined

NEARBY_SLICES = 2

Change = Callable[[Any, Lesion], tuple[Any, Lesion]]


def off_center(volume: Volume, lesion: Lesion) -> tuple[Volume, Lesion]:
    angle = np.random.default_rng(lesion.row).uniform(0, 2 * np.pi)
    center = lesion.center or volume.to_patient(locate_center(volume, None))
    return volume, replace(lesion, center=tuple(3 * np.array([np.cos(angle), np.sin(angle), 0]) + center))


def thicker(volume: Volume, lesion: Lesion) -> tuple[Volume, Lesion]:
    return with_voxels(volume, uniform_filter1d(voxels_of(volume), 3, axis=volume.axial_axis, mode="nearest")), lesion


def coarser_ct(volume: Volume, lesion: Lesion) -> tuple[Volume, Lesion]:
    old = voxels_of(volume)
    new = zoom(old, [1 / 1.5, 1 / 1.5, 1], order=1)
    steps = (np.array(old.shape[:2]) - 1) / (np.array(new.shape[:2]) - 1)
    return replace(with_voxels(volume, new), affine=volume.affine @ np.diag([*steps, 1, 1])), lesion


def voxels_of(volume: Volume) -> np.ndarray:
    return volume.read(np.zeros(3, dtype=int), np.array(volume.shape))


def with_voxels(volume: Volume, voxels: np.ndarray) -> Volume:
    return replace(volume, shape=voxels.shape, voxels=lambda window: voxels[window])


def resized_box(factor: float) -> Change:
    """Where the file ends before the new box does, as a ready crop does, it is continued by its mirror image."""

    def change(picture: Picture, lesion: Lesion) -> tuple[Picture, Lesion]:
        left, top, right, bottom = locate_box(picture, lesion.box)
        across, down = (round((factor - 1) / 2 * side) for side in (right - left, bottom - top))
        margin = max(across, down, 0)
        box = np.array([left - across, top - down, right + across, bottom + down]) + margin
        return replace(picture, pixels=np.pad(picture.pixels, margin, mode="reflect")), replace(lesion, box=tuple(box))

    return change


def coarser_mammogram(pixel_mm: float) -> Change:
    def change(picture: Picture, lesion: Lesion) -> tuple[Picture, Lesion]:
        left, top, right, bottom = box = locate_box(picture, lesion.box)
        old_mm = lesion.pixel_mm or picture.pixel_mm or FILM_PIXEL_MM
        size = [round(side * old_mm / pixel_mm) for side in (right - left, bottom - top)]
        pixels = np.asarray(Image.fromarray(picture.pixels).resize((size[0], size[1]), Image.Resampling.BOX, box))
        return Picture(pixels), replace(lesion, box=(0, 0, *size), pixel_mm=pixel_mm)

    return change


CHANGES: dict[str, dict[str, Change]] = {
    "CT": {"click 3 mm off": off_center, "slices 3 times as thick": thicker, "pixels 1.5 times as wide": coarser_ct},
    "MG": {
        "box 25% too loose": resized_box(1.25),
        "box 25% too tight": resized_box(TIGHT),
        "0.085 mm pixels": coarser_mammogram(0.085),
    },
}


def assess(model: Model, changed: Iterable[tuple[Any, Lesion]]) -> tuple[torch.Tensor, float]:
    """The logits of these lesions in these images, and the share that is flagged."""
    crops = [model.preprocessing.cut(*pair) for pair in changed]
    images = torch.from_numpy(np.stack([crop.pixels for crop in crops]))
    logits, features = infer(model.network, images, amp=True)
    unusual = model.outliers.warnings(images, features.mean(dim=1)) if model.outliers else [[]] * len(crops)
    return logits, float(np.mean([bool(crop.warnings or found) for crop, found in zip(crops, unusual, strict=True)]))


def count_flips(model: Model, cancers: Sequence[Lesion]) -> None:
    """How many that are suspicious as annotated are not so from the same point on a slice nearby."""
    suspicious = flipped = 0
    for lesion in cancers:
        volume = model.preprocessing.open(lesion.image, lesion.series_uid)
        center = on_nearest_slice(volume, locate_center(volume, lesion.center))
        index = round(volume.to_indices(center)[2])
        heights = volume.slice_positions[max(0, index - NEARBY_SLICES) : index + NEARBY_SLICES + 1]
        moved = [replace(lesion, center=tuple(volume.to_patient([*center[:2], height]))) for height in heights]
        scores = assess(model, [(volume, one) for one in (lesion, *moved)])[0][:, -1].sigmoid()
        if scores[0] >= model.info.threshold:
            suspicious, flipped = suspicious + 1, flipped + bool(scores.min() < model.info.threshold)
    print(f"{'a click on another slice':<26} flips {flipped} of {suspicious} suspicious cancers")


def main() -> None:
    parser = task_parser(__doc__)
    parser.add_argument("--split", choices=("test", "validation"), default="test")
    options = parser.parse_args()
    reuse_freed_memory()
    model = load_model(options.task, "cpu")
    preprocessing: Any = model.preprocessing
    cohort = load_cohort(dataset_dir=options.dataset_dir, concepts=model.concepts, preprocessing=preprocessing)
    chosen = model.bundle.select(cohort, options.split)
    by_case = {lesion.case_id: lesion for lesion in read_manifest(options.dataset_dir, ())}
    lesions = [by_case[case.case_id] for case in chosen.cases]
    changes: dict[str, Change] = {"as annotated": lambda *unchanged: unchanged, **CHANGES[preprocessing.modality]}
    for name, change in changes.items():
        changed = (change(preprocessing.open(lesion.image, lesion.series_uid), lesion) for lesion in lesions)
        logits, flagged = assess(model, changed)
        concepts = mean_of_defined(compute_concept_aucs(logits, chosen.labels))
        diagnosis = compute_diagnosis_auc(logits, chosen.labels)
        print(f"{name:<26} flagged {flagged:6.1%}  diagnosis {diagnosis:.3f}  concepts {concepts:.3f}")
    if preprocessing.modality == "CT":
        count_flips(model, [lesion for lesion, malignant in zip(lesions, chosen.diagnoses, strict=True) if malignant])


if __name__ == "__main__":
    main()
