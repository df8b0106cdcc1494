"""Lung CT: a lesion is a point in a scan of Hounsfield units."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cbm_components.data.hounsfield import require_hounsfield
from cbm_components.data.images import Volume, open_volume
from cbm_components.data.images.image import AIR_HU
from cbm_components.data.location import Location
from cbm_components.data.modalities.base import Crop
from cbm_components.data.modalities.display import crop_picture
from cbm_components.data.modalities.scan import ScanCrop
from cbm_components.errors import InputError

_EMPTY = "The point is in air or in empty lung, with no lesion there."
_EMPTY_HU = -790  # inflated lung is near -850, and under 0.5% of LIDC-IDRI's nodules are darker than this
_CENTER_MM = 2.56
_LUNG_WINDOW: dict[str, float] = {"level": -600, "width": 1500}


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
    """

    lowest_hu: float = -1000
    highest_hu: float = 400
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
        crop = super().cut(volume, location)
        return crop._replace(warnings=crop.warnings + (_EMPTY,) * self._is_empty_at_center(crop.pixels))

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
