"""The one preprocessing: from a lesion in an image file to the network's input."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from PIL import Image
from scipy.ndimage import map_coordinates

from cbm_components.data.images import SURELY_HOUNSFIELD, Volume, open_volume, read_picture
from cbm_components.data.manifest import Lesion
from cbm_components.errors import InputError

LARGEST_READY_CROP_PIXELS = 4_000_000  # just under the smallest digital mammograms
_LARGEST_READY_CROP_MM = 100
_FAT_HU = -100
# Settles a point halfway between two slices the same way, whichever way the file orders them.
_TIE_BREAK_MM = np.array([0, 0, 1e-3])


class Crop(NamedTuple):
    """Values in [0, 1], of shape (1, *spatial)."""

    pixels: np.ndarray
    is_phantom: bool


@dataclass(frozen=True, kw_only=True)
class MammogramCrop:
    """The lesion's box, or else the whole picture: scaled from its own minimum to maximum, padded square, resized."""

    image_size: int = 224
    spatial_dims: ClassVar[int] = 2
    modality: ClassVar[str] = "MG"

    def __call__(self, lesion: Lesion) -> Crop:
        picture = read_picture(lesion.image)
        if lesion.center and not lesion.box:
            raise InputError(
                "is given a point in x, y and z, which is for CT. Give the lesion's box in x0, y0, x1 and y1."
            )
        pixels = _cut_box(picture.pixels, lesion.box)
        low, high = pixels.min(), pixels.max()
        if low == high:
            raise InputError(f"has the one value {low:g} throughout the lesion. Check the image and its box.")
        side = max(pixels.shape)
        # Shrinking before padding keeps a long, thin box from costing its square in memory.
        height, width = (max(1, round(length * self.image_size / side)) for length in pixels.shape)
        small = np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR))
        square = np.zeros((1, self.image_size, self.image_size), dtype=np.float32)
        top, left = (self.image_size - height) // 2, (self.image_size - width) // 2
        square[0, top : top + height, left : left + width] = ((small - low) / (high - low)).clip(0, 1)
        return Crop(square, picture.is_phantom)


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
        volume = open_volume(lesion.image)
        if lesion.box and not lesion.center:
            raise InputError("is given a box, which is for mammograms. Give the lesion's center in x, y and z.")
        indices = self._sample_indices(volume, lesion.center)
        shape = np.array(volume.shape)
        inside = ((indices >= -0.5) & (indices <= shape - 0.5)).all(axis=1)
        start = np.floor(indices.min(axis=0)).astype(int).clip(0, shape - 1)
        stop = np.ceil(indices.max(axis=0)).astype(int).clip(0, shape - 1) + 1
        block = volume.read(start, stop)
        expects_lung = self.lowest_hu < SURELY_HOUNSFIELD
        if expects_lung and block.min() > _FAT_HU and (least := volume.read(0 * shape, shape).min()) > _FAT_HU:
            raise InputError(
                f"has no value below {least:g}, so it is rescaled or no lung. Give it in Hounsfield units."
            )
        hu = map_coordinates(block, (indices - start).T, order=1, mode="nearest")
        scaled = ((hu - self.lowest_hu) / (self.highest_hu - self.lowest_hu)).clip(0, 1) * inside
        return Crop(scaled.astype(np.float32).reshape(1, *[self.image_size] * self.spatial_dims), volume.is_phantom)

    def _sample_indices(self, volume: Volume, center: tuple[float, ...] | None) -> np.ndarray:
        """The voxel position of every pixel of the crop, of shape (pixels, 3)."""
        axes = volume.affine[:3, :3]
        spacing = np.linalg.norm(axes, axis=0)
        extent = spacing * volume.shape
        to_voxels = np.linalg.inv(axes)
        index = _center_index(volume, center, extent)
        offsets = (np.arange(self.image_size) - (self.image_size - 1) / 2) * self.crop_mm / self.image_size
        if self.spatial_dims == 2:
            slice_axis = np.abs(axes[2] / spacing).argmax()
            nearest_slice = np.round(index + to_voxels @ _TIE_BREAK_MM)[slice_axis]
            index[slice_axis] = np.clip(nearest_slice, 0, volume.shape[slice_axis] - 1)
        elif extent.min() < self.crop_mm - spacing[extent.argmin()]:
            # Often only the slices that show the lesion were kept, and then the padding would give its size away.
            raise InputError(
                f"is only {extent.min():.1f} mm thick, and a 3D model reads {self.crop_mm:g} mm. "
                "Give the whole scan, or use a single-slice model (train.json alone)."
            )
        superior, posterior, left = np.meshgrid(
            offsets if self.spatial_dims == 3 else 0, offsets, offsets, indexing="ij"
        )
        return index + np.stack([left, posterior, superior], axis=-1).reshape(-1, 3) @ to_voxels.T


Preprocessing = MammogramCrop | CTCrop


def _center_index(volume: Volume, center: tuple[float, ...] | None, extent: np.ndarray) -> np.ndarray:
    shape = np.array(volume.shape)
    if center is None:
        if extent.max() > _LARGEST_READY_CROP_MM:
            raise InputError(
                f"is {extent.max():.0f} mm across, too large to be one lesion. Give the lesion's center in x, y and z."
            )
        return (shape - 1) / 2
    index = np.linalg.solve(volume.affine, [*center, 1])[:3]
    if (index < -0.5).any() or (index > shape - 0.5).any():
        first, last = (tuple((volume.affine @ [*corner, 1])[:3].round(1).tolist()) for corner in (shape * 0, shape - 1))
        raise InputError(
            f"runs from {first} to {last}, which leaves out the point {center}. Give x, y and z in DICOM patient "
            "coordinates (LPS, mm); from RAS, as 3D Slicer shows it, change the signs of x and y."
        )
    return index


def _cut_box(pixels: np.ndarray, box: tuple[float, ...] | None) -> np.ndarray:
    height, width = pixels.shape
    if box is None:
        if pixels.size > LARGEST_READY_CROP_PIXELS:
            raise InputError(
                f"is {width} by {height} pixels, as large as a whole mammogram. Give the lesion's box in x0, y0, x1 "
                f"and y1; if it all is one lesion, that is 0, 0, {width} and {height}."
            )
        return pixels
    left, top, right, bottom = (int(np.floor(edge + 0.5)) for edge in box)
    if left < 0 or top < 0 or right > width or bottom > height:
        raise InputError(
            f"is {width} pixels wide and {height} high, so the box {(left, top, right, bottom)} reaches outside it. "
            "Give x0, y0, x1 and y1 in pixels, with x the column."
        )
    return pixels[top:bottom, left:right]
