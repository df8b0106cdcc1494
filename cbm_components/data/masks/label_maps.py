"""Masks in NIfTI, NRRD and MetaImage files, and 3D Slicer's segmentations (.seg.nrrd)."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cbm_components.data.images import Picture, Volume, array_reader, nrrd
from cbm_components.data.images.arrays import StoredArray
from cbm_components.data.images.image import decoding, require_size
from cbm_components.data.masks.mask import Mask, Parts, Segment, is_default, labeled_parts
from cbm_components.errors import InputError

# A matrix of 16 numbers, and then the first and last index on each axis.
_SLICER_REFERENCE = re.compile(r"Reference image geometry\|(?:[^;|]+;){16}0;(\d+);0;(\d+);0;0\b")


def open_label_map(path: Path) -> Mask:
    reader: Any = array_reader(path)
    fields = nrrd.read_fields(path) if reader is nrrd else {}
    with decoding():
        by_value = _slicer_segments(fields)
    array: StoredArray = nrrd.open_array(path, has_layers=True) if by_value else reader.open_array(path)
    require_size(array.shape, is_volume=True)
    require_size(array.shape[:2])
    size, corner = None, [0, 0]
    if 1 in array.shape:
        size = tuple(array.shape[axis] for axis in array.picture_axes[:2])
    # Slicer may save only the part of the picture that holds the segments.
    if array.shape[2] == 1 and (whole := _SLICER_REFERENCE.search(fields.get("Segmentation_ConversionParameters", ""))):
        size = int(whole[1]) + 1, int(whole[2]) + 1
        with decoding():
            corner = list(map(int, fields.get("Segmentation_ReferenceImageExtentOffset", "0 0").split()[:2]))
    return Mask(partial(_parts, array, by_value, corner), list(by_value.values()), size)


def _slicer_segments(fields: Mapping[str, Any]) -> dict[tuple[int, int], Segment]:
    """By layer and label value. In older files each segment has a layer to itself and states neither."""
    if "Fractional labelmap" in (fields.get(f"Segmentation_{word}Representation") for word in ("Source", "Master")):
        raise InputError("is a fractional labelmap. Save it from 3D Slicer as a binary labelmap.")
    segments = {}
    for index in itertools.count():
        name, layer, value = (fields.get(f"Segment{index}_{key}") for key in ("Name", "Layer", "LabelValue"))
        if name is None:
            break
        if value is None:
            segments[index, 1] = Segment(index + 1, name, index)
        else:
            segments[int(layer or 0), int(value)] = Segment(int(value), name, int(layer or 0))
    return segments


def _parts(
    array: StoredArray,
    by_value: Mapping[tuple[int, int], Segment],
    corner: Sequence[int],
    wanted: Segment | None,
    image: Picture | Volume,
) -> Parts:
    if isinstance(image, Volume) and (flaw := _flaw(array, image)):
        raise InputError(f"{flaw}. Save it with its scan's geometry.")

    def segment_in(layer: int) -> Callable[[int], Segment]:
        return lambda value: by_value.get((layer, value), Segment(value, layer=layer))

    value = wanted and next((value for (_, value), one in by_value.items() if one == wanted), wanted.number)
    is_placed = array.is_placed
    for plane, affine in _planes(array):
        affine[:, 3] -= affine[:, :2] @ corner
        for layer in [wanted.layer] if wanted else range(plane.shape[2]):
            yield from labeled_parts(plane[..., layer], affine if is_placed else None, value, segment_in(layer), corner)


def _flaw(array: StoredArray, scan: Volume) -> str:
    if not array.is_placed:
        return array.flaw or "states no voxel size or position"
    if sorted(array.shape) == sorted(scan.shape) and is_default(array.affine) and not is_default(scan.affine):
        return "has the scan's shape, but 1 mm voxels at the origin, which programs write when given no geometry"
    return ""


def _planes(array: StoredArray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each slice with its own affine. A mask that is one voxel thick is one slice, whichever axis that is."""
    if 1 in array.shape[:2] and array.shape[2] > 1:
        require_size(array.shape)
        across = array.shape[array.picture_axes[0]]
        whole = np.concatenate(list(array.planes())).reshape(array.shape[2], across, -1)
        yield whole, array.affine[:, [*array.picture_axes, 3]]
        return
    for index, plane in enumerate(array.planes()):
        affine = array.affine.copy()
        affine[:, 3] += index * affine[:, 2]
        yield plane, affine
