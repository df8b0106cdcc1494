"""A lesion with two views is one case."""

import pytest
from playwright.sync_api import expect

from cbm_components import load_model
from tests.helpers import edit_manifest, read_rows, vary_answer_weights
from tests.review.serving import answer_button, go_to, in_thread, press, saved_answers, score_on, sign_in

VIEWS = ("phantom-0001", "phantom-0002")


def labels_of(export, concept):
    return [row[concept] for row in read_rows(export / "manifest.csv") if row["case_id"] in VIEWS]


def test_two_views_are_one_case_and_reviews_of_each_row_open_whole(page, mass_model, masses, monkeypatch):
    vary_answer_weights(model := load_model(mass_model), monkeypatch)
    monkeypatch.setattr("cbm_components.review.served.load_model", lambda bundle: model)
    edit_manifest(masses, lambda row: {"patient_id": "both", "split": "train"} if row["case_id"] in VIEWS else {})
    with in_thread(mass_model, masses) as api:
        assert api.save(VIEWS[0], {"spiculated": 1, "obscured": 1}).ok
        assert api.save(VIEWS[1], {"spiculated": 0, "circumscribed": 1}).ok
    edit_manifest(masses, lambda row: {"lesion_id": "1" * (row["case_id"] in VIEWS)})
    first, second = (model.explain(masses / f"{name}.png") for name in VIEWS)
    with in_thread(mass_model, masses) as api:
        export = api.export()
        assert (labels_of(export, "spiculated"), labels_of(export, "obscured")) == (["1", "0"], ["1", "1"])
        sign_in(page, api)
        go_to(page, VIEWS[0])
        expect(page.locator("#panes canvas")).to_have_count(2)
        expect(page.locator("#tally")).to_contain_text("of 59 read")
        said = {"spiculated": 0, "obscured": 1, "circumscribed": 1}
        corrected = first.pooled_with(second).correct(said)
        assert score_on(page) == pytest.approx(corrected.malignancy)
        expect(page.locator("[data-concept=obscured] .value small")).to_have_text(
            f"→ {corrected.combined['obscured']:.2f}"
        )
        assert api.infer("masses", VIEWS[1]).json()["malignancy"] == pytest.approx(first.pooled_with(second).malignancy)

        answer_button(page, "breast_density", "D").click()
        assert [saved_answers(page, api, name) for name in VIEWS] == [said | {"breast_density": 1}] * 2
        press(page, "m")
        expect(page.locator("#map-state")).to_contain_text("Breast density has no map.")
        export = api.export()
    assert (labels_of(export, "spiculated"), labels_of(export, "lesion_id")) == (["0", "0"], ["1", "1"])
    assert {row["case"] for row in read_rows(export / "reads.csv")} == {VIEWS[0]}
