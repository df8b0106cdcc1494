import numpy as np
import pytest
from PIL import Image

from cbm_components import UltrasoundCrop
from cbm_components.data.location import Location
from cbm_components.data.modalities.ultrasound import NO_SURROUNDINGS, OVERLAID
from tests.dicoms import save_dicom
from tests.helpers import refused

CROP = UltrasoundCrop(image_size=96)
BOX = (120, 100, 280, 140)


def sonogram(box=BOX):
    """Speckle, with a dark lesion that fills its box."""
    pixels = np.random.default_rng(0).integers(120, 200, (300, 400)).astype(np.uint8)
    pixels[box[1] : box[3], box[0] : box[2]] = 10
    return pixels


@pytest.fixture
def saved(tmp_path):
    def save(pixels, name="scan.png"):
        Image.fromarray(pixels).save(tmp_path / name)
        return tmp_path / name

    return save


def dark_box(crop):
    rows, columns = np.nonzero(crop.pixels[0] < 0.35)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


@pytest.mark.parametrize(
    ("box", "expected"),
    [((170, 120, 230, 180), (16, 16, 80, 80)), (BOX, (3, 25, 93, 71)), ((180, 70, 220, 230), (25, 3, 71, 93))],
)
def test_a_lesion_is_centered_and_stretched_halfway_to_a_square(saved, box, expected):
    crop = CROP(Location(saved(sonogram(box)), box=box))
    assert (crop.pixels.shape, crop.pixels.dtype, crop.warnings) == ((1, 96, 96), np.float32, ())
    np.testing.assert_allclose(dark_box(crop), expected, atol=1)


def test_any_box_gives_a_crop_in_range_whose_field_holds_it(saved):
    picture, rng = CROP.open(path := saved(sonogram())), np.random.default_rng(0)
    for _ in range(40):
        (left, right), (top, bottom) = (sorted(3 * rng.choice(side // 3, 2, replace=False)) for side in (400, 100))
        location = Location(path, box=(left, top, right, bottom))
        pixels = CROP.cut(picture, location).pixels
        assert 0 <= pixels.min() < pixels.max() <= 1
        x, y, width, height = CROP.review_plane(picture, location).crop
        assert abs(x - (left + right) / 2) <= 0.5
        assert abs(y - (top + bottom) / 2) <= 0.5
        assert width >= right - left
        assert height >= bottom - top


def test_a_lesion_at_the_skin_stays_centered_under_black(saved):
    crop = CROP(Location(saved(sonogram(box := (0, 0, 60, 60))), box=box))
    assert not crop.pixels[0, :15].any()
    assert not crop.pixels[0, :, :15].any()
    assert crop.pixels[0, 82:, 18:].min() > 0.5


def test_a_mask_gives_the_crop_of_its_box_however_it_is_drawn(saved):
    scan, rows, columns = saved(sonogram()), *np.ogrid[:300, :400]
    ellipse = np.hypot((rows - 119.5) / 20, (columns - 199.5) / 80) <= 1
    by_box = CROP(Location(scan, box=BOX)).pixels
    for outline in (ellipse, sonogram() == 10):
        np.testing.assert_array_equal(CROP(Location(scan, mask=saved(outline, "mask.png"))).pixels, by_box)


def test_tint_depth_and_format_do_not_change_the_crop(saved, tmp_path):
    grey = sonogram()
    save_dicom(tmp_path / "scan.dcm", grey.astype(np.uint16) * 16, Modality="US")
    tinted = saved((grey[..., None] * [0.8, 0.9, 1.15]).round().astype(np.uint8), "tinted.png")
    for path in (tmp_path / "scan.dcm", tinted):
        crop = CROP(Location(path, box=BOX))
        np.testing.assert_allclose(crop.pixels, CROP(Location(saved(grey), box=BOX)).pixels, atol=0.01)
        assert crop.warnings == ()


@pytest.mark.parametrize(("rows", "expected"), [(slice(110, 130), (OVERLAID,)), (slice(250, 270), ())])
def test_doppler_is_flagged_only_over_the_lesion(saved, rows, expected):
    colors = np.dstack([sonogram()] * 3)
    colors[rows, 150:175], colors[rows, 220:245] = (230, 30, 0), (0, 60, 240)
    assert CROP(Location(saved(colors), box=BOX)).warnings == expected


def test_a_box_around_the_whole_picture_is_flagged(saved):
    assert CROP(Location(saved(sonogram()), box=(0, 0, 400, 300))).warnings == (NO_SURROUNDINGS,)


@pytest.mark.parametrize("modality", ["MG", "CT", "MR"])
def test_another_modality_is_refused(tmp_path, modality):
    save_dicom(tmp_path / "other.dcm", sonogram().astype(np.uint16), Modality=modality)
    with refused(f"modality {modality}", "B-mode"):
        CROP(Location(tmp_path / "other.dcm", box=BOX))


@pytest.mark.parametrize(
    ("pixels", "position", "phrase"),
    [
        (sonogram(), {}, "is given no lesion"),
        (sonogram(), {"center": (1, 2, 3)}, "is given a point"),
        (sonogram(), {"box": (300, 200, 700, 500)}, "reaches outside"),
        (sonogram() == 10, {"box": BOX}, "like a mask"),
        (np.zeros((300, 400), np.uint8), {"box": BOX}, "one value"),
    ],
)
def test_what_shows_no_lesion_is_refused(saved, pixels, position, phrase):
    with refused(phrase):
        CROP(Location(saved(pixels), **position))


def test_a_report_says_that_its_close_up_is_stretched(saved):
    location = Location(saved(sonogram()), box=BOX)
    caption = CROP.report_views(CROP.open(location.image), location).caption
    assert "The lesion is 160 by 40 pixels" in caption
    assert "170 by 84 pixels are stretched" in caption
