"""A lesion's size, which alone says much about its diagnosis."""

import numpy as np
from scipy.ndimage import map_coordinates

from cbm_components.data.crops import CTCrop, Preprocessing
from cbm_components.data.dataset import LesionDataset

_RAYS = 32
_STEPS = 64


def lesion_sizes(cohort: LesionDataset, preprocessing: Preprocessing) -> dict[str, float]:
    """By `case_id`: a nodule's diameter in millimeters, or the side in pixels of a square as large as the box."""
    if not isinstance(preprocessing, CTCrop):
        return {case.case_id: case.box_pixels**0.5 for case in cohort.cases}
    crops = cohort.images[:, 0].numpy()
    planes = crops[:, crops.shape[1] // 2] if preprocessing.spatial_dims == 3 else crops
    sizes = (preprocessing.crop_mm * diameter_share(plane) for plane in planes)
    return dict(zip((case.case_id for case in cohort.cases), sizes, strict=True))


def diameter_share(plane: np.ndarray) -> float:
    """The width at half height of what lies at the center, as a share of the side.

    It is the median over rays, so that a vessel or the chest wall along a few of them does not count.
    """
    middle = (len(plane) - 1) / 2
    angles, radii = np.linspace(0, 2 * np.pi, _RAYS, endpoint=False)[:, None], np.linspace(0, middle, _STEPS)
    rays = map_coordinates(plane, middle + np.stack([np.sin(angles), np.cos(angles)]) * radii, order=1)
    half = (rays[:, : _STEPS // 16].max() + np.quantile(plane, 0.1)) / 2
    reach = np.cumprod(rays >= half, axis=1).mean(axis=1)
    return float(np.median(reach) * 2 * middle / len(plane))
