"""The built-in cohort: drawings, saved with a manifest as a user's own lesions would be."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from cbm_components.data.columns import BOX
from cbm_components.data.drawings import SUBJECTS
from cbm_components.data.drawings.base import Drawing, is_malignant
from cbm_components.data.drawings.nodules import draw_nodule_volume
from cbm_components.data.images.image import PHANTOM_MARK, PHANTOM_PIXEL_MM
from cbm_components.data.manifest import MANIFEST
from cbm_components.data.modalities import Modality
from cbm_components.errors import InputError
from cbm_components.files import csv_text, write_text
from cbm_components.shipped import TASKS_OF_MODALITY

_TASKS_READ_BY = TASKS_OF_MODALITY | {"volume": ("lidc",), "picture": ("mass", "calc", "ultrasound")}


def write_phantoms(folder: str | Path, concepts: Sequence[str], *, count: int = 400, spatial_dims: int = 2) -> None:
    """Write a manifest and its images, one phantom a patient and the same every time. Each file is marked as a phantom.

    Args:
        folder: Made if need be.
        concepts: Decide the kind of lesion: the first of nodules, masses, calcifications and lesions in ultrasound
            that shows them all.
        count: How many. Two in five are malignant, and a quarter are the test split.
        spatial_dims: 3 gives whole volumes of nodules, and 2 their central slice.
    """
    _write(Path(folder), _task_showing(concepts, SUBJECTS), concepts, count, spatial_dims)


def write_phantoms_for(preprocessing: Modality, folder: Path, concepts: Sequence[str], count: int) -> None:
    """Of a kind that `preprocessing` reads, since several kinds of lesion can be round or spiculated."""
    task = _task_showing(concepts, _TASKS_READ_BY.get(preprocessing.modality, SUBJECTS))
    _write(folder, task, concepts, count, preprocessing.spatial_dims)


def _task_showing(concepts: Sequence[str], tasks: Iterable[str]) -> str:
    for task in tasks:
        if set(concepts) <= set(SUBJECTS[task].concepts):
            return task
    raise InputError(
        f"The built-in phantoms do not show the concepts {', '.join(concepts)}. "
        f"Pass --dataset_dir with the folder of your {MANIFEST}."
    )


def _write(folder: Path, task: str, concepts: Sequence[str], count: int, spatial_dims: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    subject, is_scan = SUBJECTS[task], task == "lidc"
    draw = draw_nodule_volume if is_scan and spatial_dims == 3 else subject.draw
    rows = []
    for index in range(count):
        rng = np.random.default_rng(index)
        name, malignant = f"phantom-{index:04d}", is_malignant(index)
        drawing = draw(rng, subject.choose(rng, malignant))
        image = folder / f"{name}.{'nii' if is_scan else 'png'}"
        (_save_scan if is_scan else _save_picture)(drawing, image)
        row = {"case_id": name, "patient_id": name, "split": "test" if index % 4 == 3 else "train", "image": image.name}
        labels = {concept: f"{drawing.concepts[concept]:g}" for concept in concepts}
        rows.append({**row, **_position(task, drawing), "malignant": int(malignant), **labels})
    write_text(folder / MANIFEST, csv_text(list(rows[0]), rows))


def _position(task: str, drawing: Drawing) -> dict[str, float]:
    """A nodule or a mass is drawn as a ready crop, and needs none."""
    if task == "ultrasound":
        rows, columns = np.nonzero(drawing.outline)
        return dict(zip(BOX, map(int, (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)), strict=True))
    if task == "calc":  # they may fill a whole breast, which passes for one lesion only with a box
        return dict(zip(BOX, (0, 0, *drawing.pixels.shape[::-1]), strict=True), pixel_mm=drawing.pixel_mm)
    return {}


def _save_scan(drawing: Drawing, path: Path) -> None:
    voxels = np.atleast_3d(drawing.pixels.T).round().astype(np.int16)
    image = nibabel.Nifti1Image(voxels, np.diag([*[drawing.pixel_mm] * 3, 1]))
    image.header["descrip"] = PHANTOM_MARK
    image.to_filename(path)


def _save_picture(drawing: Drawing, path: Path) -> None:
    mark = PngInfo()
    mark.add_text("Description", PHANTOM_MARK)
    mark.add_text(PHANTOM_PIXEL_MM, f"{drawing.pixel_mm:.4g}")
    Image.fromarray((255 * drawing.pixels).round().astype(np.uint8)).save(path, pnginfo=mark, compress_level=1)
