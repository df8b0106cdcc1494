"""Lung CT: a lesion is a point in a scan of Hounsfield units."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cbm_components.data.centering import find_center
from cbm_components.data.flags import with_detail
from cbm_components.data.hounsfield import require_hounsfield
from cbm_components.data.images import Volume, open_volume
from cbm_components.data.images.image import AIR_HU
from cbm_components.data.location import Location
from cbm_components.data.modalities.base import Crop
from cbm_components.data.modalities.display import Plane, Views, crop_picture
from cbm_components.data.modalities.scan import ScanCrop
from cbm_components.data.positions import check_spacing, format_point, locate_center, on_nearest_slice, refuse_gaps
from cbm_components.data.sections import Slices
from cbm_components.data.vessels import is_vessel
from cbm_components.errors import InputError

_EMPTY = "The point is in air or in empty lung, with no lesion there."
_VESSEL = "This runs on through the slices above and below, as a vessel does and a nodule does not."
_MOVED = "The model looked at the nodule's center, not at the given point"
_NOT_CENTERED = "The model looked at the given point, since some of the scan around it cannot be read."
_NOTICED_MM = 2
_UNWIDENED_MM = 4  # the width of a nodule up to which its crop is `crop_mm` wide
_EMPTY_HU = -790  # inflated lung is near -850, and under 0.5% of LIDC-IDRI's nodules are darker than this
_CENTER_MM = 2.56
_LUNG_WINDOW: dict[str, float] = {"level": -600, "width": 1500}


class _Aim(NamedTuple):
    """A crop of fixed place and size that cuts what the model is to see, and what was noticed in choosing it."""

    crop: "CTCrop"
    volume: Volume
    location: Location
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CTCrop(ScanCrop):
    """A square of the nearest axial slice, or a cube, around the lesion's center, on the patient's axes.

    The axes are (superior,) posterior, left, however the file is oriented. Whatever lies outside the scan is air.

    Args:
        image_size: The side of the crop, in pixels.
        crop_mm: The side of the crop, in millimeters.
        spatial_dims: 2 for a slice, 3 for a cube.
        lowest_hu: Becomes 0.
        highest_hu: Becomes 1.
        centering: Whether the nodule's center is found from the point, within its slice and across slices.
        widening: The most millimeters that a large nodule adds to the side, so that its margin stays in view.
    """

    lowest_hu: float = -1000
    highest_hu: float = 400
    centering: bool = False
    widening: float = 0
    modality = "CT"
    procedure = "LN.CTUnspecifiedBodyRegion"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lowest_hu >= self.highest_hu:
            raise InputError(
                f"lowest_hu is {self.lowest_hu} and highest_hu is {self.highest_hu}. Make the first lower."
            )

    def open(self, path: Path, series_uid: str | None = None) -> Volume:
        return open_volume(path, series_uid)

    def cut(self, volume: Volume, location: Location) -> Crop:
        aim = self._aim(volume, location)
        crop = ScanCrop.cut(aim.crop, aim.volume, aim.location)
        return crop._replace(
            warnings=crop.warnings + aim.warnings + (_EMPTY,) * aim.crop._is_empty_at_center(crop.pixels),
            notes=crop.notes + aim.notes,
            looked_at=(self.centering and aim.location.center) or (),
        )

    def report_views(self, volume: Volume, location: Location) -> Views:
        aim = self._aim(volume, location)
        views = ScanCrop.report_views(aim.crop, aim.volume, aim.location)
        if not location.center or aim.location == location:
            return views
        return replace(views, caption=f"{views.caption} It found this center from LPS {format_point(location.center)}.")

    def review_plane(self, volume: Volume, location: Location, index: int | None = None) -> Plane:
        try:
            aim = self._aim(volume, location)
        except InputError:  # a reader can still read a scan that the model refuses
            return super().review_plane(volume, location, index)
        return ScanCrop.review_plane(aim.crop, volume, aim.location, index)

    def lesion_size(self, pixels: np.ndarray, box_pixels: int) -> float:
        """In a crop that was widened, the nodule's share of the side tells by how much."""
        share = super().lesion_size(pixels, box_pixels) / self.crop_mm
        widened = share * (self.crop_mm - _UNWIDENED_MM) / (1 - share)
        return float(np.clip(widened, share * self.crop_mm, share * (self.crop_mm + self.widening)))

    def _aim(self, volume: Volume, location: Location) -> _Aim:
        fixed = replace(self, centering=False, widening=0)
        if fixed == self or (location.box and not location.center):
            return _Aim(fixed, volume, location)
        check_spacing(volume, location.pixel_mm)  # first, since an invented geometry also misplaces the point
        given = locate_center(volume, location.center)
        refuse_gaps(volume, given[2], given[2])
        try:
            slices = Slices(volume, given)
            section = find_center(slices, on_nearest_slice(volume, given))
            doubts = (_VESSEL,) if section and is_vessel(slices, section) else ()
        except InputError:  # the crop itself reads less, and is refused if the fault lies within it
            return _Aim(fixed, volume, location, (_NOT_CENTERED,))
        if doubts or not section or not volume.holds(section.center):
            return _Aim(fixed, slices.volume, location, (), doubts)
        added = round(float(np.clip(2 * section.radius_mm - _UNWIDENED_MM, 0, self.widening)), 1)
        sized = replace(fixed, crop_mm=self.crop_mm + added)
        if not self.centering:
            return _Aim(sized, slices.volume, location)
        center, moved = volume.to_patient(section.center), slices.distance_mm(section.center, given)
        notes = (with_detail(_MOVED, f"{moved:.1f} mm away, at LPS {format_point(center.round(1))}"),)
        found = replace(location, center=tuple(center.tolist()))
        return _Aim(sized, slices.volume, found, notes * (moved > _NOTICED_MM))

    def _prepared(self, volume: Volume, block: np.ndarray, plane: int) -> np.ndarray:
        require_hounsfield(volume, block, plane, (self.lowest_hu, self.highest_hu))
        # A converted file keeps the scanner's padding value, which would bleed into its neighbors.
        return block.clip(min(self.lowest_hu, AIR_HU))

    def _scaled(self, volume: Volume, values: np.ndarray) -> np.ndarray:
        return ((values - self.lowest_hu) / (self.highest_hu - self.lowest_hu)).clip(0, 1)

    def _shades(self) -> str:
        return f"{self.lowest_hu:g} to {self.highest_hu:g} HU"

    def _window(self, volume: Volume) -> tuple[dict[str, float], str]:
        return _LUNG_WINDOW, "HU"

    def _is_empty_at_center(self, pixels: np.ndarray) -> bool:
        radii = np.hypot(self._offsets()[:, None], self._offsets())
        level = crop_picture(pixels)[radii <= max(_CENTER_MM, radii.min())].mean()
        return bool(self.lowest_hu + (self.highest_hu - self.lowest_hu) * level < _EMPTY_HU)
