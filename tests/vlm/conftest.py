import shutil

import pytest

from tests.helpers import BUNDLES, read_rows, train, write_rows
from tests.vlm.seeded import write_checkpoints, write_images


@pytest.fixture(scope="session")
def seeded(tmp_path_factory):
    """A folder with a checkpoint of each encoder, their vocabulary, and the images of the reference outputs."""
    folder = tmp_path_factory.mktemp("seeded")
    write_checkpoints(folder)
    write_images(folder)
    return folder


@pytest.fixture(scope="session")
def few_masses(mass_cohort, tmp_path_factory):
    """Masses of which four patients, two of each diagnosis, are the test split."""
    folder = shutil.copytree(mass_cohort, tmp_path_factory.mktemp("few") / "masses")
    rows = read_rows(folder / "manifest.csv")
    test = [row for label in "01" for row in [row for row in rows if row["malignant"] == label][:2]]
    split = [{**row, "patient_id": row["case_id"], "split": "test" if row in test else "train"} for row in rows]
    write_rows(folder / "manifest.csv", split)
    return folder


@pytest.fixture(scope="session")
def standard_mass(few_masses, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "standard mass"
    train(folder, BUNDLES / "mass", dataset_dir=few_masses, method="standard")
    return folder


@pytest.fixture(scope="session")
def standard_lidc(pristine_cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "standard lidc"
    train(folder, dataset_dir=pristine_cohort, method="standard")
    return folder
