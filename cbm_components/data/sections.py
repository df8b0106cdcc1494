"""What lies at a point of a lung CT, measured along rays in one axial slice at a time."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

from cbm_components.data.images import Volume
from cbm_components.data.images.image import AIR_HU

UNEVEN = 1.6  # how far from a ball a nodule may be, in radii

_RAY_MM = 27
_AROUND_MM = np.array([40, 40, 20])
_STEP_MM = 0.5
_RAYS = 24
_SMOOTHING_MM = 0.6
_LUNG_HU = (-950, -700)
_SOLID_HU = 0  # calcium and contrast count as soft tissue, so that the outline is the whole nodule's
_LEAST_CONTRAST_HU = 120
_FAINTEST_HU = 200  # a point this much denser than lung may be on ground glass, beside a wall or a vessel
_EDGE = 0.45  # of the way from the lung's value up to the nodule's
_SLIP_MM = 2  # by how much a point may miss
_CORE_MM = 1
_LEAST_ENCLOSED = 0.55  # of the rays. On a flat wall, half of them end.
_ATTACHED = 2  # a chord this many times as long as the usual one runs along a vessel or into the wall
_MOSTLY = 0.8
_ROUNDS = 5
_SETTLED_MM = 0.25

_RADII = np.arange(0, _RAY_MM, _STEP_MM)
_ANGLES = np.linspace(0, 2 * np.pi, _RAYS, endpoint=False)
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES), 0 * _ANGLES], axis=1)
_OPPOSITE = np.roll(np.arange(_RAYS), _RAYS // 2)
_SLIP, _CORE = (round(length / _STEP_MM) + 1 for length in (_SLIP_MM, _CORE_MM))


class Section(NamedTuple):
    """Something dense with lung around most of it.

    Attributes:
        center: In grid coordinates.
        lung, contrast: The lung's value around it, and how much denser it is, in HU.
        is_rounded: Whether it ends about as near in most directions, as a wall does not.
    """

    center: np.ndarray
    radius_mm: float
    lung: float
    contrast: float
    is_rounded: bool

    @property
    def bulk(self) -> float:
        """Largest in the slice through a nodule's middle, even where the slices are thicker than the nodule."""
        return self.radius_mm**2 * self.contrast


