"""No command gives a confident result from a cohort that is unsound, or small, without saying so."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pytest

from cbm_components import load_model
from cbm_components.cli import main
from cbm_components.data.flags import check_flags
from cbm_components.review.workspace import Workspace
from tests.helpers import (
    BUNDLES,
    edit_manifest,
    evaluate,
    miss_the_lesions,
    read_rows,
    refused,
    save_nifti,
    stored_phantoms,
    train,
    write_rows,
)


def with_flags(flagged, total):
    return {f"n{index}": ("Odd.",) * (index < flagged) for index in range(total)}


@pytest.mark.parametrize(("share", "least", "most"), [(0.04, 0, 0), (0.1, 0, 5), (0.6, 450, 500)])
def test_sound_cohorts_of_any_size_pass_and_unsound_ones_are_stopped(share, least, most):
    rng, stops = np.random.default_rng(0), 0
    for total in rng.integers(10, 200, 500):
        try:
            check_flags(with_flags(rng.binomial(total, share), total), allow_flagged=False)
        except ValueError:
            stops += 1
    assert least <= stops <= most


def test_a_model_of_few_lesions_may_flag_more():
    check_flags(with_flags(24, 60), allow_flagged=False, calibrated_on=8)
    with refused("24 of 60 lesions", "Odd. ('n0', 'n1', 'n2', 'n3', 'n4' and 19 more)"):
        check_flags(with_flags(24, 60), allow_flagged=False, calibrated_on=200)


def test_training_stops_on_points_that_miss_unless_told_and_then_lists_them(cohort, tmp_path):
    miss_the_lesions(cohort)
    with refused("of 60 lesions are flagged", "no lesion there", "--allow_flagged true"):
        train(tmp_path / "run", dataset_dir=cohort)
    assert not (tmp_path / "run").exists()
    metrics = train(tmp_path / "run", dataset_dir=cohort, allow_flagged=True)
    flagged = read_rows(tmp_path / "run" / "flagged.csv")
    for split in ("train", "validation", "test"):
        assert 0 < metrics[split]["flagged_lesions"] == sum(row["split"] == split for row in flagged)
    assert not json.loads((tmp_path / "run/configs/train.json").read_text())["allow_flagged"]


def test_a_runs_and_an_evaluations_tables_carry_the_warnings_of_a_prediction(nodule_model, cohort):
    evaluate(nodule_model, dataset_dir=cohort, split="all", output_dir="scores")
    predicted = load_model(nodule_model).explain_manifest(cohort / "manifest.csv")
    warnings = {item.case_id: " ".join(item.warnings) for item in predicted}
    assert any(warnings.values())
    for table in (nodule_model, Path("scores")):
        assert all(row["input_warning"] == warnings[row["case_id"]] for row in read_rows(table / "predictions.csv"))


def test_evaluation_and_recalibration_stop_on_points_that_miss(nodule_model, cohort, capsys):
    miss_the_lesions(cohort)
    with refused("of 60 lesions are flagged"):
        evaluate(nodule_model, dataset_dir=cohort, split="all", recalibrate_to="here", output_dir="scores")
    assert not Path("here").exists()
    assert not Path("scores").exists()
    assert not capsys.readouterr().out
    evaluate(nodule_model, dataset_dir=cohort, split="all", allow_flagged=True)
    assert json.loads(capsys.readouterr().out)["all"]["flagged_lesions"] > 45


def test_fine_tuning_stops_where_the_starting_model_finds_the_cohort_strange(tmp_path):
    cohort = stored_phantoms(tmp_path / "cohort")  # plain shapes, unlike any lung
    for path in cohort.glob("*.nii"):
        save_nifti(path, nibabel.load(path, mmap=False).get_fdata())
    with refused("lesions shown to lidc are flagged", "--allow_flagged true"):
        train(tmp_path / "run", base={"init_from": "lidc"}, dataset_dir=cohort)


def test_review_stops_on_points_that_miss_and_its_export_lists_them(nodule_model, cohort, tmp_path):
    miss_the_lesions(cohort)
    with refused("sampled lesions are flagged"):
        Workspace(nodule_model, cohort / "manifest.csv", tmp_path / "store")
    workspace = Workspace(nodule_model, cohort / "manifest.csv", tmp_path / "store", allow_flagged=True)
    folder = Path(workspace.export()["folder"])
    workspace.close()
    assert sum("no lesion there" in row["input_warning"] for row in read_rows(folder / "manifest.csv")) > 45
    main(["review", str(nodule_model), str(cohort), "--store", str(tmp_path / "store"), "--export", "again"])
    assert [row["input_warning"] for row in read_rows(Path("again/manifest.csv"))] == [
        row["input_warning"] for row in read_rows(folder / "manifest.csv")
    ]


@pytest.mark.parametrize("label", [lambda row: 1 - int(row["malignant"]), lambda row: int(row["case_id"][-2:]) // 30])
def test_swapped_or_unrelated_labels_never_recalibrate(nodule_model, cohort, label):
    edit_manifest(cohort, lambda row: {"malignant": label(row)})
    with refused("not clearly above chance", "swapped"):
        evaluate(nodule_model, dataset_dir=cohort, split="all", recalibrate_to="here", allow_flagged=True)
    assert not Path("here").exists()


def test_an_auc_clearly_below_chance_is_pointed_out(nodule_model, cohort, capsys):
    evaluate(nodule_model, dataset_dir=cohort, split="all")
    assert json.loads(capsys.readouterr().out)["all"]["caution"] is None
    edit_manifest(cohort, lambda row: {"malignant": 1 - int(row["malignant"])})
    evaluate(nodule_model, dataset_dir=cohort, split="all")
    assert "below chance" in json.loads(capsys.readouterr().out)["all"]["caution"]


def test_scores_and_a_threshold_from_two_lesions_say_so_everywhere(cohort, tmp_path, capsys):
    write_rows(cohort / "manifest.csv", [{**row, "split": "train"} for row in read_rows(cohort / "manifest.csv")[:12]])
    validation = train(tmp_path / "run", dataset_dir=cohort, fold=2)["validation"]
    assert (validation["lesions"], validation["malignant_lesions"]) == (2, 1)
    assert "only 2 lesions" in validation["caution"]
    assert "only 2 lesions" in (tmp_path / "run/docs/README.md").read_text()
    capsys.readouterr()
    main(["predict", "run", str(cohort / "phantom-0030.nii"), "--report", "page.html"])
    for text in (" ".join(capsys.readouterr().out.split()), Path("page.html").read_text()):
        assert "50% of 2 lesions were malignant. That is too few" in text


def test_real_nodules_whose_points_miss_by_28_mm_stop_the_shipped_model_and_a_new_one(real_data, tmp_path):
    rows = [row for row in read_rows(real_data / "lidc" / "manifest.csv") if row["split"] == "train"][::12]
    moved = [
        row | {axis: float(row[axis]) + 20 for axis in "xy"} | {"image": real_data / "lidc" / row["image"]}
        for row in rows
    ]
    write_rows(tmp_path / "manifest.csv", moved)
    with refused("are flagged"):
        evaluate(BUNDLES / "lidc", dataset_dir=tmp_path, split="all")
    with refused("are flagged"):
        train(tmp_path / "run", dataset_dir=tmp_path)


def test_fine_tuning_stops_on_swapped_labels(nodule_model, cohort, tmp_path):
    edit_manifest(cohort, lambda row: {"malignant": 1 - int(row["malignant"])})
    with refused("labels seem swapped", "--allow_flagged true"):
        train(tmp_path / "run", dataset_dir=cohort, init_from=nodule_model, image_size=24)
