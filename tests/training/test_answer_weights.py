import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from cbm_components import load_model
from cbm_components.export.release import export_bundle
from cbm_components.training.answer_weights import fit_answer_weights
from cbm_components.training.train import run_training
from tests.helpers import BUNDLES, TINY, config_of, edit_manifest, evaluate, read_json, read_rows, same_weights, train

STORED = Path(__file__).parents[1] / "bundle" / "stored"
HEAD = torch.tensor([2.0, -2.0, 2.0])


def lesions(true_weights, count=20_000):
    """Logits and labels, in which each label tells as much beyond its prediction as `true_weights` says."""
    rng = np.random.default_rng(0)
    logits = torch.tensor(rng.normal(size=(count, 3)))
    predicted = logits.sigmoid()
    answers = (torch.tensor(rng.random((count, 3))) < predicted).double()
    score = (HEAD * predicted).sum(dim=1) - 1
    chance = (score + (HEAD * torch.tensor(true_weights) * (answers - predicted)).sum(dim=1)).sigmoid()
    return torch.column_stack([logits, score]), torch.column_stack([answers, torch.tensor(rng.random(count)) < chance])


def fitted(logits, labels, **start):
    return list(fit_answer_weights(logits, labels, HEAD, "abc", start, unseen=logits).values())


def test_the_fit_finds_what_each_answer_adds_but_never_ignores_or_reverses_one():
    assert fitted(*lesions([0.7, 2, -0.5])) == pytest.approx([0.65, 1, 0.1], abs=0.04)


@pytest.mark.parametrize("kind", ["blank", "learned by heart"])
def test_labels_that_tell_nothing_leave_the_weights_at_their_start(kind):
    logits, labels = lesions([1, 1, 1], 200)
    labels[:, :-1] = torch.nan if kind == "blank" else logits[:, :-1].sigmoid()
    assert fitted(logits, labels, b=0.8, other=0.5) == pytest.approx([0.27, 0.8, 0.27], abs=0.01)


def test_an_answer_counts_less_where_the_network_is_seldom_in_doubt():
    logits = torch.tensor([[0.0, -4, -200, 0]])
    usual, rare, never = fitted(logits, torch.tensor([[torch.nan] * 3 + [1]]))
    assert usual > rare > never == 0.1


def test_being_sure_of_the_training_lesions_lowers_no_weight():
    unseen, labels = lesions([1, 1, 1], 200)
    by_heart = labels.logit(1e-6)
    weights = fit_answer_weights(by_heart, labels, HEAD, "abc", {}, unseen=unseen)
    assert list(weights.values()) == pytest.approx([0.27] * 3, abs=0.01)


def test_the_rule_changes_no_weight_and_a_study_run_has_the_same_answer_weights(cohort, tmp_path):
    options = TINY | {"dataset_dir": str(cohort)}
    evidence = train(tmp_path / "evidence", base=options)["answer_weights"]
    assert len(set(evidence.values())) > 1
    assert load_model("evidence").info.answer_weights == evidence
    assert train(tmp_path / "replace", base=options, corrections="replace")["answer_weights"] is None
    assert load_model("replace").info.answer_weights == dict.fromkeys(evidence, 1)
    assert same_weights(tmp_path / "evidence", tmp_path / "replace")
    heads = run_training("lidc", "train", options | {"output_dir": "heads"}, heads_only=True)
    assert heads.metrics["answer_weights"] == pytest.approx(evidence, abs=0.01)


def test_with_hidden_labels_no_validation_label_is_read(pristine_run, cohort, tmp_path):
    stored = read_json(pristine_run / "metrics.json")
    validated = {row["case_id"] for row in read_rows(pristine_run / "predictions.csv") if row["split"] == "validation"}
    opposite = lambda row: {name: str(1 - float(row[name])) for name in stored["answer_weights"]}  # noqa: E731
    edit_manifest(cohort, lambda row: opposite(row) if row["case_id"] in validated else {})
    again = train(tmp_path / "again", dataset_dir=cohort, annotation_fraction=0.5, fold=1, seed=3)
    assert again["validation"]["concept_auc"] != stored["validation"]["concept_auc"]
    assert again["answer_weights"] == stored["answer_weights"]


def test_the_weights_survive_export_recalibration_and_fine_tuning(nodule_model, cohort, tmp_path):
    metadata = read_json((start := shutil.copytree(nodule_model, tmp_path / "start")) / "configs/metadata.json")
    weights = dict(zip(metadata["training"]["concepts"], np.arange(3, 10) / 10, strict=True))
    metadata["training"]["answer_weights"] = weights
    (start / "configs/metadata.json").write_text(json.dumps(metadata))

    archive, _, script = export_bundle(start, "out", formats=["zip", "torchscript"]).paths
    zipfile.ZipFile(archive).extractall("unpacked")
    assert load_model("unpacked/start").info.answer_weights == weights
    torch.jit.load(script, _extra_files=(files := {"diagnosis_head.json": ""}))
    assert json.loads(files["diagnosis_head.json"])["answer_weights"] == weights

    evaluate(start, dataset_dir=cohort, split="all", recalibrate_to="copy", allow_flagged=True)
    assert load_model("copy").info.answer_weights == weights

    options = {"init_from": str(start), "image_size": 24, "annotation_fraction": 0, "prior": "manual", "epochs": 1}
    assert train(tmp_path / "tuned", dataset_dir=cohort, allow_flagged=True, **options)["answer_weights"] == weights


@pytest.mark.parametrize("stored", ["format_1", "format_4"])
def test_a_stored_bundle_keeps_the_papers_rule_also_when_it_trains_again(stored, tmp_path):
    assert set(load_model(STORED / stored).info.answer_weights.values()) == {1}
    assert train(tmp_path / "again", STORED / stored, base={"epochs": 1})["answer_weights"] is None
    assert train(tmp_path / "asked", STORED / stored, base={"epochs": 1}, corrections="evidence")["answer_weights"]


def test_every_paper_recipe_keeps_the_papers_rule():
    rules = {config_of(path.parents[1].name, "paper")["corrections"] for path in BUNDLES.glob("*/configs/paper.json")}
    assert rules == {"replace"}
