import re
import shutil

import pytest
from playwright.sync_api import expect

from cbm_components import load_model
from tests.drawn import save_spiculated_scan
from tests.helpers import NODULE, edit_manifest, write_rows
from tests.pages import on_page
from tests.review.serving import (
    answer_button,
    go_to,
    in_thread,
    press,
    press_at_once,
    saved_answers,
    score_on,
    shown_case,
    sign_in,
    wait_for,
)


def picture(page):
    return page.locator("#canvas").evaluate("canvas => canvas.toDataURL()")


def test_keys_correct_the_diagnosis_as_the_model_does_and_save_only_what_was_said(page, api, nodule_model, cohort):
    case_id = sign_in(page, api)
    explanation = load_model(nodule_model).explain(cohort / f"{case_id}.nii")
    assert score_on(page) == pytest.approx(explanation.malignancy)
    assert page.get_attribute(".is-first", "data-concept") == explanation.check_first

    press(page, "a", "p", "u")
    corrected = explanation.correct(obvious=0, calcification=1)
    assert score_on(page) == pytest.approx(corrected.malignancy)
    for name, share in corrected.contributions.items():
        assert page.inner_text(f"[data-concept={name}] .share").split()[0] == on_page(share)
    said = {"obvious": 0, "calcification": 1, "round": "unsure"}
    assert saved_answers(page, api, case_id) == said
    press(page, "Shift+C")
    assert saved_answers(page, api, case_id) == {name: round(p) for name, p in explanation.predicted.items()} | said

    press(page, "Enter")
    passed_over = shown_case(page, other_than=case_id)
    press(page, "z")
    assert shown_case(page, other_than=passed_over) == case_id
    expect(page.locator(".answers [aria-pressed=true]")).to_have_count(3)
    assert (saved_answers(page, api, case_id), api.history(passed_over)) == (said, [])
    press(page, "e")
    expect(page.locator("#sheet code")).to_contain_text(f"--dataset_dir {cohort / 'reviews' / 'exports' / '1'}")


def test_a_blind_read_never_fetches_the_models_answers_and_is_marked(page, api):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    case_id = sign_in(page, api, blind=True)
    press(page, "m", "c", "Shift+C", "p")
    assert saved_answers(page, api, case_id) == {"obvious": 1}
    assert not [url for url in asked if re.search(r"infer|prepare|saliency\?", url)]
    expect(page.locator("#malignancy")).to_be_hidden()

    press(page, "b")
    expect(page.locator("#malignancy")).to_be_visible()
    press(page, "b")
    expect(page.locator("#read-note")).to_contain_text("Not blind")
    press(page, "a")
    saved_answers(page, api, case_id)
    assert [review["blind"] for review in api.history(case_id)] == [True, False]


def test_a_scan_scrolls_windows_and_zooms(page, nodule_model, scan, tmp_path):
    name = "<img src=x onerror=alert(1)> #1&2"
    write_rows(tmp_path / "manifest.csv", [{"case_id": name, "image": scan, **dict(zip("xyz", NODULE, strict=True))}])
    with in_thread(nodule_model, tmp_path) as api:
        assert sign_in(page, api) == name == page.inner_text("#rows li")
        expect(page.locator("#slice")).to_have_text("Slice 2 of 3 · z -10.0 mm")
        middle = "canvas => canvas.getContext('2d').getImageData(canvas.width / 2, canvas.height / 2, 1, 1).data[0]"
        nodule, pictures = page.locator("#canvas").evaluate(middle), [picture(page)]
        press(page, "PageUp")
        expect(page.locator("#slice")).to_have_text("Slice 3 of 3 · z -9.0 mm")
        assert page.locator("#canvas").evaluate(middle) == 85 < nodule  # -850 HU in the lung window
        press(page, "PageDown")
        expect(page.locator("#slice")).to_have_text("Slice 2 of 3 · z -10.0 mm")
        for key in ("+", "j", "Shift+ArrowRight", "w"):
            pictures.append(picture(page))
            press(page, key)
        expect(page.locator("#window")).to_have_text("W 400 L 40 HU")
        assert len({*pictures, picture(page)}) == 5
        press(page, "r")
        assert picture(page) == pictures[0]


