"""From a point somewhere on a lung nodule to its middle."""

import numpy as np

from cbm_components.data.sections import UNEVEN, Section, Slices

_NECK = 0.6  # of the largest bulk so far. Whatever swells again past such a waist is something else.
_SLACK_MM = 2
_NEAR_MM = 3.5


def find_center(slices: Slices, point: np.ndarray) -> Section | None:
    """The middle section of what lies at `point`, in grid coordinates, or None where that is unclear.

    Only the nodule's widest sections count, so it does not matter how many other slices the file holds.
    """
    first = slices.section_at(point)
    found = [*filter(None, [first]), *_followed(slices, point, first, 1), *_followed(slices, point, first, -1)]
    if not found:
        return None
    # The widest alone would be the one that a vessel happens to join.
    bulks = np.array([section.bulk for section in found])
    middle = np.average([section.center for section in found], axis=0, weights=(bulks - _NECK * bulks.max()).clip(0))
    return min(found, key=lambda section: abs(section.center - middle)[slices.axis])


def _followed(slices: Slices, point: np.ndarray, first: Section | None, step: int) -> list[Section]:
    """The same nodule's sections, one way from the point's slice. None are, if they swell into something larger."""
    found = [first] if first else []
    for index in slices.beyond(point, step):
        section = slices.section_at(slices.moved_to(found[-1].center if found else point, index))
        if not section or any(section.bulk < _NECK * earlier.bulk for earlier in found):
            break
        if not _is_same_ball(slices, section, point, found[0] if found else None):
            if all(section.bulk > earlier.bulk for earlier in found):
                return []
            break
        # What lies on a wall is hard to tell from the wall, so it is not followed far.
        if not (found and section.is_rounded) and slices.distance_mm(section.center, point) > _NEAR_MM:
            break
        found.append(section)
    return found[1:] if first else found


def _is_same_ball(slices: Slices, section: Section, point: np.ndarray, first: Section | None) -> bool:
    """Whether a ball with this section at its middle could hold the point, and have that first section."""
    if slices.distance_mm(section.center, point) > UNEVEN * section.radius_mm + _SLACK_MM:
        return False
    apart = slices.distance_mm(section.center, first.center) if first else 0
    return not first or section.radius_mm <= UNEVEN * np.hypot(first.radius_mm, apart)
