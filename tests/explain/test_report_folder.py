import json
from pathlib import Path

import openpyxl
import pytest
from playwright.sync_api import expect

from cbm_components.cli import main
from cbm_components.errors import InputError
from cbm_components.explain import report_folder
from cbm_components.explain.report import folder as folder_module
from cbm_components.files import csv_text
from tests.helpers import NODULE, read_rows

COLUMNS = ["case_id", "image", "x", "y", "z", "patient_id", "lesion_id"]
HOSTILE = '../../<img src=x onerror="document.title=1">'


def save_manifest(*rows):
    Path("lesions.csv").write_text(csv_text(COLUMNS, (dict(zip(COLUMNS, row, strict=True)) for row in rows)))


@pytest.fixture
def predict(nodule_model, scan):
    save_manifest(("a", "scan", *NODULE, "p", ""))
    return lambda *options, given="lesions.csv": main(["predict", str(nodule_model), given, *options])


def test_each_lesion_gets_a_page_in_an_index_that_sorts_and_lists_bad_rows(predict, browser, tmp_path):
    x, y, z = NODULE
    save_manifest(
        ("CON", "scan", *NODULE, "p", "1"),
        (HOSTILE, "scan", 80, 135, -10, "q", ""),
        ("<b>lost", "nowhere", *NODULE, "r", ""),
        ("second view", "scan", x + 1, y, z, "p", "1"),
        ("con", "scan", x, y + 1, z, "s", ""),
        ("é" * 300, "scan", x - 1, y, z, "t", ""),
    )
    with pytest.raises(SystemExit, match="1 of 6 rows"):
        predict("--report", "out", "--output", "out/table.csv")
    assert sorted(path.name for path in Path("out").iterdir()) == ["index.html", "lesions", "table.csv"]
    assert len({path.name.lower() for path in tmp_path.rglob("0*.html")}) == len([*Path("out/lesions").iterdir()]) == 4
    with browser.new_page() as page:
        page.goto((tmp_path / "out/index.html").as_uri())
        expect(page.locator("tbody a")).to_have_text(["CON", HOSTILE, "con", "é" * 300])
        expect(page.locator("tbody tr").first).to_contain_text("pooled with second view")
        expect(page.locator("#failed")).to_contain_text("<b>lost row 4")
        expect(page.locator("tr", has_text=HOSTILE).locator(".verdict")).to_contain_text("Flagged")
        table = {row["case_id"]: float(row["malignancy"]) for row in read_rows(Path("out/table.csv"))}
        for direction in (-1, 1):
            page.get_by_role("button", name="Score").click()
            scores = [table[name] for name in page.locator("tbody a").all_inner_texts()]
            assert scores == sorted(scores, key=lambda score: direction * score)
        page.get_by_role("link", name=HOSTILE).click()
        expect(page.locator("h1")).to_have_text(HOSTILE)
        page.get_by_role("link", name="All lesions").click()
        page.get_by_role("link", name="CON", exact=True).click()
        expect(page.locator("figure")).to_have_count(2)


def test_nothing_of_the_users_is_replaced_or_deleted(predict):
    predict("--report", "out")
    Path("out/lesions/notes.txt").write_text("mine")
    with pytest.raises(SystemExit, match="--overwrite true"):
        predict("--report", "out")
    predict("--report", "out", "--overwrite")
    index = Path("out/index.html").read_bytes()
    save_manifest(("a", "nowhere", *NODULE, "p", ""))
    with pytest.raises(SystemExit, match="no row could be predicted"):
        predict("--report", "out", "--overwrite")
    assert (Path("out/index.html").read_bytes(), Path("out/lesions/notes.txt").read_text()) == (index, "mine")
    assert sorted(path.name for path in Path("out").iterdir()) == ["index.html", "lesions"]
    Path("out/index.html").write_text("my site")
    with pytest.raises(SystemExit, match="never replaced"):
        predict("--report", "out", "--overwrite")


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (["--report", "a.html"], "no folder"),
        (["--report", "scan/IM0"], "no folder"),
        (["--report", "out", "--output", "out/index.html"], "is also --report"),
    ],
)
def test_a_place_that_cannot_take_the_pages_is_refused(predict, options, phrase):
    with pytest.raises(SystemExit, match=phrase):
        predict(*options)


def test_too_many_rows_are_refused(predict, monkeypatch):
    monkeypatch.setattr(report_folder, "MOST_ROWS", 0)
    with pytest.raises(SystemExit, match="over the limit"):
        predict("--report", "out")
    assert not Path("out").exists()


def test_a_row_whose_page_fails_keeps_its_numbers(predict, monkeypatch):
    def fail(*_, **__):
        raise InputError("scan has changed")

    monkeypatch.setattr(folder_module, "lesion_page", fail)
    with pytest.raises(SystemExit, match="1 have no page"):
        predict("--report", "out", "--output", "table.csv")
    assert len(read_rows(Path("table.csv"))) == 1
    assert "row 2 has no page: scan has changed" in Path("out/index.html").read_text()


def test_a_folders_lone_workbook_is_its_manifest_but_a_downloads_table_is_not(predict, scan, capsys):
    Path("lesions.csv").unlink()
    book = openpyxl.Workbook()
    book.active.append(COLUMNS[:5])
    book.active.append(["air", "scan", 80, 135, -10])
    book.save("cohort.xlsx")
    predict("--json", given=".")
    answer = json.loads(capsys.readouterr().out)
    assert (answer["case_id"], bool(answer["warnings"]), answer["suspicious"]) == ("air", True, None)
    (scan / "metadata.csv").write_text("Series UID,Collection\n1.2,LIDC\n")
    with pytest.raises(SystemExit, match="too large to be one lesion"):
        predict(given="scan")
