import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space

from cbm_components import HybridCBM, PictureCrop, UltrasoundCrop, create_backbone
from cbm_components.data.location import Location
from cbm_components.data.modalities.kinds import GREY_LESION, ImageKind, kinds_seen, mismatch
from cbm_components.data.reading import LesionReader
from tests.dicoms import save_dicom
from tests.generated import BOX, picture
from tests.helpers import refused

CROP = PictureCrop(image_size=32)
PHOTOGRAPH = {"Modality": "XC", "SOPClassUID": uid.VLPhotographicImageStorage}


def cut(path, box=BOX, crop=CROP):
    return crop(Location(path, box=box))


def png(path, pixels, **options):
    Image.fromarray(pixels).save(path, **options)
    return path


def save_as(form, folder, rgb):
    path = folder / "picture.dcm"
    match form:
        case "png" | "tif":
            return png(folder / f"picture.{form}", rgb)
        case "jpg":
            return png(folder / "picture.jpg", rgb, quality=98, subsampling=0)
        case "16 bits":
            tifffile.imwrite(folder / "deep.tif", rgb.astype("u2") * 257)
            return folder / "deep.tif"
        case "turned":
            exif = Image.Exif()
            exif[274] = 6
            return png(folder / "turned.png", np.rot90(rgb), exif=exif)
        case "RGB":
            return save_dicom(path, rgb, PhotometricInterpretation=form, syntax=uid.RLELossless, **PHOTOGRAPH)
        case "YBR_FULL":
            return save_dicom(path, convert_color_space(rgb, "RGB", form), PhotometricInterpretation=form, **PHOTOGRAPH)
        case "YBR_FULL_422":
            file = dcmread(save_dicom(path, rgb, PhotometricInterpretation="RGB", **PHOTOGRAPH))
            file.PixelData = encapsulate([png(folder / "frame.jpg", rgb, quality=98, subsampling=1).read_bytes()])
            file.PhotometricInterpretation, file.file_meta.TransferSyntaxUID = form, uid.JPEGBaseline8Bit
            file.save_as(path)
            return path
    colors, indices = np.unique(rgb.reshape(-1, 3), axis=0, return_inverse=True)
    tables = {}
    for name, column in zip(("Red", "Green", "Blue"), colors.T, strict=True):
        tables[f"{name}PaletteColorLookupTableDescriptor"] = [len(colors), 0, 16]
        tables[f"{name}PaletteColorLookupTableData"] = (column.astype("<u2") * 257).tobytes()
    indices = indices.reshape(rgb.shape[:2]).astype("u1")
    return save_dicom(path, indices, PhotometricInterpretation=form, **tables, **PHOTOGRAPH)


@pytest.mark.parametrize(
    "form", ["png", "jpg", "tif", "16 bits", "turned", "RGB", "YBR_FULL", "YBR_FULL_422", "PALETTE COLOR"]
)
def test_colors_reach_the_crop_as_they_are_in_every_format(tmp_path, form):
    crop = cut(path := save_as(form, tmp_path, picture()))
    error = np.abs(255 * crop.pixels - picture()[8:40, 8:40].transpose(2, 0, 1))
    assert error.mean() < (2 if form.startswith(("jpg", "YBR")) else 1e-3)
    assert (crop.kind, crop.warnings) == (ImageKind("XC" if path.suffix == ".dcm" else "", "color"), ())


def test_a_grey_lesion_has_one_crop_whatever_its_depth_or_the_colors_elsewhere(tmp_path):
    grey = picture(tint=None)
    labeled = grey.copy()
    labeled[:4] = 255, 200, 0
    plain = cut(png(tmp_path / "grey.png", grey))
    deep = cut(save_dicom(tmp_path / "ct.dcm", grey[..., 0].astype("i2") * 9 - 2000, Modality="CT"))
    beside = cut(png(tmp_path / "labeled.png", labeled))
    assert np.allclose(plain.pixels, deep.pixels, atol=1e-6)
    assert np.array_equal(plain.pixels, beside.pixels)
    assert [plain.kind[:2], deep.kind[:2], beside.kind[:2]] == [("", "grey"), ("CT", "grey"), ("", GREY_LESION)]


def test_a_kind_is_refused_only_where_both_sides_tell():
    seen = kinds_seen([ImageKind("US", GREY_LESION), ImageKind("", "grey")])
    assert seen == {"modality": ["US"], "color": ["grey"]}
    assert not mismatch(ImageKind("", "grey"), seen)
    assert not mismatch(ImageKind("US", GREY_LESION), {"color": ["color"]})
    assert mismatch(ImageKind("US", "color"), seen) == ("grey pictures", "a color picture")
    assert mismatch(ImageKind("MG", "grey"), seen) == ("US images", "an image of the modality MG")


def test_a_cached_crop_keeps_its_kind(tmp_path):
    location = Location(png(tmp_path / "picture.png", picture()))
    assert [LesionReader(CROP, tmp_path).crop(location).kind for _ in range(2)] == [ImageKind(color="color")] * 2


def test_what_cannot_be_read_in_full_is_refused(tmp_path):
    Image.fromarray(picture()).convert("YCbCr").save(tmp_path / "ycbcr.tif")
    with refused("YCBCR", "Save it as RGB"):
        cut(tmp_path / "ycbcr.tif")
    with refused("3 frames"):
        cut(save_dicom(tmp_path / "loop.dcm", picture().transpose(2, 0, 1).copy(), Modality="US"))
    with refused("like a mask"):
        cut(png(tmp_path / "mask.png", np.pad(np.full((16, 16), 255, "u1"), 16)))


def test_ultrasound_reads_a_tint_as_grey_and_refuses_other_modalities(tmp_path):
    grey, crop = picture(tint=None), UltrasoundCrop()
    tinted = np.dstack([grey * [1, 0.8, 0.5], np.full(grey.shape[:2], 255)]).round().astype("u1")
    from_dicom = cut(save_dicom(tmp_path / "us.dcm", grey[..., 0], Modality="US"), crop=crop)
    assert np.abs(cut(png(tmp_path / "tinted.png", tinted), crop=crop).pixels - from_dicom.pixels).max() < 0.02
    with refused("MG", "ultrasound"):
        cut(save_dicom(tmp_path / "mg.dcm", grey[..., 0]), crop=crop)


def test_the_views_of_an_upright_picture_only_swap_left_and_right():
    backbone = create_backbone("small_cnn", image_size=16, channels=3)
    network = HybridCBM(backbone=backbone, concepts=["a"], views=4, turned_views=True, turns_freely=False).eval()
    image = torch.linspace(0, 1, 3 * 16 * 16).view(1, 3, 16, 16)
    assert torch.allclose(network.embed(image)[0], backbone(torch.cat([image, image.flip(-1)])))
