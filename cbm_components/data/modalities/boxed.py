"""What all kinds of picture share: a lesion is a box, which is shown and coded in the same way."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from PIL import Image

from cbm_components.data.boxes import GIVE_BOX, locate_box
from cbm_components.data.images import Picture
from cbm_components.data.images.dicom_mammogram import spacing_in_breast
from cbm_components.data.images.image import by_channel
from cbm_components.data.location import Location
from cbm_components.data.modalities.base import Modality, Region
from cbm_components.data.modalities.display import VIEW_SIDE, Plane, Views, marked_uri, picture_uri
from cbm_components.errors import InputError

Edges = tuple[int, int, int, int]

_LOCATOR_SIDE = 40  # too few pixels to read a name that is printed on the film
_LARGEST_LOSSLESS, _LARGEST_CLOSE_UP = 1536, 4096  # beyond the first, a PNG takes megabytes and most of a second


@dataclass(frozen=True, kw_only=True)
class BoxCrop(Modality):
    """Its pictures are arrays of (rows, columns), or in color of (rows, columns, 3)."""

    position_option = "--box X0,Y0,X1,Y1"

    def report_views(self, picture: Picture, location: Location) -> Views:
        left, top, right, bottom = self._edges(picture, location)
        own = round(max((self.review_plane(picture, location).crop or ())[2:]))
        side = min(max(own, 2 * VIEW_SIDE), _LARGEST_CLOSE_UP)
        is_exact = 2 * VIEW_SIDE <= own <= _LARGEST_LOSSLESS
        close_up = picture_uri(self._close_up(picture, location, side), "PNG" if is_exact else "JPEG")
        shown = self._shown(picture, location)
        shades = "in their own colors" if shown.ndim == 3 else "from their darkest to their brightest"
        caption = f"{right - left} by {bottom - top} pixels, {shades}."
        if (bottom - top, right - left) == picture.pixels.shape:
            return Views(close_up, caption, file_pixels=own)
        height, width = picture.pixels.shape
        scale, shrink = VIEW_SIDE / max(height, width), max(1, max(height, width) // _LOCATOR_SIDE)
        size = max(1, round(width * scale)), max(1, round(height * scale))
        blurred = by_channel(shown, lambda image: image.reduce(shrink).resize(size))
        locator = marked_uri(scaled(blurred, blurred), (left * scale, top * scale, right * scale, bottom * scale))
        caption += f" Box {left},{top},{right},{bottom}; the overview is blurred on purpose."
        return Views(close_up, caption, locator, file_pixels=own)

    def review_plane(self, picture: Picture, location: Location, index: int | None = None) -> Plane:
        """The whole picture, in a window that suits the lesion."""
        (left, top, right, bottom), shown = self._edges(picture, location), self._shown(picture, location)
        inside, side = shown[top:bottom, left:right], max(right - left, bottom - top)
        lowest, highest = (0, picture.white) if shown.ndim == 3 else (float(inside.min()), float(inside.max()))
        return Plane(
            shown,
            [1, 0, 0, 1, 0, 0],
            [(left + right) / 2, (top + bottom) / 2, side],
            {"level": (lowest + highest) / 2, "width": highest - lowest or 1},
            unit_mm=_pixel_sides(picture, location),
        )

    def dicom_region(self, picture: Picture, location: Location) -> Region | None:
        left, top, right, bottom = self._edges(picture, location)
        corners = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
        return Region(picture.frame, "POLYLINE", np.array(corners, dtype=float)) if picture.frame else None

    @abstractmethod
    def _close_up(self, picture: Picture, location: Location, side: int) -> np.ndarray:
        """The square that the crop covers, in [0, 1] and `side` pixels wide."""

    def _edges(self, picture: Picture, location: Location) -> Edges:
        """The left, top, right and bottom of what the crop covers."""
        return locate_box(picture, location.box)

    def _shown(self, picture: Picture, location: Location) -> np.ndarray:
        """The whole picture, as a reader should see it."""
        return picture.pixels

    def _squared(self, small: np.ndarray) -> np.ndarray:
        """Padded with black, channels first. Shrinking it before keeps a long, thin box from costing its square."""
        height, width = small.shape[:2]
        square = np.zeros((self.channels, self.image_size, self.image_size), dtype=np.float32)
        top, left = (self.image_size - height) // 2, (self.image_size - width) // 2
        square[:, top : top + height, left : left + width] = np.moveaxis(np.atleast_3d(small), -1, 0)
        return square


def _pixel_sides(picture: Picture, location: Location) -> list[float] | None:
    """A pixel's width and height in the patient, in millimeters. A stated `pixel_mm` comes before the file's."""
    spacing = spacing_in_breast(picture.frame) if picture.frame else None
    width = location.pixel_mm or (picture.pixel_mm if spacing is None else spacing[1])
    return [float(width), float(width if spacing is None else width * spacing[0] / spacing[1])] if width else None


def refuse_point(location: Location) -> None:
    if location.center and not location.box:
        raise InputError(f"is given a point, which is for CT and other scans. {GIVE_BOX}")


def refuse_flat(pixels: np.ndarray) -> None:
    if (low := pixels.min()) == pixels.max():
        raise InputError(f"has the one value {low:g} throughout the lesion. Check the image and its box.")


def resized(pixels: np.ndarray, longer_side: float) -> np.ndarray:
    height, width = (max(1, round(length * longer_side / max(pixels.shape[:2]))) for length in pixels.shape[:2])
    return by_channel(pixels, lambda image: image.resize((width, height), Image.Resampling.BILINEAR))


def scaled(pixels: np.ndarray, by: np.ndarray) -> np.ndarray:
    """With the range of `by` as 0 to 1."""
    return ((pixels - by.min()) / (np.ptp(by) or 1)).clip(0, 1)
