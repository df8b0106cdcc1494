import itertools
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cbm_components import CTCrop, MammogramCrop
from cbm_components.data.images import Picture, open_volume
from cbm_components.data.manifest import Lesion
from cbm_components.review.images import OpenImages
from tests.dicoms import save_series
from tests.helpers import PLACED, refused, save_nifti


def brightest(plane):
    """The value and the world position of the brightest pixel, as the page would work them out."""
    description, content = plane.packed()
    levels = np.frombuffer(content, "<u2").reshape(description["rows"], description["columns"])
    row, column = np.unravel_index(levels.argmax(), levels.shape)
    position = [column + 0.5, row + 0.5, 1] @ np.reshape(description["placement"], (3, 2))
    return [description["lowest"] + description["step"] * int(levels.max()), *position]


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("signs", [(1, 1, 1), (-1, 1, -1)])
def test_a_voxel_is_drawn_at_its_place_however_the_file_is_oriented(tmp_path, axes, signs):
    voxels, affine = np.full((9, 11, 13), -800.0), np.eye(4)
    voxels[2, 3, 8] = 1234
    affine[:3] = np.column_stack([(np.eye(3) * [0.7, 0.9, 2.5] * signs)[:, axes], [10, -20, 30]])
    x, y, z = (affine @ [2, 3, 8, 1])[:3] * [-1, -1, 1]
    volume = open_volume(save_nifti(tmp_path / "scan.nii", voxels, affine))
    lesion = Lesion(Path(), (x, y, z))
    plane = CTCrop(crop_mm=32).review_plane(volume, lesion)
    assert brightest(plane) == pytest.approx([1234, x, y], abs=1e-3)
    assert [*plane.crop, plane.stack["z"]] == pytest.approx([x, y, 32, z], abs=1e-3)
    assert CTCrop(crop_mm=32).review_plane(volume, lesion, plane.stack["index"] + 1).stack["z"] == pytest.approx(
        z + 2.5, abs=1e-3
    )


def test_unevenly_spaced_slices_keep_their_heights(tmp_path):
    hu = np.full((4, 8, 8), -900.0) + np.arange(4)[:, None, None]
    volume = open_volume(save_series(tmp_path / "scan", hu, heights=(0, 1, 2, 3.4)))
    lesion = Lesion(Path(), (4, 4, 1))
    planes = [CTCrop(crop_mm=32).review_plane(volume, lesion, index) for index in range(4)]
    assert [plane.stack["z"] for plane in planes] == pytest.approx([0, 1, 2, 3.4])
    assert [brightest(plane)[0] for plane in planes] == [-900, -899, -898, -897]
    with refused("no slice 4", "0 to 3"):
        CTCrop(crop_mm=32).review_plane(volume, lesion, 4)


def test_a_click_on_a_tilted_slice_has_the_height_of_its_voxel(tmp_path):
    affine = np.eye(4)
    affine[:3] = np.column_stack(
        [Rotation.from_euler("xyz", [20, -10, 5], degrees=True).as_matrix() * [0.7, 0.9, 2], [3, 4, 5]]
    )
    volume = open_volume(save_nifti(tmp_path / "scan.nii", np.full((9, 11, 13), -800.0), affine))
    plane = CTCrop().review_plane(volume, Lesion(Path(), tuple(volume.to_patient([4, 5, 6]))), 9)
    x, y, z = volume.to_patient([1, 10, 9])
    assert np.dot(plane.stack["height"], [x, y, 1]) == pytest.approx(z)


def test_a_mammogram_is_shown_whole_and_any_part_at_its_own_pixels():
    pixels = np.full((900, 700), 1000, dtype=np.float32)
    pixels[810, 30] = 40_001
    plane = MammogramCrop().review_plane(Picture(pixels, pixel_mm=0.1), Lesion(Path(), box=(300, 400, 400, 460)))
    assert (plane.pixels.shape, plane.crop, plane.unit_mm) == ((900, 700), [350, 430, 100], [0.1, 0.1])
    assert brightest(plane.part((20, 800, 60, 830))) == pytest.approx([40_001, 30.5, 810.5])
    assert brightest(plane.part((2, 2, 700, 900), 4)) == pytest.approx([1000 + 39_001 / 16, 32, 812])


def test_a_compressed_scan_is_unpacked_once_for_all_its_slices(tmp_path):
    voxels = np.random.default_rng(0).integers(-1000, 100, (128, 128, 64)).astype(float)
    path = save_nifti(tmp_path / "scan.nii.gz", voxels, PLACED)
    lesion, images = Lesion(path, tuple(open_volume(path).to_patient([60, 60, 30]))), OpenImages(CTCrop())
    expected = CTCrop()(lesion).pixels
    images.plane(lesion)
    path.unlink()
    assert np.array_equal(images.plane(lesion, 50).pixels, voxels[..., 50].T)
    assert np.array_equal(images.crop(lesion).pixels, expected)
