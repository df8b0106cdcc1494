"""Signs that a picture is not a crop of one lesion, with calcium bright."""

import numpy as np
from PIL import Image
from scipy import ndimage

from cbm_components.data.boxes import ask_for_box
from cbm_components.data.images import Picture
from cbm_components.data.images.image import is_mask
from cbm_components.errors import InputError

WHOLE_BREAST = "The picture has the outline of a whole breast, not of one lesion."
INVERTED = "The lesion is darker than its surroundings, so the picture may be inverted. Calcium must be bright."

_LEAST_SIDE = 16
_LEAST_WHOLE_SIDE = 400  # a crop at the skin line has as much air, but is seldom this wide
# Calcifications may spread through most of a breast, so a larger picture that it fills may be their crop.
_LARGEST_THUMBNAIL = 1600
_FILLED = 0.7
_WIDEST_MAMMOGRAM = 1.5  # times its height

_OUTLINE_SIDE = 64
_FILM_BORDER = 2
# Grey values are shares of the step from air to dense tissue. The limits pass all of CBIS-DDSM's training crops.
_FAINTEST_TISSUE = 0.1
_ROUGHEST_AIR = 0.005
_FAINTEST_SKIN = 0.17

_OFFSETS = np.linspace(-31 / 32, 31 / 32, 32)
_CENTER = np.exp(-(_OFFSETS[:, None] ** 2 + _OFFSETS**2) / 0.3**2)
# Fitted to CBIS-DDSM's training crops, with limits that next to none of them passes.
_CENTER_WEIGHT = 5.5
_LEAST_FOR_SPECKS = -2.25
_DARKEST_CENTER = -0.15


def box_doubts(picture: Picture, pixels: np.ndarray, *, is_typed: bool) -> tuple[str, ...]:
    """What speaks against the box that cut `pixels` from any kind of picture. `is_typed` if a user gave its numbers."""
    doubts = []
    if is_typed and picture.is_mirrored:
        doubts.append("The file stores the picture mirrored. The box is right only if it counts the file's own voxels.")
    if min(pixels.shape[:2]) < _LEAST_SIDE:
        doubts.append(f"The lesion is only {pixels.shape[1]} by {pixels.shape[0]} pixels.")
    return tuple(doubts)


