"""The voxels around a nodule, as a NIfTI file that gives the same crops as the whole scan."""

import gzip

import nibabel
import numpy as np
from scipy.interpolate import make_interp_spline

from cbm_components.data.images import Volume
from cbm_components.data.images.image import AIR_HU
from cbm_components.data.images.nifti import SWAP_RAS_AND_LPS
from cbm_components.data.positions import refuse_gaps

REACH_MM = 32  # from the center: the paper's 48 mm cube, and 8 mm to spare on every side
_EVEN_MM = 0.01
_FINE_STEP_MM = 0.125  # divides every step of LIDC-IDRI's unevenly spaced scans


def cut_nodule(volume: Volume, center: np.ndarray) -> bytes:
    """A `.nii.gz` in patient coordinates, around grid coordinates that lie on a slice."""
    reach = REACH_MM / volume.spacing
    # At the scan's edge the block slides inward, since a 3D model refuses a volume thinner than its cube.
    low = np.maximum(np.minimum(volume.nearest_voxel(center) - reach, volume.last - 2 * reach), 0)
    high = np.minimum(low + 2 * reach, volume.last)
    start, stop = np.floor(volume.to_indices(low)).astype(int), np.ceil(volume.to_indices(high)).astype(int) + 1
    positions = volume.slice_positions[start[2] : stop[2]]
    refuse_gaps(volume, positions[0], positions[-1])
    voxels = volume.read(start, stop)

    even, step = np.linspace(positions[0], positions[-1], len(positions), retstep=True)
    if np.abs(positions - even).max() * volume.spacing[2] > _EVEN_MM:
        # NIfTI has one step an axis. Fine slices that include the scan's own interpolate just as those do.
        step = _FINE_STEP_MM / volume.spacing[2]
        first, last = np.rint((positions[[0, -1]] - center[2]) / step)
        even = center[2] + step * np.arange(first, last + 1)
        voxels = make_interp_spline(positions, voxels.clip(AIR_HU), k=1, axis=2)(even).astype(np.float32)

    block_to_grid = np.diag([1, 1, step if len(even) > 1 else 1, 1.0])
    block_to_grid[:3, 3] = [*start[:2], even[0] + center[2] - even[np.abs(even - center[2]).argmin()]]
    whole = voxels.astype(np.int16)
    image = nibabel.Nifti1Image(
        whole if np.array_equal(whole, voxels) else voxels, SWAP_RAS_AND_LPS @ volume.affine @ block_to_grid
    )
    image.header.set_xyzt_units("mm")
    return gzip.compress(image.to_bytes(), compresslevel=1, mtime=0)
