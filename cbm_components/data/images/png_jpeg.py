"""PNG and JPEG pictures."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from cbm_components.data.images.image import MAX_PIXELS, PHANTOM_MARK, Picture, decoding, require_picture_size
from cbm_components.errors import InputError

SUFFIXES = (".png", ".jpg", ".jpeg")


def read_picture(path: Path) -> Picture:
    with decoding(), _open(path) as image:
        require_picture_size(image.size)
        is_phantom = image.info.get("Description") == PHANTOM_MARK
        # Upright, as the viewer in which a box was measured shows it.
        upright = ImageOps.exif_transpose(image)
        return Picture(np.asarray(upright.convert("F")), is_phantom, warnings=_color_warnings(upright))


def _open(path: Path) -> Image.Image:
    try:
        return Image.open(path, formats=["PNG", "JPEG"])
    except Image.DecompressionBombError as error:
        raise InputError(f"is over the limit of {MAX_PIXELS:,} pixels. Crop it around the lesion.") from error


def _color_warnings(image: Image.Image) -> tuple[str, ...]:
    if Image.getmodebase(image.mode) == "L":
        return ()
    sample = np.asarray(image.resize((64, 64), Image.Resampling.NEAREST).convert("RGB"))
    is_colored = np.ptp(sample, axis=2) > 16  # above JPEG's noise
    return ("The picture is in color, and a mammogram is grey.",) if is_colored.mean() > 0.01 else ()
