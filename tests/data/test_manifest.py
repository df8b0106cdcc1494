import random
from dataclasses import replace

import numpy as np
import pytest

from cbm_components import BadRow, read_manifest
from cbm_components.data.manifest import ManifestRows, find_manifest, manifest_in_folder, summarize
from cbm_components.data.reading import bad_image
from cbm_components.review.cohort import Cohort
from tests.helpers import NAN, refused

CONCEPTS = ["spiculation", "breast_density"]
CLEAN = """\
case_id,patient_id,image,x,y,z,malignant,split,spiculation,breast_density
01,007,scans/a.nii,1.5,-2,3,1,train,1,0.25
02,8,scans/a.nii,,,,0,test,,0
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
    assert (first.case_id, first.patient_id, second.patient_id) == ("01", "007", "8")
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
        pytest.param(CLEAN.replace(",", "\t").replace("1.5", "1,5").replace("0.25", "0,25"), id="tabs and commas"),
        pytest.param(CLEAN.replace("\n", "\r"), id="classic mac"),
        pytest.param('"Our\ncohort"\n' + CLEAN, id="title of two lines"),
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
        "manifest.csv has 7 problems",
        "row 4, column image: 'gone.nii' names no file",
        "row 4, column y: 'left' is not a number",
        "row 4, column malignant: '2' is not a diagnosis. Use 1 for malignant",
        "row 4, column spiculation: '5' is not from 0 to 1",
        "row 6, column patient_id: the blank cell needs a value",
        "2 rows (4, 6) fail alike, with '2', 'maybe'",
        "row 6, column split: 'val' is not a split",
        "row 6, column case_id: '01' is also in row 2",
    ):
        read(CLEAN + "03,9,gone.nii,1,left,3,2,train,5,0\n\n01,,scans/a.nii,1,2,3,maybe,val,0,0\n")


@pytest.mark.parametrize(
    ("old", "new", "phrase"),
    [
        ("02,8,", "02,007,", "patient '007' is in test here and in train in row 2"),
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


def test_a_folder_gives_its_manifest_and_csv_comes_first(tmp_path):
    assert manifest_in_folder(tmp_path) is None
    with refused("does not exist", "manifest.xlsx"):
        find_manifest(tmp_path)
    for name in ("manifest.txt", "manifest.tsv", "manifest.xlsx", "manifest.csv"):
        (tmp_path / name).touch()
        assert find_manifest(tmp_path) == manifest_in_folder(tmp_path) == tmp_path / name
    assert find_manifest(tmp_path / "manifest.txt") == tmp_path / "manifest.txt"


def test_a_pixel_size_is_given_to_the_rows_that_state_none(read, tmp_path):
    assert [lesion.pixel_mm for lesion in read(CLEAN, pixel_mm=0.1)] == [0.1, 0.1]
    text = "case_id,image,pixel_mm\na,scans/a.nii,0.07\nb,manifest.csv,\n"
    assert [lesion.pixel_mm for lesion in read(text, labeled=False)] == [0.07, None]
    assert [lesion.pixel_mm for lesion in ManifestRows(tmp_path, pixel_mm=0.1)] == [0.07, 0.1]
    cohort = Cohort(tmp_path / "manifest.csv", CONCEPTS, seed=0, fold=0, pixel_mm=0.1)
    assert [lesion.pixel_mm for lesion in cohort.lesions.values()] == [0.07, 0.1]


@pytest.mark.parametrize("cell", ["0", "-0.1", "yes", "inf", "70 um"])
def test_a_pixel_size_must_be_a_positive_number(read, cell):
    with refused(f"row 2, column pixel_mm: '{cell}' is not a positive number"):
        read(f"case_id,image,pixel_mm\na,scans/a.nii,{cell}", labeled=False, pixel_mm=0.1)


@pytest.mark.parametrize(
    ("delimiter", "x", "y", "value"),
    [
        *((",", "1.250", "2", 1.25), (";", "1,250", "2", 1.25), ("\t", "1,250", "2,5", 1.25)),
        *((";", "1.250", "2.5", 1.25), (";", "1.250", "2", None), ("\t", "1,250", "2", None)),
        ("\t", "1.250", "2,5", None),
    ],
)
def test_a_thousands_separator_is_not_taken_for_a_decimal_mark(read, delimiter, x, y, value):
    text = delimiter.join(["case_id", "image", "x", "y", "z\na", "scans/a.nii", x, y, "3"])
    if value:
        assert read(text, labeled=False)[0].center[0] == value
    else:
        with refused(f"column x: '{x}' may have a thousands separator"):
            read(text, labeled=False)


def with_patients(*patients):
    rows = (f"n{n};{patient};scans/a.nii;{n};0;0;1\n" for n, patient in enumerate(patients))
    return "case_id;patient_id;image;x;y;z;malignant\n" + "".join(rows)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        *(("007", "7"), ("P007", "P7"), ("0", "00"), ("P1", "p1"), ("7", "7.0"), ("007", "7,00"), ("1234", "1,234")),
        *(("P 1", "P1"), ("P 1", "P\xa01"), ("P1", "P\u200b1"), ("José", "Jose\u0301"), ("P1", "\uff30\uff11")),
        *(("A-1", "A\u20131"), ("007", "'007")),
    ],
)
def test_two_spellings_of_one_patient_are_refused(read, first, second):
    with refused(f"row 4, column patient_id: {second!r} looks like {first!r} in row 2"):
        read(with_patients(first, "other", second))


@pytest.mark.parametrize(
    ("patient", "phrase"),
    [
        *((cell, "has lost digits") for cell in ("1.23E+11", "1,23E+11", "1E+11", "1.23457e+17", "1.23E11")),
        *((cell, "is a date") for cell in ("12-Mar", "Mar-12", "12. Mrz", "12-mars", "3-Dec-24", "3/12/2024")),
        *((cell, "is a date") for cell in ("12.03.2024", "2024-03-12", "2024-03-12 00:00:00", "3/12/24")),
        *((cell, "is a spreadsheet's error") for cell in ("#REF!", "#N/A", "#NAME?", "#####")),
    ],
)
def test_a_patient_id_that_a_spreadsheet_destroyed_is_refused(read, patient, phrase):
    with refused(f"row 2, column patient_id: {patient!r} {phrase}"):
        read(with_patients(patient))


def test_sound_patient_ids_are_kept(read):
    rng = random.Random(0)
    patients = [
        *("12E3", "12000", "1.2.840.1", "1.2.840.10", "1.1", "1.10", "7", "70", "7", "01-002", "3-12", "MAR-01"),
        *("2024-0312", "20240312", "10-01-23", "1234-56-78", "#12", "José", "Jose", "123456789012345678"),
        *(f"{rng.getrandbits(16):04x}-a" for _ in range(2000)),
    ]
    assert [lesion.patient_id for lesion in read(with_patients(*patients))] == patients


def test_review_without_diagnoses_refuses_mangled_patients_and_prediction_does_not(read, tmp_path):
    assert len(read(with_patients("007", "7").replace(";1\n", ";\n"), labeled=False)) == 2
    with refused("'7' looks like '007' in row 2"):
        Cohort(tmp_path / "manifest.csv", CONCEPTS, seed=0, fold=0)


@pytest.mark.parametrize(("columns", "one", "other"), [("across,down", "1,2", "3,4"), ("where", "[1 2]", "[3 4]")])
def test_a_shared_image_gives_away_a_position_under_any_name(read, tmp_path, columns, one, other):
    text = f"case_id,image,{columns}\na,scans/a.nii,{one}\nb,scans/../scans/a.nii,{other}\nc,manifest.csv,{one}"
    phrases = "2 rows (2, 3)", "neither gives a position", f"were not read: {columns.replace(',', ', ')}."
    with refused(*phrases):
        read(text, labeled=False)
    with refused(*phrases):  # row 4 has its image to itself, but would be scored whole too
        ManifestRows(tmp_path)


def test_repeated_rows_without_a_position_fail_alone(read, tmp_path):
    rows = ["a,scans,,,,", "b,scans,,,,", "c,scans,1.2,,,", "d,scans,1.3,,,", "e,scans,,1,2,3", "f,scans,,4,5,6"]
    with refused("2 rows (2, 3)"):
        read("\n".join(["case_id,image,series_uid,x,y,z", *rows]), labeled=False)
    assert [row.case_id for row in ManifestRows(tmp_path) if isinstance(row, BadRow)] == ["a", "b"]


def test_each_repeated_fault_takes_one_line(read):
    rows = [f"n{n // 2},{'0' * (n % 2)}{n // 2},gone{n}.nii,,,,{'BM'[n % 2]},val,{n + 2},0" for n in range(150)]
    with pytest.raises(ValueError, match="has 6 problems") as refusal:
        read("\n".join([CLEAN.partition("\n")[0], *rows]))
    assert len(str(refusal.value).splitlines()) == 7
    assert (
        "150 rows (2, 3, 4, 5, 6 and 145 more) fail alike, with 'B', 'M'. The first is row 2, column malignant: 'B' is "
        "not a diagnosis. Use 1 for malignant"
    ) in str(refusal.value)
    with refused("manifest.csv: 150 rows (4, 5, 6, 7, 8 and 145 more) fail alike. The first is row 4 has 2 cells"):
        read(CLEAN + "a,b\n" * 150)
    with refused("manifest.csv: 50 rows", "patient '10' is in test here and in train in row 4"):
        read(CLEAN + "".join(f"n{n},{10 + n // 2},scans,1,2,3,1,{('train', 'test')[n % 2]},,\n" for n in range(100)))


def test_images_refused_for_one_cause_take_one_line(read):
    lesion = read(CLEAN)[0]
    lesions = [replace(lesion, row=row, image=f"{row}.png") for row in range(2, 1802)]
    outside = [bad_image(one, f"ends at {-1.5 * one.row + 9:g} mm. Check the point.") for one in lesions]
    strays = [BadRow(row, name, f"row {row}: {name!r} is a phantom.") for row, name in [(7, "a"), (9, "b")]]
    assert summarize([*outside, bad_image(lesions[0], "is in color."), *strays]) == [
        "1,800 rows (2, 3, 4, 5, 6 and 1,795 more) fail alike, with 2.png, 3.png, 4.png, 5.png, 6.png and 1,795 more. "
        "The first is row 2, column image: 2.png ends at 6 mm. Check the point.",
        "row 2, column image: 2.png is in color.",
        "2 rows (7, 9) fail alike. The first is row 7: 'a' is a phantom.",
    ]
