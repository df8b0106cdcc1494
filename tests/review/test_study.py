"""A reader study, from a bare folder to its tables."""

import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn.metrics import roc_auc_score

from cbm_components import load_model
from cbm_components.cli import main
from tests.dicoms import save_series
from tests.helpers import read_rows, write_rows
from tests.review.serving import go_to, in_thread, press, press_at_once, score_on, shown_case, sign_in

# For each of six patients: whether the nodule is malignant, and each reader's keys for `obvious` and estimates.
MALIGNANT = [1, 1, 1, 0, 0, 0]
OBVIOUS = {"Ann": "pppaaa", "Bo": "ppaaaa"}
BLIND = {"Ann": [90, 60, 30, 40, 20, 10], "Bo": [50, 50, 20, 50, 60, 10]}
ASSISTED = {"Ann": [90, 70, 60, 40, 20, 10], "Bo": [80, 50, 40, 45, 30, 10]}


@pytest.fixture
def scans(tmp_path):
    """Each is 64 mm wide, with a nodule in the middle of its middle slice."""
    for number in range(6):
        hu = np.full((3, 64, 64), -850.0)
        hu[1][np.hypot(*np.ogrid[-31.5:32, -31.5:32]) < 4 + number] = 20
        save_series(tmp_path / "scans" / f"p{number}", hu, PatientID=f"P{number}", SeriesInstanceUID=f"1.2.3.{number}")
    return tmp_path / "scans"


def read_a_case(page, reader):
    """Blind, and then with the model. Returns the patient's number."""
    case_id = shown_case(page)
    number = int(case_id[1])
    expect(page.locator("#role")).to_have_text("Study: read 1 of 2, blind")
    expect(page.locator("#malignancy")).to_be_hidden()
    press(page, OBVIOUS[reader][number], "Shift+A")
    page.keyboard.type(f"v{BLIND[reader][number]}\n")
    press_at_once(page, "Enter", "Enter")  # the second must not hand in the second read
    shown_case(page)
    expect(page.locator("#role")).to_have_text("Study: read 2 of 2, with the model")
    assert 0 < score_on(page) < 1
    press(page, OBVIOUS["Ann"][number])  # with the model, Bo comes to agree
    page.keyboard.type(f"v{ASSISTED[reader][number]}\n\n")
    return number


def test_two_readers_read_clicked_lesions_blind_and_then_with_the_model(page, nodule_model, scans, capsys):
    untouched = {path: path.read_bytes() for path in scans.rglob("IM*")}
    with in_thread(nodule_model, scans) as api:
        sign_in(page, api, "Lead")
        for number in range(6):
            go_to(page, f"p{number}")
            page.click("#canvas")
            assert shown_case(page, other_than=f"p{number}") == f"p{number}-1"
        center = api.json("GET", "/datastore/image/info", params={"image": "p5-1"})["center"]
        assert center == pytest.approx([31.5, 31.5, 1], abs=0.2)
        assert score_on(page) == pytest.approx(load_model(nodule_model).explain(scans / "p5", at=center).malignancy)
        press(page, "Shift+S")
        page.get_by_role("button", name="Start the study").click()
        expect(page.locator("#role")).to_contain_text("Study")

        sign_in(page, api, "Ann")
        press(page, "b")
        expect(page.locator("#notice")).to_contain_text("decides which reads are blind")
        press(page, "Enter")
        expect(page.locator("#notice")).to_contain_text("needs every concept")
        orders = {"Ann": [read_a_case(page, "Ann") for _ in range(6)]}
        expect(page.locator("#tally")).to_contain_text("6 of 6 read")
        sign_in(page, api, "Bo")
        orders["Bo"] = [read_a_case(page, "Bo") for _ in range(3)]
        shown_case(page)
    with in_thread(nodule_model, scans, port=api.port) as api:
        page.reload()
        orders["Bo"] += [read_a_case(page, "Bo") for _ in range(3)]
        expect(page.locator("#tally")).to_contain_text("6 of 6 read")
        press(page, "e")
        expect(page.locator("#sheet li")).to_have_text(["No lesion has a diagnosis. Fill in malignant, with 1 or 0."])
    assert sorted(orders["Ann"]) == sorted(orders["Bo"]) == [*range(6)]
    assert orders["Ann"] != orders["Bo"]

    export = scans / "reviews" / "exports" / "1"
    reads = read_rows(export / "reads.csv")
    assert Counter((row["reader"], row["blind"]) for row in reads) == {(r, b): 6 * 7 for r in OBVIOUS for b in "01"}
    assert all(float(row["seconds"]) < 300 for row in reads)
    obvious, calcification, *_ = read_rows(export / "agreement.csv")
    # They agree on 5 of 6. By chance they would on 3/6 x 2/6 + 3/6 x 4/6, which is 1/2. So (5/6 - 1/2) / (1 - 1/2).
    assert float(obvious["kappa"]) == pytest.approx(2 / 3)
    assert float(obvious["kappa_low"]) < 2 / 3 < float(obvious["kappa_high"])
    assert [obvious[key] for key in ("concept", "method", "blind", "kappa_with_model")] == [
        "obvious",
        "Cohen",
        "1",
        "1.0",
    ]
    assert (calcification["kappa"], calcification["observed_agreement"]) == ("", "1.0")

    # The diagnoses come later, in the exported manifest.
    rows = read_rows(export / "manifest.csv")
    assert [row["patient_id"] for row in rows] == [f"P{number}" for number in range(6)]
    write_rows(export / "manifest.csv", [row | {"malignant": one} for row, one in zip(rows, MALIGNANT, strict=True)])
    main(["review", str(nodule_model), str(export), "--store", str(scans / "reviews"), "--export", "scored"])
    assert "6 of 6 lesions have reviews" in capsys.readouterr().err
    page.goto("about:blank")
    page.set_content(Path("scored/readers.html").read_text())
    for row, reader in zip(page.locator("#readers tbody tr").all(), OBVIOUS, strict=True):
        blind, assisted = (roc_auc_score(MALIGNANT, estimates[reader]) for estimates in (BLIND, ASSISTED))
        cells = [reader, "6", "3, 3", f"{blind:.3f}", f"{assisted:.3f}", f"{assisted - blind:+.3f}"]
        assert row.locator("td").all_inner_texts()[:6] == cells
    assert {path: path.read_bytes() for path in scans.rglob("IM*")} == untouched


