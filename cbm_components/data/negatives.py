"""Crops that show no lesion, or only part of one. A model's lesion check learns from them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.ndimage import binary_fill_holes, gaussian_filter, label, maximum_filter, uniform_filter

from cbm_components.data.boxes import TIGHT, locate_box, resized_box
from cbm_components.data.images import Picture, Volume
from cbm_components.data.location import Location
from cbm_components.data.modalities import CTCrop, Modality
from cbm_components.data.positions import WHOLE_SCAN_MM, locate_center, on_nearest_slice
from cbm_components.data.sections import UNEVEN, Slices
from cbm_components.errors import InputError

_TRIES = 20
_CLEAR_MM = 4  # between a lesion and a point beside it
_UNMEASURED_RADIUS_MM = 15
_INSET_MM = 6
_MIRRORED_MM = 24
_DENSE_HU = -500
_VESSEL_SHARE = 0.7
_BOX_PIXELS = (140, 600)  # most of CBIS-DDSM's
_DARK_AIR, _FLAT_AIR = 0.25, 0.02  # of the picture's range


def beside(
    modality: Modality, image: Any, lesions: Sequence[Location], count: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Up to `count` crops of what lies beside the first of an image's `lesions`, clear of them all."""
    crops = _points_beside if isinstance(image, Volume) else _boxes_beside
    return _first(count, crops(modality, image, lesions, rng))


