import json
import os
import shutil
from importlib.metadata import version

import pytest
import timm
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.helpers import (
    BUNDLES,
    SCRATCH,
    TASKS,
    config_of,
    edit_manifest,
    evaluate,
    infer,
    med3d_checkpoint,
    read_json,
    read_rows,
    refused,
    run_command,
    same_weights,
    train,
    weights_of,
)

CONCEPTS = config_of("lidc")["concepts"]


@pytest.mark.skipif("CBM_TEST_DOWNLOADS" not in os.environ, reason="CBM_TEST_DOWNLOADS is not set")
def test_the_first_command_works_as_typed_and_learns_the_phantoms(tmp_path):
    shutil.copytree(BUNDLES, tmp_path / "bundles")
    result = run_command("training", "--config_file", "bundles/lidc/configs/train.json", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "generated phantoms" in result.stderr
    metrics = json.loads(result.stdout)
    assert metrics == read_json(tmp_path / "runs" / "lidc" / "metrics.json")
    assert metrics["trained_on_phantoms"]
    assert metrics["test"]["diagnosis_auc"] > 0.85
    assert min(metrics["test"]["concept_aucs"].values()) > 0.8


@pytest.mark.parametrize("task", ["mass", "calc", "ultrasound"])
def test_breast_bundles_train_on_phantoms_with_their_own_backbone(tmp_path, task, capsys):
    small = {"weights": "random", "image_size": 32, "epochs": 1, "phantoms": 40, "device": "cpu"}
    metrics = train(tmp_path / "run", BUNDLES / task, base=small, prior="manual")
    capsys.readouterr()
    evaluate(tmp_path / "run")
    assert json.loads(capsys.readouterr().out)["test"] == metrics["test"]
    assert list(metrics["test"]["concept_aucs"]) == config_of(task)["concepts"]


@pytest.mark.parametrize("task", TASKS)
def test_paper_json_takes_training_steps_from_the_given_weights(tmp_path, task):
    if task == "lidc":
        start = med3d_checkpoint()
        first_kernel, trained_key = start["state_dict"]["module.conv1.weight"], "backbone.model.conv1.weight"
    else:
        start = timm.create_model("densenet121").state_dict()
        first_kernel, trained_key = start["features.conv0.weight"], "backbone.model.features.conv0.weight"
    torch.save(start, tmp_path / "start.pth")
    short = {"epochs": 1, "phantoms": 20, "batch_size": 6, "weights": tmp_path / "start.pth", "device": "cpu"}
    train(tmp_path / "run", BUNDLES / task, [BUNDLES / task / "configs/paper.json"], short, annotation_fraction=0.5)
    moved = (weights_of(tmp_path / "run")[trained_key] - first_kernel).abs().max()
    assert 1e-4 < moved < 3e-4  # two steps of AdamW at 1e-4
    image = read_json(tmp_path / "run/configs/metadata.json")["network_data_format"]["inputs"]["image"]
    assert image["spatial_shape"] == ([48] * 3 if task == "lidc" else [224] * 2)


def test_a_run_records_how_it_was_made(run, pristine_cohort):
    record, metadata, metrics = (
        read_json(run / name) for name in ("run.json", "configs/metadata.json", "metrics.json")
    )
    assert (record["format_version"], record["seed"], record["config"]["fold"]) == (6, 3, 1)
    assert record["config"]["dataset_dir"] == str(pristine_cohort)
    assert record["data_fingerprint"] == metadata["training"]["data_fingerprint"]
    assert record["device"] == "cpu"
    assert metadata["training"]["recipe"].items() <= record["config"].items()
    assert record["packages"]["torch"] == version("torch")
    assert metrics["prior"] == "updated"
    assert metrics["train"] == {
        "lesions": 36,
        "patients": 36,
        "annotated_lesions": 18,
        "annotated_patients": 18,
        "flagged_lesions": 0,
    }
    assert f"{metrics['test']['diagnosis_auc']:.3f}" in (run / "docs" / "README.md").read_text()
    assert not [path for path in run.glob("configs/*") if str(pristine_cohort.parent) in path.read_text()]


def test_a_run_leaves_tensorboard_curves(run):
    curves = EventAccumulator(str(run / "logs")).Reload()
    for name in ("loss/total", "loss/distribution", "learning_rate", "validation/concept_auc", "validation/drift_l2"):
        assert [point.step for point in curves.Scalars(name)] == [1, 2]


def test_a_trained_bundle_trains_again_to_the_same_weights(tmp_path, cohort):
    shutil.copyfile(BUNDLES / "lidc/configs/manual_prior.yaml", tmp_path / "mine.yaml")
    (tmp_path / "mine.yaml").write_text((tmp_path / "mine.yaml").read_text().replace("0.25", "0.5"))
    assert train(tmp_path / "first", dataset_dir=cohort, prior="mine.yaml", seed=4)["prior"] == "manual"
    (tmp_path / "mine.yaml").unlink()
    train(tmp_path / "second", tmp_path / "first", base={}, dataset_dir=cohort, device="cpu")
    assert same_weights(tmp_path / "first", tmp_path / "second")


def test_a_new_task_is_a_copied_bundle_with_another_list(tmp_path, cohort):
    bundle = shutil.copytree(BUNDLES / "lidc", tmp_path / "my task")
    (bundle / "configs/train.json").write_text(json.dumps({**config_of("lidc"), "concepts": ["Big One", "spiky"]}))
    edit_manifest(cohort, lambda row: {"Big One": row["large"], "spiky": row["spiculation"]})
    train(tmp_path / "run", bundle, dataset_dir=cohort)
    infer(tmp_path / "run", dataset_dir=cohort, output_dir="out")
    assert list(read_rows(tmp_path / "out/predictions.csv")[0]) == [
        "case_id",
        "malignancy",
        "Big One",
        "spiky",
        "input_note",
        "input_warning",
    ]


@pytest.mark.parametrize("enabled", [True, False])
def test_the_diagnosis_head_starts_at_the_prior(tmp_path, enabled):
    train(tmp_path / "run", prior_init=enabled)
    values = read_json(tmp_path / "run/configs/metadata.json")["training"]["prior_values"]
    prior = torch.tensor([values[concept]["weight"] for concept in CONCEPTS])
    assert torch.allclose(weights_of(tmp_path / "run")["initial_weight"], prior, atol=1e-5) == enabled


@pytest.mark.parametrize("prior", ["data", "annotated", "manual"])
def test_a_mostly_blank_cohort_works_with_every_prior(tmp_path, cohort, prior, capsys):
    def blank(row):
        number = int(row["case_id"][-2:])
        return {name: "" for index, name in enumerate(CONCEPTS) if (number + index) % 3 or name == "round"}

    edit_manifest(cohort, blank)
    metrics = train(tmp_path / "run", dataset_dir=cohort, prior=prior)
    assert metrics["prior"] == prior
    assert metrics["test"]["concept_aucs"]["round"] is None
    assert ("annotated for round" in capsys.readouterr().err) == (prior != "manual")


def test_no_annotation_needs_a_manual_prior(tmp_path, cohort):
    with refused("a manual prior is needed"):
        train(tmp_path / "run", dataset_dir=cohort, prior="annotated", annotation_fraction=0)
    edit_manifest(cohort, lambda row: dict.fromkeys(CONCEPTS, ""))
    bundle = shutil.copytree(BUNDLES / "lidc", tmp_path / "mine", ignore=shutil.ignore_patterns("models", "manual*"))
    with refused("there is no manual prior", "manual_prior.yaml"):
        train(tmp_path / "run", bundle, dataset_dir=cohort)
    assert train(tmp_path / "run", dataset_dir=cohort)["test"]["concept_auc"] is None


def test_a_run_says_when_its_prior_read_hidden_labels(tmp_path):
    assert train(tmp_path / "run", prior="data", annotation_fraction=0.5)["prior_read_hidden_labels"]
    assert "data, which counted the concept labels that were hidden" in (tmp_path / "run/docs/README.md").read_text()


@pytest.mark.parametrize(("method", "concepts"), [("standard", CONCEPTS), ("blackbox", [])])
def test_the_baselines_train_and_predict_with_no_prior(tmp_path, method, concepts):
    metrics = train(tmp_path / "run", method=method, annotation_fraction=0)
    assert (metrics["method"], metrics["prior"], list(metrics["test"]["concept_aucs"])) == (method, None, concepts)
    infer(tmp_path / "run", output_dir="out")
    assert list(read_rows(tmp_path / "out/predictions.csv")[0]) == [
        "case_id",
        "malignancy",
        *concepts,
        "input_note",
        "input_warning",
    ]


def test_the_test_split_can_be_left_unscored(tmp_path):
    assert train(tmp_path / "run", evaluate_test=False)["test"] is None
    assert {row["split"] for row in read_rows(tmp_path / "run/predictions.csv")} == {"validation"}


def test_real_nodules_train(tmp_path, real_data):
    short = {**SCRATCH, "epochs": 8, "annotation_fraction": 0.1, "evaluate_test": False}
    validation = train(tmp_path / "run", base=short, dataset_dir=real_data / "lidc")["validation"]
    assert validation["diagnosis_auc"] > 0.8
    assert validation["concept_auc"] > 0.68
