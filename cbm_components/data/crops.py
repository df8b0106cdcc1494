"""The one preprocessing: from a lesion in an image file to the network's input."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
from PIL import Image
from scipy.ndimage import map_coordinates

from cbm_components.data.images import Picture, Volume, open_volume, read_picture
from cbm_components.data.images.image import AIR_HU, SURELY_HOUNSFIELD, detector_pixel_mm
from cbm_components.data.manifest import Lesion
from cbm_components.data.picture_checks import doubts_about
from cbm_components.data.positions import (
    GIVE_BOX,
    GIVE_CENTER,
    locate_box,
    locate_center,
    on_nearest_slice,
    refuse_gaps,
)
from cbm_components.data.specks import FILM_PIXEL_MM, PIXEL_MM, TAKEN_FOR_FILM, find_specks
from cbm_components.errors import InputError

_FAT_HU = -100
_ROUNDING = 1e-6  # so that a rounding error does not cost the decoding of another slice


class Crop(NamedTuple):
    """Values in [0, 1], of shape (1, *spatial), what speaks against predicting from them, and what was assumed."""

    pixels: np.ndarray
    is_phantom: bool
    warnings: tuple[str, ...] = ()
    box_pixels: int = 0
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class MammogramCrop:
    """The lesion's box, or else the whole picture: scaled from its own minimum to maximum, padded square, resized.

    Args:
        image_size: The side of the crop, in pixels.
        specks: The share of the crop's range that goes to bright specks, such as microcalcifications.
    """

    image_size: int = 224
    specks: float = 0
    spatial_dims: ClassVar[int] = 2
    modality: ClassVar[str] = "MG"

    def __call__(self, lesion: Lesion) -> Crop:
        return self.cut(self.open(lesion.image, lesion.series_uid), lesion)

    def open(self, path: Path, series_uid: str | None = None) -> Picture:
        return read_picture(path, series_uid)

    def cut(self, picture: Picture, lesion: Lesion) -> Crop:
        if lesion.center and not lesion.box:
            raise InputError(f"is given a point, which is for CT. {GIVE_BOX}")
        left, top, right, bottom = locate_box(picture, lesion.box)
        pixels = picture.pixels[top:bottom, left:right]
        if (low := pixels.min()) == pixels.max():
            raise InputError(f"has the one value {low:g} throughout the lesion. Check the image and its box.")
        pixel_mm = _stated_pixel_mm(picture, lesion) if self.specks else None
        if self.specks:
            small = self._with_specks(pixels, pixel_mm or FILM_PIXEL_MM)
        else:
            small = _scaled(_resized(pixels, self.image_size), pixels)
        # Shrinking before padding keeps a long, thin box from costing its square in memory.
        height, width = small.shape
        square = np.zeros((1, self.image_size, self.image_size), dtype=np.float32)
        top, left = (self.image_size - height) // 2, (self.image_size - width) // 2
        square[0, top : top + height, left : left + width] = small
        doubts = doubts_about(picture, pixels, has_box=bool(lesion.box))
        notes = (TAKEN_FOR_FILM,) if self.specks and not (pixel_mm or picture.is_phantom) else ()
        return Crop(square, picture.is_phantom, doubts, pixels.size, notes)

    def _with_specks(self, pixels: np.ndarray, pixel_mm: float) -> np.ndarray:
        even = _resized(pixels, max(pixels.shape) * pixel_mm / PIXEL_MM)
        even = _scaled(even, even)
        mixed = even + self.specks * (find_specks(even, self.image_size) - even)
        return _resized(mixed, self.image_size).clip(0, 1)


def _stated_pixel_mm(picture: Picture, lesion: Lesion) -> float | None:
    if lesion.pixel_mm is not None and not detector_pixel_mm(lesion.pixel_mm):
        given = f"of {lesion.pixel_mm:g}" if np.isfinite(lesion.pixel_mm) else "that is no number"
        raise InputError(f"is given a pixel_mm {given}. Give a number from 0.02 to 0.2, such as 0.07.")
    return lesion.pixel_mm or picture.pixel_mm


def _resized(pixels: np.ndarray, longer_side: float) -> np.ndarray:
    height, width = (max(1, round(length * longer_side / max(pixels.shape))) for length in pixels.shape)
    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR))


def _scaled(pixels: np.ndarray, by: np.ndarray) -> np.ndarray:
    """With the range of `by` as 0 to 1."""
    return ((pixels - by.min()) / (np.ptp(by) or 1)).clip(0, 1)


@dataclass(frozen=True, kw_only=True)
class CTCrop:
    """A square of the nearest axial slice, or a cube, around the lesion's center, on the patient's axes.

    The axes are (superior,) posterior, left, however the file is oriented. Whatever lies outside the scan is air.

    Args:
        image_size: The side of the crop, in pixels.
        crop_mm: The side of the crop, in millimeters.
        spatial_dims: 2 for a slice, 3 for a cube.
        lowest_hu: Becomes 0.
        highest_hu: Becomes 1.
    """

    image_size: int = 48
    crop_mm: float = 48
    spatial_dims: int = 2
    lowest_hu: float = -1000
    highest_hu: float = 400
    modality: ClassVar[str] = "CT"

    def __post_init__(self) -> None:
        if self.lowest_hu >= self.highest_hu:
            raise InputError(
                f"lowest_hu is {self.lowest_hu} and highest_hu is {self.highest_hu}. Make the first lower."
            )

    def __call__(self, lesion: Lesion) -> Crop:
        return self.cut(self.open(lesion.image, lesion.series_uid), lesion)

    def open(self, path: Path, series_uid: str | None = None) -> Volume:
        return open_volume(path, series_uid)

    def cut(self, volume: Volume, lesion: Lesion) -> Crop:
        if lesion.box and not lesion.center:
            raise InputError(f"is given a box, which is for mammograms. {GIVE_CENTER}")
        grid = self._sample_grid(volume, lesion.center)
        indices, shape = volume.to_indices(grid), np.array(volume.shape)
        start = np.floor(indices.min(axis=0) + _ROUNDING).astype(int).clip(0, shape - 1)
        stop = np.ceil(indices.max(axis=0) - _ROUNDING).astype(int).clip(start, shape - 1) + 1
        # A converted file keeps the scanner's padding value, which would bleed into its neighbors.
        block = volume.read(start, stop).clip(min(self.lowest_hu, AIR_HU))
        in_doubt = self.lowest_hu < SURELY_HOUNSFIELD and not volume.states_hounsfield and block.min() > _FAT_HU
        if in_doubt and (least := volume.read(0 * shape, shape).min()) > _FAT_HU:
            raise InputError(
                f"has no value below {least:g}, so it is rescaled or no lung. Give it in Hounsfield units."
            )
        hu = map_coordinates(block, (indices - start).T, order=1, mode="nearest")
        scaled = ((hu - self.lowest_hu) / (self.highest_hu - self.lowest_hu)).clip(0, 1) * volume.holds(grid)
        return Crop(scaled.astype(np.float32).reshape(1, *[self.image_size] * self.spatial_dims), volume.is_phantom)

    def _sample_grid(self, volume: Volume, point: tuple[float, ...] | None) -> np.ndarray:
        """The grid coordinates of every pixel of the crop, of shape (pixels, 3)."""
        center = locate_center(volume, point)
        refuse_gaps(volume, center[2], center[2])
        thinnest = volume.extent.argmin()
        if self.spatial_dims == 2:
            center = on_nearest_slice(volume, center)
        elif volume.extent[thinnest] < self.crop_mm - volume.spacing[thinnest]:
            # Often only the slices that show the lesion were kept, and then the padding would give its size away.
            raise InputError(
                f"is only {volume.extent[thinnest]:.1f} mm thick, and a 3D model reads {self.crop_mm:g} mm. "
                "Give the whole scan, or use a single-slice model (train.json alone)."
            )
        offsets = (np.arange(self.image_size) - (self.image_size - 1) / 2) * self.crop_mm / self.image_size
        superior, posterior, left = np.meshgrid(
            offsets if self.spatial_dims == 3 else 0, offsets, offsets, indexing="ij"
        )
        to_grid = np.linalg.inv(volume.affine[:3, :3])
        grid = center + np.stack([left, posterior, superior], axis=-1).reshape(-1, 3) @ to_grid.T
        refuse_gaps(volume, grid[:, 2].min(), grid[:, 2].max())
        return grid


Preprocessing = MammogramCrop | CTCrop
