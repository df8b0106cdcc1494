import os
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from scipy.ndimage import map_coordinates

from cbm_components import write_phantoms
from tests.dicoms import save_series
from tests.helpers import BUNDLES, PLACED, config_of, train


@pytest.fixture(autouse=True)
def _away_from_the_repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def real_data():
    if "CBM_TEST_DATA" not in os.environ:
        pytest.skip("CBM_TEST_DATA is not set")
    return Path(os.environ["CBM_TEST_DATA"])


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="session")
def pristine_cohort(tmp_path_factory):
    """Sixty nodules that stand for a user's own: phantoms with their mark taken off, in 52 by 52 voxels of 1 mm."""
    folder = tmp_path_factory.mktemp("cohort")
    write_phantoms(folder, config_of("lidc")["concepts"], count=60)
    for path in folder.glob("*.nii"):
        image = nibabel.load(path, mmap=False)
        steps = (np.arange(52) - 25.5) / image.affine[0, 0] + (image.shape[0] - 1) / 2
        voxels = map_coordinates(image.get_fdata(), np.meshgrid(steps, steps, 0, indexing="ij"), order=1)
        nibabel.Nifti1Image(voxels.round(), PLACED).to_filename(path)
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


@pytest.fixture(scope="session")
def nodule_model(pristine_cohort, tmp_path_factory):
    """The folder of a model that has learned enough for its answers to depend on the lesion."""
    folder = tmp_path_factory.mktemp("runs") / "nodules"
    train(folder, dataset_dir=pristine_cohort, epochs=25, image_size=24, val_interval=25)
    return folder


@pytest.fixture(scope="session")
def mass_cohort(tmp_path_factory):
    """Sixty masses that stand for a user's own, in 128 by 128 pixels."""
    folder = tmp_path_factory.mktemp("masses")
    write_phantoms(folder, config_of("mass")["concepts"], count=60)
    for path in folder.glob("*.png"):
        Image.fromarray(np.array(Image.open(path).resize((128, 128)))).save(path)
    return folder


@pytest.fixture(scope="session")
def mass_model(mass_cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "masses"
    train(folder, BUNDLES / "mass", dataset_dir=mass_cohort, epochs=15, image_size=24, learning_rate=0.003)
    return folder


@pytest.fixture
def scan(pristine_cohort, tmp_path):
    """A DICOM series of lung, with air beside it. Its nodule is the cohort's `phantom-0003`, at `NODULE`."""
    hu = np.full((3, 160, 160), -850.0)
    hu[:, 110:] = -1000
    hu[1, 20:72, 40:92] = nibabel.load(pristine_cohort / "phantom-0003.nii").get_fdata()[::-1, ::-1, 0].T
    return save_series(tmp_path / "scan", hu, heights=(-11, -10, -9))
