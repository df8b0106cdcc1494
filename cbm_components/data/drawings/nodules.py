"""Lung nodules in CT, drawn from the scales on which LIDC-IDRI's readers rated them.

The scene is laid out in three dimensions and then scanned, so that a slice shows vessels as dots and streaks, and small
nodules fainter than they are. Lengths are in millimeters, and the nodule is at the origin.
"""

import numpy as np

from cbm_components.data.drawings.base import Concepts, Drawing, Subject
from cbm_components.data.drawings.texture import blotches, blurred, log_uniform, standardized

SIDE_MM = 56
LARGE_MM = 10

_SOFT_TISSUE_HU, _FAT_HU, _MARROW_HU, _CORTEX_HU = 40, -90, 200, 900
_LOWEST_HU = -1024
_LUNG_HU = (-920, -760)
_CALCIUM_HU = (500, 1800)
_CALCIUM_RADIUS_MM = (1.5, 5)
_PIXEL_MM = (0.6, 0.85)
_SLICE_MM = (1, 3)
_VOXEL_MM = 1.0
_SAMPLES_A_SLICE = 3
_BLUR_MM = (0.35, 0.7)
_NOISE_HU = (7, 45)
_CUT_MM = 0.7  # the softness of a sharp edge, so that it does not alias on the grid
_WALL_SHARE = 0.55

# Each concept's chance in a benign and in a malignant nodule.
_CHANCES = {
    "obvious": (0.65, 0.8),
    "calcification": (0.25, 0.03),
    "round": (0.6, 0.4),
    "well_defined_margin": (0.8, 0.5),
    "lobulation": (0.08, 0.4),
    "spiculation": (0.05, 0.4),
    "large": (0.12, 0.8),
}


def choose_nodule(rng: np.random.Generator, malignant: bool) -> Concepts:
    shown = {name: rng.random() < chances[int(malignant)] for name, chances in _CHANCES.items()}
    if shown["calcification"] and rng.random() < 0.9:  # nothing in the lung stands out more sharply than calcium
        shown |= {"obvious": True, "well_defined_margin": True}
    if shown["spiculation"] and rng.random() < 0.4:  # spicules fray an edge, and pull it out of shape
        shown |= {"well_defined_margin": False, "round": False}
    if shown["large"] and rng.random() < 0.5:  # size alone makes a nodule hard to miss
        shown["obvious"] = True
    return {name: float(value) for name, value in shown.items()}


def draw_nodule(rng: np.random.Generator, concepts: Concepts) -> Drawing:
    """The axial slice through a nodule's center."""
    pixel_mm, slice_mm = rng.uniform(*_PIXEL_MM), rng.uniform(*_SLICE_MM)
    heights = slice_mm * (np.linspace(-1, 1, _SAMPLES_A_SLICE) / _SAMPLES_A_SLICE + rng.uniform(-0.4, 0.4))
    hu, outline, places = _scene(rng, concepts, _grid(heights, pixel_mm))
    flat, shadow = {name: np.asarray(place.any(axis=0)) for name, place in places.items()}, outline.max(axis=0)
    if "spiculation" in flat:  # a spicule of one height may lie over the nodule of another
        flat["spiculation"] &= ~shadow
    return Drawing(_scanned(rng, hu.mean(axis=0), pixel_mm), pixel_mm, shadow, concepts, flat)


def draw_nodule_volume(rng: np.random.Generator, concepts: Concepts) -> Drawing:
    """A cube around a nodule, with cubic voxels."""
    hu, outline, places = _scene(rng, concepts, _grid(_axis(_VOXEL_MM), _VOXEL_MM))
    return Drawing(_scanned(rng, hu, _VOXEL_MM), _VOXEL_MM, outline, concepts, places)


def _axis(step_mm: float) -> np.ndarray:
    reach = round(SIDE_MM / 2 / step_mm)
    return np.arange(-reach, reach + 1) * step_mm


def _grid(heights: np.ndarray, pixel_mm: float) -> np.ndarray:
    """Positions, of shape (3, slices, rows, columns)."""
    return np.array(np.meshgrid(heights, _axis(pixel_mm), _axis(pixel_mm), indexing="ij"), dtype=np.float32)


