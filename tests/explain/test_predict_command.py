import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image

from cbm_components.cli import main
from tests.dicoms import IDENTITY, save_dicom, save_series
from tests.helpers import NODULE, config_of, infer, read_rows, refused

AT = ",".join(map(str, NODULE))


@pytest.fixture
def predict(nodule_model, capsys):
    def run(*arguments, model=nodule_model):
        main(["predict", str(model), *map(str, arguments)])
        return capsys.readouterr().out

    return run


def test_json_and_csv_hold_one_exact_answer(predict, scan):
    answer = json.loads(predict(scan, "--at", AT, "--json", "--output", "out/a.csv", "--correct", "Large=no,round=1"))
    logit = answer["baseline"] + sum(answer["contributions"].values())
    assert answer["malignancy"] == pytest.approx(1 / (1 + math.exp(-logit)), abs=1e-12)
    assert answer["corrections"] == {"large": 0, "round": 1}
    assert answer["malignancy"] < answer["uncorrected_malignancy"]
    assert "not a patient's risk of cancer" in answer["label_meaning"]
    (row,) = read_rows(Path("out/a.csv"))
    marks = ["corrected_concepts", "uncorrected_malignancy", "input_note", "input_warning"]
    assert list(row) == ["case_id", "malignancy", *config_of("lidc")["concepts"], *marks]
    assert (row["corrected_concepts"], float(row["large"])) == ("large round", 0)
    assert float(row["malignancy"]) == pytest.approx(answer["malignancy"], abs=1e-7)


def test_a_box_on_a_whole_mammogram_is_its_crop(predict, mass_model, mass_cohort, tmp_path):
    lesion = np.array(Image.open(mass_cohort / "phantom-0001.png"))
    whole = np.pad(255 - lesion, ((700, 1500), (300, 1700)))
    save_dicom(tmp_path / "whole.dcm", whole, PhotometricInterpretation="MONOCHROME1")
    box = f"300,700,{300 + lesion.shape[1]},{700 + lesion.shape[0]}"
    boxed = json.loads(predict("whole.dcm", "--box", box, "--json", model=mass_model))
    ready = json.loads(predict(mass_cohort / "phantom-0001.png", "--json", model=mass_model))
    assert boxed["concepts"] == pytest.approx(ready["concepts"], abs=1e-5)
    with pytest.raises(SystemExit, match=r"whole mammogram.*--box"):
        predict("whole.dcm", model=mass_model)


@pytest.mark.parametrize("name", ["007", "20240117_0645", "1.2.840.10"])
def test_names_and_negative_points_are_taken_as_typed(predict, tmp_path, name):
    save_series(
        tmp_path / name, np.full((2, 40, 40), -800), (0, 2), SeriesInstanceUID="1.20", **dict.fromkeys(IDENTITY)
    )
    assert json.loads(predict(name, "--at", "-0.25,20,0", "--series", "1.20", "--json"))["case_id"] == name


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ([], "too large to be one lesion"),
        (["--at", "-65.5,-45.5,-10"], "RAS"),
        (["--at", "65,5,45,5,-10"], "Give 3 numbers"),
        (["--at", "nan,1,2"], "Give 3 numbers"),
        (["--box", "1,1,30,30"], "which is for mammograms"),
        (["--at", AT, "--box", "1,1,30,30"], "Both a point and a box"),
        (["--at", AT, "--correct", "spiky=1"], "no concept 'spiky'"),
        (["--at", AT, "--device", "gpu"], "Use cpu"),
        (["--at", AT, "--output", "page.html"], "is also --output"),
        (["--at", AT, "--dicom_sr", "scan/IM0"], "exists"),
    ],
)
def test_a_refusal_is_one_message_and_writes_nothing(predict, scan, arguments, phrase):
    with pytest.raises(SystemExit, match=f"^error: .*{phrase}"):
        predict(scan, *arguments, "--report", "page.html")
    assert not Path("page.html").exists()


@pytest.mark.parametrize("flag", [["--repor", "a.html"], ["--corect", "large=1"], ["--correct", "large"]])
def test_a_misspelt_flag_is_refused_before_the_model_is_opened(predict, scan, flag, capsys):
    with pytest.raises(SystemExit, match="2"):
        predict(scan, "--at", AT, *flag, model="nowhere")
    assert flag[0] in capsys.readouterr().err


