"""A vessel that crosses a slice looks like a nodule. But it runs on above and below, and a nodule ends."""

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

from cbm_components.data.sections import Section, Slices

_RADIUS_MM = (2, 9)  # a thinner vessel is left to the network, and no one takes a thicker one for a nodule
_PAST_MM = 3
_BLUR = 0.27  # radii. It fades a thin vessel that feeds a nodule.
_CELLS = 6  # from the center to where a nodule must have ended
_LEAST_RISE = 0.4  # a direction's share along the body's axis. The network sees a vessel that lies flatter.
_STRAIGHT = np.cos(np.radians(50))
# Shares of the center's contrast that a ray keeps to its end, and the share of rays that may keep the second.
_RUNS_ON, _FILLED, _MOST_FILLED = 0.65, 0.45, 0.3

_OFFSETS = np.arange(-_CELLS - 1, _CELLS + 2)
_HEIGHTS, _TURNS = np.linspace(-1, 1, 201)[:-1] + 1 / 200, np.arange(200) * np.pi * (3 - 5**0.5)
_DIRECTIONS = np.c_[np.sqrt(1 - _HEIGHTS**2)[:, None] * np.c_[np.cos(_TURNS), np.sin(_TURNS)], _HEIGHTS]
_RAYS = _CELLS + 1 + _DIRECTIONS.T[..., None] * np.arange(_CELLS + 1)
_UP, _DOWN = _HEIGHTS > _LEAST_RISE, _HEIGHTS < -_LEAST_RISE
_OPPOSED = _DIRECTIONS[_UP] @ _DIRECTIONS[_DOWN].T < -_STRAIGHT


def is_vessel(slices: Slices, section: Section) -> bool:
    """Whether it runs on, about as thick, both upward and downward, with lung on most other sides.

    Past a file's last slice nothing runs on. A nodule on the pleura has the wall on too many sides.
    """
    if not _RADIUS_MM[0] < section.radius_mm < _RADIUS_MM[1]:
        return False
    step_mm = (2 * section.radius_mm + _PAST_MM) / _CELLS
    rise = np.linalg.solve(slices.volume.affine[:3, :3], [0, 0, _LEAST_RISE * _CELLS * step_mm])
    if not slices.volume.holds(section.center + np.array([rise, -rise])).all():
        return False
    excess = (slices.cube(section.center, _OFFSETS * step_mm) - section.lung).clip(0, section.contrast)
    rays = map_coordinates(gaussian_filter(excess, _BLUR * section.radius_mm / step_mm), _RAYS, order=1)
    kept = rays.min(axis=1) / max(rays[0, 0], 1)
    both_ways = np.minimum.outer(kept[_UP], kept[_DOWN])[_OPPOSED].max()
    return bool(both_ways > _RUNS_ON and np.mean(kept > _FILLED) < _MOST_FILLED)
