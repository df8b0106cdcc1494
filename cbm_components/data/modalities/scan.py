"""What all kinds of scan share: a lesion is a point, around which a slice or a cube is cut, shown and coded."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import map_coordinates

from cbm_components.data.images import Volume
from cbm_components.data.location import Location
from cbm_components.data.modalities.base import Crop, Modality, Region
from cbm_components.data.modalities.display import VIEW_SIDE, Plane, Views, crop_picture, marked_uri, picture_uri
from cbm_components.data.positions import (
    GIVE_CENTER,
    WHOLE_SCAN_MM,
    check_spacing,
    format_point,
    locate_center,
    on_nearest_slice,
    ras_hint,
    refuse_gaps,
)
from cbm_components.errors import InputError

_OWN_SPACING = "The scan's own voxel size was used, and not the pixel_mm that was given."
_CONTEXT = 1.5  # a reader wants to see more than the network does
_RAYS, _STEPS = 32, 64
_ROUNDING = 1e-6  # so that a rounding error does not cost the decoding of another slice


@dataclass(frozen=True, kw_only=True)
class ScanCrop(Modality):
    """The crop's axes are (superior,) posterior, left, however the file is oriented. Outside the scan it is 0."""

    image_size: int = 48
    crop_mm: float = 48
    spatial_dims: int = 2
    position_option = "--at X,Y,Z"
    kept_open = 16  # an open scan holds only its headers

    def cut(self, volume: Volume, location: Location) -> Crop:
        if location.box and not location.center:
            raise InputError(f"is given a box, which is for mammograms and other pictures. {GIVE_CENTER}")
        warnings = check_spacing(volume, location.pixel_mm)
        grid = self._sample_grid(volume, location.center)
        indices, shape = volume.to_indices(grid), np.array(volume.shape)
        start = np.floor(indices.min(axis=0) + _ROUNDING).astype(int).clip(0, shape - 1)
        stop = np.ceil(indices.max(axis=0) - _ROUNDING).astype(int).clip(start, shape - 1) + 1
        block = self._prepared(volume, volume.read(start, stop), (start[2] + stop[2]) // 2)
        values = map_coordinates(block, (indices - start).T, order=1, mode="nearest")
        pixels = (self._scaled(volume, values) * volume.holds(grid)).astype(np.float32).reshape(1, *self.shape)
        is_overruled = location.pixel_mm is not None and not np.isclose(volume.spacing, location.pixel_mm, 0.01).any()
        return Crop(pixels, volume.is_phantom, warnings, notes=volume.notes + (_OWN_SPACING,) * is_overruled)

    def report_views(self, volume: Volume, location: Location) -> Views:
        planar = replace(self, image_size=VIEW_SIDE, crop_mm=_CONTEXT * self.crop_mm, spatial_dims=2)
        point = volume.to_patient(locate_center(volume, location.center))
        try:
            close_up = planar.cut(volume, location)
        except InputError:  # a fault beyond what the model read
            close_up = (planar := replace(planar, crop_mm=self.crop_mm)).cut(volume, location)
        views = Views(
            picture_uri(close_up.pixels[0]),
            f"Axial at LPS {format_point(point)} mm, {self._shades()}, with the "
            f"patient's left on the right. The model sees the dashed {self.crop_mm:g} mm.",
            crop_share=self.crop_mm / planar.crop_mm,
        )
        field_mm = volume.extent[:2].max()
        is_labeled = any(frame.text("BurnedInAnnotation") == "YES" for frame in volume.frames)
        is_axial = np.abs(volume.affine[2, :2]).max() < 1e-3
        # Through slices that are not axial, the overview would decode most of the series.
        if field_mm < min(3 * planar.crop_mm, WHOLE_SCAN_MM) or is_labeled or not is_axial:
            return views
        middle = (*volume.to_patient(volume.last / 2)[:2], point[2])
        try:
            whole = replace(planar, crop_mm=field_mm).cut(volume, replace(location, center=middle)).pixels[0]
        except InputError:  # a fault far from the lesion, such as NaN outside the field of view
            return views
        x, y = ((point[:2] - middle[:2]) / field_mm + 0.5) * VIEW_SIDE
        half = planar.crop_mm / field_mm * VIEW_SIDE / 2
        return replace(views, locator=marked_uri(whole, (x - half, y - half, x + half, y + half)))

    def review_plane(self, volume: Volume, location: Location, index: int | None = None) -> Plane:
        """The axial slice at `index`, by default the lesion's."""
        axis, center = volume.axial_axis, on_nearest_slice(volume, locate_center(volume, location.center))
        upward = list(range(volume.shape[axis]))[:: 1 if volume.affine[2, axis] > 0 else -1]
        lesion_index = upward.index(round(volume.to_indices(center)[axis]))
        index = lesion_index if index is None else index
        if not 0 <= index < len(upward):
            raise InputError(f"has no slice {index}. Give one from 0 to {len(upward) - 1}.")

        start, stop = np.zeros(3, dtype=int), np.array(volume.shape)
        start[axis], stop[axis] = upward[index], upward[index] + 1
        voxels = volume.read(start, stop).squeeze(axis)
        across, down = (other for other in range(3) if other != axis)
        if down == 2:  # not scanned axially, so the rows are the file's slices, which may be unevenly spaced
            even = np.linspace(0, volume.last[2], volume.shape[2])
            voxels = voxels[:, np.interp(even, volume.slice_positions, np.arange(len(even))).round().astype(int)]
        origin = np.array([*start[:2], volume.slice_positions[start[2]]])
        steps = volume.affine[:2, :3] * [1, 1, volume.last[2] / (volume.shape[2] - 1) if volume.shape[2] > 1 else 1]
        corner = volume.to_patient(origin)[:2] - (steps[:, across] + steps[:, down]) / 2
        x, y, z = volume.to_patient(np.where(np.arange(3) == axis, origin, center))
        rise = np.linalg.lstsq(volume.affine[:2, [across, down]].T, volume.affine[2, [across, down]])[0]
        place = {"index": index, "lesion": lesion_index, "count": len(upward), "z": float(z)}
        window, unit = self._window(volume)
        return Plane(
            voxels.T,
            np.concatenate([steps[:, across], steps[:, down], corner]).tolist(),
            [*volume.to_patient(center)[:2].tolist(), self.crop_mm],
            window,
            {**place, "height": [*rise.tolist(), float(z - rise @ [x, y])]},
            unit,
            [1, 1],
        )

    def dicom_region(self, volume: Volume, location: Location) -> Region | None:
        if not volume.frames:
            return None
        center = locate_center(volume, location.center)
        plane = round(volume.to_indices(on_nearest_slice(volume, center))[2])
        return Region(volume.frames[plane], "POINT", center[None, :2] + 0.5)

    def other_reading(self, volume: Volume, location: Location) -> tuple[Location, str] | None:
        if location.mask or not (location.center and (hint := ras_hint(volume, location.center))):
            return None
        x, y, z = location.center
        return replace(location, center=(-x, -y, z)), hint

    def lesion_size(self, pixels: np.ndarray, box_pixels: int) -> float:
        """The width in millimeters, at half height, of what lies at the center.

        It is the median over rays, so that a vessel or the chest wall along a few of them does not count.
        """
        plane = crop_picture(pixels)
        middle = (len(plane) - 1) / 2
        angles, radii = np.linspace(0, 2 * np.pi, _RAYS, endpoint=False)[:, None], np.linspace(0, middle, _STEPS)
        rays = map_coordinates(plane, middle + np.stack([np.sin(angles), np.cos(angles)]) * radii, order=1)
        half = (rays[:, : _STEPS // 16].max() + np.quantile(plane, 0.1)) / 2
        reach = np.cumprod(rays >= half, axis=1).mean(axis=1)
        return float(np.median(reach) * 2 * middle / len(plane)) * self.crop_mm

    @abstractmethod
    def _prepared(self, volume: Volume, block: np.ndarray, plane: int) -> np.ndarray:
        """The voxels around the lesion, ready to be interpolated, or a refusal. `plane` is a slice among them."""

    @abstractmethod
    def _scaled(self, volume: Volume, values: np.ndarray) -> np.ndarray:
        """The scan's values as the network takes them, from 0 to 1."""

    @abstractmethod
    def _shades(self) -> str:
        """What the crop's grey values are, for a caption."""

    @abstractmethod
    def _window(self, volume: Volume) -> tuple[dict[str, float], str]:
        """A `Plane`'s window and unit."""

    def _offsets(self) -> np.ndarray:
        return (np.arange(self.image_size) - (self.image_size - 1) / 2) * self.crop_mm / self.image_size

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
        offsets = self._offsets()
        superior, posterior, left = np.meshgrid(
            offsets if self.spatial_dims == 3 else 0, offsets, offsets, indexing="ij"
        )
        to_grid = np.linalg.inv(volume.affine[:3, :3])
        grid = center + np.stack([left, posterior, superior], axis=-1).reshape(-1, 3) @ to_grid.T
        refuse_gaps(volume, grid[:, 2].min(), grid[:, 2].max())
        return grid
