"""What a mask offers, whatever its format."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from cbm_components.data.images import Picture, Volume
from cbm_components.errors import InputError

_MOST_LABELS = 1000  # in one slice
# nibabel packs floats into a header's integer type with a slope, so that in 8 bits the label 1 may come back as 1.004.
_NEARLY_WHOLE = 0.05


class Segment(NamedTuple):
    """One of the things that a mask marks. Segments that overlap lie in different layers."""

    number: int
    name: str = ""
    layer: int = 0

    def __str__(self) -> str:
        return f"{self.number} ({self.name!r:.80})" if self.name else str(self.number)


class Patch(NamedTuple):
    """A segment's part of one slice.

    Attributes:
        inside: Of shape (rows, columns), cut down to the segment.
        corner: The column and row of its first pixel in the slice.
        affine: From the slice's (column, row, 0) to DICOM patient coordinates, if the mask states it.
    """

    inside: np.ndarray
    corner: np.ndarray
    affine: np.ndarray | None


# A patch is made only when called for, so that listing a mask's segments costs little.
Parts = Iterator[tuple[Segment, Callable[[], Patch]]]


@dataclass(frozen=True)
class Mask:
    """A mask whose values are not yet read.

    Attributes:
        parts: Reads it once through, for one segment or else for all, as it lies on an image.
        segments: Those that it names. If it names none, any number may be one.
        size: The columns and rows of the picture that it was drawn on, if it is one slice.
        series, frames_of_reference: The UIDs of what it was drawn on, if it names them.
    """

    parts: Callable[[Segment | None, Picture | Volume], Parts]
    segments: Sequence[Segment] = ()
    size: tuple[int, ...] | None = None
    series: frozenset[str] = frozenset()
    frames_of_reference: frozenset[str] = frozenset()


def labeled_parts(
    labels: np.ndarray,
    affine: np.ndarray | None,
    wanted: int | None,
    segment_of: Callable[[int], Segment | None] = Segment,
    corner: Sequence[int] = (0, 0),
) -> Parts:
    """The parts in a slice of shape (rows, columns), in which 0 is the background and any other value a label."""
    if labels.dtype.kind == "f" and labels.any():
        labels = _rounded(labels)
    if wanted is not None:
        labels = labels == wanted
    if not labels.any():
        return
    labels, start = _trimmed(labels, np.array(corner))
    for value in _values(labels):
        if segment := segment_of(wanted or value):
            yield segment, partial(_patch, labels, value, start, affine)


def is_default(affine: np.ndarray) -> bool:
    """Whether it is the geometry that a program writes when it is given none."""
    return np.allclose(np.abs(affine), np.eye(4))


def _rounded(labels: np.ndarray) -> np.ndarray:
    whole = labels.round()
    with np.errstate(invalid="ignore"):  # of infinities
        _refuse_values(labels[np.abs(labels - whole) > _NEARLY_WHOLE])
    return whole


def _refuse_values(odd: np.ndarray) -> None:
    if len(odd):
        raise InputError(
            f"holds values such as {odd[0]:g}, like an image or a map of probabilities. Give a mask with 0 for the "
            "background and a whole number for each lesion."
        )


def _values(labels: np.ndarray) -> list[int]:
    # Only where a run of equal values starts, which spares sorting them all.
    flat = labels.ravel()
    values = np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0])).astype(float)
    _refuse_values(values[(values < 0) | ~np.isfinite(values)])
    if len(values) > _MOST_LABELS:
        raise InputError(f"holds {len(values):,} different values, like an image. Give the lesion's mask.")
    return [int(value) for value in values if value]


def _patch(labels: np.ndarray, value: int, corner: np.ndarray, affine: np.ndarray | None) -> Patch:
    inside, corner = _trimmed(labels == value, corner)
    return Patch(inside.copy(), corner, affine)


def _trimmed(values: np.ndarray, corner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    top, bottom = np.flatnonzero(values.any(axis=1))[[0, -1]]
    left, right = np.flatnonzero(values[top : bottom + 1].any(axis=0))[[0, -1]]
    return values[top : bottom + 1, left : right + 1], np.add(corner, (left, top))
