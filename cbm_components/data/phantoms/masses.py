"""Phantom breast masses."""

from dataclasses import replace
from typing import Any

import numpy as np

from cbm_components.data.phantoms.drawing import PICTURE_SIDE, Blob, breast_tissue, choose, texture

# Each descriptor's (benign, malignant) odds, and its look.
_SHAPES: dict[str, tuple[tuple[float, float], Blob]] = {
    "round": ((5, 1), Blob(radius=28)),
    "oval": ((6, 1), Blob(radius=28, elongation=1.8)),
    "lobulated": ((4, 2), Blob(radius=28, lobes=4, lobe_depth=0.22)),
    "irregular": ((1, 10), Blob(radius=28, roughness=0.14)),
    "architectural_distortion": ((1, 4), Blob(radius=8, spike_length=45)),
    "lymph_node": ((2, 0.1), Blob(radius=17, elongation=1.4)),
    "focal_asymmetric_density": ((1, 1), Blob(radius=24)),
    "asymmetric_breast_tissue": ((1, 0.5), Blob(radius=42)),
}
_MARGINS: dict[str, tuple[tuple[float, float], dict[str, Any]]] = {
    "circumscribed": ((10, 1), {}),
    "obscured": ((5, 1), {}),
    "microlobulated": ((1, 3), {"ripple_depth": 2.5}),
    "ill_defined": ((2, 5), {"blur": 4}),
    "spiculated": ((0.5, 8), {"spike_length": 22}),
}


def draw(rng: np.random.Generator, malignant: bool) -> tuple[dict[str, float], np.ndarray]:
    """The descriptors that a mass has, and its picture."""
    shape, margin = (
        choose(rng, {name: row[0] for name, row in rows.items()}, malignant) for rows in (_SHAPES, _MARGINS)
    )
    density, tissue = breast_tissue(rng)
    grid = (PICTURE_SIDE, PICTURE_SIDE, 1)
    mass = replace(_SHAPES[shape][1], **_MARGINS[margin][1]).draw(rng, grid)[..., 0]
    if shape == "lymph_node":
        mass *= 1 - np.roll(Blob(radius=7, blur=1).draw(rng, grid)[..., 0], 8, axis=0)  # the fatty hilum
    if "asymmetric" in shape:
        mass *= (0.6 + 0.3 * texture(rng, mass.shape, 4)).clip(0, 1)  # interspersed with fat
    if margin == "obscured":
        overlying = np.linspace(-3, 4, PICTURE_SIDE).clip(0, 1)
        mass = np.rot90(np.maximum(mass, overlying), int(rng.integers(4)))
    return {shape: 1, margin: 1, "breast_density": density}, tissue + 0.45 * mass
