"""What the reader returns, and what it checks, whatever the file's format."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from cbm_components.errors import InputError, first_line

if TYPE_CHECKING:
    from cbm_components.data.images.dicom_frames import Frame

MAX_PIXELS = 80_000_000
MAX_VOXELS = 2_000_000_000
PHANTOM_MARK = "cbm phantom"
PHANTOM_PIXEL_MM = "cbm pixel_mm"  # the key of a text in a phantom's PNG
AIR_HU = -1024

Voxels = Callable[[tuple[slice, ...]], np.ndarray]

_SAMPLED_SIDE = 32
_MASK_MOST_BLURRED = 0.25  # of the whole picture
_MASK_FLAT = 0.04  # of the range; JPEG's ringing lies mostly within it
_MASK_EXACT = 0.003  # of the range; away from its rim a mask has no grain, and tissue has
_MASK_MOST_OVERSHOOT = 0.22  # of the range, past both levels together
_MASK_LEAST_CORE = 0.4  # of the blurred rim


@dataclass(frozen=True)
class Picture:
    """Grey values of shape (rows, columns).

    Attributes:
        frame: Where it came from, if that is DICOM.
        warnings: What its header says against using it, as whole sentences.
        is_mirrored: Whether viewers may show its rows in the other order, as they do for what dcm2niix writes.
        pixel_mm: The width of a pixel, if the file states one that a mammogram can have.
        affine: From (column, row, 0) to DICOM patient coordinates, if a NIfTI, NRRD or MetaImage file states it.
        rgb: If the file is in color, its samples, of shape (rows, columns, 3). `pixels` are then their brightness.
        white: The value of white in `rgb`.
    """

    pixels: np.ndarray
    is_phantom: bool = False
    frame: "Frame | None" = None
    warnings: tuple[str, ...] = ()
    is_mirrored: bool = False
    pixel_mm: float | None = None
    affine: np.ndarray | None = None
    rgb: np.ndarray | None = None
    white: float = 255


def by_channel(pixels: np.ndarray, change: Callable[[Image.Image], Image.Image]) -> np.ndarray:
    """Pillow's `change` to grey values, or to each color apart, since it holds no colors of over 8 bits."""
    if pixels.ndim == 2:
        return np.asarray(change(Image.fromarray(pixels)))
    return np.dstack([by_channel(channel.astype(np.float32), change) for channel in np.moveaxis(pixels, -1, 0)])


def detector_pixel_mm(width: float) -> float | None:
    """That width, if plausible. Converters write 1, or a screen's 72 or 96 dots an inch, where they know none."""
    return float(width) if 0.02 <= width <= 0.2 else None


