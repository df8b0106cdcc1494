import json
import re

import pytest
from playwright.sync_api import expect

from cbm_components import load_model
from cbm_components.review.cohort import Cohort, identity_of
from cbm_components.review.store import Review, ReviewStore, now
from tests.helpers import config_of
from tests.own_terms import GROUP, use_own_terms
from tests.review.serving import answer_button, go_to, in_thread, press, saved_answers, score_on, sign_in

NO_SHAPE = dict.fromkeys(["round", "oval", "lobulated", "irregular"], 0)


def select(page, concept):
    page.click(f"[data-concept={concept}] .title")


def test_a_group_is_one_answer_and_density_takes_its_own_letters(page, mass_model, masses):
    with in_thread(mass_model, masses) as api:
        case_id = sign_in(page, api, blind=True)
        press(page, "ArrowDown", "p")
        assert saved_answers(page, api, case_id) == NO_SHAPE | {"oval": 1}
        assert page.get_attribute(".selected", "data-concept") == "architectural_distortion"
        answer_button(page, "round", "Present").click()
        assert saved_answers(page, api, case_id) == NO_SHAPE | {"round": 1}
        press(page, "z", "h")
        expect(page.locator("#compare tr").nth(1).locator("td")).to_have_text(["Shape", "Oval"])
        press(page, "Escape")
        for key, stored in [
            ("Shift+P", NO_SHAPE | {"round": 1, "oval": 1}),
            ("Backspace", NO_SHAPE | {"oval": 1}),
            ("Backspace", {}),
            ("u", dict.fromkeys(NO_SHAPE, "unsure")),
            ("x", NO_SHAPE),
        ]:
            select(page, "round")
            press(page, key)
            assert saved_answers(page, api, case_id) == stored
        for key, value in [("c", 2 / 3), ("b", 1 / 3), ("a", 0), ("d", 1), ("2", 1 / 3)]:
            select(page, "breast_density")
            press(page, key, "b", "c")  # a key after the last concept neither overwrites it nor ends the blind read
            assert saved_answers(page, api, case_id)["breast_density"] == value
        press(page, "Shift+A")
        expect(page.locator("#blind")).to_have_attribute("aria-pressed", "true")
        expect(page.locator("#rows [aria-selected=true] .complete")).to_have_count(1)
        assert all(review["blind"] for review in api.history(case_id))


def test_own_terms_are_typed_by_name_and_scored_as_in_python(page, mass_model, masses, monkeypatch):
    use_own_terms(monkeypatch)
    with in_thread(mass_model, masses) as api:
        case_id = sign_in(page, api)
        explanation = load_model(mass_model).explain(masses / f"{case_id}.png")

        def assert_agrees(**said):
            expected = explanation.correct(said)
            assert saved_answers(page, api, case_id) == expected.corrections
            assert score_on(page) == pytest.approx(expected.malignancy)
            shown, advice = page.inner_text("#advice"), expected.advice(titles=True)
            assert shown.startswith(f"Check first: {expected.first_question.title}.")
            assert re.findall(r"0\.\d\d", shown) == re.findall(r"0\.\d\d", advice)

        expect(page.locator("[data-group] .title")).to_contain_text(GROUP)
        assert page.inner_text("[data-concept=oval] .value") == explanation.describe("oval")
        press(page, "p", "1", "1", "2")
        assert_agrees(round=1, oval="1", lobulated="12")
        press(page, "z")
        assert_agrees(round=1, oval="1")
        press(page, "7", "2", "p", "2", "1")  # P is no answer to a grade, even to one of two levels
        grades = {"architectural_distortion": "mild, focal", "lymph_node": "large", "focal_asymmetric_density": "1"}
        assert_agrees(round=1, oval="1", lobulated="7", **grades)

        select(page, "round")
        press(page, "Backspace", "Shift+C")
        stored, group = saved_answers(page, api, case_id), explanation.groups[GROUP]
        assert [name for name in group["concepts"] if stored[name]] == group["answer"]
        assert len(stored) == len(explanation.concepts)

        # In the API a number is a value from 0 to 1, as it is stored, and a name is text.
        said = {"oval": 1, "lobulated": "12", GROUP: "irregular"}
        expected = explanation.correct(oval="5", lobulated=12, irregular=1).corrections
        assert api.save(case_id, said, reader="Bo").ok
        assert api.history(case_id)[-1]["answers"] == expected
        form = {"params": json.dumps({"corrections": said})}
        assert api.json("POST", "/infer/masses", params={"image": case_id}, data=form)["corrections"] == expected
        assert "Give its grade as text" in api.save(case_id, {"oval": 4}).json()["detail"]


def test_a_stored_review_with_two_shapes_opens_whole(page, mass_model, masses):
    lesion = Cohort(masses / "manifest.csv", config_of("mass")["concepts"], seed=0, fold=0)["phantom-0001"]
    (masses / "reviews").mkdir()
    both = {"round": 1, "oval": 1}
    ReviewStore(masses / "reviews").add(
        Review(lesion.case_id, "Ann", 1, both, False, "0" * 12, identity_of(lesion), now())
    )
    with in_thread(mass_model, masses) as api:
        sign_in(page, api)
        go_to(page, lesion.case_id)
        expect(page.locator(".answers [aria-pressed=true]")).to_have_text(["Present", "Present"])
        answer_button(page, "spiculated", "Present").click()
        assert saved_answers(page, api, lesion.case_id) == NO_SHAPE | both | {"spiculated": 1}
