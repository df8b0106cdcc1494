import os
import shutil
from pathlib import Path

import nibabel
import pytest

from cbm_components import write_phantoms
from tests.helpers import config_of, train


@pytest.fixture(autouse=True)
def _away_from_the_repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def real_data():
    if "CBM_TEST_DATA" not in os.environ:
        pytest.skip("CBM_TEST_DATA is not set")
    return Path(os.environ["CBM_TEST_DATA"])


@pytest.fixture(scope="session")
def pristine_cohort(tmp_path_factory):
    """Sixty nodules that stand for a user's own: phantoms with their mark taken off."""
    folder = tmp_path_factory.mktemp("cohort")
    write_phantoms(folder, config_of("lidc")["concepts"], count=60)
    for path in folder.glob("*.nii"):
        image = nibabel.load(path, mmap=False)
        nibabel.Nifti1Image(image.get_fdata(), image.affine).to_filename(path)
    return folder


@pytest.fixture
def cohort(pristine_cohort, tmp_path):
    return shutil.copytree(pristine_cohort, tmp_path / "cohort")


@pytest.fixture(scope="session")
def pristine_run(pristine_cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "run"
    train(folder, dataset_dir=pristine_cohort, annotation_fraction=0.5, fold=1, seed=3)
    return folder


@pytest.fixture
def run(pristine_run, tmp_path):
    """A finished run on `cohort`, copied under another name."""
    return shutil.copytree(pristine_run, tmp_path / "moved run")