def test_a_map_is_drawn_or_its_lack_explained_and_a_flagged_lesion_has_no_verdict(page, scan, tmp_path):
    spiculated = {"case_id": "strands", "image": save_spiculated_scan(tmp_path / "one.nii"), "x": 0, "y": 0, "z": 0}
    write_rows(tmp_path / "manifest.csv", [spiculated, {"case_id": "air", "image": scan, "x": 80, "y": 135, "z": -10}])
    with in_thread("lidc", tmp_path) as api:
        sign_in(page, api)
        go_to(page, "strands")
        page.locator("[data-concept=large] .title").click()
        plain = picture(page)
        press(page, "m")
        expect(page.locator("#map-state")).to_contain_text("Large has no map. It describes")
        assert picture(page) == plain
        page.locator("[data-concept=spiculation] .title").click()
        expect(page.locator("#map-state")).to_have_text("Spiculation: green where it is seen")
        assert picture(page) != plain
        expect(page.locator("[data-concept=calcification] .share")).to_contain_text("as absent")
        go_to(page, "air")
        expect(page.locator("#verdict")).to_have_text("Doubtful input")
        expect(page.locator("#diagnosis .gauge")).to_be_hidden()


def test_a_mammograms_concepts_all_fit_and_density_has_grades(page, mass_model, mass_cohort, tmp_path):
    with in_thread(mass_model, shutil.copytree(mass_cohort, tmp_path / "masses")) as api:
        case_id = sign_in(page, api)
        expect(page.locator("[data-concept=breast_density]")).to_be_in_viewport(ratio=1)
        press(page, "Shift+A")
        assert list(saved_answers(page, api, case_id).values()) == [0] * 13
        answer_button(page, "breast_density", "C").click()
        assert saved_answers(page, api, case_id)["breast_density"] == pytest.approx(2 / 3)
        page.reload()
        assert shown_case(page) == case_id
        expect(answer_button(page, "breast_density", "C")).to_have_attribute("aria-pressed", "true")


def test_the_worklist_takes_the_default_order_once_that_is_ranked(page, api):
    sign_in(page, api)
    wait_for(lambda: api.json("GET", "/review/state")["ranking"] == 1)
    ranked, random = (
        [row["id"] for row in api.json("GET", "/review/worklist", params={"reader": "Ann", **query})["rows"][:12]]
        for query in ({}, {"strategy": "random"})
    )
    assert ranked != random
    expect(page.locator("#tally")).to_have_text(re.compile(r"^0 of 60 read( · \d+ flagged)?$"))
    page.locator("#scroller").evaluate("list => list.scrollTo(0, 0)")
    expect(page.locator("#rows li")).to_contain_text(ranked)


def test_answers_wait_out_a_lost_connection_and_yield_to_another_window(page, api):
    case_id = sign_in(page, api)
    page.context.set_offline(True)
    press(page, "p", "a")
    expect(page.locator("#save-state")).to_contain_text("Not saved yet")
    page.context.set_offline(False)
    assert saved_answers(page, api, case_id) == {"obvious": 1, "calcification": 0}

    api.save(case_id, {"large": 1})
    press(page, "p")
    expect(page.locator("#notice")).to_contain_text("not saved")
    expect(answer_button(page, "large", "Present")).to_have_attribute("aria-pressed", "true")
    assert api.history(case_id)[-1]["answers"] == {"large": 1}


def test_a_damaged_image_is_named_takes_no_answer_and_can_be_passed(page, nodule_model, cohort):
    edit_manifest(cohort, lambda row: {"image": "manifest.csv"} if row["case_id"] == "phantom-0009" else {})
    with in_thread(nodule_model, cohort) as api:
        sign_in(page, api)
        press(page, "/")
        page.keyboard.type("0009\n")
        expect(page.locator("#notice")).to_contain_text("manifest.csv")
        press(page, "p", "Enter")
        shown_case(page, other_than="phantom-0009")
        expect(page.locator("#notice")).to_be_hidden()
        assert api.json("GET", "/datastore/")["completed"] == 0


def test_the_last_lesion_still_takes_answers_after_a_double_enter(page, nodule_model, cohort, tmp_path):
    write_rows(tmp_path / "manifest.csv", [{"case_id": "only", "image": cohort / "phantom-0003.nii"}])
    with in_thread(nodule_model, tmp_path) as api:
        sign_in(page, api)
        press_at_once(page, "Enter", "a", "Enter")  # the A was meant for a next lesion
        expect(page.locator("#notice")).to_contain_text(
            "every other lesion. The keys that you pressed after it did nothing"
        )
        press(page, "p")
        assert saved_answers(page, api, "only") == {"obvious": 1}
