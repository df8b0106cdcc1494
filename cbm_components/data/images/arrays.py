"""What NIfTI, NRRD and MetaImage files share: one array of grey values, which is a scan or a picture."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cbm_components.data.images.image import Picture, Volume, Voxels, decoding, detector_pixel_mm, finite, require_size
from cbm_components.errors import InputError

CONVERT_AGAIN = "Convert it again from the original scan."
_SURELY_HOUNSFIELD = -500  # only air and lung, in CT, lie below this


@dataclass(frozen=True)
class StoredArray:
    """Three axes of values, not yet read.

    Attributes:
        planes: Reads the file once through, and gives each slice of the last axis as (rows, columns, layers).
        affine: From indices to DICOM patient coordinates (LPS, mm).
        spacing: Along each axis, in millimeters.
        flaw: Why `affine` cannot place a scan, as the start of a refusal. A picture needs no place.
    """

    shape: tuple[int, ...]
    voxels: Voxels
    planes: Callable[[], Iterator[np.ndarray]]
    affine: np.ndarray
    spacing: np.ndarray
    flaw: str = ""
    states_spacing: bool = True
    is_phantom: bool = False
    notes: tuple[str, ...] = ()

    @property
    def is_placed(self) -> bool:
        """Whether `affine` is the file's own, and sound."""
        return self.states_spacing and not self.flaw and _spans_space(self.affine)

    @property
    def picture_axes(self) -> list[int]:
        """For an array that is one voxel thick: the axes of its columns, its rows and its thickness."""
        thin = 2 - self.shape[::-1].index(1)
        return [*(axis for axis in range(3) if axis != thin), thin]

    def as_volume(self) -> Volume:
        require_size(self.shape, is_volume=True)
        if self.flaw:
            raise InputError(f"{self.flaw}. {CONVERT_AGAIN}")
        if not _spans_space(self.affine):
            raise InputError(
                f"has the voxel axes {self.affine[:3, :3].T.tolist()}, which span no space. {CONVERT_AGAIN}"
            )
        return Volume(
            self.shape,
            self.affine,
            self._read,
            np.arange(self.shape[2], dtype=float),
            states_spacing=self.states_spacing,
            is_phantom=self.is_phantom,
            notes=self.notes,
        )

    def as_picture(self) -> Picture:
        """As a mammogram."""
        if min(self.shape) > 1:
            raise InputError(
                f"is a volume of shape {self.shape}, not a mammogram. Give one picture, or if it is CT, use lidc."
            )
        pixels = (picture := self.as_any_picture()).pixels
        if pixels.min() < _SURELY_HOUNSFIELD:
            raise InputError(
                f"has values down to {pixels.min():.0f}, like CT. If it is, use lidc. "
                "If it is a mammogram, shift its values to start at 0."
            )
        return picture

    def as_any_picture(self) -> Picture:
        if min(self.shape) > 1:
            raise InputError(f"is a volume of shape {self.shape}, and this model reads pictures. Give one picture.")
        require_size(self.shape)
        pixels = self._read((slice(None),) * 3).squeeze(axis=self.picture_axes[2]).T
        is_mirrored = bool(np.linalg.det(self.affine[:2, :2]) < 0)
        width = detector_pixel_mm(self.spacing[np.argmax(self.shape)])
        affine = self.affine[:, [*self.picture_axes, 3]] if self.is_placed else None
        return Picture(pixels, self.is_phantom, is_mirrored=is_mirrored, pixel_mm=width, affine=affine)

    def _read(self, window: tuple[slice, ...]) -> np.ndarray:
        with decoding():
            return finite(np.array(self.voxels(window), dtype=np.float32))  # a copy, since a slice may be read-only


def _spans_space(affine: np.ndarray) -> bool:
    return bool(np.isfinite(affine).all() and np.linalg.det(affine))


def read_planes(stream: Any, shape: Sequence[int], dtype: np.dtype, layers: int = 1) -> Iterator[np.ndarray]:
    """`StoredArray.planes`, from a stream that stands at the first value."""
    columns, rows, count = shape
    for _ in range(count):
        content = stream.read(size := rows * columns * layers * dtype.itemsize)
        if len(content) < size:
            raise EOFError("its values are cut short")
        yield np.frombuffer(content, dtype).reshape(rows, columns, layers)


def planes_of(voxels: Voxels, shape: Sequence[int]) -> Iterator[np.ndarray]:
    """`StoredArray.planes`, from values that are quick to reach in any order."""
    for index in range(shape[2]):
        yield voxels((slice(None), slice(None), slice(index, index + 1))).swapaxes(0, 1)


def grey_shape(shape: Sequence[int], dtype: np.dtype, channels: int = 1) -> tuple[int, ...]:
    """The three axes of an array that holds one number a voxel."""
    shape = tuple(map(int, shape))
    if channels != 1 or math.prod(shape[3:]) != 1 or dtype.kind not in "iuf":
        each = f", {channels} to a voxel" if channels != 1 else ""
        raise InputError(f"holds {dtype} of shape {shape}{each}. Save one grey image a file.")
    if min(shape, default=0) < 1:
        raise InputError(f"has the shape {shape}, so it is empty. Export it again.")
    return (*shape, 1, 1)[:3]


def affine_of(axes: np.ndarray, origin: Sequence[float]) -> np.ndarray:
    """From a row for each axis of the array, in a space of two or more dimensions."""
    axes, corner = axes[:3, :3], origin[:3]
    affine = np.eye(4)
    affine[: axes.shape[1], : len(axes)] = axes.T
    affine[: len(corner), 3] = corner
    if len(axes) == 2 and (area := np.linalg.norm(normal := np.cross(*affine[:3, :2].T))):
        affine[:3, 2] = normal / area
    return affine


def detached_file(header: Path, name: str) -> Path:
    """The data file that a header names."""
    if name.startswith("LIST") or "%" in name:
        raise InputError("keeps its values in several files. Save it with one data file, or none.")
    if not (path := header.parent / name).is_file():
        raise InputError(f"keeps its values in {name!r:.200}, which is missing. Put that file beside it.")
    return path