class Slices:
    """The axial slices around a point, given in grid coordinates. Each is smoothed when it is first measured.

    Attributes:
        volume: The same scan, from which the voxels around the point are quick to read again.
    """

    def __init__(self, volume: Volume, point: np.ndarray) -> None:
        reach = np.abs(np.linalg.inv(volume.affine[:3, :3])) @ _AROUND_MM
        low, high = (volume.to_indices(point + side * reach).clip(0, np.array(volume.shape) - 1) for side in (-1, 1))
        self.start, self.stop, self.axis = np.floor(low).astype(int), np.ceil(high).astype(int) + 1, volume.axial_axis
        # A DICOM slice is read by itself, but a compressed file would be unpacked from its start for each.
        self.volume = volume if volume.frames and self.axis == 2 else volume.holding(self.start, self.stop)
        self._in_plane = np.arange(3) != self.axis
        self._steps = _DIRECTIONS @ np.linalg.inv(volume.affine[:3, :3]).T * self._in_plane
        self._rays = self._steps[:, None] * _RADII[:, None]
        self._planes: dict[int, np.ndarray] = {}

    def index_of(self, point: np.ndarray) -> int:
        return round(self.volume.to_indices(point)[self.axis])

    def beyond(self, point: np.ndarray, step: int) -> range:
        """The indices of the slices on one side of the point's, from the nearest on."""
        return range(self.index_of(point) + step, (self.stop if step > 0 else self.start - 1)[self.axis], step)

    def moved_to(self, point: np.ndarray, index: int) -> np.ndarray:
        return np.where(self._in_plane, point, self.volume.slice_positions[index] if self.axis == 2 else index)

    def distance_mm(self, one: np.ndarray, other: np.ndarray) -> float:
        return float(np.linalg.norm(self.volume.affine[:3, :3] @ (one - other)))

    def section_at(self, point: np.ndarray) -> Section | None:
        """None in empty lung, and in a wall or anything else that lung does not mostly surround."""
        plane = self._plane(self.index_of(point))
        profiles = self._profiles(plane, point)
        lung = float(np.clip(np.partition(profiles, profiles.size // 8, axis=None)[profiles.size // 8], *_LUNG_HU))
        near = profiles[:, :_SLIP]
        if near[0, 0] - lung < min(_EDGE * (near.max() - lung), _FAINTEST_HU):
            point = point + self._rays[np.unravel_index(near.argmax(), near.shape)]
            profiles = self._profiles(plane, point)
        found, start = None, point
        for _ in range(_ROUNDS):
            if (contrast := float(profiles[:, :_CORE].max()) - lung) < _LEAST_CONTRAST_HU:
                break
            reach = _reach(profiles - lung - _EDGE * contrast)
            ended = np.sort(reach[reach < _RAY_MM])
            if len(ended) < _LEAST_ENCLOSED * _RAYS:
                break
            if not (radius := float(ended[len(ended) // 6 : 2 * len(ended) // 3].mean())):  # in a gap between things
                break
            pulls = _pulls(reach)
            shift = np.linalg.norm(pulls @ _DIRECTIONS)
            # A thin chest wall has air on both sides too, so only a rounded thing may draw the point far.
            is_rounded = np.count_nonzero(ended < UNEVEN * radius) >= _MOSTLY * _RAYS and shift < _SLIP_MM
            if is_rounded or self.distance_mm(point, start) < _SLIP_MM:
                found = Section(point, radius, lung, contrast, bool(is_rounded))
            if shift < _SETTLED_MM:
                break
            point = point + pulls @ self._steps
            profiles = self._profiles(plane, point)
        return found

    def cube(self, center: np.ndarray, offsets_mm: np.ndarray) -> np.ndarray:
        """The values at these offsets along the patient's x, y and z. What lies past the last slice is air."""
        in_plane = np.stack(np.meshgrid(offsets_mm, offsets_mm, 0, indexing="ij"), axis=-1)[:, :, 0]
        to_grid = np.linalg.inv(self.volume.affine[:3, :3])
        cube = np.full((len(offsets_mm),) * 3, AIR_HU, dtype=np.float32)
        for layer, middle in enumerate(center + offsets_mm[:, None] * to_grid[:, 2]):
            if self.volume.holds(middle):
                cube[..., layer] = self._sample(self._plane(self.index_of(middle)), middle + in_plane @ to_grid.T)
        return cube

    def _plane(self, index: int) -> np.ndarray:
        if index not in self._planes:
            start, stop = (np.where(self._in_plane, *ends) for ends in ((self.start, index), (self.stop, index + 1)))
            values = self.volume.read(start, stop).squeeze(self.axis).clip(AIR_HU, _SOLID_HU)
            self._planes[index] = gaussian_filter(values, _SMOOTHING_MM / self.volume.spacing[self._in_plane])
        return self._planes[index]

    def _profiles(self, plane: np.ndarray, point: np.ndarray) -> np.ndarray:
        """The values along each ray, of shape (rays, steps)."""
        return self._sample(plane, point + self._rays)

    def _sample(self, plane: np.ndarray, grid: np.ndarray) -> np.ndarray:
        indices = (grid if self.axis == 2 else self.volume.to_indices(grid)) - self.start
        return map_coordinates(plane, indices.transpose(2, 0, 1)[self._in_plane], order=1, mode="nearest")


def _reach(excess: np.ndarray) -> np.ndarray:
    """How many millimeters each ray runs before it first falls below 0."""
    is_out = excess < 0
    is_out[:, 0] = False
    first, rows = is_out.argmax(axis=1), np.arange(len(excess))
    inner, outer = excess[rows, first - 1].clip(0), excess[rows, first]
    return np.where(first > 0, (first + outer / (inner - outer).clip(1e-6)) * _STEP_MM, _RAY_MM)


def _pulls(reach: np.ndarray) -> np.ndarray:
    """How far to step along each ray to get to the middle. Only a chord with lung at both ends tells where that is."""
    ends = np.where(reach < _RAY_MM, reach, np.inf)
    chords = ends + ends[_OPPOSITE]
    usual = np.sort(chords)[np.isfinite(chords).sum() // 3]
    return np.where(chords < _ATTACHED * usual + _SLIP_MM, reach, 0) * 2 / _RAYS
