"""Bundles that users trained with an earlier release must open whole. Never regenerate these fixtures."""

import json
from pathlib import Path

import pytest

from cbm_components import load_model, write_phantoms
from tests.helpers import evaluate, infer, read_json, read_rows, train

pytestmark = pytest.mark.parametrize(
    "bundle",
    [Path(__file__).parent / "stored" / f"format_{name}" for name in ("1", "2", "3", "3_release_0_4")],
    ids=lambda path: path.name,
)


def assert_predicts_as_it_did(bundle, now):
    stored = read_rows(bundle / "predictions.csv")
    assert len(stored) == 16
    for row in stored:
        for column in row.keys() - {"case_id", "split"}:
            assert float(now[row["case_id"]][column]) == pytest.approx(float(row[column]), abs=1e-3)


def test_a_stored_bundles_own_config_predicts_as_it_did(bundle, tmp_path):
    infer(bundle, output_dir="out")
    assert_predicts_as_it_did(bundle, {row["case_id"]: row for row in read_rows(tmp_path / "out" / "predictions.csv")})


def test_a_stored_bundle_explains_and_reports(bundle, tmp_path):
    model = load_model(bundle)
    write_phantoms(tmp_path, model.concepts, count=40)
    explanations = list(model.explain_manifest(tmp_path / "manifest.csv"))
    assert_predicts_as_it_did(bundle, {e.case_id: {"malignancy": e.malignancy, **e.concepts} for e in explanations})
    assert model.facts.threshold == pytest.approx(1 / 3)
    model.write_report(explanations[0], "page.html")
    auc = read_json(bundle / "metrics.json")["validation"]["concept_aucs"]["lobulation"]
    assert f"AUC {auc:.2f}" in (tmp_path / "page.html").read_text()


def test_a_stored_bundle_evaluates_and_trains(bundle, tmp_path, capsys):
    stored = read_json(bundle / "metrics.json")
    evaluate(bundle)
    assert json.loads(capsys.readouterr().out)["test"]["concept_auc"] == pytest.approx(
        stored["test"]["concept_auc"], abs=0.02
    )
    assert train(tmp_path / "again", bundle, base={"epochs": 1})["train"] == stored["train"]


def test_a_stored_bundle_trains_frozen_by_its_own_recipe(bundle, tmp_path):
    if "frozen" not in read_json(bundle / "configs" / "train.json"):
        pytest.skip("format 1 has no frozen training")
    metrics = train(tmp_path / "frozen", bundle, base={"frozen": True, "epochs": 20, "phantoms": 100})
    assert metrics["test"]["concept_aucs"]["large"] > 0.8
