from pathlib import Path

import pytest

from cbm_components import read_manifest, read_task
from cbm_components.data.collections.cbis_views import lesion_ids
from cbm_components.data.manifest import ManifestRows
from cbm_components.data.task.draft import draft_task
from cbm_components.data.views import other_views
from tests.helpers import refused, write_rows


def sheet(**columns):
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    for n in range(len(rows)):
        Path(f"{n}.png").touch()
    write_rows(
        Path("sheet.csv"), [{"case_id": n, "image": f"{n}.png", "malignant": 0} | row for n, row in enumerate(rows)]
    )
    return "sheet.csv"


@pytest.mark.parametrize("labeled", [True, False])
def test_views_share_a_patient_and_a_stated_id(labeled):
    path = sheet(patient_id="ABAAAAA", lesion_id=[1, 1, 1, "", "", "N/A", "N/A"])
    assert other_views(read_manifest(path, [], labeled=labeled)) == {"0": ("2",), "2": ("0",)}


def test_with_no_patients_an_id_holds_across_the_manifest(caplog):
    assert ManifestRows(sheet(lesion_id="aba")).sheet.find_views() == {2: (2, 4), 4: (2, 4)}
    assert "no patient_id is given" in caplog.text
    assert not ManifestRows(sheet(patient_id=["A", "", ""], lesion_id="111")).sheet.find_views()


def test_a_column_that_meant_something_else_still_opens(caplog):
    assert not other_views(read_manifest(sheet(patient_id="A" * 17, lesion_id="1" * 17), []))
    assert "too many for views" in caplog.text
    lesions = read_manifest(sheet(patient_id="AA", lesion_id="11"), ["lesion_id"])
    assert (lesions[0].labels, other_views(lesions)) == ((1, 0), {})


def test_views_keep_their_own_diagnoses_but_not_their_own_splits(caplog):
    lesions = read_manifest(sheet(patient_id="AA", lesion_id="11", malignant="01"), [])
    assert [lesion.labels for lesion in lesions] == [(0,), (1,)]
    assert "differ in their diagnosis, and each keeps its own (rows 2, 3)" in caplog.text
    with refused("Put all of a patient's lesions on one side"):
        read_manifest(sheet(patient_id="AA", lesion_id="11", split=["train", "test"]), [])


def test_a_task_file_joins_the_id_or_uses_its_column_for_another(caplog):
    def views(columns):
        Path("task.yaml").write_text(f"columns: {columns}\nconcepts: {{round: }}")
        return other_views(read_manifest("sheet.csv", ["round"], task=read_task("task.yaml")))

    sheet(patient_id="AAA", Side="LRL", View=["CC", "CC", "MLO"], lesion_id="111")
    assert views("{lesion_id: [Side, lesion_id]}") == {"0": ("2",), "2": ("0",)}
    assert not views("{case_id: [lesion_id, Side, View]}")
    sheet(patient_id="AA")
    assert not views("{lesion_id: Finding}")
    assert "the column Finding, which the task file gives for lesion_id, is missing" in caplog.text


def test_a_draft_says_that_it_takes_rows_for_views():
    rows = [
        {"Patient": n // 2, "Lesion ID": 1, "File": f"{n}.png", "malignant": n // 2, "halo": n % 2} for n in range(4)
    ]
    write_rows(Path("sheet.csv"), rows)
    draft = draft_task(Path("sheet.csv"))
    assert draft.content["columns"]["lesion_id"] == "Lesion ID"
    assert any("views of one lesion" in doubt for doubt in draft.doubts)


@pytest.mark.parametrize(
    ("described", "expected"),
    [
        ([(1, 0, 0), (1, 0, 1)], ["L_1", "L_1"]),  # a lone lesion may look different in each view
        ([(1, 0, 0), (1, 1, 0)], ["", ""]),
        ([(1, 0, 0), (2, 1, 1), (1, 0, 0), (2, 1, 1)], ["L_1", "L_2", "L_1", "L_2"]),
        ([(1, 0, 0), (2, 0, 1), (1, 0, 1), (2, 0, 0)], [""] * 4),  # crossed numbers
    ],
)
def test_cbis_ddsm_pairs_by_number_unless_the_descriptions_speak_against_it(described, expected):
    rows = [
        {"case_id": n, "breast": "L", "abnormality": number, "malignant": malignant, "oval": oval}
        for n, (number, malignant, oval) in enumerate(described)
    ]
    ids = lesion_ids(rows, ["oval"])
    assert [ids[n] for n in range(len(rows))] == expected
