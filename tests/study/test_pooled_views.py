import shutil
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from cbm_components import load_model
from tests.helpers import edit_manifest, evaluate, read_json, train
from tests.study.test_study import TINY, study, table


def add_views(cohort):
    """Two lesions of one diagnosis and split become two views of one patient's lesion."""
    rows = pd.read_csv(cohort / "manifest.csv")
    rank = rows.groupby(["split", "malignant"]).cumcount()
    rows["patient_id"] = rows["split"] + rows["malignant"].astype(str) + "p" + (rank // 2).astype(str)
    rows.to_csv(cohort / "manifest.csv", index=False)
    paired = shutil.copytree(cohort, cohort.with_name("paired"))
    edit_manifest(paired, lambda row: {"lesion_id": 1})
    return paired


def test_the_column_adds_pooled_scores_and_changes_nothing_else(cohort, tmp_path):
    paired = add_views(cohort)
    before, after = (train(tmp_path / f"run-{data.name}", dataset_dir=data) for data in (cohort, paired))
    pooled = {split: after[split].pop("pooled_views") for split in ("validation", "test")}
    assert after == before
    assert (
        f"the diagnosis AUC is {pooled['test']['diagnosis_auc']:.3f}" in Path("run-paired/docs/README.md").read_text()
    )

    evaluate(tmp_path / "run-cohort", dataset_dir=str(paired), split="validation", output_dir="scores")  # it knows them
    assert read_json("scores/metrics.json")["validation"]["pooled_views"] == pooled["validation"]
    test = pd.read_csv(paired / "manifest.csv").query("split == 'test'")
    test = load_model("run-paired").explain_dataframe(test, folder=paired)
    assert pooled["test"]["diagnosis_auc"] == pytest.approx(roc_auc_score(test["malignant"], test["malignancy"]))
    assert pooled["test"]["lesions"] == test["patient_id"].nunique() < len(test)


def test_a_finished_study_gains_its_pooled_table_without_training_again(cohort):
    paired, keys = add_views(cohort), TINY | {"methods": ["hybrid", "blackbox"], "keep_models": True}
    study("out", dataset_dir=cohort, **keys)
    results = Path("out/results.csv").read_text()
    assert not Path("out/tables/pooled_views.csv").exists()
    assert "Done already: 2." in study("out", dataset_dir=paired, **keys)
    assert Path("out/results.csv").read_text() == results
    assert 'data-table="pooled_views"' in Path("out/report.html").read_text()
    test = pd.read_csv(paired / "manifest.csv").query("split == 'test'")
    rows = table("out", "pooled_views")
    assert len(rows) == 2
    for row in rows:
        model = load_model(next(Path("out/runs").glob(f"{row['method']}-*")))
        scores = model.explain_dataframe(test, folder=paired)["malignancy"]
        assert float(row["brier_score"]) == pytest.approx(((scores - test["malignant"]) ** 2).mean(), abs=2e-6)
