import json

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter, maximum_filter, uniform_filter

from cbm_components import MammogramCrop, load_model
from cbm_components.cli import main
from cbm_components.data.images import Picture, read_picture
from cbm_components.data.manifest import Lesion, ManifestRows
from cbm_components.data.specks import find_specks
from tests.dicoms import dataset, save_dicom
from tests.helpers import refused, save_nifti


def cut(pixels, specks, pixel_mm=0.05):
    lesion = Lesion(None)
    return (
        MammogramCrop(image_size=32, specks=specks)
        .cut(Picture(pixels.astype(np.float32), pixel_mm=pixel_mm), lesion)
        .pixels[0]
    )


def test_a_speck_survives_shrinking_that_would_erase_it():
    pixels = np.linspace(0, 1, 640) + np.random.default_rng(0).normal(0, 0.02, (640, 640))
    marked = pixels.copy()
    marked[208:212, 108:112] += 0.3
    plain, kept = (cut(marked, specks) - cut(pixels, specks) for specks in (0, 0.5))
    assert plain.max() < 0.02
    assert kept[10, 5] == kept.max() > 0.2


@pytest.mark.parametrize("shape", [(1, 2), (2, 1), (3, 500), (41, 37), (300, 200)])
def test_specks_stay_in_range_and_ignore_the_files_scale(shape):
    pixels = np.random.default_rng(0).random(shape)
    crop = cut(pixels, 0.5)
    assert 0 <= crop.min() <= crop.max() <= 1
    np.testing.assert_allclose(cut(4000 * pixels + 90, 0.5), crop, atol=1e-3)


def test_a_stated_pixel_size_gives_another_detector_the_same_crop():
    film = gaussian_filter(np.random.default_rng(0).random((120, 120)), 1)
    digital = film.reshape(60, 2, 60, 2).mean(axis=(1, 3))
    right, wrong = (np.abs(cut(digital, 0.5, pixel_mm) - cut(film, 0.5)).mean() for pixel_mm in (0.1, 0.05))
    assert right < wrong / 2


@pytest.mark.parametrize(("width", "read"), [(0.07, 0.07), (1, None), (25.4 / 96, None)])
def test_only_a_detectors_pixel_size_is_believed(tmp_path, width, read):
    pixels = np.random.default_rng(0).integers(0, 4000, (30, 20), dtype=np.uint16)
    nifti = save_nifti(tmp_path / "crop.nii", pixels, np.diag([width, width, 1, 1]))
    dicom = save_dicom(tmp_path / "crop.dcm", pixels, Modality="MG", ImagerPixelSpacing=[round(width, 4)] * 2)
    assert [read_picture(path).pixel_mm for path in (nifti, dicom)] == pytest.approx([read, read])


def test_a_pixel_size_is_taken_from_the_user_and_never_assumed(tmp_path, capsys):
    pixels = np.random.default_rng(0).integers(0, 4000, (200, 180), dtype=np.uint16)
    for name in ("given.png", "bare.png", "um.png"):
        Image.fromarray(pixels).save(name)
    save_dicom(tmp_path / "stated.dcm", pixels, ImagerPixelSpacing=[0.085] * 2)
    rows = ["case_id,image,pixel_mm", "dicom,stated.dcm,", "given,given.png,0.085", "bare,bare.png,", "um,um.png,85"]
    (tmp_path / "manifest.csv").write_text("\n".join(rows))
    model = load_model("calc")
    for _ in range(2):  # the second time from the cache
        dicom, given, bare, wrong = model.explain_rows(ManifestRows("manifest.csv"), cache_dir="cache")
        assert given.malignancy == pytest.approx(dicom.malignancy, abs=1e-5)
        assert "states no pixel size" in bare.problem
        assert "pixel_mm of 85" in wrong.problem
    with refused("bare.png states no pixel size", "--pixel_mm"):
        model.explain("bare.png")
    main(["predict", "calc", "bare.png", "--pixel_mm", "0.085", "--json"])
    assert json.loads(capsys.readouterr().out)["malignancy"] == pytest.approx(dicom.malignancy, abs=1e-5)
    assert load_model("mass").explain("bare.png").notes == ()


def view(code):
    return {"ViewCodeSequence": [dataset(ViewModifierCodeSequence=[dataset(CodeValue=code)])]}


IMAGER, FACTOR = {"ImagerPixelSpacing": [0.09, 0.09]}, {"EstimatedRadiographicMagnificationFactor": 1.8}


@pytest.mark.parametrize(
    ("attributes", "pixel_mm"),
    [
        (IMAGER | FACTOR, 0.05),
        (IMAGER | FACTOR | {"PixelSpacing": [0.09, 0.09]}, 0.05),
        (IMAGER | FACTOR | {"PixelSpacing": [0.06, 0.06]}, 0.06),
        (IMAGER | {"DistanceSourceToDetector": 660, "DistanceSourceToPatient": 440}, 0.06),
        (IMAGER | FACTOR | view("399163009"), 0.05),
        (IMAGER | view("399055006"), 0.09),
        (IMAGER | {"PixelSpacing": [1, 1]}, 0.09),
        (IMAGER | {"PixelSpacing": [0.9, 0.9]}, None),
        (FACTOR | {"NominalScannedPixelSpacing": [0.09, 0.09]}, 0.05),
        (FACTOR | {"PixelSpacing": [0.05, 0.05], "PixelSpacingCalibrationType": "GEOMETRY"}, 0.05),
        ({"PixelSpacing": [0.07, 0.07], "EstimatedRadiographicMagnificationFactor": 1.05}, 0.07),
    ],
)
def test_the_pixel_size_is_the_one_in_the_breast(tmp_path, attributes, pixel_mm):
    path = save_dicom(tmp_path / "a", np.eye(4, dtype=np.uint16), **attributes)
    assert read_picture(path).pixel_mm == pytest.approx(pixel_mm)


@pytest.mark.parametrize(
    "attributes",
    [
        IMAGER | view("399163009"),
        IMAGER | view("R-102D6") | {"EstimatedRadiographicMagnificationFactor": 1},
        FACTOR | {"PixelSpacing": [0.09, 0.09]},
    ],
)
def test_a_magnification_view_of_unknown_scale_is_refused(tmp_path, attributes):
    path = save_dicom(tmp_path / "a", np.arange(400, dtype=np.uint16).reshape(20, 20), **attributes)
    with refused("magnification view", "--pixel_mm"):
        MammogramCrop(specks=0.5)(Lesion(path))


def test_a_box_larger_than_any_breast_is_refused():
    with refused("2000 pixels long", "400 mm"):
        cut(np.random.default_rng(0).random((2000, 20)), 0.5, 0.2)


@pytest.mark.parametrize("shape", [(1, 3), (9, 40), (181, 203)])
def test_specks_are_those_that_the_filters_of_scipy_give(shape):
    pixels = np.random.default_rng(0).random(shape, dtype=np.float32) ** 8
    contrast = uniform_filter(pixels, 2) - uniform_filter(pixels, 11)
    noise = 1.48 * np.median(np.abs(contrast)) + 1e-4
    expected = maximum_filter(contrast, max(1, round(1.5 * max(shape) / 48))) / (12 * noise)
    assert np.allclose(find_specks(pixels, 48), expected.clip(0, 1), atol=1e-4)
