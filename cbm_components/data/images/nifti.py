"""NIfTI volumes, and NIfTI files of one mammogram."""

import math
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from cbm_components.data.images.image import (
    PHANTOM_MARK,
    SURELY_HOUNSFIELD,
    Picture,
    Volume,
    decoding,
    detector_pixel_mm,
    finite,
    require_picture_size,
    require_volume_size,
)
from cbm_components.errors import InputError

SUFFIXES = (".nii", ".nii.gz")

_MILLIMETERS = {0: 1.0, 1: 1000.0, 2: 1.0, 3: 0.001}  # by the low bits of xyzt_units: unknown, m, mm, micron
SWAP_RAS_AND_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def open_volume(path: Path) -> Volume:
    image, shape = _open(path)
    require_volume_size(shape)
    if not (_states_geometry(image) and np.isfinite(image.affine).all() and np.linalg.det(image.affine)):
        raise InputError("states no position or orientation (sform, qform). Convert it again from the original scan.")
    affine = SWAP_RAS_AND_LPS @ image.affine
    if (unit := int(image.header["xyzt_units"]) & 7) not in _MILLIMETERS:
        raise InputError(f"has the unit code {unit}, which is no length. Convert it again from the original scan.")
    affine[:3] *= _MILLIMETERS[unit]
    voxels = image.dataobj.reshape(shape)

    def read(start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        with decoding():
            return finite(voxels[tuple(map(slice, start, stop))])

    return Volume(shape, affine, read, np.arange(shape[2], dtype=float), is_phantom=_is_marked(image))


def read_picture(path: Path) -> Picture:
    image, shape = _open(path)
    if min(shape) > 1:
        raise InputError(f"is a volume of shape {shape}, not a mammogram. For CT, use the lidc bundle.")
    require_picture_size(shape)
    with decoding():
        pixels = finite(image.dataobj).reshape(shape).squeeze(axis=2 - shape[::-1].index(1)).T
    if pixels.min() < SURELY_HOUNSFIELD:
        raise InputError(f"has values down to {pixels.min():.0f}, like CT and no mammogram. Use the lidc bundle.")
    is_mirrored = bool(_states_geometry(image) and np.linalg.det(image.affine[:2, :2]) < 0)
    width = image.header.get_zooms()[np.argmax(shape)] * _MILLIMETERS.get(int(image.header["xyzt_units"]) & 7, 0)
    return Picture(pixels, _is_marked(image), is_mirrored=is_mirrored, pixel_mm=detector_pixel_mm(width))


def _open(path: Path) -> tuple[Any, tuple[int, ...]]:
    with decoding():
        image: Any = nibabel.load(path)
    if math.prod(image.shape[3:]) != 1 or image.get_data_dtype().kind not in "iuf":
        raise InputError(f"holds {image.get_data_dtype()} of shape {image.shape}. Save one grey image a file.")
    return image, (*image.shape, 1, 1)[:3]


def _states_geometry(image: Any) -> bool:
    return bool(image.header["sform_code"] or image.header["qform_code"])


def _is_marked(image: Any) -> bool:
    return image.header["descrip"].item() == PHANTOM_MARK.encode()