def anywhere(
    modality: Modality, image: Any, location: Location, count: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Up to `count` crops from all over an image, clear of the location's point or box if it has one."""
    if isinstance(image, Picture):
        taken = [locate_box(image, location.box)] if location.box else []
        sides = rng.choice(np.geomspace(*_BOX_PIXELS, 100), (count * _TRIES, 1))
        sizes = sides * rng.lognormal(0, 0.1, (len(sides), 2))
        return _first(count, _boxes(modality, image, location, sizes, taken, rng))
    taken_points = [_extent(modality, image, location)] if location.center else []
    heights = np.linspace(0, image.last, count // 10 + 3)[1:-1]
    planes = (_points(modality, image, location, on_nearest_slice(image, one), taken_points, rng) for one in heights)
    return [pixels for plane in planes for pixels in _first(10, plane)][:count]


def too_tight(modality: Modality, picture: Picture, lesion: Location) -> np.ndarray:
    """The crop of the lesion's box with each side a quarter shorter."""
    return modality.cut(picture, replace(lesion, box=resized_box(locate_box(picture, lesion.box), TIGHT))).pixels


def _first(count: int, crops: Iterator[np.ndarray]) -> list[np.ndarray]:
    return [pixels for _, pixels in zip(range(count), crops, strict=False)]


def _boxes_beside(
    modality: Modality, picture: Picture, lesions: Sequence[Location], rng: np.random.Generator
) -> Iterator[np.ndarray]:
    taken = [locate_box(picture, lesion.box) for lesion in lesions]
    size = np.subtract(taken[0][2:], taken[0][:2])
    return _boxes(modality, picture, lesions[0], np.tile(size, (_TRIES, 1)), taken, rng)


def _boxes(
    modality: Modality,
    picture: Picture,
    like: Location,
    sizes: np.ndarray,
    taken: Sequence[Sequence[int]],
    rng: np.random.Generator,
) -> Iterator[np.ndarray]:
    """One try for each width and height. Air is passed over, or it would be most of a mammogram's boxes."""
    whole = np.array(picture.pixels.shape[::-1])
    low, high = np.quantile(picture.pixels[:: 1 + whole[1] // 64, :: 1 + whole[0] // 64], [0.02, 0.98])
    for size in sizes[(sizes < whole).all(axis=1)].astype(int):
        left, top = corner = rng.integers(whole - size + 1)
        right, bottom = corner + size
        if any(left < box[2] and box[0] < right and top < box[3] and box[1] < bottom for box in taken):
            continue
        inside = picture.pixels[top:bottom, left:right]
        if inside.mean() > low + _DARK_AIR * (high - low) or inside.std() > _FLAT_AIR * (high - low):
            with suppress(InputError):
                yield modality.cut(picture, replace(like, box=(left, top, right, bottom), mask=None)).pixels


def _points_beside(
    modality: Modality, volume: Volume, lesions: Sequence[Location], rng: np.random.Generator
) -> Iterator[np.ndarray]:
    taken = [_extent(modality, volume, lesion) for lesion in lesions]
    return _points(modality, volume, lesions[0], on_nearest_slice(volume, volume.to_grid(taken[0][0])), taken, rng)


def _extent(modality: Modality, volume: Volume, lesion: Location) -> tuple[np.ndarray, float]:
    """Its center in the patient, and how far from there a point is clear of it."""
    point = on_nearest_slice(volume, locate_center(volume, lesion.center))
    section = Slices(volume, point).section_at(point) if isinstance(modality, CTCrop) else None
    return volume.to_patient(point), UNEVEN * (section.radius_mm if section else _UNMEASURED_RADIUS_MM) + _CLEAR_MM


def _points(
    modality: Modality,
    volume: Volume,
    like: Location,
    level: np.ndarray,
    taken: Sequence[tuple[np.ndarray, float]],
    rng: np.random.Generator,
) -> Iterator[np.ndarray]:
    """In the axial slice of the grid point `level`. In lung CT most are on vessels, which look most like nodules."""
    if volume.axial_axis != 2:
        return

    def is_clear(point: Any) -> bool:
        return all(np.linalg.norm(point - center) > reach for center, reach in taken)

    index = round(volume.to_indices(level)[2])
    plane = volume.read(np.array([0, 0, index]), np.array([*volume.shape[:2], index + 1]))[..., 0]
    inset = np.ceil(_INSET_MM / volume.spacing[:2]).astype(int)
    inner = np.s_[inset[0] : -inset[0], inset[1] : -inset[1]]
    is_ct, is_whole = isinstance(modality, CTCrop), volume.extent[:2].min() > WHOLE_SCAN_MM
    choices = [(_body(plane) if is_ct and is_whole else np.ones_like(plane))[inner]]
    choices += [choices[0] * _vessel_weights(plane, volume.spacing[:2])[inner]] if is_ct else []
    extended = volume if is_whole else _mirrored(volume)
    for _ in range(_TRIES):
        weights = choices[is_ct and rng.random() < _VESSEL_SHARE]
        if not weights.any():
            continue
        totals = weights.cumsum(dtype=float)
        chosen = np.unravel_index(totals.searchsorted(rng.random() * totals[-1], "right"), weights.shape)
        weights[chosen] = 0
        if is_clear(point := volume.to_patient([*(inset + chosen), level[2]])):
            with suppress(InputError):
                crop = modality.cut(extended, replace(like, center=tuple(point), mask=None))
                if is_clear(crop.looked_at or point):
                    yield crop.pixels


def _body(plane: np.ndarray) -> np.ndarray:
    """1 within the patient, and 0 in the air and the table."""
    parts = label(plane > _DENSE_HU)[0]
    return binary_fill_holes(parts == np.bincount(parts.ravel(), minlength=2)[1:].argmax() + 1).astype(np.float32)


def _vessel_weights(plane: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Above 0 at the dense spots that have lung around them, and higher for the thicker."""
    excess = gaussian_filter(plane.clip(-1000, 100), 1.2 / spacing) + 800
    in_lung = uniform_filter((plane < _DENSE_HU).astype(np.float32), (20 / spacing).round().astype(int)) > 0.45
    return (excess == maximum_filter(excess, 5)) * in_lung * excess.clip(0) ** 2


def _mirrored(volume: Volume) -> Volume:
    """A file that is cut to its lesion, continued by its mirror image. Its edge would give a negative away."""
    added = np.append(np.ceil(_MIRRORED_MM / volume.spacing[:2]).astype(int), 0)
    voxels = np.pad(volume.voxels((slice(None),) * 3), np.stack([added, added], axis=1), mode="reflect")
    affine = volume.affine.copy()
    affine[:3, 3] = volume.to_patient(-added)
    return replace(volume, shape=voxels.shape, affine=affine, voxels=voxels.__getitem__, frames=())
