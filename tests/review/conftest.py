import shutil

import pytest
from playwright.sync_api import expect

from cbm_components.review.annotations import Annotations
from cbm_components.review.cohort import Cohort
from cbm_components.review.store import ReviewStore
from tests.helpers import config_of, edit_manifest
from tests.review.serving import in_thread

expect.set_options(timeout=30_000)  # the machine may be busy


@pytest.fixture
def concepts():
    return config_of("lidc")["concepts"]


@pytest.fixture
def unannotated(cohort, concepts):
    edit_manifest(cohort, lambda row: dict.fromkeys(concepts, ""))
    return cohort


@pytest.fixture
def masses(mass_cohort, tmp_path):
    return shutil.copytree(mass_cohort, tmp_path / "masses")


@pytest.fixture
def open_annotations(cohort, concepts, tmp_path):
    """Reads `cohort` and the store anew, as a restart does."""
    return lambda: Annotations(Cohort(cohort / "manifest.csv", concepts, seed=0, fold=0), ReviewStore(tmp_path))


@pytest.fixture
def api(nodule_model, cohort):
    with in_thread(nodule_model, cohort) as api:
        yield api


@pytest.fixture
def open_tab(browser):
    """Opens tabs that must raise no error and ask no other machine for anything."""
    context, faults = browser.new_context(viewport={"width": 1366, "height": 700}), []
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    context.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
    yield context.new_page
    context.close()
    assert not faults


@pytest.fixture
def page(open_tab):
    return open_tab()