def test_the_server_keeps_a_studys_reads_blind_whatever_is_asked(api, concepts):
    assert api.tell("study", "Lead", design="blind_first", count=5, seed=1).ok
    assert api.tell("study", "Lead", design="blind").status_code == 409
    order = [row["id"] for row in api.json("GET", "/review/worklist", params={"reader": "Ann"})["rows"]]
    case, whole = order[0], dict.fromkeys(concepts, 0)
    assert (len(order), api.json("POST", "/activelearning/random", json={"client_id": "ann"})["id"]) == (5, case)
    for reader in ("Ann", "Bo"):
        assert api.save(case, {"round": 1}, reader, blind=True).ok

    def statuses(**named):
        return [
            api.infer("nodules", case, **named).status_code,
            api.infer("nodules", case, foreground=[[25, 25, 0]], **named).status_code,
            *(
                api.ask("GET", path, params={"image": case, "label": case, "tag": "final", **named}).status_code
                for path in ("/review/saliency", "/datastore/label", "/datastore/label/info")
            ),
        ]

    assert statuses() == statuses(client_id="Ann") == [409] * 5
    assert "explanation" not in api.tell("case", image=case, blind=False).json()
    assert [read["reader"] for read in api.tell("history", image=case, blind=False).json()["reads"]] == ["Ann"]
    assert api.tell("settle", image=case, answers={"round": 1}).status_code == 409
    assert "must read the same" in api.tell("no_lesion", image=case, no_lesion=True).text
    assert "your estimate" in api.save(case, whole, blind=True, finished=True).text
    assert api.save(case, {"round": 1}, own={"malignancy": 0.5}, blind=True, finished=True).ok  # it is not whole
    assert statuses(client_id="Ann") == [409] * 5

    assert api.save(case, whole, own={"malignancy": 0.5}, blind=True, finished=True).ok
    assert statuses(client_id="Ann") == [200, 200, 200, 409, 409]
    assert api.save(case, whole, own={"malignancy": 0.5}, blind=True, finished=True).ok
    assert statuses(client_id="Ann") == [200] * 5
    assert api.json("GET", "/review/study") == {"cases": 5, "done": [["Ann", 1], ["Bo", 0]]}
    api.json("DELETE", "/review/study", json={"client_id": "Lead"})
    assert [review["blind"] for review in api.history(case) if review["reader"] == "Ann"] == [True, True, True, False]


def test_a_lead_lists_the_disagreements_and_settles_them(page, mass_model, masses):
    case, agreed = "phantom-0001", "phantom-0002"
    with in_thread(mass_model, masses) as api:
        for reader, shape, density in (("Ann", "irregular", "A"), ("Ann", "round", "B"), ("Bo", "oval", "B")):
            assert api.save(case, {"shape": shape, "breast_density": density}, reader, blind=True).ok
            assert api.save(agreed, {"spiculated": 1, "obscured": "unsure" if reader == "Bo" else 1}, reader).ok
        sign_in(page, api, "Lead")
        page.select_option("#filter", "disputed")
        expect(page.locator("#rows li")).to_have_text([re.compile(case)])
        page.click("#rows li")
        press(page, "h", "p")  # no key answers while the concepts are out of sight
        table = page.locator("#compare")
        expect(table.locator("th")).to_have_text(["", "Ann", "Bo", "Settled"])
        expect(table.locator(".differs td:not(:last-child)")).to_have_text(["Shape", "Round", "Oval"])
        expect(table.locator("tr", has_text="Breast density").locator("span")).to_have_text(["B", "B"])
        page.get_by_label("Settle Shape").select_option("Oval")
        expect(page.locator("#rows li")).to_have_count(0)
    with in_thread(mass_model, masses) as api:
        export = api.export()
        assert json.loads(api.ask("GET", f"/datastore/label?label={case}&tag=final").text)["readers"].keys() == {
            "Ann",
            "Bo",
        }
    row = next(row for row in read_rows(export / "manifest.csv") if row["case_id"] == case)
    assert (row["round"], row["oval"]) == ("0", "1")
    assert [list(row.values())[1:] for row in read_rows(export / "disagreements.csv")] == [
        ["round", "Ann", "1", "0"],
        ["round", "Bo", "0", "0"],
        ["oval", "Ann", "0", "1"],
        ["oval", "Bo", "1", "1"],
    ]
    assert read_rows(export / "agreement.csv")[0]["observed_agreement"] == "0.0"
