"""The built-in cohort: drawings of lesions whose concepts can be seen in them."""

from collections.abc import Sequence
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from cbm_components.data.images.image import PHANTOM_MARK
from cbm_components.data.manifest import MANIFEST
from cbm_components.data.phantoms.drawing import draw_calcifications, draw_mass, draw_nodule
from cbm_components.data.task.definition import shipped_task
from cbm_components.errors import InputError
from cbm_components.files import csv_text, write_text


def write_phantoms(folder: str | Path, concepts: Sequence[str], *, count: int = 400, spatial_dims: int = 2) -> None:
    """Write a manifest and its images, one phantom a patient and the same every time. Each file is marked as a phantom.

    Args:
        folder: Made if need be.
        concepts: Decide the kind of lesion: nodules, masses or calcifications.
        count: How many. Two in five are malignant, and a quarter are the test split.
        spatial_dims: 3 gives whole volumes of nodules, and 2 their central slice.
    """
    task = next((task for task in ("lidc", "mass", "calc") if set(concepts) <= set(shipped_task(task).concepts)), None)
    if task is None:
        raise InputError(
            f"The built-in phantoms do not show the concepts {', '.join(concepts)}. "
            f"Pass --dataset_dir with the folder of your {MANIFEST}."
        )
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for index in range(count):
        rng = np.random.default_rng(index)
        name, malignant = f"phantom-{index:04d}", index % 5 in (1, 3)
        if task == "lidc":
            labels, hu = draw_nodule(rng, malignant, spatial_dims)
            image = _save_scan(hu, folder / f"{name}.nii")
        else:
            labels, pixels = (draw_mass if task == "mass" else draw_calcifications)(rng, malignant)
            image = _save_picture(pixels, folder / f"{name}.png")
        row = {"case_id": name, "patient_id": name, "split": "test" if index % 4 == 3 else "train", "image": image.name}
        rows.append({**row, "malignant": int(malignant), **{concept: labels.get(concept, 0) for concept in concepts}})
    write_text(folder / MANIFEST, csv_text(list(rows[0]), rows))


def _save_scan(hu: np.ndarray, path: Path) -> Path:
    image = nibabel.Nifti1Image(hu.astype(np.int16), np.eye(4))
    image.header["descrip"] = PHANTOM_MARK
    image.to_filename(path)
    return path


def _save_picture(pixels: np.ndarray, path: Path) -> Path:
    mark = PngInfo()
    mark.add_text("Description", PHANTOM_MARK)
    Image.fromarray((255 * pixels.clip(0, 1)).astype(np.uint8)).save(path, pnginfo=mark, compress_level=1)
    return path
