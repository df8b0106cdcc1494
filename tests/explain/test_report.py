import pytest
from playwright.sync_api import expect

from cbm_components import load_model
from tests.helpers import NODULE


@pytest.fixture
def show(browser, tmp_path):
    """Opens an explanation's page, which must raise no error and load nothing but itself."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 720}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url.endswith("/page.html") or faults.append(request.url))

    def open_page(model, explanation):
        model.write_report(explanation, "page.html")
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield open_page
    page.close()
    assert not faults


def assert_shows(page, explanation):
    assert float(page.get_attribute("#malignancy", "data-exact")) == pytest.approx(explanation.malignancy, abs=1e-9)
    question = explanation.first_question
    row, name = ("group", question.title) if question.kind == "group" else ("concept", explanation.check_first)
    assert page.get_attribute(".is-first", f"data-{row}") == name
    assert (page.inner_text("#verdict") == "Suspicious") == explanation.is_suspicious
    for name, share in explanation.contributions.items():
        assert page.inner_text(f"[data-concept={name}] .share") == f"{share:+.2f}"


def answer(page, concept, word):
    page.locator(f"[data-concept={concept}]").get_by_role("button", name=word, exact=True).click()


def test_correcting_in_the_page_gives_what_the_model_gives(show, nodule_model, scan):
    model = load_model(nodule_model)
    explanation = model.explain(scan, at=NODULE)
    page = show(model, explanation.correct(round=1))
    assert_shows(page, explanation.correct(round=1))
    answer(page, "large", "Absent")
    answer(page, "calcification", "Present")
    assert_shows(page, explanation.correct(round=1, large=0, calcification=1))
    assert set(page.inner_text("#option").split()[1].split(",")) == {"round=1", "large=0", "calcification=1"}
    answer(page, "large", "Absent")
    assert_shows(page, explanation.correct(round=1, calcification=1))
    page.get_by_text("Undo corrections").click()
    assert_shows(page, explanation)
    expect(page.locator("#before")).to_be_hidden()


def test_every_concept_has_a_map_of_its_own_and_density_has_grades(show, mass_model, mass_cohort):
    model = load_model(mass_model)
    explanation = model.explain(mass_cohort / "phantom-0001.png", box=(4, 4, 60, 56))
    page = show(model, explanation)
    maps = page.locator(".map img").evaluate_all("maps => maps.filter(map => map.naturalWidth).map(map => map.src)")
    assert len(set(maps)) == 14
    page.locator(".map").nth(3).click()
    expect(page.locator(".overlay")).to_be_visible()
    assert page.get_attribute(".overlay", "src") == maps[3]
    answer(page, "breast_density", "C")
    assert_shows(page, explanation.correct(breast_density=2 / 3))
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280


def test_the_page_states_its_limits_and_keeps_text_as_text(show, nodule_model, scan):
    model, name = load_model(nodule_model), "</title></script><img src=x onerror=console.log(1)> {{ 7*7 }}"
    page = show(model, model.explain(scan, at=(80, 135, -10), case_id=name))
    assert page.inner_text("h1") == name
    expect(page.get_by_role("alert")).to_contain_text("The point is in air")
    for phrase in ("For research use only", "not a patient's risk of cancer", "Calibrated where"):
        expect(page.get_by_text(phrase)).to_be_in_viewport()