@dataclass(frozen=True)
class Volume:
    """A scan whose voxels are read only when asked for.

    Attributes:
        affine: From grid coordinates to DICOM patient coordinates (LPS, mm). Grid coordinates are voxel indices, except
            that slice `k` lies at `slice_positions[k]` on the last axis, since slices may be unevenly spaced.
        voxels: Reads the values in a slice of each axis.
        gaps: The stretches of the last grid axis that no slice covers.
        frames: Where each slice came from, if that is DICOM.
        states_hounsfield: Whether the file itself says that its values are Hounsfield units.
        notes: What was done to read it, as whole sentences.
    """

    shape: tuple[int, ...]
    affine: np.ndarray
    voxels: Voxels
    slice_positions: np.ndarray
    gaps: Sequence[tuple[float, float]] = ()
    frames: "Sequence[Frame]" = ()
    states_hounsfield: bool = False
    states_spacing: bool = True
    is_phantom: bool = False
    notes: tuple[str, ...] = ()

    def read(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """The voxels from one index up to another."""
        return self.voxels(tuple(map(slice, start, stop)))

    def holding(self, start: np.ndarray, stop: np.ndarray) -> "Volume":
        """The same scan, with the voxels from one index up to another read now, and kept."""
        block = self.read(start, stop)

        def voxels(window: tuple[slice, ...]) -> np.ndarray:
            first, end, steps = np.array([part.indices(size) for part, size in zip(window, self.shape, strict=True)]).T
            if (first < start).any() or (end > stop).any():
                return self.voxels(window)
            return block[tuple(map(slice, first - start, end - start, steps))]

        return replace(self, voxels=voxels)

    @cached_property
    def sample(self) -> np.ndarray:
        """Evenly spread voxels. They are the same ones, whichever way the file orders and mirrors its axes."""
        steps = [size // _SAMPLED_SIDE | 1 for size in self.shape]
        # With an odd step, some start leaves as many voxels after the last one as before the first.
        starts = [(size - 1) * (step + 1) // 2 % step for size, step in zip(self.shape, steps, strict=True)]
        return self.voxels(tuple(map(slice, starts, self.shape, steps))).ravel()

    @property
    def frame(self) -> "Frame | None":
        """One of them, to read the header by."""
        return next(iter(self.frames), None)

    @property
    def last(self) -> np.ndarray:
        """The grid coordinates of the last voxel. The first is at 0."""
        return np.array([self.shape[0] - 1, self.shape[1] - 1, self.slice_positions[-1]])

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def extent(self) -> np.ndarray:
        """The size along each grid axis, in millimeters."""
        return self.spacing * (self.last + 1)

    @property
    def axial_axis(self) -> int:
        """The grid axis that runs most nearly from foot to head."""
        return int(np.abs(self.affine[2, :3] / self.spacing).argmax())

    def to_grid(self, point: ArrayLike) -> np.ndarray:
        return np.linalg.solve(self.affine, np.append(point, 1))[:3]

    def to_patient(self, grid: ArrayLike) -> np.ndarray:
        return (self.affine @ np.append(grid, 1))[:3]

    def holds(self, grid: np.ndarray) -> np.ndarray:
        """Which grid coordinates, of shape (..., 3), lie inside the scan."""
        return ((grid >= -0.5) & (grid <= self.last + 0.5)).all(axis=-1)

    def to_indices(self, grid: np.ndarray) -> np.ndarray:
        """Fractional voxel indices for grid coordinates of shape (..., 3). Past the last slice is the last slice."""
        indices = grid.copy()
        indices[..., 2] = np.interp(grid[..., 2], self.slice_positions, np.arange(self.shape[2]))
        return indices

    def nearest_voxel(self, grid: np.ndarray) -> np.ndarray:
        """The grid coordinates of the voxel nearest to `grid`."""
        column, row, plane = self.to_indices(grid).round().clip(0, np.array(self.shape) - 1)
        return np.array([column, row, self.slice_positions[int(plane)]])


def require_size(shape: Sequence[int], *, is_volume: bool = False) -> None:
    if math.prod(shape) > (limit := MAX_VOXELS if is_volume else MAX_PIXELS):
        raise InputError(
            f"has the shape {tuple(shape)}, over the limit of {limit:,} values. Crop it around the lesion."
        )


def finite(values: ArrayLike) -> np.ndarray:
    floats = np.asarray(values, dtype=np.float32)
    if not np.isfinite(floats).all():
        raise InputError("holds NaN or infinite values. Export it again with a number in every pixel.")
    return floats


@contextmanager
def decoding(subject: str = "") -> Iterator[None]:
    """Turn a library's failure on a damaged file into a refusal. `subject` leads up to "cannot be decoded"."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # parsers and codecs have no one base class for their failures
        raise InputError(f"{subject}cannot be decoded ({first_line(error):.200}). Copy or export it again.") from error


def is_mask(pixels: np.ndarray) -> bool:
    """Whether a picture has two flat levels at most, and between them only the rim that JPEG or resizing leaves."""
    low, high = float(pixels.min()), float(pixels.max())
    if low == high:
        return True
    middle, span = (low + high) / 2, high - low
    sample = pixels[:: 1 + len(pixels) // 64, :: 1 + pixels.shape[1] // 64]
    if (np.abs(sample - middle) < 0.3 * span).mean() > _MASK_MOST_BLURRED:
        return False
    parts = pixels[pixels <= middle], pixels[pixels > middle]
    levels = [float(np.median(part)) for part in parts]
    if levels[1] - levels[0] < (1 - _MASK_MOST_OVERSHOOT) * span:
        return False
    offsets = [np.abs(part - level) / span for part, level in zip(parts, levels, strict=True)]
    if sum(np.count_nonzero(offset < _MASK_EXACT) for offset in offsets) < pixels.size / 2:
        return False
    flat = [np.count_nonzero(offset < _MASK_FLAT) for offset in offsets]
    blurred = pixels.size - sum(flat)
    return bool(blurred < _MASK_MOST_BLURRED * pixels.size and min(flat) > _MASK_LEAST_CORE * blurred)