@pytest.mark.parametrize("flag", ["--output", "--report", "--dicom_sr"])
def test_a_file_is_replaced_only_with_overwrite_even_if_it_is_an_earlier_output(predict, scan, flag):
    predict(scan, "--at", AT, flag, "result")
    first = Path("result").read_bytes()
    with pytest.raises(SystemExit, match="--overwrite true"):
        predict(scan, "--at", AT, flag, "result", "--case_id", "second")
    assert Path("result").read_bytes() == first
    predict(scan, "--at", AT, flag, "result", "--case_id", "second", "--overwrite")
    assert b"second" in Path("result").read_bytes()


@pytest.fixture
def manifest(scan, tmp_path):
    """As Excel saves it in much of Europe, with four bad rows among three good ones."""
    rows = [
        "Case ID; Image ;X;Y;Z",
        "=1+1;scan;65,5;45,5;-10",
        "lost;nowhere;1;2;3",
        "outside;scan;65,5;45,5;500",
        ";;;;",
        "short;scan",
        "air;scan;80;135;-10",
        "air;scan;80;135;-10",
        "007;scan;65,5;45,5;-10",
    ]
    (tmp_path / "manifest.csv").write_text("\r\n".join(rows), encoding="utf-8-sig")
    return tmp_path / "manifest.csv"


def test_bad_rows_are_reported_and_the_others_finish(predict, manifest, nodule_model, scan, capsys):
    alone = json.loads(predict(scan, "--at", AT, "--json"))
    with pytest.raises(SystemExit, match="4 of 7 rows"):
        predict(manifest, "--output", "out.csv", "--json")
    printed = capsys.readouterr()
    assert [line.split(",")[0] for line in printed.err.splitlines()[:4]] == ["'lost'", "'outside'", "'short'", "'air'"]
    assert [json.loads(line)["case_id"] for line in printed.out.splitlines()] == ["=1+1", "air", "007"]
    rows = read_rows(Path("out.csv"))
    assert [row["case_id"] for row in rows] == ["'=1+1", "air", "007"]
    assert "in air" in rows[1]["input_warning"]
    assert float(rows[2]["malignancy"]) == pytest.approx(alone["malignancy"], abs=1e-5)

    for _ in ("filling the cache", "from the cache"):
        with refused("4 of 7 rows"):
            infer(nodule_model, dataset_dir=manifest.parent, output_dir="bundle", cache_dir="cache", overwrite=True)
        assert read_rows(Path("bundle/predictions.csv")) == rows


def test_a_batch_with_no_good_row_keeps_the_earlier_table(predict, scan):
    predict(scan, "--at", AT, "--output", "out.csv")
    Path("bad.csv").write_text("case_id,image\na,nowhere\n")
    with pytest.raises(SystemExit, match="no row could be predicted"):
        predict("bad.csv", "--output", "out.csv", "--overwrite")
    assert read_rows(Path("out.csv"))[0]["case_id"].startswith("lesion-")


@pytest.mark.parametrize("flag", [["--correct", "large=1"], ["--dicom_sr", "a.dcm"], ["--at", AT]])
def test_a_flag_for_one_lesion_is_not_ignored_on_a_manifest(predict, manifest, flag):
    with pytest.raises(SystemExit, match=f"{flag[0]} is for one lesion"):
        predict(manifest, *flag)


def test_the_real_command_imports_no_monai_and_leaks_no_identity(nodule_model, scan):
    for path in scan.iterdir():  # a birth date that pydicom objects to, and quotes
        path.write_bytes(path.read_bytes().replace(b"19470923", b"1947-9-2"))
    outputs = ["--json", "--output", "a.csv", "--report", "a.html", "--dicom_sr", "a.dcm"]
    code = "from cbm_components.cli import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", code, "predict", nodule_model, scan, "--at", AT, *outputs]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert " torch\n" in result.stderr
    assert " monai\n" not in result.stderr
    written = result.stdout + result.stderr + Path("a.csv").read_text() + Path("a.html").read_text()
    for identifier in ("Zyxwin", "Qorvath", "1947-9-2", IDENTITY["AccessionNumber"], str(scan.parent)):
        assert identifier not in written
    assert pydicom.dcmread("a.dcm").PatientName == IDENTITY["PatientName"]
