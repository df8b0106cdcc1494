import json
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import nibabel
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from cbm_components import evaluate, load_model
from cbm_components.cli import main
from cbm_components.evaluation import report
from tests import helpers
from tests.helpers import edit_manifest, read_json, read_rows, refused, save_nifti, write_rows
from tests.printing import assert_fits_paper_and_phone

MARKUP = "=<b id=x>$\\frac$ & 乳房\x01"


@pytest.fixture(scope="module")
def new_patients(pristine_cohort, tmp_path_factory):
    """The sixty nodules as another hospital's: other files, two lesions a patient, no split, and columns of its own."""
    folder, rows = tmp_path_factory.mktemp("elsewhere"), read_rows(pristine_cohort / "manifest.csv")
    for index, row in enumerate(rows):
        save_nifti(folder / row["image"], nibabel.load(pristine_cohort / row["image"]).get_fdata() + 1)
        del row["split"]
        row |= {"case_id": f"<i>{99 - index}", "patient_id": f"{index // 2:03}", "Site": (MARKUP, "B", "")[index % 3]}
        row |= {"Lung-RADS": ("2", "3", "4A", "4B")[index % 3 + int(row["malignant"])] if index else ""}
        row |= {"Malignancy": "high", "manifest_Malignancy": "mine"}
    write_rows(folder / "manifest.csv", rows)
    return folder


@pytest.fixture
def external(new_patients, tmp_path):
    return shutil.copytree(new_patients, tmp_path / "external")


@pytest.fixture(scope="module")
def results(nodule_model, new_patients, tmp_path_factory):
    out = tmp_path_factory.mktemp("results")
    main(["evaluate", *map(str, (nodule_model, new_patients, out)), "--by", "site", "--compare", "lung_rads"])
    return out


@pytest.fixture
def undrawn(monkeypatch):
    """The page without its figures, which take most of the time."""
    monkeypatch.setattr(report, "draw", lambda findings: {})


def test_the_scores_are_scikit_learns_on_the_table_that_is_written(results):
    table, metrics = pd.read_csv(results / "predictions.csv"), read_json(results / "metrics.json")
    found, auc = metrics["report"], roc_auc_score(table.malignant, table.malignancy)
    assert [found["diagnosis"]["auc"], metrics["all"]["diagnosis_auc"]] == pytest.approx([auc, auc], abs=1e-6)
    assert f"{auc:.3f}" in (results / "report.html").read_text()
    site = table[table.Site == "B"]
    assert [row["group"] for row in found["subgroups"]] == [MARKUP, "B", "(blank)"]
    assert found["subgroups"][1]["auc"] == pytest.approx(roc_auc_score(site.malignant, site.malignancy), abs=1e-6)
    rated = table.dropna(subset="Lung-RADS")
    gap = roc_auc_score(rated.malignant, rated.malignancy) - roc_auc_score(rated.malignant, rated["Lung-RADS"].rank())
    assert (found["comparison"]["count"], found["comparison"]["auc_difference"]) == (59, pytest.approx(gap, abs=1e-6))
    benign, large = table[table.malignant == 0], found["concepts"][-1]
    assert large["positives"] == table.manifest_large.sum()
    assert large["auc_in_benign"] == pytest.approx(roc_auc_score(benign.manifest_large, benign.large), abs=1e-6)
    sound = table[table.input_warning.isna()]
    assert found["flagged_rows"] == len(table) - len(sound) > 0
    assert found["without_flagged"]["auc"] == pytest.approx(roc_auc_score(sound.malignant, sound.malignancy), abs=1e-6)
    assert "60 lesions (24 malignant) of 30 patients" in found["methods"]


def test_corrections_add_what_they_do_in_prediction(results, nodule_model, new_patients):
    model, rows = load_model(nodule_model), read_rows(new_patients / "manifest.csv")
    corrected = [
        explanation.correct({name: float(row[name]) for name in model.concepts}).malignancy
        for row, explanation in zip(rows, model.explain_manifest(new_patients / "manifest.csv"), strict=True)
    ]
    found, diagnoses = read_json(results / "metrics.json")["report"], np.array([int(row["malignant"]) for row in rows])
    assert found["corrections"][0]["brier_score"] == pytest.approx(found["diagnosis"]["brier_score"], abs=1e-5)
    assert found["corrections"][-1]["brier_score"] == pytest.approx(np.mean((corrected - diagnoses) ** 2), abs=1e-5)


