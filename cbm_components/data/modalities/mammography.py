"""Mammography: a lesion is a box in a picture."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from cbm_components.data.boxes import GIVE_BOX, TIGHT, cut_box, locate_box, resized_box
from cbm_components.data.flags import with_detail
from cbm_components.data.images import Picture, read_picture
from cbm_components.data.images.dicom_mammogram import is_magnified
from cbm_components.data.images.image import detector_pixel_mm
from cbm_components.data.location import Location
from cbm_components.data.masks import Margin
from cbm_components.data.modalities.base import Crop
from cbm_components.data.modalities.boxed import BoxCrop, refuse_flat, refuse_point, resized, scaled
from cbm_components.data.picture_checks import WHOLE_BREAST, check_picture
from cbm_components.data.specks import FILM_PIXEL_MM, PIXEL_MM, find_specks
from cbm_components.errors import InputError

_LONGEST_BOX_MM = 350  # the largest detectors and films are 300 mm long


@dataclass(frozen=True, kw_only=True)
class MammogramCrop(BoxCrop):
    """The lesion's box, or else the whole picture: scaled from its own minimum to maximum, padded square, resized.

    Args:
        image_size: The side of the crop, in pixels.
        specks: The share of the crop's range that goes to bright specks, such as microcalcifications.
    """

    image_size: int = 224
    specks: float = 0
    modality = "MG"
    procedure = "SCT.Mammography"
    # As in CBIS-DDSM's crops. Stored reviews know a lesion by its box, so another margin would set them aside.
    mask_margin = Margin(share=0.25, least_pixels=32)
    # A few real lesions at the skin line have that outline too.
    refused_if_unfamiliar: ClassVar = {WHOLE_BREAST: f"looks like a whole mammogram, made smaller. {GIVE_BOX}"}

    @property
    def reads_pixel_mm(self) -> bool:
        return bool(self.specks)

    def open(self, path: Path, series_uid: str | None = None) -> Picture:
        return read_picture(path, series_uid)

    def cut(self, picture: Picture, location: Location) -> Crop:
        refuse_point(location)
        pixels, notes = cut_box(picture, location.box)
        refuse_flat(pixels)
        if location.mask:  # its box does count the file's own voxels
            picture = replace(picture, is_mirrored=False)
        doubts = check_picture(picture, pixels, has_box=bool(location.box), has_specks=bool(self.specks))
        if self.specks and (given := location.pixel_mm) and abs((picture.pixel_mm or given) / given - 1) > 0.1:
            doubts += (
                f"The file's pixels are {picture.pixel_mm:.3g} mm in the breast, but {given:g} was given and used.",
            )
        if self.specks:
            small = self._with_specks(pixels, _pixel_mm(picture, location))
        else:
            small = scaled(resized(pixels, self.image_size), pixels)
        return Crop(self._squared(small), picture.is_phantom, doubts, pixels.size, notes)

    def other_reading(self, picture: Picture, location: Location) -> tuple[Location, str] | None:
        """A looser box, since a mass is read by its margin."""
        if self.specks or not location.box:
            return None
        box = locate_box(picture, resized_box(location.box, 1 / TIGHT))
        offer = with_detail("A looser box is not flagged", ",".join(map(str, box)))
        return replace(location, box=box), offer

    def _close_up(self, picture: Picture, location: Location, side: int) -> np.ndarray:
        return replace(self, image_size=side, specks=0).cut(picture, location).pixels[0]

    def _with_specks(self, pixels: np.ndarray, pixel_mm: float) -> np.ndarray:
        if (length_mm := max(pixels.shape) * pixel_mm) > _LONGEST_BOX_MM:
            raise InputError(
                f"has a lesion {max(pixels.shape)} pixels long, which at {pixel_mm:g} mm each is {length_mm:.0f} mm, "
                f"over the limit of {_LONGEST_BOX_MM} mm. No breast is that large: check the box and the pixel size."
            )
        even = resized(pixels, length_mm / PIXEL_MM)
        even = scaled(even, even)
        mixed = even + self.specks * (find_specks(even, self.image_size) - even)
        return resized(mixed, self.image_size).clip(0, 1)


def _pixel_mm(picture: Picture, location: Location) -> float:
    if location.pixel_mm is not None and not detector_pixel_mm(location.pixel_mm):
        given = f"of {location.pixel_mm:g}" if np.isfinite(location.pixel_mm) else "that is no number"
        raise InputError(f"is given a pixel_mm {given}. Give a number from 0.02 to 0.2, such as 0.07.")
    # The phantoms of release 0.5.0 and before state no pixel size.
    if pixel_mm := location.pixel_mm or picture.pixel_mm or (FILM_PIXEL_MM if picture.is_phantom else None):
        return pixel_mm
    if picture.frame and is_magnified(picture.frame):
        raise InputError(
            "is a magnification view whose header leaves its pixel size in the breast open. Give the detector's pixel "
            "size divided by the magnification, with --pixel_mm or in a manifest's pixel_mm."
        )
    raise InputError(
        "states no pixel size that a mammogram can have, and this model needs it. Give it with --pixel_mm or in a "
        f"manifest's pixel_mm, such as 0.07. CBIS-DDSM's is {FILM_PIXEL_MM}, which cbm prepare calc writes."
    )
