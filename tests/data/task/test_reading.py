import math
import random
from pathlib import Path

import openpyxl
import pytest

from cbm_components import read_manifest
from cbm_components.data.manifest import ManifestRows
from cbm_components.data.task.definition import read_task, shipped_task
from tests.helpers import refused, write_rows

TASK = """
columns: {case_id: [Patient, Lesion], patient_id: Patient, image: File, pixel_cm: Spacing}
image_folder: pictures
leave_out: {Histology: normal}
separators: ["&"]
blank: [not assessed]
diagnosis: {column: Histology, malignant: [IDC, DCIS], benign: fibroadenoma, blank: pending}
exclusive_groups: [Shape]
concepts:
  oval: {column: Shape, present: oval, absent: irregular, group: Shape}
  round: {column: Shape, present: round, group: Shape}
  spiculated: {column: Margin, present: spiculated, absent: [sharp, ill-defined]}
  large: {column: Size, at_least: 10, scale: [0, 200]}
  subtlety: {grades: [1, 2, 3, 4, 5], description: How hard it is to see.}
  halo: {column: Bright rim}
"""
ROW = {"Patient": "P1", "Lesion": "1", "File": "a.png", "Spacing": "0.007", "Histology": "IDC", "Shape": "Oval"}
ROW |= {"Margin": "Ill defined&SPICULATED", "Size": "9,5", "Subtlety": "2", "Bright rim": "yes"}


@pytest.fixture(autouse=True)
def _picture():
    Path("pictures").mkdir()
    Path("pictures/a.png").touch()
    for number in range(2, 40):
        Path(f"pictures/{number}.png").touch()


def task_of(text=TASK):
    Path("task.yaml").write_text(text)
    return read_task("task.yaml")


def read(*changes, text=TASK, without=()):
    rows = [ROW | ({"Lesion": n, "File": f"{n}.png"} if n > 1 else {}) | change for n, change in enumerate(changes, 1)]
    write_rows(Path("sheet.csv"), [{key: row[key] for key in row if key not in without} for row in rows])
    task = task_of(text)
    return read_manifest("sheet.csv", task.concept_names, task=task)


def test_words_ratings_and_units_become_a_lesion():
    (lesion,) = read({})
    assert (lesion.case_id, lesion.patient_id, lesion.image, lesion.pixel_mm) == (
        "P1_1",
        "P1",
        Path("pictures/a.png"),
        0.07,
    )
    assert lesion.labels == (1, 0, 1, 0, 0.25, 1, 1)


def test_blank_stays_unannotated():
    blank = {"Shape": "", "Margin": "Not assessed", "Size": "N/A", "Subtlety": " ", "Bright rim": "not assessed"}
    assert all(map(math.isnan, read(blank | {"Histology": "pending"})[0].labels))


@pytest.mark.parametrize(
    ("column", "cell", "remedy"),
    [
        ("Shape", "ovall", "Did you mean oval?"),
        ("Margin", "sharp&fuzzy", "'fuzzy', which is not known"),
        ("Margin", "&", "not known"),
        ("Shape", "1", "not known"),
        ("Size", "999", "a number from 0 to 200"),
        ("Subtlety", "0", "none of the grades 1, 2, 3, 4, 5"),
        ("Histology", "ILC", "dcis, fibroadenoma, idc"),
        ("Bright rim", "maybe", "not from 0 to 1"),
        ("Spacing", "fine", "not a positive number"),
    ],
)
def test_an_unknown_value_is_an_error_under_the_sheets_own_name(column, cell, remedy):
    with refused(f"sheet.csv: row 3, column {column}: '{cell}'", remedy):
        read({}, {column: cell})


@pytest.mark.parametrize("column", ["Margin", "Histology", "Spacing", "Lesion"])
def test_a_missing_column_is_named_as_the_task_names_it(column):
    with refused(f"the column {column}", "missing"):
        read({}, without=[column])


