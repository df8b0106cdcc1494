"""Signs that a picture is not a crop of one lesion."""

import numpy as np
from PIL import Image

from cbm_components.data.images import Picture
from cbm_components.data.images.dicom_mammogram import is_mask

WHOLE_BREAST = "The picture has the outline of a whole breast, not of one lesion."
MASK = "The picture has only two values, like a mask."

_LEAST_SIDE = 16
_LEAST_WHOLE_SIDE = 400  # a crop at the skin line has the same outline, but is seldom this wide


def doubts_about(picture: Picture, pixels: np.ndarray, *, has_box: bool) -> tuple[str, ...]:
    """What speaks against the `pixels` that were cut from `picture`."""
    doubts = [*picture.warnings, *[MASK] * is_mask(pixels)]
    if has_box and picture.is_mirrored:
        doubts.append("The file stores the picture mirrored. The box is right only if it counts the file's own voxels.")
    if min(pixels.shape) < _LEAST_SIDE:
        doubts.append(f"The lesion is only {pixels.shape[1]} by {pixels.shape[0]} pixels.")
    if not has_box and _has_breast_outline(pixels):
        doubts.append(WHOLE_BREAST)
    return tuple(doubts)


def _has_breast_outline(pixels: np.ndarray) -> bool:
    """Whether an upright picture has a wide, flat, dark field that fills its left or right edge."""
    height, width = pixels.shape
    if not _LEAST_WHOLE_SIDE <= width <= height:
        return False
    small = np.asarray(Image.fromarray(pixels).resize((32, 32), Image.Resampling.BOX))
    low, high = np.quantile(small, [0.05, 0.95])
    dark = small < low + 0.2 * (high - low)
    if dark.mean() < 0.3 or max(dark[:, :5].mean(), dark[:, -5:].mean()) < 0.8:
        return False
    return bool(np.median(np.abs(np.diff(small))[dark[:, 1:] & dark[:, :-1]]) < 0.01 * (high - low))
