"""Where a lesion lies in a scan, and the points that are refused."""

import numpy as np

from cbm_components.data.images import Volume
from cbm_components.errors import InputError

GIVE_CENTER = "Give the lesion's center, with --at or in a manifest's x, y and z."
WHOLE_SCAN_MM = 150  # a file this wide shows the body, and not just one lesion

_LARGEST_READY_CROP_MM = 100
_ROUNDING = 1e-4
_ANALYZE_AXES = np.diag([1, -1, 1])  # nibabel gives these, centered, to a file that states no geometry
# Settles a point halfway between two slices the same way, whichever way the file orders them.
_TIE_BREAK_MM = np.array([0, 0, 1e-3])


def check_spacing(volume: Volume, pixel_mm: float | None) -> tuple[str, ...]:
    """Refuse the geometry that converters write where they know none, unless `pixel_mm` vouches for it."""
    if volume.is_phantom or pixel_mm == 1 or (volume.states_spacing and not _has_default_geometry(volume)):
        return ()
    if volume.frames:  # DICOM has no default, so someone wrote these numbers
        return ("The scan has 1 mm voxels at the origin, as a converter may invent. If true, give a pixel_mm of 1.",)
    found = (
        "has 1 mm voxels counted from the origin, a converter's default"
        if volume.states_spacing
        else "states no voxel size"
    )
    given = f", and a pixel_mm of {pixel_mm:g} cannot restore its geometry" if pixel_mm is not None else ""
    raise InputError(
        f"{found}, so the lesion's size is unknown{given}. Convert it again from the original scan. If its voxels "
        "really are 1 mm, say so with --pixel_mm 1 or a manifest's pixel_mm."
    )


def _has_default_geometry(volume: Volume) -> bool:
    """Unit steps along the patient's axes, from an origin that no scanner chose."""
    axes = volume.affine[:3, :3]
    if np.abs(axes - axes.round()).max() > _ROUNDING or (np.abs(volume.spacing - 1) > _ROUNDING).any():
        return False
    origin = volume.to_grid((0, 0, 0))
    # Flipping an axis moves the origin to its other end. Cropping, or counting from 1, moves it out by whole voxels.
    at_corner = np.minimum(np.abs(origin), np.abs(origin - volume.last)).max() < _ROUNDING
    is_cropped = (origin < _ROUNDING).all() and np.abs(origin - origin.round()).max() < _ROUNDING
    is_analyze = np.allclose(axes, _ANALYZE_AXES) and np.abs(origin - volume.last / 2).max() < _ROUNDING
    return bool(at_corner or is_cropped or is_analyze)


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


def ras_hint(volume: Volume, point: tuple[float, ...]) -> str:
    """A sentence that offers the RAS reading of `point`, if that is in the scan."""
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
