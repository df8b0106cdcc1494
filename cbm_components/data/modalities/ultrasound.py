"""B-mode ultrasound: a lesion is a box in a grey picture that has the probe at its top."""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from cbm_components.data.boxes import GIVE_BOX, cut_box
from cbm_components.data.images import Picture
from cbm_components.data.images.image import is_mask
from cbm_components.data.location import Location
from cbm_components.data.masks import Margin
from cbm_components.data.modalities.base import Crop
from cbm_components.data.modalities.boxed import Edges, refuse_flat, refuse_point, scaled
from cbm_components.data.modalities.display import Plane, Views
from cbm_components.data.modalities.kinds import ImageKind, stated_modality
from cbm_components.data.modalities.picture import PictureCrop, sample_of
from cbm_components.data.picture_checks import box_doubts
from cbm_components.errors import InputError

OVERLAID = "The lesion has colors over it, as in Doppler or elastography, and was read as grey. Give plain B-mode."
NO_SURROUNDINGS = (
    "The box leaves little of the picture around the lesion. Give the whole sonogram, and a box that just fits the "
    "lesion."
)

_FIELD = 1.5  # times the lesion's size
_LEAST_IN_PICTURE = 0.55  # of the field. A box around the whole picture leaves 0.44.
# A tint gives each brightness one color. An overlay's colors stray from that by more than this share of white.
_FARTHEST_TINT = 0.15
_MOST_OVERLAID = 0.03  # of the pixels; calipers take fewer


@dataclass(frozen=True, kw_only=True)
class UltrasoundCrop(PictureCrop):
    """A box that just fits the lesion, and the tissue around it: scaled from minimum to maximum, and resized.

    The crop is stretched halfway to making the box square. So the margin lies at about the same place in every crop,
    and a lesion that is wider than tall still looks so. Scanners may tint B-mode, so only brightness is read.

    A mask gives the box and nothing else. A model that read its outline would learn how one reader draws, and call
    cancers benign where they are outlined more smoothly.
    """

    upright: bool = True
    modality = "US"
    procedure = "SCT.DiagnosticUltrasonography"
    mask_margin = Margin()

    @property
    def channels(self) -> int:
        return 1

    def cut(self, picture: Picture, location: Location) -> Crop:
        if (stated := stated_modality(picture.frame)) not in ("", self.modality):
            raise InputError(f"has the modality {stated}, and this model reads ultrasound. Give a B-mode picture.")
        refuse_point(location)
        if not location.box:
            raise InputError(f"is given no lesion, and the model cannot find one. {GIVE_BOX} Or give its mask.")
        lesion, notes = cut_box(picture, location.box)
        left, top, right, bottom = self._field(picture, location)
        seen = picture.pixels[max(0, top) : bottom, max(0, left) : right]
        refuse_flat(seen)
        if is_mask(seen):
            raise InputError("has only two grey levels, like a mask. Give the sonogram itself.")
        # What lies outside the picture is black, as it is on the scanner's screen.
        x, y = min(0, left), min(0, top)
        field = Image.fromarray(scaled(seen, seen)).crop((x, y, x + right - left, y + bottom - top))
        pixels = np.array(field.resize((self.image_size,) * 2, Image.Resampling.BILINEAR), dtype=np.float32)

        doubts = box_doubts(picture, lesion, is_typed=not location.mask)
        if seen.size < _LEAST_IN_PICTURE * field.width * field.height:
            doubts += (NO_SURROUNDINGS,)
        if self._is_overlaid(picture, location):
            doubts += (OVERLAID,)
        return Crop(pixels[None], picture.is_phantom, doubts, lesion.size, notes)

    def report_views(self, picture: Picture, location: Location) -> Views:
        views = super().report_views(picture, location)
        left, top, right, bottom = self._field(picture, location)
        stretched = f"With the tissue around it, {right - left} by {bottom - top} pixels are stretched to this square."
        return replace(views, caption=f"The lesion is {views.caption} {stretched}")

    def review_plane(self, picture: Picture, location: Location, index: int | None = None) -> Plane:
        left, top, right, bottom = self._field(picture, location)
        field = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
        return replace(super().review_plane(picture, location, index), crop=field)

    def _field(self, picture: Picture, location: Location) -> Edges:
        """What the crop covers, which may reach past the picture."""
        edges = np.reshape(self._edges(picture, location), (2, 2))
        height, width = cut_box(picture, location.box)[0].shape  # in square pixels
        reach = np.maximum(_FIELD * (width / height) ** np.array([-0.25, 0.25]), 1) * (edges[1] - edges[0]) / 2
        (left, top), (right, bottom) = np.floor(edges.mean(axis=0) + [-reach, reach] + 0.5).astype(int).tolist()
        return left, top, right, bottom

    def _shown(self, picture: Picture, location: Location) -> np.ndarray:
        return picture.pixels

    def _kind(self, picture: Picture, *, is_in_color: bool) -> ImageKind:
        return ImageKind()

    def _is_overlaid(self, picture: Picture, location: Location) -> bool:
        if picture.rgb is None:
            return False
        left, top, right, bottom = self._edges(picture, location)
        # The whole picture tells the tint, since in a dark lesion an overlay may be all that is bright.
        tint = np.linalg.lstsq(*_brightness_and_colors(picture.rgb, picture, np.s_[:, :]))[0]
        powers, colors = _brightness_and_colors(picture.rgb, picture, np.s_[top:bottom, left:right])
        return bool((np.abs(colors - powers @ tint).max(axis=1) > _FARTHEST_TINT).mean() > _MOST_OVERLAID)


def _brightness_and_colors(rgb: np.ndarray, picture: Picture, part: tuple[slice, ...]) -> tuple[np.ndarray, np.ndarray]:
    """For a sample of the pixels in `part`: the powers of their brightness, and their colors, with white as 1."""
    brightness = sample_of(picture.pixels[part]).ravel() / picture.white
    return np.vander(brightness, 3), sample_of(rgb[part]).reshape(-1, 3) / picture.white
