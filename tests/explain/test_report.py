import io
import re
import zlib
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from scipy.special import logit

from cbm_components import load_model
from cbm_components.explain.wording import FLAGGED
from tests.helpers import NODULE
from tests.pages import on_page

SOME_PART_IS_CUT_OFF = """[...document.querySelectorAll("header *, main *")]
  .some(part => part.getBoundingClientRect().right > innerWidth)"""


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
    assert (page.inner_text("#verdict") == "Suspicious") == bool(explanation.is_suspicious)
    for name, share in explanation.contributions.items():
        assert page.inner_text(f"[data-concept={name}] .share") == on_page(share)
        assert page.inner_text(f"[data-concept={name}] .lack").removeprefix("for being ") == explanation.describe_lack(
            name
        )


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


def test_on_a_phone_each_concept_keeps_its_bar_and_buttons_under_the_score(show, mass_model, mass_cohort):
    model = load_model(mass_model)
    explanation = model.explain(mass_cohort / "phantom-0001.png", box=(4, 4, 60, 56), case_id="long" * 40)
    page = show(model, explanation)
    expect(page.get_by_text("No maps.")).to_be_visible()
    for width in (1280, 800, 390):
        page.set_viewport_size({"width": width, "height": 720})
        assert page.evaluate(SOME_PART_IS_CUT_OFF) is False
    answer(page, "breast_density", "C")
    assert_shows(page, explanation.correct(breast_density=2 / 3))
    row = page.locator("[data-concept=breast_density]")
    for part in (page.locator("#malignancy"), row.locator("th"), row.locator(".axis"), row.locator(".answers")):
        expect(part).to_be_in_viewport(ratio=0.9)


def test_a_laptop_shows_a_map_with_its_name_and_key_and_the_overview(show, shipped_lidc, spiculated_scan):
    explanation = shipped_lidc.explain(spiculated_scan, at=(0, 0, 0))
    page = show(shipped_lidc, explanation)
    page.set_viewport_size({"width": 1366, "height": 680})
    page.get_by_label("Show the map of Spiculation").click()
    assert page.get_attribute(".overlay", "src") == explanation.concept_maps["spiculation"].overlay()
    expect(page.locator("#key")).to_contain_text("Spiculation: green")
    for part in (".overlay", "#key", ".locator", "#malignancy"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    expect(page.locator("[data-concept=large]")).to_contain_text("No map: no one place")
    expect(page.locator("[data-concept=calcification]")).to_contain_text("No map: unlikely")
    expect(page.locator(".notes")).to_contain_text(explanation.missing_maps["large"])


def test_a_lesion_is_enlarged_to_the_files_own_pixels(show, mass_model, mass_cohort):
    lesion = np.array(Image.open(mass_cohort / "phantom-0001.png").resize((900, 900)))
    lesion[450, 440:460] = [0, 255] * 10  # any resampling would blur these
    model = load_model(mass_model)
    page = show(model, model.explain(np.pad(lesion, 50), box=(50, 50, 950, 950)))
    page.set_viewport_size({"width": 1000, "height": 1100})
    page.get_by_role("button", name="Enlarge").click()
    page.get_by_role("button", name="1:1").click()
    shown = np.array(Image.open(io.BytesIO(page.locator("#stage .lesion").screenshot())).convert("L"))
    assert any(np.array_equal(row[:900], lesion[450]) for row in shown[449:452])
    page.get_by_label("Zoom in").click()
    expect(page.locator("#scale")).to_have_text("150%")


def test_a_flag_and_the_name_stay_when_scrolled_or_printed_and_there_is_no_verdict(show, nodule_model, scan):
    model = load_model(nodule_model)
    page = show(model, model.explain(scan, at=(80, 135, -10), case_id="in air"))
    page.set_viewport_size({"width": 390, "height": 500})
    answer(page, "large", "Present")
    page.locator(".notes p").last.scroll_into_view_if_needed()
    for words in ("in air", FLAGGED):
        expect(page.locator("header").get_by_text(words)).to_be_in_viewport(ratio=1)
    assert not re.search("Suspicious|Below threshold|Malignancy score, threshold", page.inner_text("body"))
    # A color that nothing else has tells on which sheets the header is.
    page.add_style_tag(content="h1, #verdict { color: #0000ff !important }")
    printed = page.pdf(format="A5")
    streams = [
        zlib.decompress(found) for found in re.findall(rb"FlateDecode[^>]*>> stream\n(.*?)\nendstream", printed, re.S)
    ]
    assert sum(b"0 0 1 rg" in stream for stream in streams) == printed.count(b"/Type /Page\n") > 1


def test_no_two_labels_contradict_each_other(show, nodule_model, scan):
    model = load_model(nodule_model)
    real = replace(model.explain(scan, at=NODULE), warnings=())
    explanation = replace(
        real,
        predicted=real.predicted | {"round": real.means["round"] + 1e-4, "calcification": 0.0},
        weights=real.weights | {"round": -1.0, "calcification": -3.0},
    )
    aucs = {"concept_aucs": {"round": 0.8496, "large": 0.8504}, "concept_positives": {}}
    score = round(explanation.malignancy, 2) - 0.002
    info = replace(model.info, threshold=score + 0.001, validation={**model.info.validation, **aucs})
    explanation = replace(explanation, model=info, baseline=logit(score) - sum(explanation.contributions.values()))
    page = show(model, explanation)
    assert_shows(page, explanation)
    shown = [page.inner_text(part) for part in ("#malignancy", "#verdict", "#limit")]
    assert shown == [f"{score:.3f}", "Below threshold", f"{info.threshold:.3f}"]
    assert f"{shown[0]}, below the threshold of {shown[2]}" in str(explanation)
    assert {page.inner_text(f"[data-concept={name}] .grade") for name in ("round", "large")} == {"Good"}
    assert page.inner_text("[data-concept=round] .share") == "0.00"
    assert page.inner_text("[data-concept=calcification] .lack") == "for being absent"
    assert re.search(r"calcification .* for being absent", str(explanation))
    assert "-0.00" not in str(explanation)


def test_the_page_states_its_limits_and_keeps_text_as_text(show, nodule_model, scan):
    model, name = load_model(nodule_model), "</title></script><img src=x onerror=console.log(1)> {{ 7*7 }}"
    page = show(model, model.explain(scan, at=(80, 135, -10), case_id=name))
    assert page.inner_text("h1") == name
    expect(page.get_by_role("alert")).to_contain_text("The point is in air")
    for phrase in ("For research use only", "not a patient's risk of cancer", "Calibrated where"):
        expect(page.get_by_text(phrase)).to_be_in_viewport()


def test_a_pooled_lesion_has_a_map_on_the_view_that_shows_the_concept(show, shipped_lidc, spiculated_scan, scan):
    plain, spiculated = (
        shipped_lidc.explain(scan, at=(80, 135, -10)),
        shipped_lidc.explain(spiculated_scan, at=(0, 0, 0)),
    )
    page = show(shipped_lidc, plain.pooled_with(spiculated))
    page.get_by_label("Show the map of Spiculation").click()
    assert [overlay.is_visible() for overlay in page.locator("figure .overlay").all()] == [False, True]
