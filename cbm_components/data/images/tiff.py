"""The samples of a TIFF picture."""

import logging
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL.ExifTags import Base as Tag
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile

from cbm_components.data.images.image import require_size
from cbm_components.errors import InputError

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # a damaged file gets one message, ours

_MOST_PAGES = 32
_CHANNELS = {
    **dict.fromkeys((PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE), 1),
    **dict.fromkeys((PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB), 3),
    PHOTOMETRIC.SEPARATED: 4,
}


def read_samples(path: Path, *, as_mask: bool = False, needs_color: bool = False) -> tuple[np.ndarray, int]:
    """Grey or RGB values of shape (rows, columns, 1 or 3) with white high, and their EXIF orientation.

    `as_mask` keeps a palette's indices, and the alpha of RGB. `needs_color` refuses to give only a color's lightness.
    """
    with TiffFile(path) as file:
        page = _only_page(list(islice(file.pages, _MOST_PAGES + 1)))
        require_size((page.imagelength, page.imagewidth))
        kind = page.tags.valueof(Tag.PhotometricInterpretation)
        # One more sample is alpha.
        if kind not in _CHANNELS or page.samplesperpixel - _CHANNELS[kind] not in (0, 1) or page.dtype.kind == "c":
            raise InputError(
                f"has {page.samplesperpixel} samples of {page.dtype} a pixel, with the photometric interpretation "
                f"{getattr(kind, 'name', kind)}. Save it as one grey picture."
            )
        samples = np.moveaxis(page.asarray(squeeze=False), 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        if not (as_mask and kind in (PHOTOMETRIC.PALETTE, PHOTOMETRIC.RGB)):
            samples = _as_light(samples[..., : _CHANNELS[kind]], page)
        if needs_color and samples.shape[2] < 3 <= _CHANNELS[kind]:
            raise InputError(f"stores its colors as {kind.name}. Save it as RGB.")
        return samples, int(page.tags.valueof(Tag.Orientation, 1))


def _only_page(pages: list[Any]) -> Any:
    if not pages:
        raise InputError("holds no picture. Copy or export it again.")
    main = max(pages, key=lambda page: page.imagelength * page.imagewidth)

    def is_thumbnail(page: Any) -> bool:
        down, across = page.imagelength / main.imagelength, page.imagewidth / main.imagewidth
        return page.is_reduced or page.is_mask or (down <= 0.51 and abs(across / down - 1) < 0.05)

    if len(pages) > _MOST_PAGES or main.imagedepth > 1 or not all(page is main or is_thumbnail(page) for page in pages):
        raise InputError("has several pages, like a stack of slices. Save the one picture in a file of its own.")
    return main


def _as_light(samples: np.ndarray, page: Any) -> np.ndarray:
    match page.photometric:
        case PHOTOMETRIC.PALETTE:
            return page.colormap.T[samples[..., 0].astype(np.uint16)]
        case PHOTOMETRIC.MINISWHITE:
            return _white(samples, page) - samples
        case PHOTOMETRIC.SEPARATED:
            clear = _white(samples, page) - samples
            return clear[..., :3] * clear[..., 3:] / _white(samples, page)
        case PHOTOMETRIC.CIELAB:
            return samples[..., :1]
        case PHOTOMETRIC.YCBCR if page.compression not in (COMPRESSION.JPEG, COMPRESSION.OJPEG):  # these give RGB
            return samples[..., :1]
    return samples


def _white(samples: np.ndarray, page: Any) -> np.float32:
    return np.float32(1 if samples.dtype.kind == "f" else 2**page.bitspersample - 1)