def test_the_median_of_two_readers_lies_between_their_grades():
    assert [lesion.labels[4] for lesion in read({"Subtlety": "3.5"}, {"Subtlety": "5.0"})] == [0.625, 1]


def test_rows_are_left_out_only_as_the_task_says(caplog):
    with refused("row 3, column File", "names no file"):
        read({}, {"File": "gone.png"})
    lesions = read({}, {"File": "gone.png"}, {"Histology": "Normal"}, text=TASK + "skip_missing_images: true")
    assert [lesion.case_id for lesion in lesions] == ["P1_1"]
    assert "1 where the image is missing (rows 3); 1 where Histology is 'Normal' (rows 4)" in caplog.text
    with refused("leaves out every row"):
        read({"File": "gone.png"}, text=TASK + "skip_missing_images: true")


def test_a_misspelt_column_does_not_keep_the_rows_that_were_to_be_left_out():
    with refused("Histolgy", "leave_out", "Did you mean Histology?"):
        read({}, text=TASK.replace("{Histology: normal}", "{Histolgy: IDC}"))


def test_prediction_needs_no_label_and_no_patient():
    write_rows(Path("new.csv"), [{"Patient": "P9", "Lesion": 1, "File": "a.png", "Spacing": 0.01, "Shape": "junk"}])
    (lesion,) = ManifestRows("new.csv", task=task_of())
    assert (lesion.case_id, lesion.pixel_mm) == ("P9_1", 0.1)


def test_a_plain_manifest_reads_the_same_with_any_labels():
    """As a review exports it. Under its own name, a subtlety of 1 would be the lowest grade."""
    task, draw = task_of(), random.Random(0)
    names = [*task.concept_names, "malignant"]
    labels = [(*(draw.choice([0, 0.5, 1]) for _ in task.concepts), draw.choice([0, 1])) for _ in range(30)]
    rows = [
        {
            "case_id": n,
            "patient_id": n,
            "image": f"pictures/{n}.png",
            **dict(zip(map(task.plain_column, names), row, strict=True)),
        }
        for n, row in enumerate(labels, 2)
    ]
    write_rows(Path("manifest.csv"), rows)
    assert [lesion.labels for lesion in read_manifest("manifest.csv", task.concept_names, task=task)] == labels


def test_a_shipped_task_takes_a_manifests_own_labels_before_a_collections_columns():
    task = shipped_task("mass")
    row = {"case_id": "a", "patient_id": "a", "image": "pictures/a.png", "malignant": 0, "pathology": "see notes"}
    row |= dict.fromkeys(task.concepts, 0) | {"breast_density": 1, "mass_shape": "ROUND"}
    write_rows(Path("manifest.csv"), [row, row | {"case_id": "b", "image": "pictures/2.png", "breast_density": "A"}])
    lesions = read_manifest("manifest.csv", task.concept_names, task=task)
    assert [lesion.labels for lesion in lesions] == [(0,) * 13 + (1, 0), (0,) * 15]


def test_a_folders_only_workbook_is_read_and_its_data_dictionary_is_not():
    book = openpyxl.Workbook()
    for name in ROW:
        book.active.append([name, "What it means"])
    sheet = book.create_sheet("Lesions")
    for cells in (ROW, ROW.values()):
        sheet.append(list(cells))
    book.save("2027 cohort.xlsx")
    task = task_of()
    assert read_manifest(".", task.concept_names, task=task)[0].labels == (1, 0, 1, 0, 0.25, 1, 1)


def test_the_terms_say_what_a_reader_may_answer():
    task = task_of()
    assert (task.term("oval").group, task.term("oval").is_exclusive, task.term("oval").is_grade) == (
        "Shape",
        True,
        False,
    )
    assert task.term("subtlety").answers == (("1", 0), ("2", 0.25), ("3", 0.5), ("4", 0.75), ("5", 1))


