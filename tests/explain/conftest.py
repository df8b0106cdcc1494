import pytest

from cbm_components import load_model
from tests.drawn import save_spiculated_scan


@pytest.fixture(scope="session")
def shipped_lidc():
    return load_model("lidc")


@pytest.fixture
def spiculated_scan(tmp_path):
    return save_spiculated_scan(tmp_path / "spiculated.nii")
