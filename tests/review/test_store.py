import json
import random
import shutil
import sqlite3
from pathlib import Path

import pytest

from cbm_components.data.table import read_table
from cbm_components.files import csv_text
from cbm_components.review.store import STORE, ReviewStore
from cbm_components.review.workspace import export_store
from tests.helpers import read_rows, refused, stored_phantoms
from tests.review.serving import in_thread
from tests.review.test_runs import ORIGINAL

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def format_1(tmp_path):
    """Adds rows as release 0.5.0 did."""
    database = sqlite3.connect(shutil.copy(STORED / "format_1.sqlite", tmp_path / STORE), isolation_level=None)

    def add(case_id, reader, version, answers, blind):
        row = [case_id, reader, version, answers, blind, "0" * 12, '["a.nii", null, null, null]', "2027-01-01"]
        database.execute("INSERT INTO reviews VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)

    return add


def test_spellings_of_one_name_in_format_1_become_one_reader_with_every_answer(format_1, tmp_path):
    format_1("'-5", "Anna", 1, '{"round": 1, "large": 1}', 0)
    format_1("'-5", "anna", 1, '{"round": 0, "obvious": 1}', 1)
    format_1("'-5", "anna", 2, '{"round": 0}', 1)
    content = (tmp_path / STORE).read_bytes()
    seen = ReviewStore(tmp_path, snapshot=True).history("-5")
    assert (tmp_path / STORE).read_bytes() == content
    assert seen == ReviewStore(tmp_path).history("-5") == ReviewStore(tmp_path).history("-5")
    assert [(review.reader, review.version, review.blind) for review in seen] == [("Anna", n, False) for n in (1, 2, 3)]
    assert seen[-1].answers == {"round": 0, "large": 1}
    kept = sqlite3.connect(tmp_path / STORE).execute("SELECT answers FROM reviews_format_1 WHERE reader = 'anna'")
    assert [json.loads(answers) for (answers,) in kept] == [{"round": 0, "obvious": 1}, {"round": 0}]


def test_a_migration_that_fails_changes_nothing(format_1, tmp_path):
    format_1("a", "Anna", 1, "{damaged", 0)
    content = (tmp_path / STORE).read_bytes()
    with refused("Cannot open", "Restore it"):
        ReviewStore(tmp_path)
    assert (tmp_path / STORE).read_bytes() == content


def test_a_store_of_format_2_opens_whole(tmp_path):
    cohort = stored_phantoms(tmp_path / "cohort")
    (cohort / "reviews").mkdir()
    shutil.copy(STORED / "format_2.sqlite", cohort / "reviews" / STORE)
    export_store(ORIGINAL, cohort / "manifest.csv", cohort / "reviews", Path("out"), None)
    reads = [row for row in read_rows(Path("out/reads.csv")) if row["concept"] == "round"]
    assert [list(row.values())[:-1] for row in reads] == [
        ["phantom-0001", "reader 1", "round", "1", "1", "12.5", "0.8", "by a vessel"],
        ["phantom-0001", "reader 1", "round", "0", "0", "4.0", "0.6", ""],
        ["phantom-0001", "reader 2", "round", "1", "1", "", "", ""],
    ]
    rows = {row["case_id"]: row for row in read_rows(Path("out/manifest.csv"))}
    assert (rows["phantom-0001"]["round"], "phantom-0003" in rows) == ("1", False)
    assert [(name, row["x"]) for name, row in rows.items() if row["x"]] == [
        ("phantom-0001", "-1.0"),
        ("phantom-0002-1", "-5.0"),
    ]
    with in_thread(ORIGINAL, cohort) as api:
        opened = [api.tell("case", f"READER {n}", image="phantom-0001", blind=True).json() for n in (1, 2, 3)]
    assert [(one["stage"], one["is_blind"]) for one in opened] == [
        ("done", False),
        ("blind", True),
        ("assisted", False),
    ]


def test_any_text_comes_back_from_our_own_tables(tmp_path):
    generator = random.Random(0)
    cells = ["".join(generator.choices("'=+-@5.a", k=generator.randint(1, 4))) for _ in range(2000)]
    (path := tmp_path / "table.csv").write_text(csv_text(["key", "cell"], ({"key": 1, "cell": cell} for cell in cells)))
    assert [row["cell"] for row in read_table(path, "key").rows.values()] == cells
    for row in read_rows(path):
        assert row["cell"][0] not in "=+-@" or float(row["cell"]) < 0
