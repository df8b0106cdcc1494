"""Where a lesion lies in its image, and the positions that are refused."""

import numpy as np

from cbm_components.data.images import Picture, Volume
from cbm_components.data.images.dicom_mammogram import stated_spacings
from cbm_components.errors import InputError

LARGEST_READY_CROP_PIXELS = 4_000_000  # just under the smallest digital mammograms
GIVE_CENTER = "Give the lesion's center, with --at or in a manifest's x, y and z."
GIVE_BOX = "Give the lesion's box, with --box or in a manifest's x0, y0, x1 and y1."

_LARGEST_READY_CROP_MM = 100
_SMALLEST_DETECTOR_MM = 170
# Settles a point halfway between two slices the same way, whichever way the file orders them.
_TIE_BREAK_MM = np.array([0, 0, 1e-3])


def locate_center(volume: Volume, point: tuple[float, ...] | None) -> np.ndarray:
    """The grid coordinates of `point`, or of the middle of a volume that is already a crop."""
    if point is None:
        if volume.extent.max() > _LARGEST_READY_CROP_MM:
            raise InputError(f"is {volume.extent.max():.0f} mm across, too large to be one lesion. {GIVE_CENTER}")
        return volume.last / 2
    center = volume.to_grid(point)
    if not volume.holds(center):
        first, last = (format_point(volume.to_patient(corner)) for corner in (0 * volume.last, volume.last))
        remedy = ras_hint(volume, point) or "Give it in DICOM patient coordinates (LPS, mm), not in pixels."
        raise InputError(f"runs from {first} to {last}, which leaves out the point {format_point(point)}. {remedy}")
    return center


def ras_hint(volume: Volume, point: tuple[float, ...] | None) -> str:
    """A sentence that offers the RAS reading of `point`, if that is in the scan."""
    if point is None:
        return ""
    mirrored = (-point[0], -point[1], point[2])
    if not volume.holds(volume.to_grid(mirrored)):
        return ""
    return (
        f"If the point is in RAS, as 3D Slicer shows it, give it in DICOM's LPS as {format_point(mirrored)}, "
        "which is in the scan."
    )


def format_point(point: np.ndarray | tuple[float, ...]) -> str:
    return f"({', '.join(f'{round(float(value), 2) + 0:g}' for value in point)})"


def on_nearest_slice(volume: Volume, center: np.ndarray) -> np.ndarray:
    """Grid coordinates moved onto the nearest axial slice."""
    nearest = volume.nearest_voxel(center + np.linalg.solve(volume.affine[:3, :3], _TIE_BREAK_MM))
    return np.where(np.arange(3) == volume.axial_axis, nearest, center)


def refuse_gaps(volume: Volume, lowest: float, highest: float) -> None:
    """Refuse to read a stretch of the last grid axis in which slices are missing."""
    for start, stop in volume.gaps:
        if start < highest and lowest < stop:
            middle = volume.to_patient([*volume.last[:2] / 2, (start + stop) / 2])
            raise InputError(
                f"has no slice for {(stop - start) * volume.spacing[2]:.1f} mm around {format_point(middle)}, at the "
                "lesion. Copy or export the whole series again."
            )


def locate_box(picture: Picture, box: tuple[float, ...] | None) -> tuple[int, int, int, int]:
    """The left, top, right and bottom of `box` in whole pixels, or of a picture that is already a crop."""
    height, width = picture.pixels.shape
    if box is None:
        if width * height > LARGEST_READY_CROP_PIXELS or _covers_a_detector(picture):
            raise InputError(
                f"is {width} by {height} pixels, as large as a whole mammogram. {GIVE_BOX} "
                f"If it all is one lesion, that is 0,0,{width},{height}."
            )
        return 0, 0, width, height
    left, top, right, bottom = (int(np.floor(edge + 0.5)) for edge in box)
    if left < 0 or top < 0 or right > width or bottom > height:
        raise InputError(
            f"is {width} pixels wide and {height} high, so the box {(left, top, right, bottom)} reaches outside it. "
            "Give x0, y0, x1 and y1 in pixels, with x the column."
        )
    return left, top, right, bottom


def _covers_a_detector(picture: Picture) -> bool:
    if picture.frame is None:
        return False
    spacing = next(iter(stated_spacings(picture.frame)), None)
    # Converters write a spacing of 1 where they know none.
    return spacing is not None and spacing[0] != 1 and (spacing * picture.frame.shape).min() > _SMALLEST_DETECTOR_MM
