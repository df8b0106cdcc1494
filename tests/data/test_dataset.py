import os
import shutil

import pytest
import torch

from cbm_components import CTCrop, load_cohort
from tests.helpers import config_of, edit_manifest, read_rows, refused

CONCEPTS = config_of("lidc")["concepts"]


def load(folder, preprocessing=None, **options):
    return load_cohort(dataset_dir=folder, concepts=CONCEPTS, preprocessing=preprocessing or CTCrop(), **options)


def test_every_unreadable_image_is_listed_at_once(cohort):
    cut_short = cohort / "phantom-0001.nii"
    cut_short.write_bytes(cut_short.read_bytes()[:2000])
    (cohort / "phantom-0007.nii").write_text("not an image")
    with refused("2 problems", "row 3, column image", "phantom-0001.nii cannot be decoded", "row 9, column image"):
        load(cohort)


def test_a_cohort_past_the_memory_limit_is_refused(cohort):
    with refused("over the limit of 8 GB"):
        load(cohort, CTCrop(image_size=512, spatial_dims=3))


def test_cached_crops_are_not_decoded_again(cohort, tmp_path, monkeypatch):
    first = load(cohort, cache_dir=tmp_path / "cache")
    monkeypatch.delattr("cbm_components.data.modalities.ct.open_volume")
    assert torch.equal(load(cohort, cache_dir=tmp_path / "cache").images, first.images)


def test_a_damaged_cache_entry_is_made_again(cohort, tmp_path):
    first = load(cohort, cache_dir=tmp_path / "cache")
    for kept, path in zip((0, 3, 500), (tmp_path / "cache").rglob("*.npz"), strict=False):
        path.write_bytes(path.read_bytes()[:kept])
    assert torch.equal(load(cohort, cache_dir=tmp_path / "cache").images, first.images)


@pytest.mark.parametrize("change", ["image", "position", "setting"])
def test_the_cache_follows_a_change(cohort, tmp_path, change):
    before, preprocessing = load(cohort, cache_dir=tmp_path / "cache"), CTCrop()
    if change == "image":
        path = cohort / "phantom-0000.nii"
        times = path.stat()
        shutil.copyfile(cohort / "phantom-0001.nii", path)  # the same name, size and date
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    elif change == "position":
        edit_manifest(cohort, lambda row: {"x": -20, "y": -20, "z": 0})
    else:
        preprocessing = CTCrop(crop_mm=40)
    after = load(cohort, preprocessing, cache_dir=tmp_path / "cache")
    assert not torch.equal(after.images, before.images)
    assert torch.equal(after.images, load(cohort, preprocessing).images)
    assert (after.fingerprint == before.fingerprint) == (change == "setting")


def test_real_nodules_lie_at_the_center_of_their_crops(real_data):
    nodules = load(real_data / "lidc")
    assert len(nodules) == len(read_rows(real_data / "lidc" / "manifest.csv"))
    assert not nodules.has_phantoms
    typical = nodules.images[:, 0].median(dim=0).values
    assert typical[23:25, 23:25].mean() > 0.6 > 0.3 > typical[:8, :8].mean()
