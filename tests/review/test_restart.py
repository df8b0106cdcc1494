"""`cbm review` itself, killed and started again."""

import contextlib
import shutil
import threading
from pathlib import Path

import psutil
import pytest
import requests
from monailabel.client import MONAILabelClient
from playwright.sync_api import expect

from cbm_components import load_model, read_manifest
from cbm_components.files import file_digest
from tests.helpers import read_json, read_rows, stored_phantoms, train, write_rows
from tests.review.serving import answer_button, as_command, in_thread, score_on, sign_in, wait_for


@pytest.fixture(params=["phantoms", "real"])
def model_and_cohort(request, tmp_path):
    if request.param == "phantoms":
        return request.getfixturevalue("nodule_model"), request.getfixturevalue("cohort")
    source, folder = request.getfixturevalue("real_data") / "lidc", tmp_path / "real"
    folder.mkdir()
    rows = read_rows(source / "manifest.csv")[:120]
    write_rows(folder / "manifest.csv", [{**row, "image": source / row["image"]} for row in rows])
    train(tmp_path / "nodules", dataset_dir=folder, epochs=5)
    return tmp_path / "nodules", folder


def digests(*folders):
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: file_digest(path) for path in files if "reviews" not in path.parts}


def test_a_reader_corrects_restarts_retrains_and_is_served_the_new_model(page, model_and_cohort):
    model, cohort = model_and_cohort
    untouched, run = digests(model, cohort), cohort / "reviews" / "retrained" / "1"
    with as_command(model, cohort) as (api, process):
        assert {link.laddr.ip for link in psutil.Process(process.pid).net_connections()} == {"127.0.0.1"}
        case_id = sign_in(page, api)
        (lesion,) = (item for item in read_manifest(cohort / "manifest.csv", ["large"]) if item.case_id == case_id)
        correction = 1 - int(lesion.labels[0])
        button = answer_button(page, "large", ("Absent", "Present")[correction])
        button.click()
        expect(page.locator("#save-state")).to_have_text("Saved")

    def score_of(bundle):
        explanation = load_model(bundle).explain(lesion.image, at=lesion.center)
        return pytest.approx(explanation.correct(large=correction).malignancy, abs=1e-6)

    with as_command(model, cohort, "--epochs", 3) as (api, _):
        assert sign_in(page, api) == case_id
        expect(button).to_have_attribute("aria-pressed", "true")

        page.keyboard.press("t")
        page.get_by_role("button", name="Start training").click()
        page.get_by_role("progressbar").wait_for()
        assert api.wait_for_training(lambda status: status["status"] != "RUNNING")["details"] == []
        validation = read_json(run / "bundle" / "metrics.json")["validation"]
        before = read_json(model / "metrics.json")["validation"]["diagnosis_auc"]
        expect(page.locator("#scores tr").first).to_contain_text(f"{before:.3f}{validation['diagnosis_auc']:.3f}")
        assert api.json("GET", "/review/model")["run"] == 0
        assert score_on(page) == score_of(model)

        page.get_by_role("button", name="Accept the new model").click()
        expect(page.locator("#training-text")).to_contain_text("is being served")
        expected = score_of(run / "bundle")
        wait_for(lambda: score_on(page) == expected)
        assert score_on(page) != score_of(model)

    assert {row["case_id"]: row["large"] for row in read_rows(run / "manifest.csv")}[case_id] == str(correction)
    with in_thread(model, cohort) as api:
        assert api.json("GET", "/review/model")["id"] == file_digest(run / "bundle" / "models" / "model.pt")[:12]
        back = api.json("POST", "/review/model", json={"client_id": "Ann", "run": 0, "accept": True})
        assert back["id"] == file_digest(model / "models" / "model.pt")[:12] == api.history(case_id)[0]["model"]
    assert digests(model, cohort) == untouched


