"""PNG, JPEG and TIFF pictures.

Their dots per inch are not read: editors set them at will, and keep them when they resize a picture.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from PIL.ExifTags import Base as Tag

from cbm_components.data.images.image import (
    MAX_PIXELS,
    PHANTOM_MARK,
    PHANTOM_PIXEL_MM,
    Picture,
    by_channel,
    decoding,
    finite,
    require_size,
)
from cbm_components.errors import InputError

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")

TIFF_STARTS = (b"II", b"MM")
_PNG_DEPTH_OFFSET = 24
_OVERSHOOT = 1.25  # resizing in floating point may leave values above white
_LUMA_THOUSANDTHS = (299, 587, 114)  # ITU-R BT.601


def read_picture(path: Path, *, needs_color: bool = False) -> Picture:
    """`needs_color` refuses a file of which only the brightness can be read."""
    with decoding():
        with path.open("rb") as file:
            start = file.read(_PNG_DEPTH_OFFSET + 1)
        if start.startswith(TIFF_STARTS):
            from cbm_components.data.images.tiff import read_samples  # its libraries are slow to import

            return from_samples(*read_samples(path, needs_color=needs_color))
        with open_plain(path) as image:
            require_size(image.size)
            if image.format == "PNG" and image.mode in ("RGB", "RGBA", "LA") and start[_PNG_DEPTH_OFFSET] == 16:
                from imagecodecs import png_decode  # Pillow would keep only 8 of the bits

                return from_pillow(image, png_decode(path.read_bytes()))
            return from_pillow(image)


def from_pillow(image: Image.Image, samples: np.ndarray | None = None) -> Picture:
    """`samples` take the place of those that Pillow would decode."""
    is_phantom = image.info.get("Description") == PHANTOM_MARK
    if samples is None:
        is_grey = image.mode.partition(";")[0] in ("L", "I", "F")
        samples = np.atleast_3d(np.asarray(image if is_grey else image.convert("RGBA")))
    picture = from_samples(samples, image.getexif().get(Tag.Orientation, 1), is_phantom=is_phantom)
    if is_phantom and PHANTOM_PIXEL_MM in image.info:
        return replace(picture, pixel_mm=float(image.info[PHANTOM_PIXEL_MM]))
    return picture


def open_plain(path: Path) -> Image.Image:
    try:
        return Image.open(path, formats=["PNG", "JPEG"])
    except Image.DecompressionBombError as error:
        raise InputError(f"is over the limit of {MAX_PIXELS:,} pixels. Crop it around the lesion.") from error


def from_samples(
    samples: np.ndarray, orientation: int = 1, *, is_phantom: bool = False, white: float | None = None
) -> Picture:
    """From grey or RGB samples of shape (rows, columns, channels). Alpha is ignored."""
    if samples.shape[2] < 3:
        return Picture(upright(finite(samples[..., 0]), orientation), is_phantom)
    grey = np.einsum("rcs,s->rc", samples[..., :3], np.array(_LUMA_THOUSANDTHS, dtype=float))
    grey /= 1000
    pixels, rgb = upright(finite(grey), orientation), upright(samples[..., :3], orientation)
    return Picture(
        pixels, is_phantom, warnings=_color_warnings(samples[..., :3]), rgb=rgb, white=white or _white_of(rgb)
    )


def _white_of(rgb: np.ndarray) -> float:
    """By its values, since programs hold the colors of 8 bits in any type of number, or as shares of white."""
    if rgb.dtype == np.uint8:
        return 255
    brightest = float(rgb.max())
    return next((white for white in (1, 255, 65_535) if brightest <= white * _OVERSHOOT), brightest)


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """As the viewer in which a box was measured shows it."""
    if orientation == 1:
        return pixels

    def turned(image: Image.Image) -> Image.Image:
        image.getexif()[Tag.Orientation] = orientation
        return ImageOps.exif_transpose(image)

    return by_channel(pixels, turned)


def _color_warnings(rgb: np.ndarray) -> tuple[str, ...]:
    sample = rgb[:: 1 + len(rgb) // 64, :: 1 + rgb.shape[1] // 64].astype(float)
    is_colored = np.ptp(sample, axis=2) > (255 if rgb.dtype == np.uint8 else sample.max()) / 16  # above JPEG's noise
    return ("The picture is in color, and a mammogram is grey.",) if is_colored.mean() > 0.01 else ()
