"""Phantom lung nodules."""

import numpy as np

from cbm_components.data.phantoms.drawing import Blob, texture

# How often each concept is drawn in a (benign, malignant) phantom.
PREVALENCE = {
    "obvious": (0.7, 0.9),
    "calcification": (0.4, 0.03),
    "round": (0.7, 0.3),
    "well_defined_margin": (0.8, 0.35),
    "lobulation": (0.1, 0.55),
    "spiculation": (0.05, 0.6),
    "large": (0.15, 0.85),
}
_SIDE_MM = 52
_LUNG_HU, _GROUND_GLASS_HU, _SOLID_HU, _CALCIUM_HU = -850, -450, 30, 900


def draw(rng: np.random.Generator, malignant: bool, spatial_dims: int) -> tuple[dict[str, float], np.ndarray]:
    """A nodule's concepts, and its Hounsfield units in voxels of 1 mm."""
    has: dict[str, float] = {name: int(rng.random() < shares[malignant]) for name, shares in PREVALENCE.items()}
    shape = (_SIDE_MM, _SIDE_MM, _SIDE_MM if spatial_dims == 3 else 1)
    nodule = Blob(
        radius=rng.uniform(7, 10) if has["large"] else rng.uniform(3.5, 4.8),
        elongation=1 if has["round"] else rng.uniform(2.2, 2.8),
        lobes=int(rng.integers(3, 6)),
        lobe_depth=0.3 * has["lobulation"],
        spike_length=6 * has["spiculation"],
        blur=0.25 if has["well_defined_margin"] else 1.1,
    )
    contrast = (_SOLID_HU if has["obvious"] else _GROUND_GLASS_HU) - _LUNG_HU
    hu = _LUNG_HU + 25 * texture(rng, shape, 1) + contrast * nodule.draw(rng, shape)
    return has, hu + has["calcification"] * _CALCIUM_HU * Blob(radius=0.4 * nodule.radius).draw(rng, shape)