def test_a_kill_during_saves_and_training_loses_no_acknowledged_review(nodule_model, cohort):
    acknowledged = {"Ann": [], "Bo": []}

    def keep_saving(reader):
        with contextlib.suppress(requests.RequestException):
            for number in range(5000):
                if api.save("phantom-0003", {"round": number / 5000}, reader).ok:
                    acknowledged[reader].append(number / 5000)

    with as_command(nodule_model, cohort, "--epochs", 100_000) as (api, process):
        MONAILabelClient(api.url).train_start("nodules", {})
        api.wait_for_training(lambda status: status["progress"]["share"] or status["status"] != "RUNNING")
        (job,) = psutil.Process(process.pid).children()
        readers = [threading.Thread(target=keep_saving, args=[reader]) for reader in acknowledged]
        for reader in readers:
            reader.start()
        wait_for(lambda: min(map(len, acknowledged.values())) > 20)
    for reader in readers:
        reader.join()
    with contextlib.suppress(psutil.NoSuchProcess):
        wait_for(lambda: job.status() == psutil.STATUS_ZOMBIE)

    with in_thread(nodule_model, cohort, epochs=100_000) as api:
        for reader, values in acknowledged.items():
            kept = [review["answers"]["round"] for review in api.history("phantom-0003") if review["reader"] == reader]
            assert values in (kept, kept[:-1])
        client, accept = MONAILabelClient(api.url), {"client_id": "Ann", "run": 1, "accept": True}
        assert "interrupted" in client.train_status()["details"][0]
        assert api.ask("POST", "/review/model", json=accept).status_code == 409
        assert api.json("GET", "/review/model")["run"] == 0

        assert client.train_start("nodules", {})["run"] == 2
        assert client.train_status(check_if_running=True)
        assert api.ask("POST", "/train/nodules").status_code == 409
        assert client.train_stop()["status"] == "STOPPED"
        assert not client.train_status(check_if_running=True)


def test_models_are_compared_on_no_patient_who_trained_the_served_one(cohort, tmp_path):
    def retrain(api, run):
        api.json("POST", "/train/model")
        status = api.wait_for_training(lambda status: status["status"] != "RUNNING")
        predictions = read_rows(cohort / "reviews" / "retrained" / str(run) / "bundle" / "predictions.csv")
        return status["comparison"], {row["case_id"] for row in predictions}

    manifest = cohort / "manifest.csv"
    rows = [{**row, "split": "train"} for row in read_rows(manifest)]
    write_rows(manifest, rows[:20])
    train(tmp_path / "model", dataset_dir=cohort)
    write_rows(manifest, rows[:50])
    with in_thread(tmp_path / "model", cohort, epochs=1) as api:
        _, validated = retrain(api, 1)
        api.json("POST", "/review/model", json={"client_id": "Ann", "run": 1, "accept": True})
    write_rows(manifest, rows)
    with in_thread(tmp_path / "model", cohort, epochs=1) as api:
        comparison, validation = retrain(api, 2)
    trained = {row["case_id"] for row in rows[:50]} - validated
    assert validation & trained
    assert comparison["lesions"] == len(validation - trained)


def test_a_refused_training_tells_its_cause(nodule_model, cohort):
    write_rows(cohort / "manifest.csv", read_rows(cohort / "manifest.csv")[:4])
    with in_thread(nodule_model, cohort) as api:
        api.json("POST", "/train/nodules")
        status = api.wait_for_training(lambda status: status["status"] != "RUNNING")
    assert (status["status"], "patients of each kind" in status["details"][0]) == ("ERROR", True)


def test_a_stored_review_folder_serves_its_accepted_retraining_and_retrains_again(tmp_path):
    original = Path(__file__).parents[1] / "bundle" / "stored" / "format_3_release_0_4"
    cohort = stored_phantoms(tmp_path / "cohort")
    run = (
        shutil.copytree(Path(__file__).parent / "stored" / "format_1_retrained", cohort / "reviews") / "retrained" / "1"
    )
    with in_thread(original, cohort, epochs=1) as api:
        assert api.json("GET", "/review/model")["run"] == 1
        assert api.history("phantom-0000")[0]["answers"] == {"round": 1, "large": "unsure"}
        for row in read_rows(run / "bundle" / "predictions.csv"):
            served = api.json("POST", "/infer/format_3_release_0_4", params={"image": row["case_id"]})
            assert served["malignancy"] == pytest.approx(float(row["malignancy"]), abs=1e-3)
        api.json("POST", "/train/format_3_release_0_4")
        status = api.wait_for_training(lambda status: status["status"] != "RUNNING")
    stored = read_json(run / "outcome.json")["comparison"]
    assert (status["run"], status["comparison"]["lesions"]) == (2, stored["lesions"])
    assert status["comparison"]["served"]["concept_aucs"] == stored["new"]["concept_aucs"]