def test_the_table_keeps_every_own_cell_as_text(results, new_patients):
    written, given = read_rows(results / "predictions.csv"), read_rows(new_patients / "manifest.csv")
    assert [(row["case_id"], row["patient_id"]) for row in written] == [
        (row["case_id"], row["patient_id"]) for row in given
    ]
    first = written[0]
    assert (first["Site"], first["manifest_Malignancy"]) == (f"'{MARKUP}", "mine")
    assert first["manifest_manifest_Malignancy"] == "high"
    assert 0 < float(first["malignancy"]) < 1


def test_the_page_shows_text_as_text_and_the_worst_errors_that_are_not_flagged(results, browser):
    assert_fits_paper_and_phone(browser, results / "report.html")
    assert len(list(results.glob("figures/*.svg"))) == 5
    assert MARKUP[:-1] in "".join(ElementTree.parse(results / "figures/subgroups.svg").getroot().itertext())
    table, threshold = (
        pd.read_csv(results / "predictions.csv"),
        read_json(results / "metrics.json")["report"]["threshold"],
    )
    wrong = table[((table.malignancy >= threshold) != table.malignant) & table.input_warning.isna()]
    worst = [*wrong.query("malignant == 1").nsmallest(4, "malignancy").case_id]
    worst += [*wrong.query("malignant == 0").nlargest(4, "malignancy").case_id]
    with browser.new_page() as page:
        page.goto((results / "report.html").as_uri())
        assert page.locator(".error b").all_inner_texts() == worst != []
        assert page.locator("#x, i").count() == 0
        assert "holds patients' pictures" in page.inner_text("body")
        assert page.locator("[data-table=subgroups] mark").count() > 0


def test_evaluate_json_gives_the_same(results, nodule_model, new_patients, undrawn, capsys):
    helpers.evaluate(
        nodule_model, dataset_dir=new_patients, split="all", by="site", compare="lung_rads", output_dir="out"
    )
    ours, theirs = json.loads(capsys.readouterr().out), read_json(results / "metrics.json")
    for metrics in (ours, theirs):
        del metrics["report"]["recalibration"]["command"]
    assert ours == theirs
    assert read_rows(Path("out/predictions.csv")) == read_rows(results / "predictions.csv")


@pytest.mark.parametrize("per", ["lesion", "patient"])
def test_views_are_pooled_as_in_prediction_and_a_patient_has_their_highest_score(nodule_model, external, undrawn, per):
    edit_manifest(external, lambda row: {"lesion_id": row["malignant"]})
    found = evaluate(nodule_model, external, "out", per=per)["report"]
    table = load_model(nodule_model).explain_dataframe(
        pd.read_csv(external / "manifest.csv"), folder=external, prefix="p_"
    )
    assert pd.read_csv("out/predictions.csv").pooled_malignancy.tolist() == pytest.approx(
        table.p_malignancy.tolist(), abs=1e-5
    )
    units = table.groupby(["patient_id", "lesion_id"][: 1 + (per == "lesion")])[["malignant", "p_malignancy"]].max()
    assert found["diagnosis"]["count"] == len(units) < 60
    assert found["diagnosis"]["brier_score"] == pytest.approx(
        ((units.malignant - units.p_malignancy) ** 2).mean(), abs=1e-5
    )


def test_patients_whom_the_model_has_seen_are_left_out_with_all_their_lesions(nodule_model, external, cohort, undrawn):
    rows = read_rows(external / "manifest.csv")
    trained = [row for row in read_rows(cohort / "manifest.csv") if row["split"] == "train"]
    rows[0]["image"] = str(cohort / trained[0]["image"])
    write_rows(external / "manifest.csv", rows)
    found = evaluate(nodule_model, external, "out")["report"]
    assert (found["rows"], found["left_out"]["seen"], found["seen_rows"]) == (58, 2, 0)
    assert [row["case_id"] for row in read_rows(Path("out/left_out.csv"))] == ["<i>99", "<i>98"]
    found = evaluate(nodule_model, external, "out", split="all", overwrite=True)["report"]
    assert "no independent test: 1 of the 60 rows" in found["cautions"][0]
    assert not Path("out/left_out.csv").exists()
    assert evaluate(nodule_model, cohort, "own")["test"]["lesions"] == 15
    write_rows(cohort / "manifest.csv", [{name: row[name] for name in row if name != "split"} for row in trained])
    with refused("Every patient here", "--split all"):
        evaluate(nodule_model, cohort, "none")


