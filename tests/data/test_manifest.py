from dataclasses import replace

import numpy as np
import pytest

from cbm_components import read_manifest
from tests.helpers import NAN, refused

CONCEPTS = ["spiculation", "breast_density"]
CLEAN = """\
case_id,patient_id,image,x,y,z,malignant,split,spiculation,breast_density
01,007,scans/a.nii,1.5,-2,3,1,train,1,0.25
02,7,scans/a.nii,,,,0,test,,0
"""


@pytest.fixture
def read(tmp_path):
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans" / "a.nii").touch()

    def read(text, encoding="utf-8", **options):
        (tmp_path / "manifest.csv").write_bytes(text.encode(encoding))
        return read_manifest(tmp_path / "manifest.csv", CONCEPTS, **options)

    return read


def test_identifiers_stay_text_and_a_blank_cell_is_unknown(read, tmp_path):
    first, second = read(CLEAN)
    assert (first.case_id, first.patient_id, second.patient_id) == ("01", "007", "7")
    assert (first.image, first.center, second.center) == (tmp_path / "scans" / "a.nii", (1.5, -2, 3), None)
    np.testing.assert_equal([first.labels, second.labels], [(1, 0.25, 1), (NAN, 0, 0)])


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("\ufeff" + CLEAN.replace("\n", "\r\n"), id="excel"),
        pytest.param(
            CLEAN.replace("1,train,1", "Malignant,train,present").replace("0,test", "benign,test"), id="words"
        ),
        pytest.param(CLEAN.replace(",", ";").replace("1.5", "1,5").replace("0.25", "0,25"), id="decimal commas"),
        pytest.param(CLEAN.replace(",", "\t"), id="tabs"),
        pytest.param(CLEAN.replace("breast_density", "Breast Density").replace("train", "Train"), id="letter case"),
        pytest.param(CLEAN.replace(",", " , "), id="spaces"),
        pytest.param("Our cohort\n\n" + CLEAN + ",,,,,,,,,\n\n", id="title and empty rows"),
        pytest.param(CLEAN.replace("1,train,1", "Yes,train,TRUE").replace("0,test,,", "no,test,N/A,"), id="words"),
        pytest.param(CLEAN.replace("scans/a.nii", '"scans\\a.nii\n"'), id="windows path with a newline"),
        pytest.param(CLEAN.replace("\n", ",notes\n"), id="another column"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, text):
    def described(lesions):
        return [repr(replace(lesion, row=0)) for lesion in lesions]

    assert described(read(text)) == described(read(CLEAN))


def test_every_bad_cell_is_listed_at_once(read):
    with refused(
        "manifest.csv has 8 problems",
        "row 4, column image: 'gone.nii' names no file",
        "row 4, column y: 'left' is not a number",
        "row 4, column malignant: '2' is not a diagnosis. Use 1 for malignant",
        "row 4, column spiculation: '5' is not from 0 to 1",
        "row 6, column patient_id: the blank cell needs a value",
        "row 6, column malignant: the blank cell",
        "row 6, column split: 'val' is not a split",
        "row 6, column case_id: '01' is also in row 2",
    ):
        read(CLEAN + "03,8,gone.nii,1,left,3,2,train,5,0\n\n01,,scans/a.nii,,,,,val,0,0\n")


@pytest.mark.parametrize(
    ("old", "new", "phrase"),
    [
        ("02,7,", "02,007,", "patient '007' is in test here and in train in row 2"),
        ("spiculation", "spiculaton", "If that is the column spiculaton, rename it"),
        ("split", "splt", "the column splt looks like the split"),
        ("patient_id", "subject", "the column patient_id is missing"),
        (",z,", ",depth,", "the column z is missing"),
        ("x,y", "x,x", "the column x appears 2 times"),
        ("0.25", "0,25", "row 2 has 11 cells"),
        ("test,,0", "test", "row 3 has 8 cells"),
        ("01,007", '"01,007', "Check its quotation marks"),
        ("case_id", "id", "no header with the column case_id"),
        (CLEAN.partition("\n")[2], "", "no rows"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(read, old, new, phrase):
    with refused(phrase):
        read(CLEAN.replace(old, new))


def test_a_box_must_have_an_area(read):
    with refused("row 2, column x1: '5' is not right of x0"):
        read("case_id,image,x0,y0,x1,y1\na,scans/a.nii,9,0,5,4", labeled=False)


def test_another_encoding_is_named(read):
    with refused("CSV UTF-8"):
        read(CLEAN, encoding="utf-16")


def test_a_manifest_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr("cbm_components.data.table.MAX_BYTES", 50)
    with refused("larger than 50 bytes"):
        read(CLEAN)


def test_no_concept_column_means_no_annotation(read):
    (lesion,) = read("case_id,patient_id,image,malignant,density\na,p,scans/a.nii,1,2")
    np.testing.assert_equal(lesion.labels, (NAN, NAN, 1))


@pytest.mark.parametrize("columns", ["coordX,coordY,coordZ,diameter", "xmin,ymin,xmax,ymax", "Left,Top,Right,Bottom"])
def test_a_position_under_other_names_is_not_passed_over(tmp_path, columns):
    (tmp_path / "manifest.csv").write_text(f"case_id,image,{columns}\na,manifest.csv,1,2,3,4\n")
    with refused("look like the lesion's position"):
        read_manifest(tmp_path / "manifest.csv", [], labeled=False)
