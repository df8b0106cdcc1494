"""A nodule is cropped around its center, wherever on it the point is."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from cbm_components import CTCrop
from cbm_components.data.flags import by_remark
from cbm_components.data.images import Volume
from cbm_components.data.location import Location
from cbm_components.errors import InputError

CROP = CTCrop(image_size=48, crop_mm=32, centering=True, widening=24)
PLAIN = CTCrop(image_size=48, crop_mm=32)


def ball(radius, at=(0, 0, 0), hu=30):
    return lambda x, y, z: ((x - at[0]) ** 2 + (y - at[1]) ** 2 + (z - at[2]) ** 2 < radius**2, hu)


def vessel(radius, x_at=0, slope=0):
    return lambda x, y, z: ((x - x_at - slope * z) ** 2 + y**2 < radius**2, 30)


def wall(x_at, thickness=99):
    return lambda x, y, z: ((x > x_at) & (x < x_at + thickness), 30)


def lung(*things, slice_mm=1.25, half_height=20):
    """A scan with its origin in the middle, and a slice there."""
    across, reach = np.arange(-50, 51) * 0.7, round(half_height / slice_mm)
    heights = (np.arange(-3 * reach - 1, 3 * reach + 2) / 3) * slice_mm
    hu = np.full((len(across), len(across), len(heights)), -850, dtype=np.float32)
    for thing in things:
        inside, value = thing(*np.meshgrid(across, across, heights, indexing="ij", sparse=True))
        hu[np.broadcast_to(inside, hu.shape)] = value
    hu = gaussian_filter(hu.reshape(*hu.shape[:2], -1, 3).mean(axis=3), (0.6, 0.6, 0))
    hu += np.random.default_rng(0).normal(0, 25, hu.shape)
    affine = np.diag([0.7, 0.7, slice_mm, 1])
    affine[:3, 3] = across[0], across[0], -reach * slice_mm
    return Volume(hu.shape, affine, hu.__getitem__, np.arange(hu.shape[2], dtype=float), is_phantom=True)


def cut(volume, point, crop=CROP):
    return crop.cut(volume, Location(Path("scan"), tuple(point)))


def looked_at(volume, point):
    return np.array(cut(volume, point).looked_at)


@pytest.mark.parametrize("slice_mm", [0.625, 2.5, 5])
@pytest.mark.parametrize(("radius", "hu"), [(3, 30), (6, -600), (14, 30)])
def test_any_point_on_a_nodule_finds_its_center(radius, hu, slice_mm):
    volume, rng = lung(ball(radius, hu=hu), slice_mm=slice_mm), np.random.default_rng(1)
    for direction in rng.normal(size=(8, 3)):
        found = looked_at(volume, 0.75 * radius * direction / np.linalg.norm(direction))
        assert np.abs(found).max() < 1


@pytest.mark.parametrize(
    "beside", [wall(4), wall(4, thickness=14), vessel(1.5, 5, slope=0.5), ball(9, at=(14, 0, 0)), ball(9, (0, 0, 14))]
)
def test_a_nodule_keeps_the_point_from_what_it_touches(beside):
    volume = lung(ball(5), beside)
    for point in [(0, 0, 0), (-2, 2, 2.5), (1, -2, -2.5)]:
        assert np.linalg.norm(looked_at(volume, point)) < 2.5


def test_a_small_nodule_is_not_left_for_the_dome_or_the_wall_that_it_lies_on():
    assert np.linalg.norm(looked_at(lung(ball(3), ball(22, at=(0, 0, -23.5))), (0, 0, 0))) < 2
    assert np.linalg.norm(looked_at(lung(ball(6, hu=-550), wall(2, thickness=25)), (0.5, 0, 0))) < 4


@pytest.mark.parametrize("thing", [wall(-30), wall(0), wall(0, thickness=14), ball(5, at=(9, 0, 0)), vessel(2)])
def test_a_point_on_no_nodule_stays_where_it_is(thing):
    assert np.linalg.norm(looked_at(lung(thing), (0.5, 0, 0)) - (0.5, 0, 0)) < 3


def test_the_number_of_slices_in_the_file_does_not_reach_the_crop():
    whole = lung(ball(4), slice_mm=2.5)
    middle, crop = whole.shape[2] // 2, cut(whole, (1, 1, 0))
    for reach in (0, 1, 2):
        hu, affine = whole.voxels(np.s_[:, :, middle - reach : middle + reach + 1]), whole.affine.copy()
        affine[2, 3] = -2.5 * reach
        few = Volume(hu.shape, affine, hu.__getitem__, np.arange(hu.shape[2], dtype=float), is_phantom=True)
        assert np.allclose(cut(few, (1, 1, 0)).pixels, crop.pixels, atol=1e-5)


def test_a_noticeable_move_is_noted_and_the_report_shows_where_the_model_looked():
    volume, off = lung(ball(8)), Location(Path("scan"), (3, 0, 5))
    assert not cut(volume, (1, 0, 0)).notes
    (note,) = CROP.cut(volume, off).notes
    assert "5.8 mm away" in note
    assert ", 0) mm" in CROP.report_views(volume, off).caption
    assert CROP.review_plane(volume, off).stack["z"] == 0
    assert len(by_remark({"one": [note], "other": cut(volume, (0, 4, -5)).notes})) == 1


def test_only_a_large_nodule_widens_the_crop_and_its_size_can_still_be_read():
    small, large = lung(ball(1.8)), lung(ball(15))
    assert np.allclose(cut(small, (0, 0, 0)).pixels, cut(small, looked_at(small, (0, 0, 0)), PLAIN).pixels)
    pixels = cut(large, (0, 0, 0)).pixels
    assert pixels[0, 24, :8].max() < 0.3 < cut(large, (0, 0, 0), PLAIN).pixels[0, 24, 2]
    assert CROP.lesion_size(pixels, 0) == pytest.approx(30, abs=2)
    middling = cut(lung(ball(6)), (0, 0, 0)).pixels
    assert CROP.lesion_size(middling, 0) == pytest.approx(12, abs=1.5)


@pytest.mark.parametrize("slice_mm", [1, 2.5])
def test_a_vessel_is_flagged_for_running_on_and_a_nodule_that_touches_one_is_not(slice_mm):
    for thing in (vessel(3), vessel(5, slope=0.5)):
        assert "as a vessel does" in cut(lung(thing, slice_mm=slice_mm), (0, 0, 0)).warnings[0]
    for things in ([ball(3)], [ball(5), vessel(1.5)], [ball(4), wall(2)]):
        assert not cut(lung(*things, slice_mm=slice_mm), (0, 0, 0)).warnings
    assert not cut(lung(vessel(3), slice_mm=slice_mm, half_height=2.5), (0, 0, 0)).warnings  # too few slices to tell


def test_a_damaged_slice_nearby_leaves_the_point_as_it_was_given():
    whole = lung(ball(8))

    def voxels(window):
        if window[2].stop > whole.shape[2] // 2 + 4:
            raise InputError("cannot be decoded")
        return whole.voxels(window)

    crop = cut(replace(whole, voxels=voxels), (2, 0, 0))
    assert crop.looked_at == (2, 0, 0)
    assert "cannot be read" in crop.notes[0]


@pytest.mark.parametrize("fault", [{"states_spacing": False, "is_phantom": False}, {"gaps": [(15, 17)]}])
def test_a_scan_that_the_model_refuses_can_still_be_viewed(fault):
    volume, location = replace(lung(ball(8)), **fault), Location(Path("scan"), (2, 0, 0))
    with pytest.raises(InputError):
        CROP.cut(volume, location)
    assert CROP.review_plane(volume, location).crop == PLAIN.review_plane(volume, location).crop
