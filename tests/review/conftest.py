import pytest

from cbm_components.review.annotations import Annotations
from cbm_components.review.cohort import Cohort
from cbm_components.review.store import ReviewStore
from tests.helpers import config_of, edit_manifest
from tests.review.serving import in_thread


@pytest.fixture
def concepts():
    return config_of("lidc")["concepts"]


@pytest.fixture
def unannotated(cohort, concepts):
    edit_manifest(cohort, lambda row: dict.fromkeys(concepts, ""))
    return cohort


@pytest.fixture
def open_annotations(cohort, concepts, tmp_path):
    """Reads `cohort` and the store anew, as a restart does."""
    return lambda: Annotations(Cohort(cohort / "manifest.csv", concepts, seed=0, fold=0), ReviewStore(tmp_path))


@pytest.fixture
def api(nodule_model, cohort):
    with in_thread(nodule_model, cohort) as api:
        yield api


@pytest.fixture
def page(browser):
    """A tab that must raise no error and ask no other machine for anything."""
    page, faults = browser.new_page(viewport={"width": 1366, "height": 700}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
    yield page
    page.close()
    assert not faults