def check_picture(picture: Picture, pixels: np.ndarray, *, has_box: bool, has_specks: bool) -> tuple[str, ...]:
    """Refuse `pixels`, cut from `picture`, if they are surely wrong, or else say what speaks against them."""
    doubts = [*picture.warnings, *box_doubts(picture, pixels, is_typed=has_box)]
    if min(pixels.shape) < _LEAST_SIDE:
        return tuple(doubts)
    if is_mask(pixels):
        raise InputError("has only two grey levels, like a mask. Give the mammogram or its crop.")

    height, width = picture.pixels.shape
    is_all = pixels.shape == (height, width)
    overview = _shrunk(pixels if is_all else picture.pixels[:: 1 + height // 1024, :: 1 + width // 1024], 128)
    breast = _breast_share(overview) if width <= _WIDEST_MAMMOGRAM * height else 0
    if not has_box and 0 < abs(breast) <= (1 if max(height, width) <= _LARGEST_THUMBNAIL else _FILLED):
        if _is_a_viewers_export(pixels):
            return (*doubts, WHOLE_BREAST)
        raise InputError(f"looks like a whole mammogram, made smaller. {ask_for_box(picture)}")
    if breast < 0:
        raise InputError("is inverted: it shows a dark breast in bright air. Export it again with calcium bright.")
    if not (breast or picture.is_phantom) and _looks_inverted(overview if is_all else pixels, has_specks=has_specks):
        doubts.append(INVERTED)
    if not has_box and _LEAST_WHOLE_SIDE <= width <= height and _has_field_of_air(overview):
        doubts.append(WHOLE_BREAST)
    return tuple(doubts)


def _is_a_viewers_export(pixels: np.ndarray) -> bool:
    """A narrow window or a black frame makes air of the tissue around a mass, which then has a breast's outline."""
    is_framed = all(np.ptp(edge) == 0 for edge in (pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]))
    return is_framed or (pixels == pixels.max()).mean() > 0.03


def _has_field_of_air(overview: np.ndarray) -> bool:
    """Whether a wide, flat, dark field fills the left or right edge, beside tissue of any shape."""
    small = _shrunk(overview, 32)
    low, high = np.quantile(small, [0.05, 0.95])
    dark = small < low + 0.2 * (high - low)
    if dark.mean() < 0.35 or max(dark[:, :5].mean(), dark[:, -5:].mean()) < 0.8:
        return False
    return bool(np.median(np.abs(np.diff(small))[dark[:, 1:] & dark[:, :-1]]) < 0.01 * (high - low))


def _shrunk(pixels: np.ndarray, side: int) -> np.ndarray:
    """Averaged down to a square, whatever its shape."""
    return np.asarray(Image.fromarray(pixels).resize((side, side), Image.Resampling.BOX))


def _breast_share(pixels: np.ndarray) -> float:
    """The share of a picture that a whole breast takes: negative for a dark one in bright air, and 0 for none.

    A whole breast is tissue that rises from the left or right edge to a nipple, with flat air around it.
    """
    small = _shrunk(pixels, _OUTLINE_SIDE)[_FILM_BORDER:-_FILM_BORDER, _FILM_BORDER:-_FILM_BORDER]
    unpadded = small[:, np.ptp(small, axis=0) > 0]
    if unpadded.shape[1] < _OUTLINE_SIDE // 8:
        return 0
    sides = unpadded, unpadded[:, ::-1]
    low, high = np.quantile(unpadded, [0.05, 0.95])
    bright = max(_area_from_the_left(side, high) for side in sides)
    return (bright or -max(_area_from_the_left(-side, -low) for side in sides)) / small.size


def _area_from_the_left(small: np.ndarray, dense: float) -> int:
    if (air := np.median([small[:12, -6:], small[-12:, -6:]])) >= dense:
        return 0
    grey = (small - air) / (dense - air)
    is_air = np.abs(grey) < _FAINTEST_TISSUE
    if is_air.sum() < 50 or (np.hypot(*np.gradient(grey))[is_air] < _ROUGHEST_AIR).mean() < 0.25:
        return 0
    parts, count = ndimage.label(ndimage.binary_opening(grey > _FAINTEST_TISSUE, np.ones((3, 3))))
    if not count:
        return 0
    largest = np.bincount(parts.ravel())[1:].argmax()  # the others are labels and markers
    extent = ndimage.find_objects(parts)[largest]
    breast = parts[extent] == largest + 1
    height, width = breast.shape
    if height < 0.4 * len(small) or breast[:, :3].any(axis=1).mean() < 0.75:  # no chest wall
        return 0
    depths = width - breast[:, ::-1].argmax(axis=1)
    narrow, wide = sorted([depths[: height // 3].min() / width, depths[-height // 4 :].min() / width])
    bulges = narrow < 0.7 and wide < 0.83 and depths[height // 3 : -height // 5].mean() > 0.75 * width
    # In a crop at full resolution, the tissue fades out over many pixels.
    has_skin = np.median(grey[extent][np.arange(height), (depths - 3).clip(0)]) > _FAINTEST_SKIN
    return int(breast.sum()) if bulges and has_skin else 0


def _looks_inverted(pixels: np.ndarray, *, has_specks: bool) -> bool:
    """A mass is brighter than its surroundings, and so are specks and strands.

    Calcifications need not lie on dense tissue, so with `has_specks` a dark center alone is not enough.
    """
    fine = _shrunk(pixels, 128)
    if not (span := np.ptp(fine)):
        return False
    fine = (fine - fine.min()) / span
    coarse = _shrunk(fine, 32)
    center = np.corrcoef(coarse.ravel(), _CENTER.ravel())[0, 1] if np.ptp(coarse) else 0
    if not has_specks and center > _DARKEST_CENTER:
        return False
    skews = _skew(_detail(fine, 3, 11)) + _skew(_detail(_shrunk(fine, 64), 1, 5)[16:-16, 16:-16])
    return bool(_CENTER_WEIGHT * center + skews < (_LEAST_FOR_SPECKS if has_specks else 0))


def _detail(pixels: np.ndarray, spot: int, surroundings: int) -> np.ndarray:
    """Without what runs along a whole row or column, as the edge of a film does."""
    detail = ndimage.uniform_filter(pixels, spot) - ndimage.uniform_filter(pixels, surroundings)
    detail -= detail.mean(axis=0)
    return detail - detail.mean(axis=1, keepdims=True)


def _skew(detail: np.ndarray) -> float:
    """Compressed, so that one artifact cannot outvote the rest."""
    squares = detail * detail
    return float(np.arcsinh(3 * (squares * detail).mean() / (squares.mean() ** 1.5 + 1e-12)))
