"""A lab's own sheet, with words for concepts and diagnoses that are pending, from `cbm new` to `cbm export`."""

import json
import shutil
import zipfile

import pytest
import yaml

from cbm_components import load_model
from cbm_components.cli import main
from cbm_components.data.task.draft import Draft
from cbm_components.review.workspace import Workspace
from tests.helpers import evaluate, read_json, read_rows, same_weights, train, write_rows

PENDING = {f"L{number}" for number in (0, 1, 2, 3, 4, 5, 6, 7)}  # L3 and L7 are test rows


def sheet_row(number, row):
    edge = [word for word, name in (("spiky", "spiculation"), ("lobed", "lobulation")) if row[name] == "1"]
    return {
        "Lesion ID": f"L{number}",
        "Subject ID": f"S{number}",
        "Scan file": row["image"],
        "Set": row["split"],
        "Histology": "" if f"L{number}" in PENDING else ("Benign", "Malignant")[int(row["malignant"])],
        "Extent": ("small", "big")[int(row["large"])],
        "Edge": "&".join(edge) or "none",
    }


@pytest.fixture(scope="module")
def lab(pristine_cohort, tmp_path_factory):
    """A folder with `sheet.csv`, its `scans`, the drafted `task`, and a `run` of it."""
    folder = tmp_path_factory.mktemp("lab")
    rows = read_rows(shutil.copytree(pristine_cohort, folder / "scans") / "manifest.csv")
    write_rows(folder / "sheet.csv", [sheet_row(number, row) for number, row in enumerate(rows)])
    main(["new", "lidc", str(folder / "task"), "--from_table", str(folder / "sheet.csv")])
    train(folder / "run", folder / "task", dataset_dir=folder / "sheet.csv")
    return folder


def test_a_drafted_task_trains_and_scores_only_the_lesions_with_a_diagnosis(lab, capsys):
    assert set(load_model(lab / "run").concepts) == {"small", "big", "spiky", "lobed"}
    metrics = read_json(lab / "run" / "metrics.json")
    assert (metrics["test"]["lesions"], metrics["train"]["lesions"] + metrics["validation"]["lesions"]) == (13, 45)
    scored = read_rows(lab / "run" / "predictions.csv")
    assert PENDING.isdisjoint(row["case_id"] for row in scored if row["split"] == "validation")
    evaluate(lab / "run", dataset_dir=lab / "sheet.csv")
    printed = capsys.readouterr()
    assert json.loads(printed.out)["test"] == metrics["test"]
    assert "2 of the 15 lesions have no diagnosis" in printed.err


@pytest.mark.parametrize(("case_id", "is_trained_on"), [("L0", True), ("L3", False)])
def test_a_lesion_with_no_diagnosis_trains_its_concepts_unless_it_is_for_test(lab, tmp_path, case_id, is_trained_on):
    rows = read_rows(sheet := shutil.copytree(lab, tmp_path / "lab") / "sheet.csv")
    (row,) = (row for row in rows if row["Lesion ID"] == case_id)
    row["Extent"] = {"small": "big", "big": "small"}[row["Extent"]]
    write_rows(sheet, rows)
    train(tmp_path / "run", lab / "task", dataset_dir=sheet)
    assert same_weights(lab / "run", tmp_path / "run") != is_trained_on


def test_every_row_of_the_sheet_is_predicted_even_with_no_column_but_its_name_and_image(lab, tmp_path):
    main(["predict", str(lab / "run"), str(lab / "sheet.csv"), "--output", "all.csv"])
    predicted = read_rows(tmp_path / "all.csv")
    assert [row["case_id"] for row in predicted] == [f"L{number}" for number in range(60)]
    alone = load_model(lab / "run").explain(lab / "scans" / "phantom-0003.nii")
    assert float(predicted[3]["malignancy"]) == pytest.approx(alone.malignancy, abs=1e-4)
    write_rows(tmp_path / "new.csv", [{"Lesion ID": "new", "Scan file": lab / "scans" / "phantom-0003.nii"}])
    main(["predict", str(lab / "run"), "new.csv", "--output", "one.csv"])
    assert float(read_rows(tmp_path / "one.csv")[0]["malignancy"]) == pytest.approx(alone.malignancy, abs=1e-4)


def test_an_export_keeps_the_task_file_but_no_local_folder_and_no_patient(lab, tmp_path):
    path = shutil.copytree(lab / "run", tmp_path / "run") / "configs" / "task.yaml"
    task = yaml.safe_load(path.read_text())

    def exported(out):
        main(["export", "run", out, "--formats", "zip"])
        with zipfile.ZipFile(next((tmp_path / out).glob("*.zip"))) as archive:
            return archive.read("run/configs/task.yaml")

    kept = f"# Read by two radiologists.\n{Draft(task).text()}"
    doubt = f"The rows of 3 missing images, such as {'ward/' * 30}S17.nii, are left out."
    path.write_text(f"# Read by two radiologists.\n{Draft(task, [doubt, 'Is S18 right?']).text()}")
    assert exported("plain").decode().splitlines() == kept.splitlines()
    by_label = {"Histology": ["normal"]}
    local = {"image_folder": str(lab / "scans"), "leave_out": {"Subject ID": ["S17"], **by_label}}
    path.write_text(yaml.safe_dump(task | local, sort_keys=False))
    del task["image_folder"]
    assert yaml.safe_load(exported("local")) == task | {"leave_out": by_label}


def test_the_sheet_is_reviewed_as_it_is_with_its_pending_rows(lab, tmp_path):
    sheet = shutil.copytree(lab, tmp_path / "lab") / "sheet.csv"
    workspace = Workspace(lab / "run", sheet, sheet.parent / "reviews", allow_flagged=True)
    for reader, value in (("Ann", 1), ("Bo", 0)):
        workspace.annotations.save("L0", reader, {"spiky": value}, blind=True, model="0" * 12, malignancy=0.5)
    workspace.close()
    main(["review", str(lab / "run"), str(sheet.parent), "--export", "out"])
    first = read_rows(tmp_path / "out" / "manifest.csv")[0]
    assert [first[key] for key in ("case_id", "patient_id", "spiky", "malignant")] == ["L0", "S0", "0.5", ""]
    assert [row["reader"] for row in read_rows(tmp_path / "out" / "reads.csv")] == ["Ann", "Bo"]