@pytest.mark.parametrize(
    ("old", "new", "phrase"),
    [
        ("at_least: 10", "at_leest: 10", "large: unknown key 'at_leest'. Did you mean at_least?"),
        ("at_least: 10", "at_least: ten", "large: at_least is 'ten'"),
        ("at_least: 10", "at_least: 10, present: big", "more than one of"),
        ("present: round,", "present: round, absent: Round,", "two meanings"),
        ("[1, 2, 3, 4, 5]", "[1, 2, 2.0]", "different grades"),
        ("[1, 2, 3, 4, 5]", "[1, 2], group: Shape", "a question of its own"),
        ("[Shape]", "[Form]", "no concept has the group 'Form'"),
        ("halo: {column", "shape: {column", "the group 'Shape' has the name of the concept shape"),
        ("image: File", "imag: File", "Did you mean image?"),
        ("image: File", "image: [File, Folder]", "only an id may join several"),
        ("halo: {column: Bright rim}", "halo: yes", "halo: found 'yes'"),
        ("halo: {column: Bright rim}", "Split: {}", "different names"),
        ("separators", "seperators", "Did you mean separators?"),
        ("column: Bright rim", "code: round", "is no code"),
    ],
)
def test_a_fault_in_the_task_file_is_named(old, new, phrase):
    with refused("task.yaml", phrase):
        task_of(TASK.replace(old, new))


def test_the_breast_workbook_is_read_as_its_publishers_wrote_it(real_data):
    task, folder = shipped_task("ultrasound"), real_data / "breast-ultrasound"
    lesions = read_manifest(folder, task.concept_names, task=task)
    header, *cells = openpyxl.load_workbook(next(folder.glob("*.xlsx"))).worksheets[0].values
    rows = [dict(zip(header, row, strict=True)) for row in cells]
    rows = [row for row in rows if row["CaseID"] % 5 and row["Classification"] != "normal"]
    assert len(lesions) == len(rows) == 202
    for lesion, row in zip(lesions, rows, strict=True):
        margins = ("indistinct", "angular", "spiculated", "microlobulated")
        assert dict(zip([*task.concepts, "malignant"], lesion.labels, strict=True)) == {
            "irregular": row["Shape"] == "irregular",
            "circumscribed": row["Margin"] == "circumscribed",
            **{name: name in row["Margin"] for name in margins},
            **{name: name == row["Echogenicity"] for name in ("hypoechoic", "heterogeneous", "anechoic")},
            **{name: row["Posterior_features"] in (name, "combined") for name in ("shadowing", "enhancement")},
            "halo": row["Halo"] == "yes",
            "calcifications": row["Calcifications"] != "no",
            "malignant": row["Classification"] == "malignant",
        }
        assert (lesion.patient_id, lesion.mask.name) == (str(row["CaseID"]), row["Mask_tumor_filename"])
        assert lesion.pixel_mm == pytest.approx(10 * row["Pixel_size"])


def test_a_measurement_that_may_have_a_thousands_separator_is_refused():
    with refused("row 3, column Size: '1,250'", "thousands separator"):
        read({"Size": "9.5"}, {"Size": "1,250"})
    assert [lesion.labels[3] for lesion in read({"Size": "9,5"}, {"Size": "12,250"})] == [0, 1]


def test_a_plain_manifest_keeps_its_patients_though_it_has_a_column_that_the_task_maps():
    rows = [{"case_id": n, "patient_id": "P1", "CaseID": n, "image": f"pictures/{n}.png", "malignant": 0} for n in "23"]
    write_rows(Path("manifest.csv"), rows)
    lesions = read_manifest("manifest.csv", [], task=shipped_task("ultrasound"))
    assert [lesion.patient_id for lesion in lesions] == ["P1", "P1"]


def test_annotations_under_other_names_are_not_passed_over_in_silence(caplog):
    row = {"case_id": "a", "patient_id": "a", "image": "pictures/a.png", "malignant": 0}
    task = shipped_task("mass")
    for extra in ({}, {"Form": "oval"}):
        write_rows(Path("manifest.csv"), [row | extra])
        read_manifest("manifest.csv", task.concept_names, task=task)
        assert ("If the annotations are among Form," in caplog.text) == bool(caplog.text) == bool(extra)
