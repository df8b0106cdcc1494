"""A drawing that any sound model of nodules reads as spiculated, and not as calcified."""

import nibabel
import numpy as np

from cbm_components.data.drawings import SUBJECTS

_SEED = 22


def save_spiculated_scan(path):
    """A slice of lung, wide enough for an overview, with the nodule at the origin."""
    present = dict.fromkeys(("obvious", "well_defined_margin", "spiculation", "large"), 1.0)
    nodule = SUBJECTS["lidc"]
    drawing = nodule.draw(np.random.default_rng(_SEED), dict.fromkeys(nodule.concepts, 0.0) | present)
    hu, step = np.pad(drawing.pixels, 200, constant_values=-850), drawing.pixel_mm
    affine = np.diag([-step, -step, 2, 1])
    affine[:2, 3] = step * (len(hu) - 1) / 2
    nibabel.Nifti1Image(hu.T[..., None].astype(np.int16), affine).to_filename(path)
    return path