def test_unreadable_rows_are_left_out_and_fail_the_command_and_too_many_are_refused(nodule_model, external, undrawn):
    rows = read_rows(external / "manifest.csv")
    (external / rows[1]["image"]).write_bytes(b"broken")
    rows[2]["image"], rows[3]["malignant"], rows[4]["malignant"] = "gone.nii", "maybe", ""
    write_rows(external / "manifest.csv", rows)
    with pytest.raises(SystemExit, match="could not be read: 3"):
        main(["evaluate", str(nodule_model), str(external), "out"])
    causes = {row["case_id"]: row["cause"] for row in read_rows(Path("out/left_out.csv"))}
    assert causes == {"<i>98": "unreadable", "<i>97": "unreadable", "<i>96": "unreadable", "<i>95": "undiagnosed"}
    table = pd.read_csv("out/predictions.csv")
    assert table.malignant.tolist() == [int(row["malignant"]) for row in [rows[0], *rows[5:]]]
    write_rows(external / "manifest.csv", rows[:8])
    with refused("2 of 8 rows cannot be read", "gone.nii"):
        evaluate(nodule_model, external, "few")


def test_one_diagnosis_and_few_or_no_concept_columns_give_what_can_be_scored(nodule_model, external):
    kept = ["case_id", "patient_id", "image", "malignant", "Lung-RADS", "large"]
    rows = [row for row in read_rows(external / "manifest.csv") if row["malignant"] == "1"]
    write_rows(external / "manifest.csv", [{name: row[name] for name in kept} for row in rows])
    found = evaluate(nodule_model, external, "out", compare="Lung-RADS", by="Lung-RADS")["report"]
    assert [row["labels"] for row in found["concepts"]] == [0] * 6 + [24]
    assert found["diagnosis"]["auc"] is found["diagnosis"]["specificity"] is None
    assert found["diagnosis"]["sensitivity_low"] < found["diagnosis"]["sensitivity"]
    assert "Every lesion here is malignant" in found["cautions"][0]
    write_rows(external / "manifest.csv", [{name: rows[1][name] for name in kept[:4]}])
    assert evaluate(nodule_model, external, "out", overwrite=True)["report"]["concepts"] == []
    assert "No lesion here has a concept label" in Path("out/report.html").read_text()
    assert not list(Path("out").glob("figures/*"))


def test_the_advised_command_recalibrates_and_the_copy_fits(nodule_model, external, undrawn):
    rows = read_rows(external / "manifest.csv")
    kept = [row for row in rows if row["malignant"] == "1"] * 3 + [row for row in rows if row["malignant"] == "0"][:12]
    for index, row in enumerate(kept):
        shutil.copy(external / row["image"], external / f"{index}.nii")
    write_rows(
        external / "manifest.csv",
        [row | {"case_id": n, "patient_id": n, "image": f"{n}.nii"} for n, row in enumerate(kept)],
    )
    before = evaluate(nodule_model, external, "my out", by="Site", allow_flagged=True)["report"]
    assert "too low" in before["recalibration"]["reason"]
    main(shlex.split(before["recalibration"]["command"])[1:])
    again = read_json("my out/metrics.json")["report"]
    assert (again["diagnosis"], again["subgroups"]) == (before["diagnosis"], before["subgroups"])
    after = evaluate("my out/recalibrated", external, "after", split="all", allow_flagged=True)["report"]
    assert after["diagnosis"]["calibration_intercept"] == pytest.approx(0, abs=0.15)
    assert after["recalibration"]["is_advised"] is None


def test_nothing_of_the_users_is_replaced_and_a_wrong_column_is_refused_first(results, run, external):
    Path("file").write_text("")
    shutil.copy(external / "manifest.csv", external / "predictions.csv")
    for data, out, options, phrase in (
        (external, results, {}, "metrics.json exists"),
        (external, run, {"overwrite": True}, "holds a trained run"),
        (external, "file/out", {}, "no writable folder"),
        (external / "predictions.csv", external, {"overwrite": True}, "would replace the manifest"),
        (external, "out", {"by": "Sites"}, "Did you mean Site?"),
        (external, "out", {"per": "view"}, "lesion, patient"),
        (external, "out", {"pixel_mm": -1}, "above 0"),
    ):
        with refused(phrase):
            evaluate(run, data, out, **options)
    assert not Path("out").exists()


def test_a_black_box_has_errors_but_no_concepts(cohort, tmp_path, undrawn):
    scores = helpers.train(tmp_path / "box", dataset_dir=cohort, method="blackbox", epochs=1)["validation"]
    metrics = evaluate("box", cohort, "out", split="validation")
    assert (metrics["validation"], metrics["report"]["concepts"]) == (scores, [])
    assert 'class="error"' in Path("out/report.html").read_text()


def test_two_spellings_of_a_column_give_its_subgroups_once(nodule_model, new_patients, undrawn):
    found = evaluate(nodule_model, new_patients, "out", by=["site", "Site"])["report"]
    assert len(found["subgroups"]) == 3
    assert "Subgroups by Site were" in found["methods"]
