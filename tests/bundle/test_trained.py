import json
import shutil

import monai.bundle
import numpy as np
import pytest
import torch

from cbm_components import CTCrop, Partition, load_cohort
from tests.helpers import (
    BUNDLES,
    config_of,
    edit_manifest,
    evaluate,
    infer,
    read_json,
    read_rows,
    refused,
    train,
    weights_of,
    write_rows,
)

CONCEPTS = config_of("lidc")["concepts"]


@pytest.mark.parametrize("split", ["test", "validation"])
def test_evaluation_repeats_the_runs_scores(run, cohort, capsys, tmp_path, split):
    evaluate(run, dataset_dir=cohort, split=split, output_dir="scores")
    printed = json.loads(capsys.readouterr().out)
    assert printed[split] == read_json(run / "metrics.json")[split]
    assert (printed["prior"], printed["prior_read_hidden_labels"]) == ("updated", False)
    assert printed == read_json(tmp_path / "scores" / "metrics.json")


def test_evaluation_does_not_replace_a_runs_results(run, cohort):
    with refused("metrics.json exists"):
        evaluate(run, dataset_dir=cohort, output_dir=run)


def test_a_split_is_never_drawn_afresh_from_other_data(run, cohort, capsys):
    manifest = cohort / "manifest.csv"
    write_rows(manifest, [{key: row[key] for key in row if key != "split"} for row in read_rows(manifest)])
    with refused("test patients are not known", "--split all"):
        evaluate(run, dataset_dir=cohort)
    evaluate(run, dataset_dir=cohort, split="all")
    assert json.loads(capsys.readouterr().out)["all"]["lesions"] == 60


def test_lesions_that_the_model_has_seen_are_no_test(run, cohort):
    edit_manifest(cohort, lambda row: {"split": "test"})
    with refused("45 of the 60 lesions", "no test of it"):
        evaluate(run, dataset_dir=cohort)


def test_inference_needs_no_labels_and_agrees_with_training(run, cohort, tmp_path):
    manifest = cohort / "manifest.csv"
    write_rows(manifest, [{"case_id": row["case_id"], "image": row["image"]} for row in read_rows(manifest)])
    infer(run, dataset_dir=cohort, output_dir="out")
    inferred = {row["case_id"]: row for row in read_rows(tmp_path / "out" / "predictions.csv")}
    assert len(inferred) == 60
    for row in read_rows(run / "predictions.csv"):
        for column in ("malignancy", *CONCEPTS):
            assert float(inferred[row["case_id"]][column]) == pytest.approx(float(row[column]), abs=1e-4)


def test_an_identifier_never_becomes_a_formula(run, cohort, capsys):
    edit_manifest(cohort, lambda row: {"case_id": f"=SUM({row['case_id']})"})
    infer(run, dataset_dir=cohort)
    assert capsys.readouterr().out.splitlines()[1].startswith("'=SUM(phantom-0000),")


def test_a_model_of_phantoms_refuses_real_images(tmp_path, cohort):
    train(tmp_path / "run")
    assert read_json(tmp_path / "run/configs/metadata.json")["trained_on_phantoms"]
    for use in (infer, evaluate):
        with refused("trained on generated phantoms", "real images"):
            use(tmp_path / "run", dataset_dir=cohort)


def test_a_real_model_is_not_scored_on_phantoms(run):
    with refused("pass --dataset_dir"):
        evaluate(run)


def test_an_untrained_bundle_does_not_answer(cohort):
    bundle = shutil.copytree(BUNDLES / "lidc", cohort / "bundle", ignore=shutil.ignore_patterns("models"))
    with refused("not a trained bundle", "model.pt"):
        infer(bundle, dataset_dir=cohort)


@pytest.mark.parametrize(
    ("damage", "phrase"),
    [
        (lambda weights: {**weights, "auc": np.float64(0.9)}, "something other than tensors"),
        (lambda weights: {"model": weights}, "not tensors: model"),
        (lambda weights: {k: v for k, v in weights.items() if k != "concept_head.bias"}, "missing: concept_head.bias"),
        (lambda weights: {**weights, "concept_head.bias": torch.zeros(2)}, "another shape: concept_head.bias"),
        (lambda weights: {**weights, "logit_scale": torch.tensor(torch.nan)}, "not finite: logit_scale"),
    ],
)
def test_a_foreign_checkpoint_fails_by_name(run, cohort, damage, phrase):
    torch.save(damage(weights_of(run)), run / "models" / "model.pt")
    with refused("model.pt", phrase):
        infer(run, dataset_dir=cohort)


def test_a_checkpoint_cut_short_fails_by_name(run, cohort):
    path = run / "models" / "model.pt"
    path.write_bytes(path.read_bytes()[:-100])
    with refused("model.pt is not a whole weights file"):
        infer(run, dataset_dir=cohort)


@pytest.mark.parametrize("override", [{"concepts": CONCEPTS[::-1]}, {"crop_mm": 30}])
def test_weights_do_not_answer_under_another_config(run, cohort, override):
    with refused("was trained with"):
        infer(run, dataset_dir=cohort, **override)


def test_a_format_that_is_too_new_is_refused_by_name(run, cohort):
    path = run / "configs" / "metadata.json"
    path.write_text(json.dumps({**read_json(path), "format_version": 99}))
    with refused("metadata.json has format_version 99", "Upgrade"):
        infer(run, dataset_dir=cohort)


@pytest.mark.parametrize("workflow_type", ["train", "inference"])
@torch.no_grad()
def test_monai_loads_the_whole_model(run, cohort, workflow_type):
    network = monai.bundle.load(run.name, bundle_dir=run.parent, workflow_type=workflow_type, device="cpu").eval()
    preprocessing = CTCrop(**read_json(run / "configs" / "metadata.json")["training"]["preprocessing"])
    lesions = load_cohort(dataset_dir=cohort, concepts=CONCEPTS, preprocessing=preprocessing)
    partition = Partition(cohort=lesions, fold=1, seed=3)
    training_mean = network(partition.train.images)[:, :-1].sigmoid().mean(dim=0)
    torch.testing.assert_close(network.concept_mean, training_mean, atol=0.01, rtol=0)

    reported = {row["case_id"]: float(row["malignancy"]) for row in read_rows(run / "predictions.csv")}
    for case, logits in zip(partition.test.cases, network(partition.test.images), strict=True):
        assert logits[-1].sigmoid().item() == pytest.approx(reported[case.case_id], abs=1e-4)


def test_monai_verifies_the_networks_input_and_output(run, capsys):
    configs = run / "configs"
    arguments = {"meta_file": str(configs / "metadata.json"), "config_file": str(configs / "inference.json")}
    monai.bundle.verify_net_in_out("network_def", device="cpu", **arguments)
    with pytest.raises(ValueError, match="output channel number"):
        monai.bundle.verify_net_in_out("network_def", device="cpu", concepts=["one"], **arguments)
