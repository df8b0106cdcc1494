"""The one image reader: NIfTI, PNG and JPEG.

A refusal here ends a sentence that the caller begins with the image's name.
"""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError
from PIL import Image, ImageOps

from cbm_components.errors import InputError, first_line

MAX_PIXELS = 80_000_000
MAX_VOXELS = 2_000_000_000
PHANTOM_MARK = "cbm phantom"
SURELY_HOUNSFIELD = -500  # only air and lung, in CT, lie below this

_NIFTI = (".nii", ".nii.gz")
_PICTURES = (".png", ".jpg", ".jpeg")
_MILLIMETERS = {"mm": 1.0, "unknown": 1.0, "meter": 1000.0, "micron": 0.001}
_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True)
class Picture:
    """Grey values of shape (rows, columns)."""

    pixels: np.ndarray
    is_phantom: bool


@dataclass(frozen=True)
class Volume:
    """A scan whose voxels are read only when asked for.

    Attributes:
        affine: From voxel indices to DICOM patient coordinates (LPS, mm).
    """

    shape: tuple[int, ...]
    affine: np.ndarray
    is_phantom: bool
    _voxels: Any

    def read(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        with _decoding():
            return _finite(self._voxels[tuple(map(slice, start, stop))])


def read_picture(path: Path) -> Picture:
    """Read a PNG, a JPEG or a NIfTI file of one slice, at its full bit depth."""
    if _has_suffix(path, _NIFTI):
        return _read_nifti_picture(path)
    _require_suffix(path, _PICTURES)
    with _decoding(), Image.open(path, formats=["PNG", "JPEG"]) as image:
        _require_at_most(image.size, MAX_PIXELS)
        is_phantom = image.info.get("Description") == PHANTOM_MARK
        # Upright, as the viewer in which a box was measured shows it.
        upright = ImageOps.exif_transpose(image)
        return Picture(np.asarray(upright.convert("F")), is_phantom)


def open_volume(path: Path) -> Volume:
    """Read the geometry of a NIfTI volume."""
    if _has_suffix(path, _PICTURES):
        raise InputError("is a picture, which has no Hounsfield units or geometry. Give the CT scan as NIfTI.")
    _require_suffix(path, _NIFTI)
    image, shape = _open_nifti(path, MAX_VOXELS)
    has_geometry = image.header["sform_code"] or image.header["qform_code"]
    if not (has_geometry and np.isfinite(image.affine).all() and np.linalg.det(image.affine)):
        raise InputError("states no position or orientation (sform, qform). Convert it again from the original scan.")
    affine = _RAS_TO_LPS @ image.affine
    affine[:3] *= _MILLIMETERS[image.header.get_xyzt_units()[0]]
    return Volume(shape, affine, _is_marked(image), image.dataobj.reshape(shape))


def _read_nifti_picture(path: Path) -> Picture:
    image, shape = _open_nifti(path, MAX_PIXELS)
    if min(shape) > 1:
        raise InputError(f"is a volume of shape {shape}, not a mammogram. For CT, use the lidc bundle.")
    with _decoding():
        pixels = _finite(image.dataobj).reshape(shape).squeeze(axis=2 - shape[::-1].index(1)).T
    if pixels.min() < SURELY_HOUNSFIELD:
        raise InputError(f"has values down to {pixels.min():.0f}, like CT and no mammogram. Use the lidc bundle.")
    return Picture(pixels, _is_marked(image))


def _open_nifti(path: Path, limit: int) -> tuple[Any, tuple[int, ...]]:
    with _decoding():
        image: Any = nibabel.load(path)
    _require_at_most(image.shape, limit)
    if math.prod(image.shape[3:]) != 1 or image.get_data_dtype().kind not in "iuf":
        raise InputError(f"holds {image.get_data_dtype()} of shape {image.shape}. Save one grey image a file.")
    return image, (*image.shape, 1, 1)[:3]


def _is_marked(image: Any) -> bool:
    return image.header["descrip"].item() == PHANTOM_MARK.encode()


def _has_suffix(path: Path, suffixes: tuple[str, ...]) -> bool:
    return path.name.lower().endswith(suffixes)


def _require_suffix(path: Path, suffixes: tuple[str, ...]) -> None:
    if not _has_suffix(path, suffixes):
        raise InputError(f"is not a kind of image that this model reads. Convert it to {' or '.join(suffixes)}.")


def _require_at_most(shape: tuple[int, ...], limit: int) -> None:
    if math.prod(shape) > limit:
        raise InputError(f"has the shape {shape}, over the limit of {limit:,} values. Crop it around the lesion.")


def _finite(values: Any) -> np.ndarray:
    values = np.asarray(values, dtype=np.float32)
    if not np.isfinite(values).all():
        raise InputError("holds NaN or infinite values. Export it again with a number in every pixel.")
    return values


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"is over the limit of {MAX_PIXELS:,} pixels. Crop it around the lesion.") from error
    except (OSError, EOFError, ValueError, SyntaxError, zlib.error, ImageFileError, HeaderDataError) as error:
        raise InputError(f"cannot be decoded ({first_line(error)}). Copy or export it again.") from error
