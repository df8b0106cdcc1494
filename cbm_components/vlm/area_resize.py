"""Resizing that gives the 8-bit values of OpenCV's `INTER_AREA`, which made Mammo-CLIP's training pictures.

Neither Pillow's box filter nor torch's `area` mode weighs a pixel by how much of it is covered. A mean that lies
halfway between two values may round the other way here.
"""

import numpy as np
from scipy.sparse import csr_array

_ONE = 2048  # OpenCV's fixed-point weights have 11 bits


def area_resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize a uint8 picture. OpenCV averages areas only if neither side grows, and else blends two neighbors."""
    if pixels.shape[0] >= height and pixels.shape[1] >= width:
        means = _coverage(pixels.shape[0], height) @ pixels @ _coverage(pixels.shape[1], width).T
        return np.rint(means).astype(np.uint8, order="C")
    left, right, left_share, right_share = _neighbors(pixels.shape[1], width)
    above, below, upper_share, lower_share = _neighbors(pixels.shape[0], height)
    rows = (pixels[:, left] * left_share + pixels[:, right] * right_share) >> 4
    quarters = (rows[above] * upper_share[:, None] >> 16) + (rows[below] * lower_share[:, None] >> 16)
    return ((quarters + 2) >> 2).astype(np.uint8)


def _coverage(length: int, count: int) -> csr_array:
    """Shape (count, length): the share of each new pixel that each old one covers."""
    edges = np.arange(count + 1) * length / count
    cuts = np.union1d(edges, np.arange(length))
    new, old = edges.searchsorted(cuts[:-1], side="right") - 1, cuts[:-1].astype(int)
    return csr_array((np.diff(cuts) * count / length, (new, old)), dtype=np.float32)


def _neighbors(length: int, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each new pixel, the two old ones that it blends, and their weights."""
    growth, new = count / length, np.arange(count)
    first = (new * (1 / growth)).astype(int)
    overhang = (new + 1 - (first + 1) * growth).astype(np.float32).clip(0) % 1
    shares = np.rint(np.stack([1 - overhang, overhang]) * _ONE).astype(np.int32)
    return first, (first + 1).clip(max=length - 1), shares[0], shares[1]
