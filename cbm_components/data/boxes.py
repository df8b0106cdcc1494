"""Where a lesion lies in a picture, and the boxes that are refused."""

import numpy as np
from PIL import Image

from cbm_components.data.images import Picture
from cbm_components.data.images.dicom_mammogram import stated_spacing
from cbm_components.data.images.image import by_channel
from cbm_components.errors import InputError

LARGEST_READY_CROP_PIXELS = 4_000_000  # just under the smallest digital mammograms
GIVE_BOX = "Give the lesion's box, with --box or in a manifest's x0, y0, x1 and y1."
TRIMMED = "The box reached a little past the picture's edge, and was trimmed to it."
TIGHT = 0.75  # of each side of a good box

_SMALLEST_DETECTOR_MM = 170
# Further out, a box was more likely measured on another picture.
_MOST_TRIMMED_PIXELS = 64
_MOST_TRIMMED_SHARE = 0.08  # of the picture's side
_MOST_OBLONG = 4


def locate_box(picture: Picture, box: tuple[float, ...] | None) -> tuple[int, int, int, int]:
    """The left, top, right and bottom of `box` in whole pixels, trimmed, or of a picture that is already a crop."""
    height, width = picture.pixels.shape
    if box is None:
        if width * height > LARGEST_READY_CROP_PIXELS or _covers_a_detector(picture):
            raise InputError(f"is {width} by {height} pixels, as large as a whole mammogram. {ask_for_box(picture)}")
        return 0, 0, width, height
    given, size = _rounded(box).reshape(2, 2), np.array([width, height])
    kept = given.clip(0, size)
    is_near = np.abs(given - kept) <= np.minimum(_MOST_TRIMMED_PIXELS, _MOST_TRIMMED_SHARE * size)
    if not is_near.all() or (2 * (kept[1] - kept[0]) < given[1] - given[0]).any():
        raise InputError(
            f"is {width} pixels wide and {height} high, so the box {tuple(map(int, given.flat))} reaches outside it. "
            "Give x0, y0, x1 and y1 in pixels, with x the column."
        )
    left, top, right, bottom = map(int, kept.flat)
    return left, top, right, bottom


def cut_box(
    picture: Picture, box: tuple[float, ...] | None, values: np.ndarray | None = None
) -> tuple[np.ndarray, tuple[str, ...]]:
    """What `box` frames, in square pixels as wide as the picture's, and a note if it was trimmed.

    `values`, such as the picture's colors, are cut in place of its grey values.
    """
    left, top, right, bottom = edges = locate_box(picture, box)
    pixels = (picture.pixels if values is None else values)[top:bottom, left:right]
    spacing = stated_spacing(picture.frame)
    if spacing is not None and abs((aspect := spacing[0] / spacing[1]) - 1) > 0.01:
        if max(aspect, 1 / aspect) > _MOST_OBLONG:
            raise InputError(f"has pixels of {spacing[1]:g} by {spacing[0]:g} mm, far from square. Export it again.")
        size = right - left, max(1, round((bottom - top) * aspect))
        pixels = by_channel(pixels, lambda image: image.resize(size, Image.Resampling.BILINEAR))
    return pixels, (TRIMMED,) if box and (_rounded(box) != edges).any() else ()


def resized_box(box: tuple[float, ...], factor: float) -> tuple[float, ...]:
    """About the same center, in whole pixels."""
    corners = np.reshape(box, (2, 2))
    return tuple(_rounded(corners.mean(axis=0) + factor * (corners - corners.mean(axis=0))).ravel().tolist())


def ask_for_box(picture: Picture) -> str:
    height, width = picture.pixels.shape
    return f"{GIVE_BOX} If it all is one lesion, that is 0,0,{width},{height}."


def _rounded(box: tuple[float, ...]) -> np.ndarray:
    return np.floor(np.add(box, 0.5))


def _covers_a_detector(picture: Picture) -> bool:
    spacing = stated_spacing(picture.frame)
    return spacing is not None and (spacing * picture.pixels.shape).min() > _SMALLEST_DETECTOR_MM