def _scene(
    rng: np.random.Generator, concepts: Concepts, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Hounsfield units before scanning, the nodule's outline, and the places of its concepts."""

    def by(concept: str, absent: tuple[float, float], present: tuple[float, float]) -> float:
        """A quantity whose range depends on a concept."""
        return (1 - concepts[concept]) * rng.uniform(*absent) + concepts[concept] * rng.uniform(*present)

    radius = LARGE_MM / 2 * 2 ** by("large", (-1.2, -0.15), (0.1, 1.5))
    elongation, lobed = by("round", (1.3, 2.1), (1, 1.25)), by("lobulation", (0, 0.3), (0.6, 1))
    edge_mm = _CUT_MM + radius**0.5 * by("well_defined_margin", (0.6, 1.8), (0, 0.3))
    # A subtle nodule is of ground glass, which leaves much of the air in place. So, in part, is one that fades out.
    solidity = min(1, by("obvious", (0.2, 0.65), (0.7, 1.6)) * by("well_defined_margin", (0.6, 1), (1, 1)))

    mottle = _mottle(rng, points, 2)
    uneven = _mottle(rng, points, radius) * radius * by("round", (0.03, 0.12), (0, 0.05))
    depth = _depth(rng, points, radius, elongation, lobed) + uneven
    body = _ramp(depth / edge_mm + 0.15 * mottle)
    spicules = _spicules(rng, points, radius, round(by("spiculation", (0, 0), (8, 24))))
    lung = rng.uniform(*_LUNG_HU) + rng.uniform(5, 25) * mottle
    hu = lung + np.maximum(solidity * np.maximum(body, spicules), _vessels(rng, points)) * (_SOFT_TISSUE_HU - lung)
    if rng.random() < _WALL_SHARE:
        gap_mm = max(0, rng.uniform(-5, 12))  # many nodules touch the pleura
        hu = _with_wall(rng, hu, points, radius * rng.uniform(0.7, 1.2) + gap_mm)

    # Small granulomas calcify throughout, and larger nodules at their center.
    calcium = _ramp((depth - max(0.1 * radius, depth.max() - rng.uniform(*_CALCIUM_RADIUS_MM))) / _CUT_MM)
    hu += concepts["calcification"] * rng.uniform(*_CALCIUM_HU) * calcium

    outline, rim = depth > 0, np.abs(depth) < edge_mm
    places = dict.fromkeys(("obvious", "round", "large"), outline) | {
        "calcification": (calcium > 0) & outline,
        "well_defined_margin": rim,
        "lobulation": np.abs(depth) < _CUT_MM,  # the contour, however far the edge fades
        "spiculation": (spicules > 0.1) & ~outline,
    }
    return hu, outline, {name: place for name, place in places.items() if concepts[name]}


def _depth(rng: np.random.Generator, points: np.ndarray, radius: float, elongation: float, lobed: float) -> np.ndarray:
    """About how far each point is beneath the surface of an ellipsoid, from which lobes bulge."""
    long_axis = _directions(rng, 1, tilt=0.2)[0]
    to_sphere = (elongation * np.eye(3) - (elongation - 1) * np.outer(long_axis, long_axis)).astype(np.float32)
    count = rng.integers(3, 8)
    turns = 2 * np.pi * (np.arange(count) + rng.uniform(-0.3, 0.3, count) + rng.random()) / count
    sizes = radius * (1 - lobed * rng.uniform(0.45, 0.7, count))
    centers = np.c_[rng.normal(0, 0.2, count), np.sin(turns), np.cos(turns)] * (radius - sizes)[:, None]
    centers, sizes = np.r_[centers, [[0, 0, 0]]], np.r_[sizes, radius * (1 - 0.4 * lobed)]
    distances = np.sqrt(_squared_distances(to_sphere @ points.reshape(3, -1), centers).clip(0))
    depth = (sizes.astype(np.float32)[:, None] - distances).max(axis=0) / elongation**0.5
    return np.asarray(depth.reshape(points.shape[1:]))


def _spicules(rng: np.random.Generator, points: np.ndarray, radius: float, count: int) -> np.ndarray:
    """Pointed strands that radiate into the lung."""
    directions = _directions(rng, count, tilt=0.15)
    tips = directions * (radius + rng.uniform(0.2, 1, (count, 1)) * (3 + 0.7 * radius))
    return _strands(points, 0.3 * radius * directions, tips, rng.uniform(0.25, 0.6, count) * radius**0.5, tip=0)


def _vessels(rng: np.random.Generator, points: np.ndarray) -> np.ndarray:
    """Vessels run every way, and most are thinner than a pixel."""
    count = int(rng.integers(6, 24))
    middles = rng.uniform(-0.4, 0.4, (count, 3)) * SIDE_MM
    middles[:, 0] = rng.uniform(points[0].min() - 1, points[0].max() + 1, count)
    halves = _directions(rng, count, tilt=0.6) * rng.uniform(4, 14, (count, 1))
    radii = rng.lognormal(np.log(rng.uniform(0.35, 0.7)), 0.5, count)
    return _strands(points, middles - halves, middles + halves, radii, tip=0.5)


def _with_wall(rng: np.random.Generator, hu: np.ndarray, points: np.ndarray, distance: float) -> np.ndarray:
    """The chest wall, which curves around the lung and has ribs, or the mediastinum, which bulges into it."""
    turn = rng.uniform(0, 2 * np.pi)
    sine, cosine = float(np.sin(turn)), float(np.cos(turn))
    outward, along = sine * points[1] + cosine * points[2], cosine * points[1] - sine * points[2]
    has_ribs = rng.random() < 0.7
    curvature = 1 / rng.uniform(25, 120) if has_ribs else -1 / rng.uniform(15, 80)
    depth = outward - float(distance) + curvature * along**2 / 2 + rng.normal(0, 0.5) * points[0]
    wall = rng.uniform(_FAT_HU, _SOFT_TISSUE_HU) + 40 * np.sin(depth / rng.uniform(1, 3))
    if has_ribs:
        half_width, half_length = rng.uniform(2.5, 5), rng.uniform(8, 30)
        across = (depth - half_width - rng.uniform(0.5, 3)) / half_width
        in_rib = half_width * (1 - np.sqrt(across**2 + ((along - rng.normal(0, 15)) / half_length) ** 2))
        wall += _ramp(in_rib / _CUT_MM) * _CORTEX_HU - _ramp(in_rib - 1.3) * (_CORTEX_HU - _MARROW_HU)
    return hu + _ramp(depth / _CUT_MM) * (wall - hu)


def _strands(points: np.ndarray, starts: np.ndarray, ends: np.ndarray, radii: np.ndarray, tip: float) -> np.ndarray:
    """How much of each point is filled by straight strands, which taper to the share `tip` of their radius."""
    shape, points = points.shape[1:], points.reshape(3, -1)
    lengths = np.linalg.norm(ends - starts, axis=1, keepdims=True)
    directions = (ends - starts) / lengths
    along = directions.astype(np.float32) @ points - (directions * starts).sum(axis=1, keepdims=True, dtype=np.float32)
    squared = _squared_distances(points, starts) - along**2
    which, where = np.nonzero(squared < (radii.astype(np.float32)[:, None] + _CUT_MM) ** 2)
    share = along[which, where] / lengths[which, 0]
    width = radii[which] * (1 - (1 - tip) * share) * (share > 0) * (share < 1)
    inside = _ramp((width - np.sqrt(squared[which, where].clip(0))) / _CUT_MM) * (2 * width / _CUT_MM).clip(0, 1)
    filled = np.zeros(points.shape[1], dtype=np.float32)
    np.maximum.at(filled, where, inside.astype(np.float32))
    return filled.reshape(shape)


def _squared_distances(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """From each center to each point, as one product of matrices."""
    left = np.c_[-2 * centers, (centers**2).sum(axis=1), np.ones(len(centers))].astype(np.float32)
    return left @ np.vstack([points, np.ones_like(points[0]), (points**2).sum(axis=0)])


def _directions(rng: np.random.Generator, count: int, tilt: float) -> np.ndarray:
    """Unit vectors. A `tilt` of 0 keeps them in the axial plane, and 1 favors no direction."""
    vectors = rng.normal(size=(count, 3)) * [tilt, 1, 1]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _mottle(rng: np.random.Generator, points: np.ndarray, size_mm: float) -> np.ndarray:
    """Patches of about this size, alike in every slice."""
    return blotches(rng, points.shape[2:], size_mm / SIDE_MM * points.shape[2])


def _ramp(depth: np.ndarray) -> np.ndarray:
    """From 0 to 1 across an edge that is one unit wide."""
    return (depth + 0.5).clip(0, 1)


def _scanned(rng: np.random.Generator, hu: np.ndarray, pixel_mm: float) -> np.ndarray:
    """Blurred, with noise, and reconstructed by a kernel that is soft or sharpens edges and noise alike."""
    noise = standardized(blurred(rng.standard_normal(hu.shape), tuple(rng.uniform(0.3, 0.9, hu.ndim))))
    soft = blurred(hu, rng.uniform(*_BLUR_MM) / pixel_mm) + log_uniform(rng, *_NOISE_HU) * noise
    sharpening = max(0, rng.uniform(-1.5, 1.5))
    return (soft + sharpening * (soft - blurred(soft, 1))).clip(_LOWEST_HU)


NODULE = Subject(tuple(_CHANCES), choose_nodule, draw_nodule)
