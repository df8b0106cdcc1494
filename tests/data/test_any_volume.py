import nibabel
import numpy as np
import pytest
from pydicom import uid

from cbm_components import VolumeCrop
from cbm_components.data.location import Location
from cbm_components.data.modalities.kinds import ImageKind
from tests.dicoms import save_slice
from tests.generated import CENTER, SCAN_AFFINE, scan
from tests.helpers import refused, save_nifti
from tests.masks import save_array

LPS = np.diag([-1, -1, 1, 1]) @ SCAN_AFFINE


def cut(path, dims=2, **place):
    return VolumeCrop(image_size=16, crop_mm=16, spatial_dims=dims)(Location(path, **place or {"center": CENTER}))


def save_mr(folder, voxels, modality="MR"):
    for index, plane in enumerate(voxels.T):
        geometry = {"ImageOrientationPatient": [-1, 0, 0, 0, -1, 0], "PixelSpacing": [1.5, 1.5]}
        kind = {
            "Modality": modality,
            "SOPClassUID": uid.MRImageStorage,
            "AcquisitionNumber": index % 2 * (modality == "MR"),
        }
        save_slice(folder / f"IM{index}", plane, (-1.5, 1.5, 2 * index), intercept=0, **geometry, **kind)
    return folder


@pytest.mark.parametrize("dims", [2, 3])
def test_every_format_and_a_mask_give_one_crop(tmp_path, dims):
    expected = cut(nifti := save_nifti(tmp_path / "scan.nii.gz", scan(), SCAN_AFFINE), dims)
    assert (expected.pixels.shape, expected.kind) == ((1, *[16] * dims), ImageKind(values="other"))
    mask = save_nifti(tmp_path / "mask.nii", (scan() > 650).astype("u1"), SCAN_AFFINE)
    others = [cut(save_array(tmp_path / name, scan(), LPS), dims) for name in ("scan.nrrd", "scan.mha")]
    others += [cut(nifti, dims, mask=mask), cut(save_mr(tmp_path / "mr", scan()), dims)]
    assert [np.abs(other.pixels - expected.pixels).max() for other in others] == pytest.approx([0] * 4, abs=1e-5)
    assert others[-1].kind.modality == "MR"


@pytest.mark.parametrize("seed", range(4))
def test_neither_a_factor_nor_the_order_of_the_axes_changes_the_crop(tmp_path, seed):
    random = np.random.default_rng(seed)
    padding = [(0, more) for more in random.integers(30, 90, 3)]
    voxels = np.pad(scan(seed), padding, "wrap").astype("f4")
    order = np.column_stack([random.permutation(3), random.choice([-1, 1], 3)])
    factor = np.float32(10 ** random.uniform(-4, 4))
    nibabel.Nifti1Image(voxels * factor, SCAN_AFFINE).as_reoriented(order).to_filename(tmp_path / "other.nii")
    expected = cut(save_nifti(tmp_path / "scan.nii", voxels, SCAN_AFFINE))
    assert np.allclose(cut(tmp_path / "other.nii").pixels, expected.pixels, atol=1e-4)


def test_a_hot_voxel_changes_little_and_a_bright_lesion_keeps_its_detail(tmp_path):
    def crop_of(voxels):
        return cut(save_nifti(tmp_path / "scan.nii", voxels, SCAN_AFFINE)).pixels[0]

    hot = scan()
    hot[-1, -1, -1] = 30_000
    assert np.abs(crop_of(hot) - crop_of(scan())).max() < 0.01
    core = crop_of(scan(contrast=1500, radius=4))[7:9, 7:9]
    assert 0.9 < core.min() < core.max() < 1


def test_ct_is_known_by_its_values_and_a_mask_is_refused(tmp_path):
    ct = np.where(scan() == 0, -1000, scan() - 460).astype("i2")
    assert cut(save_nifti(tmp_path / "ct.nii", ct, SCAN_AFFINE)).kind == ImageKind(values="Hounsfield")
    with refused("like a mask"):
        cut(save_nifti(tmp_path / "mask.nii", (scan() > 650).astype("u1"), SCAN_AFFINE))
