"""The served model and its retrainings, on a stored folder whose run 1 is finished and accepted."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from cbm_components.review.evidence import sound_comparison
from tests.helpers import stored_phantoms
from tests.review.serving import in_thread, press, saved, shown_case, sign_in

ORIGINAL = Path(__file__).parents[1] / "bundle" / "stored" / "format_3_release_0_4"


@pytest.fixture
def stored(tmp_path):
    cohort = stored_phantoms(tmp_path / "cohort")
    shutil.copytree(Path(__file__).parent / "stored" / "format_1_retrained", cohort / "reviews")
    return cohort


def test_any_finished_run_can_be_served_and_every_reader_follows(page, open_tab, stored):
    with in_thread(ORIGINAL, stored) as api:
        retrained = api.json("GET", "/review/model")["id"]
        case_id = sign_in(blind := open_tab(), api, "Bo", blind=True)
        sign_in(page, api, "Al")
        expect(page.locator("#reliability")).to_have_text("Too few validation lesions for an AUC.")
        press(page, "t")
        expect(page.locator("#scores tr").nth(2).locator("td")).to_have_text(["Obvious", "Too few", "Too few", ""])

        page.get_by_role("button", name="Serve the original model").click()
        expect(page.locator("#model-id")).to_contain_text("original")
        press(blind, "p")
        assert saved(blind, api, case_id)["model"] == api.json("GET", "/review/model")["id"] != retrained
        press(blind, "t")
        expect(blind.locator("#training-text")).to_contain_text("is not being served")
        press(blind, "Escape")

        assert api.tell("model", run=1, accept=False).ok
        page.get_by_role("button", name="Serve retraining 1").click()
        expect(page.locator("#training-text")).to_contain_text("is being served")
        press(blind, "p")
        assert [saved(blind, api, case_id)[key] for key in ("model", "blind")] == [retrained, True]
        expect(blind.locator("#model-id")).to_contain_text("retraining 1")

        assert api.tell("study", design="assisted").ok
        assert "End the study first" in api.tell("model", run=0, accept=True).text


def test_deleted_runs_and_a_stopped_server_are_lived_through(page, stored):
    runs = stored / "reviews" / "retrained"
    with in_thread(ORIGINAL, stored, epochs=100_000) as api:
        first = sign_in(page, api)
        shutil.rmtree(runs / "1")
        press(page, "t")
        expect(page.locator("#runs tr")).to_have_count(1)
        page.get_by_role("button", name="Start training").click()
        expect(page.locator("#training-text")).to_contain_text("Retraining 2, with reviews of")
        assert api.json("GET", "/train/")["accepted"] is None
        shutil.rmtree(runs)
        assert api.json("GET", "/train/")["status"] == "RUNNING"
        api.json("DELETE", "/train/")
        page.get_by_role("button", name="Start training").click()
        expect(page.locator("#training-text")).to_contain_text("Retraining 3")
        expect(page.locator("#training-label")).to_contain_text("Training 0%")
        press(page, "Escape")
    (runs / "3" / "outcome.json").unlink()  # as if the server had been killed

    press(page, "ArrowRight")
    expect(page.locator("#away")).to_be_visible()
    with in_thread(ORIGINAL, stored, port=api.port) as api:
        second = shown_case(page, other_than=first)
        expect(page.locator("[role=alert]:visible")).to_have_count(0)
        expect(page.locator("#training-label")).to_have_text("Training failed")
    press(page, "p", "Enter")
    expect(page.locator("#notice")).to_contain_text("not saved, so this lesion stays open")
    press(page, "p")  # it was meant for the next lesion
    with in_thread(ORIGINAL, stored, port=api.port) as api:
        assert saved(page, api, second)["answers"] == {"obvious": 1}
        expect(page.locator("[role=alert]:visible")).to_have_count(0)


def test_a_server_whose_accepted_run_is_gone_starts_on_the_original(stored, caplog):
    shutil.rmtree(stored / "reviews" / "retrained" / "1" / "bundle")
    with in_thread(ORIGINAL, stored) as api:
        assert api.json("GET", "/review/model")["run"] == 0
        assert "is missing" in api.tell("model", run=1, accept=True).text
    assert "Retraining 1 was accepted, but the original model is served" in caplog.text


def test_only_aucs_with_enough_of_each_kind_are_shown_or_averaged():
    scores = {"diagnosis_auc": 0.8, "concept_aucs": {"rare": 1.0, "usual": 0.7, "common": 0.0, "never": None}}
    counts = {"lesions": 40, "lesions_with_concepts": 30, "concept_positives": {"rare": 9, "usual": 10, "common": 21}}
    comparison = {**counts, "served": scores, "new": scores, "malignant_lesions": 15}
    assert sound_comparison(comparison)["new"] == {
        "diagnosis_auc": 0.8,
        "concept_auc": 0.7,
        "concept_aucs": {"usual": 0.7},
    }
    assert sound_comparison(comparison | {"malignant_lesions": 1})["new"]["diagnosis_auc"] is None
