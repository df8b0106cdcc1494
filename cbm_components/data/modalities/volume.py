"""MRI or any other scan whose values have no fixed meaning: a lesion is a point in it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cbm_components.data.images import Volume, open_any_volume
from cbm_components.data.images.image import AIR_HU
from cbm_components.data.location import Location
from cbm_components.data.modalities.base import Crop
from cbm_components.data.modalities.kinds import HOUNSFIELD, OTHER_VALUES, ImageKind, stated_modality
from cbm_components.data.modalities.scan import ScanCrop
from cbm_components.errors import InputError

_FLAT = "The scan has one value all around the point, so there is no lesion there."
_TAIL = 0.005
_KNEE = 0.75  # what the scan's bright end becomes. A small lesion may be brighter still, and keeps its detail above it.


@dataclass(frozen=True, kw_only=True)
class VolumeCrop(ScanCrop):
    """A square of the nearest axial slice, or a cube, scaled by the scan's own values.

    The 0.5th percentile of the scan becomes 0, and the 99.5th of all that is brighter becomes 0.75. Higher values
    approach 1. So multiplying a scan changes nothing, and a few extreme voxels next to nothing.

    Args:
        image_size: The side of the crop, in pixels.
        crop_mm: The side of the crop, in millimeters.
        spatial_dims: 2 for a slice, 3 for a cube.
        upright: Whether the crop is never turned, and only mirrored from the patient's left to right.
    """

    image_size: int = 96
    upright: bool = False
    modality = "volume"
    procedure = "SCT.ImagingProcedure"

    @property
    def turns_freely(self) -> bool:
        return not self.upright

    def open(self, path: Path, series_uid: str | None = None) -> Volume:
        return open_any_volume(path, series_uid)

    def cut(self, volume: Volume, location: Location) -> Crop:
        crop = super().cut(volume, location)
        kind = ImageKind(stated_modality(volume.frame), values=HOUNSFIELD if _is_ct(volume) else OTHER_VALUES)
        return crop._replace(warnings=crop.warnings + (_FLAT,) * bool(np.ptp(crop.pixels) == 0), kind=kind)

    def lesion_size(self, pixels: np.ndarray, box_pixels: int) -> float:
        """The lesion may be darker than its surroundings."""
        is_dark = pixels[(0, *(side // 2 for side in self.shape))] < np.median(pixels)
        return super().lesion_size(1 - pixels if is_dark else pixels, box_pixels)

    def _prepared(self, volume: Volume, block: np.ndarray, plane: int) -> np.ndarray:
        return block.clip(_usual_range(volume)[0])

    def _scaled(self, volume: Volume, values: np.ndarray) -> np.ndarray:
        low, high = _usual_range(volume)
        linear = _KNEE * (values - low) / (high - low)
        excess = (linear - _KNEE).clip(0)
        return linear.clip(0, _KNEE) + (1 - _KNEE) * excess / (excess + 1 - _KNEE)

    def _shades(self) -> str:
        return "scaled by the scan's own values"

    def _window(self, volume: Volume) -> tuple[dict[str, float], str]:
        low, high = _usual_range(volume)
        width = (high - low) / _KNEE
        return {"level": low + width / 2, "width": width}, ""


def _usual_range(volume: Volume) -> tuple[float, float]:
    """However much empty background there is, it does not move the bright end."""
    values = volume.sample.clip(AIR_HU) if _is_ct(volume) else volume.sample  # what lies below air is padding
    low = np.quantile(values, _TAIL, method="lower")
    if not (brighter := values[values > low]).size or not np.ptp(brighter):
        raise InputError("has only one or two values throughout, like a mask. Give the scan itself.")
    return float(low), float(np.quantile(brighter, 1 - _TAIL, method="lower"))


def _is_ct(volume: Volume) -> bool:
    """Without a header to say so: whether it has air near -1000 and soft tissue near 0, with less in between."""
    if modality := stated_modality(volume.frame):
        return modality == "CT"
    air, between, tissue = np.histogram(volume.sample, [-1100, -650, -200, 250])[0] / volume.sample.size
    return bool(air > max(0.01, between) and tissue > 0.01)
