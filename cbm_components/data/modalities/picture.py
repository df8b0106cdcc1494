"""Any 2D picture, in grey or in color: a lesion is a box in it."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cbm_components.data.boxes import cut_box, locate_box
from cbm_components.data.images import Picture, read_any_picture
from cbm_components.data.images.image import is_mask
from cbm_components.data.location import Location
from cbm_components.data.masks import Margin
from cbm_components.data.modalities.base import Crop
from cbm_components.data.modalities.boxed import BoxCrop, Edges, refuse_flat, refuse_point, resized, scaled
from cbm_components.data.modalities.display import crop_picture
from cbm_components.data.modalities.kinds import COLOR, GREY, GREY_LESION, ImageKind, stated_modality
from cbm_components.data.picture_checks import box_doubts
from cbm_components.errors import InputError

_FAINTEST_TINT = 2.5 / 255  # between a pixel's channels, and above what rounding leaves in a grey picture
_LEAST_COLORED = 0.01  # of the pixels
_SAMPLE_SIDE = 256


@dataclass(frozen=True, kw_only=True)
class PictureCrop(BoxCrop):
    """The lesion's box, or else the whole picture: resized and padded square, as red, green and blue.

    Colors stay as they are, with the file's white as 1. Grey values have no such scale, so a grey box is scaled from
    its own minimum to maximum, and fills all three channels.

    Args:
        image_size: The side of the crop, in pixels.
        upright: Whether the pictures have an up and a down, so that a crop is only ever mirrored left to right.
    """

    image_size: int = 160
    upright: bool = False
    modality = "picture"
    procedure = "SCT.ImagingProcedure"
    mask_margin = Margin(share=0.25, least_pixels=8)

    @property
    def channels(self) -> int:
        return 3

    @property
    def turns_freely(self) -> bool:
        return not self.upright

    def open(self, path: Path, series_uid: str | None = None) -> Picture:
        return read_any_picture(path, series_uid)

    def cut(self, picture: Picture, location: Location) -> Crop:
        refuse_point(location)
        shown = self._shown(picture, location)
        pixels, notes = cut_box(picture, self._box(picture, location), shown)
        refuse_flat(pixels)
        small = resized(pixels, self.image_size)
        if pixels.ndim == 3:
            if pixels.min() < 0:
                raise InputError("has colors below 0, as after normalizing. Give the picture with 0 as black.")
            small = (small / picture.white).clip(0, 1)
        elif is_mask(pixels):
            raise InputError("has only two grey levels, like a mask. Give the picture itself.")
        else:
            small = scaled(small, pixels)
        doubts = box_doubts(picture, pixels, is_typed=bool(location.box and not location.mask))
        area, kind = pixels.shape[0] * pixels.shape[1], self._kind(picture, is_in_color=pixels.ndim == 3)
        return Crop(self._squared(small), picture.is_phantom, doubts, area, notes, kind)

    def _box(self, picture: Picture, location: Location) -> tuple[float, ...]:
        """A photograph of one lesion may be of any size, so none is too large to do without a box."""
        return location.box or (0, 0, *picture.pixels.shape[::-1])

    def _edges(self, picture: Picture, location: Location) -> Edges:
        return locate_box(picture, self._box(picture, location))

    def _shown(self, picture: Picture, location: Location) -> np.ndarray:
        """In color only if the lesion is, so that a colored label elsewhere does not change its crop."""
        left, top, right, bottom = self._edges(picture, location)
        if picture.rgb is not None and _has_color(picture.rgb[top:bottom, left:right], picture.white):
            return picture.rgb
        return picture.pixels

    def _kind(self, picture: Picture, *, is_in_color: bool) -> ImageKind:
        grey = GREY_LESION if picture.rgb is not None and _has_color(picture.rgb, picture.white) else GREY
        return ImageKind(stated_modality(picture.frame), COLOR if is_in_color else grey)

    def _close_up(self, picture: Picture, location: Location, side: int) -> np.ndarray:
        return crop_picture(replace(self, image_size=side).cut(picture, location).pixels)


def sample_of(pixels: np.ndarray) -> np.ndarray:
    """Evenly spread pixels, few enough to judge a picture of any size quickly."""
    return pixels[:: 1 + len(pixels) // _SAMPLE_SIDE, :: 1 + pixels.shape[1] // _SAMPLE_SIDE].astype(np.float32)


def _has_color(rgb: np.ndarray, white: float) -> bool:
    return bool((np.ptp(sample_of(rgb), axis=2) > _FAINTEST_TINT * white).mean() > _LEAST_COLORED)
