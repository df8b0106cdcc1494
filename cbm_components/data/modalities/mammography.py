"""Mammography: a lesion is a box in a picture."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np
from PIL import Image

from cbm_components.data.boxes import GIVE_BOX, cut_box, locate_box
from cbm_components.data.images import Picture, read_picture
from cbm_components.data.images.dicom_mammogram import is_magnified
from cbm_components.data.images.image import detector_pixel_mm
from cbm_components.data.location import Location
from cbm_components.data.masks import Margin
from cbm_components.data.modalities.base import Crop, Modality, Region
from cbm_components.data.modalities.display import VIEW_SIDE, Plane, Views, grey_uri, marked_uri
from cbm_components.data.picture_checks import WHOLE_BREAST, check_picture
from cbm_components.data.specks import FILM_PIXEL_MM, PIXEL_MM, find_specks
from cbm_components.errors import InputError

_LONGEST_BOX_MM = 350  # the largest detectors and films are 300 mm long
_LOCATOR_SIDE = 40  # too few pixels to read a name that is printed on the film
_LONGEST_SIDE = 2048


@dataclass(frozen=True, kw_only=True)
class MammogramCrop(Modality):
    """The lesion's box, or else the whole picture: scaled from its own minimum to maximum, padded square, resized.

    Args:
        image_size: The side of the crop, in pixels.
        specks: The share of the crop's range that goes to bright specks, such as microcalcifications.
    """

    image_size: int = 224
    specks: float = 0
    modality = "MG"
    procedure = "SCT.Mammography"
    position_option = "--box X0,Y0,X1,Y1"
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
        if location.center and not location.box:
            raise InputError(f"is given a point, which is for CT. {GIVE_BOX}")
        pixels, notes = cut_box(picture, location.box)
        if (low := pixels.min()) == pixels.max():
            raise InputError(f"has the one value {low:g} throughout the lesion. Check the image and its box.")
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
            small = _scaled(_resized(pixels, self.image_size), pixels)
        # Shrinking before padding keeps a long, thin box from costing its square in memory.
        height, width = small.shape
        square = np.zeros((1, self.image_size, self.image_size), dtype=np.float32)
        top, left = (self.image_size - height) // 2, (self.image_size - width) // 2
        square[0, top : top + height, left : left + width] = small
        return Crop(square, picture.is_phantom, doubts, pixels.size, notes)

    def report_views(self, picture: Picture, location: Location) -> Views:
        left, top, right, bottom = locate_box(picture, location.box)
        close_up = grey_uri(replace(self, image_size=2 * VIEW_SIDE, specks=0).cut(picture, location).pixels[0], "JPEG")
        caption = f"{right - left} by {bottom - top} pixels, from their darkest to their brightest."
        if (bottom - top, right - left) == picture.pixels.shape:
            return Views(close_up, caption)
        height, width = picture.pixels.shape
        scale = VIEW_SIDE / max(height, width)
        tiny = Image.fromarray(picture.pixels).reduce(max(1, max(height, width) // _LOCATOR_SIDE))
        blurred = np.asarray(tiny.resize((max(1, round(width * scale)), max(1, round(height * scale)))))
        outline = _scaled(blurred, blurred)
        locator = marked_uri(outline, (left * scale, top * scale, right * scale, bottom * scale))
        return Views(
            close_up, f"{caption} Box {left},{top},{right},{bottom}; the overview is blurred on purpose.", locator
        )

    def review_plane(self, picture: Picture, location: Location, index: int | None = None) -> Plane:
        """The lesion's box, with as much again on every side."""
        left, top, right, bottom = locate_box(picture, location.box)
        inside, side = picture.pixels[top:bottom, left:right], max(right - left, bottom - top)
        x, y = max(0, left - side), max(0, top - side)
        region = picture.pixels[y : bottom + side, x : right + side]
        shrink = math.ceil(max(region.shape) / _LONGEST_SIDE)
        lowest, highest = float(inside.min()), float(inside.max())
        return Plane(
            np.asarray(Image.fromarray(region).reduce(shrink)),
            [shrink, 0, 0, shrink, x, y],
            [(left + right) / 2, (top + bottom) / 2, side],
            {"level": (lowest + highest) / 2, "width": highest - lowest or 1},
        )

    def dicom_region(self, picture: Picture, location: Location) -> Region | None:
        left, top, right, bottom = locate_box(picture, location.box)
        corners = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
        return Region(picture.frame, "POLYLINE", np.array(corners, dtype=float)) if picture.frame else None

    def _with_specks(self, pixels: np.ndarray, pixel_mm: float) -> np.ndarray:
        if (length_mm := max(pixels.shape) * pixel_mm) > _LONGEST_BOX_MM:
            raise InputError(
                f"has a lesion {max(pixels.shape)} pixels long, which at {pixel_mm:g} mm each is {length_mm:.0f} mm, "
                f"over the limit of {_LONGEST_BOX_MM} mm. No breast is that large: check the box and the pixel size."
            )
        even = _resized(pixels, length_mm / PIXEL_MM)
        even = _scaled(even, even)
        mixed = even + self.specks * (find_specks(even, self.image_size) - even)
        return _resized(mixed, self.image_size).clip(0, 1)


def _pixel_mm(picture: Picture, location: Location) -> float:
    if location.pixel_mm is not None and not detector_pixel_mm(location.pixel_mm):
        given = f"of {location.pixel_mm:g}" if np.isfinite(location.pixel_mm) else "that is no number"
        raise InputError(f"is given a pixel_mm {given}. Give a number from 0.02 to 0.2, such as 0.07.")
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


def _resized(pixels: np.ndarray, longer_side: float) -> np.ndarray:
    height, width = (max(1, round(length * longer_side / max(pixels.shape))) for length in pixels.shape)
    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR))


def _scaled(pixels: np.ndarray, by: np.ndarray) -> np.ndarray:
    """With the range of `by` as 0 to 1."""
    return ((pixels - by.min()) / (np.ptp(by) or 1)).clip(0, 1)
