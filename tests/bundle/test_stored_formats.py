"""Bundles that users trained with an earlier release must open whole. Never regenerate these fixtures."""

import json
from pathlib import Path

import pytest

from tests.helpers import evaluate, infer, read_json, read_rows, train

FORMAT_1 = Path(__file__).parent / "stored" / "format_1"


def test_a_format_1_bundle_predicts_as_it_did(tmp_path):
    infer(FORMAT_1, output_dir="out")
    now = {row["case_id"]: row for row in read_rows(tmp_path / "out" / "predictions.csv")}
    stored = read_rows(FORMAT_1 / "predictions.csv")
    assert len(stored) == 16
    for row in stored:
        for column in row.keys() - {"case_id", "split"}:
            assert float(now[row["case_id"]][column]) == pytest.approx(float(row[column]), abs=1e-3)


def test_a_format_1_bundle_evaluates_and_trains(tmp_path, capsys):
    stored = read_json(FORMAT_1 / "metrics.json")
    evaluate(FORMAT_1)
    assert json.loads(capsys.readouterr().out)["test"]["concept_auc"] == pytest.approx(
        stored["test"]["concept_auc"], abs=0.02
    )
    assert train(tmp_path / "again", FORMAT_1, base={"epochs": 1})["train"] == stored["train"]
