"""B-mode ultrasound: a lesion is a box in a grey picture that has the probe at its top."""

from dataclasses import dataclass

import numpy as np

from cbm_components.data.images import Picture
from cbm_components.data.location import Location
from cbm_components.data.modalities.base import Crop
from cbm_components.data.modalities.kinds import ImageKind, stated_modality
from cbm_components.data.modalities.picture import PictureCrop, sample_of
from cbm_components.errors import InputError

OVERLAID = "The lesion has colors over it, as in Doppler or elastography, and was read as grey. Give plain B-mode."

# A tint gives each brightness one color. An overlay's colors stray from that by more than this share of white.
_FARTHEST_TINT = 0.15
_MOST_OVERLAID = 0.03  # of the pixels; calipers take fewer


@dataclass(frozen=True, kw_only=True)
class UltrasoundCrop(PictureCrop):
    """A `PictureCrop` of one channel. Scanners may tint B-mode, so only a picture's brightness is read."""

    upright: bool = True
    modality = "US"
    procedure = "SCT.DiagnosticUltrasonography"

    @property
    def channels(self) -> int:
        return 1

    def cut(self, picture: Picture, location: Location) -> Crop:
        if (stated := stated_modality(picture.frame)) not in ("", self.modality):
            raise InputError(f"has the modality {stated}, and this model reads ultrasound. Give a B-mode picture.")
        crop = super().cut(picture, location)
        return crop._replace(warnings=crop.warnings + (OVERLAID,) * self._is_overlaid(picture, location))

    def _shown(self, picture: Picture, location: Location) -> np.ndarray:
        return picture.pixels

    def _kind(self, picture: Picture, *, is_in_color: bool) -> ImageKind:
        return ImageKind()

    def _is_overlaid(self, picture: Picture, location: Location) -> bool:
        if picture.rgb is None:
            return False
        left, top, right, bottom = self._edges(picture, location)
        colors = sample_of(picture.rgb[top:bottom, left:right]).reshape(-1, 3) / picture.white
        powers = np.vander(sample_of(picture.pixels[top:bottom, left:right]).ravel() / picture.white, 3)
        strays = np.abs(colors - powers @ np.linalg.lstsq(powers, colors)[0]).max(axis=1)
        return bool((strays > _FARTHEST_TINT).mean() > _MOST_OVERLAID)
