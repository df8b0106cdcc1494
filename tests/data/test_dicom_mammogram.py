import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from pydicom import uid

from cbm_components import MammogramCrop
from cbm_components.data.images import read_picture
from cbm_components.data.manifest import Lesion
from tests.dicoms import save_dicom, save_slice, zip_folder
from tests.helpers import refused, save_nifti

PIXELS = np.random.default_rng(0).integers(500, 3000, (40, 32)).astype(np.uint16)


def crop(path, **position):
    return MammogramCrop(image_size=40)(Lesion(2, "", "", path, **position))


@pytest.mark.parametrize("box", [None, (2, 5, 30, 25)])
def test_one_mammogram_gives_one_crop_in_every_form(tmp_path, box):
    Image.fromarray(PIXELS).save(tmp_path / "a.png")
    forms = [
        save_dicom(tmp_path / "folder" / "1-1.dcm", PIXELS, WindowCenter=1000, WindowWidth=100),
        tmp_path / "folder",
        zip_folder(tmp_path / "folder"),
        save_dicom(tmp_path / "1", 4095 - PIXELS, PhotometricInterpretation="MONOCHROME1"),
        save_dicom(tmp_path / "2", 4095 - PIXELS, RescaleSlope=-2, RescaleIntercept=9000),
        save_dicom(tmp_path / "3", PIXELS, syntax=uid.JPEG2000Lossless, ImagerPixelSpacing=[0.1, 0.1]),
        save_dicom(tmp_path / "4", PIXELS, syntax=uid.JPEGLSLossless, Modality="RG", BodyPartExamined="BREAST"),
    ]
    for path in forms:
        result = crop(path, box=box)
        np.testing.assert_allclose(result.pixels, crop(tmp_path / "a.png", box=box).pixels, atol=1e-6)
        assert not result.warnings


@pytest.mark.skipif(not shutil.which("dcmcjpeg"), reason="needs DCMTK")
@pytest.mark.parametrize("process", ["+eb", "+ee"], ids=["8 bits", "12 bits"])
def test_lossy_jpeg_from_another_toolkit(tmp_path, process):
    subprocess.run(["dcmcjpeg", process, "+q", "100", "+Wm", save_dicom(tmp_path / "a", PIXELS), "b"], check=True)
    np.testing.assert_allclose(crop(tmp_path / "b").pixels, crop(tmp_path / "a").pixels, atol=0.02)


def test_padding_is_dark_and_does_not_stretch_the_scale(tmp_path):
    padded, plain = PIXELS.copy(), PIXELS.copy()
    padded[0], padded[1], plain[:2] = 65000, 65535, PIXELS[2:].min()
    path = save_dicom(
        tmp_path / "a", padded, PixelPaddingValue=65535, PixelPaddingRangeLimit=65000, syntax=uid.ImplicitVRLittleEndian
    )
    np.testing.assert_array_equal(read_picture(path).pixels, plain)


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_a_crop_is_told_from_its_mask_by_content(tmp_path, names):
    save_dicom(tmp_path / names[0], PIXELS)
    save_dicom(tmp_path / names[1], 255 * np.eye(90, dtype=np.uint8))
    np.testing.assert_array_equal(read_picture(tmp_path).pixels, PIXELS)
    save_dicom(tmp_path / "c", PIXELS[::-1])
    with refused("several pictures", "\n    c "):
        read_picture(tmp_path)


def test_of_several_views_the_user_picks(tmp_path):
    save_dicom(tmp_path / "a", PIXELS, ImageLaterality="L", ViewPosition="CC")
    save_dicom(tmp_path / "b", PIXELS + 1, ImageLaterality="R", ViewPosition="MLO", SeriesInstanceUID="1.2.3.2")
    with refused("2 mammography series", "L CC", "R MLO"):
        read_picture(tmp_path)
    np.testing.assert_array_equal(read_picture(tmp_path, "1.2.3.2").pixels, PIXELS + 1)


@pytest.mark.parametrize(
    ("pixels", "attributes", "phrase"),
    [
        (PIXELS, {"Modality": "DX", "BodyPartExamined": "CHEST"}, "modality DX (CHEST)"),
        (PIXELS, {"Modality": "US", "BodyPartExamined": "BREAST"}, "modality US"),
        (np.stack([PIXELS, PIXELS]), {}, "tomosynthesis"),
        (PIXELS, {"ImagerPixelSpacing": [6, 6]}, "whole mammogram"),
    ],
)
def test_an_image_of_another_kind_is_refused(tmp_path, pixels, attributes, phrase):
    with refused(phrase):
        crop(save_dicom(tmp_path / "a", pixels, **attributes))


def test_ct_is_no_mammogram(tmp_path):
    with refused("modality CT", "use lidc"):
        crop(save_slice(tmp_path / "a", PIXELS, (0, 0, 0), intercept=0))


def test_doubtful_pictures_carry_a_warning(tmp_path):
    Image.fromarray(np.dstack([PIXELS, PIXELS // 2, PIXELS // 3]).astype(np.uint8)).save(tmp_path / "photo.png")
    doubtful = {
        "FOR PROCESSING": save_dicom(tmp_path / "a", PIXELS, PresentationIntentType="FOR PROCESSING"),
        "modality is 'CR'": save_dicom(tmp_path / "b", PIXELS, Modality="CR"),
        "only 8 by 40 pixels": save_dicom(tmp_path / "c", PIXELS[:, :8]),
        "like a mask": save_dicom(tmp_path / "d", PIXELS % 2),
        "own negative": save_dicom(tmp_path / "e", PIXELS, PresentationLUTShape="INVERSE"),
        "in color": tmp_path / "photo.png",
    }
    for phrase, path in doubtful.items():
        assert [phrase in warning for warning in crop(path).warnings] == [True]


def test_a_box_on_a_nifti_with_flipped_rows_is_doubted(tmp_path):
    for flip, doubts in ((1, 0), (-1, 1)):
        path = save_nifti(tmp_path / "a.nii", PIXELS.T, np.diag([-1, -flip, 1, 1]))
        assert len(crop(path, box=(0, 0, 20, 20)).warnings) == doubts


def test_the_original_crops_are_their_jpegs(real_data):
    folders = sorted((real_data / "dicom" / "cbis-ddsm").glob("Mass-Test*"))
    assert len(folders) == 2
    for folder in folders:
        jpeg = real_data / "cbis-ddsm" / "crops" / f"{folder.name}.jpg"
        assert np.abs(crop(folder).pixels - crop(jpeg).pixels).mean() < 0.02
        assert not crop(folder).warnings  # one lies at the skin line


def test_a_real_whole_mammogram_needs_its_box_even_when_made_smaller(real_data, tmp_path):
    whole = real_data / "dicom" / "MG1_J2KI.dcm"
    with refused("3064 by 4664 pixels", "--box"):
        crop(whole)
    Image.fromarray(read_picture(whole).pixels[::5, ::5].astype(np.uint16)).save(tmp_path / "small.png")
    assert "whole breast" in crop(tmp_path / "small.png").warnings[0]
    assert not crop(tmp_path / "small.png", box=(130, 280, 280, 460)).warnings
