import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import expit, logit

from cbm_components import FoldEnsemble, create_backbone, export_bundle, load_model
from cbm_components.study import jobs
from cbm_components.training.predictions import fit_calibration
from tests.helpers import (
    edit_manifest,
    evaluate,
    infer,
    read_json,
    read_rows,
    refused,
    small_network,
    stored_phantoms,
    train,
    weights_of,
    write_rows,
)
from tests.study.test_study import CONCEPTS, SETTINGS, finished, study, table

STORED = Path(__file__).parent / "stored"
FROZEN = {"task": "lidc", "fractions": [0, 0.5], "folds": 3, "bootstrap": 100, "settings": SETTINGS | {"frozen": True}}
TUNED = {**FROZEN, "methods": ["hybrid"], "fractions": [0.5], "folds": 2, "settings": SETTINGS | {"epochs": 1}}


def values(rows, columns=(*CONCEPTS, "malignancy")):
    return np.array([[float(row[name]) for name in columns] for row in sorted(rows, key=lambda row: row["case_id"])])


def predictions(folder, split):
    return [row for row in read_rows(Path(folder, "predictions.csv")) if row["split"] == split]


def runs_of(folder, method, fraction):
    rows = [row for row in table(folder, "runs") if (row["method"], float(row["fraction"])) == (method, fraction)]
    return [Path(folder, "runs", row["run"]) for row in rows]


def assert_predicts_its_test_rows(bundle, cohort):
    stored, model = predictions(bundle, "test"), load_model(bundle)
    found = {one.case_id: one for one in model.explain_manifest(cohort / "manifest.csv")}
    now = [{**row, **found[row["case_id"]].concepts, "malignancy": found[row["case_id"]].malignancy} for row in stored]
    columns = [*model.concepts, "malignancy"]
    assert values(now, columns) == pytest.approx(values(stored, columns), abs=1e-4)
    assert values(stored, columns).std(axis=0).min() > 1e-3


@pytest.fixture(scope="module")
def saved(pristine_cohort, tmp_path_factory):
    """A frozen study, what it printed, and its focus as saved by the command in that."""
    folder = tmp_path_factory.mktemp("saving") / "a study"
    keys = FROZEN | {"dataset_dir": pristine_cohort}
    printed = study(folder, **keys)
    command = shlex.split(next(line for line in printed.splitlines() if "--save_model" in line))
    assert command[:3] == ["cbm", "study", f"{folder}.yaml"]
    return folder, keys, study(folder, *command[3:], **keys), Path(command[-1])


@pytest.mark.parametrize("method", ["hybrid", "blackbox"])
@pytest.mark.parametrize("shares_backbone", [True, False])
def test_the_network_is_its_members_mean_before_one_head(method, shares_backbone):
    members = [small_network(method=method, views=2).eval() for _ in range(3)]
    for member in members:
        for parameter in member.head_parameters() if shares_backbone else member.parameters():
            parameter.data += 0.05 * torch.randn(parameter.shape)
    options = {"concepts": ["a", "b"], "method": method, "views": 2, "training": False}
    backbone = create_backbone("small_cnn", image_size=16)
    network = FoldEnsemble(members=3, shares_backbone=shares_backbone, backbone=backbone, **options)
    network.load_members([member.state_dict() for member in members])
    images = torch.rand(4, 1, 16, 16)
    each, found = torch.stack([member(images) for member in members]), network(images)
    concepts = each[..., :-1].sigmoid().mean(dim=0)
    heads = torch.stack([member.diagnose(concepts) for member in members]) if method == "hybrid" else each
    torch.testing.assert_close(found[:, :-1].sigmoid(), concepts)
    torch.testing.assert_close(found[:, -1:], heads.mean(dim=0))
    torch.testing.assert_close(torch.jit.script(network)(images), found)
    assert any(key.startswith("other_backbones.1.") for key in network.state_dict()) is not shares_backbone


def test_the_bundle_has_the_studys_concepts_and_states_both_diagnosis_scores(saved, pristine_cohort):
    folder, _, printed, bundle = saved
    runs = runs_of(folder, "hybrid", 0.5)
    mean = np.mean([values(predictions(run, "test"), CONCEPTS) for run in runs], axis=0)
    assert values(predictions(bundle, "test"), CONCEPTS) == pytest.approx(mean, abs=1e-4)
    assert_predicts_its_test_rows(bundle, pristine_cohort)
    row = next(
        row for row in read_rows(folder / "results.csv") if (row["method"], row["fraction"]) == ("hybrid", "0.5")
    )
    metrics = read_json(bundle / "metrics.json")
    both = f"diagnosis AUC {metrics['test']['diagnosis_auc']:.3f} ({float(row['diagnosis_auc']):.3f})"
    assert both in " ".join(printed.split())
    assert both in (bundle / "docs/README.md").read_text()
    each = [read_json(run / "metrics.json")["answer_weights"] for run in runs]
    expected = {name: np.mean([weights[name] for weights in each]) for name in CONCEPTS}
    assert load_model(bundle).info.answer_weights == pytest.approx(expected, abs=1e-3)
    assert "--save_model" in (folder / "report.html").read_text()


def test_it_is_calibrated_on_what_each_fold_said_of_its_own_validation_patients(saved, pristine_cohort):
    folder, _, _, bundle = saved
    truth = {row["case_id"]: float(row["malignant"]) for row in read_rows(pristine_cohort / "manifest.csv")}
    raw = {}
    for run in runs_of(folder, "hybrid", 0.5):
        head = torch.load(run / "models/heads.pt")
        for row in predictions(run, "validation"):
            concepts = torch.tensor(values([row], CONCEPTS)[0]).float()
            raw[row["case_id"]] = float(head["diagnosis_head.weight"] @ concepts + head["diagnosis_head.bias"])
    logits, labels = (torch.tensor([known[name] for name in sorted(raw)]) for known in (raw, truth))
    scale, shift = fit_calibration(logits, labels)
    found = weights_of(bundle)
    assert (float(found["logit_scale"]), float(found["logit_shift"])) == pytest.approx((scale, shift), abs=1e-2)
    stored = values(predictions(bundle, "validation"))[:, -1]
    assert stored == pytest.approx(expit(scale * logits.numpy() + shift), abs=1e-2)
    assert load_model(bundle).info.threshold == pytest.approx(float(labels.mean()))


def test_it_runs_through_its_own_configs_and_as_a_download(saved, pristine_cohort, capsys):
    bundle = saved[-1]
    export_bundle(bundle, "release", name="pooled", formats=["zip", "torchscript"])
    shutil.unpack_archive("release/pooled_v0.1.0.zip", "zoo")
    infer(Path("zoo/pooled"), dataset_dir=pristine_cohort, output_dir="out")
    test = predictions(bundle, "test")
    found = [
        row for row in read_rows(Path("out/predictions.csv")) if row["case_id"] in {one["case_id"] for one in test}
    ]
    assert values(found) == pytest.approx(values(test), abs=1e-3)
    capsys.readouterr()
    evaluate(bundle, dataset_dir=pristine_cohort, allow_flagged=True)
    scores = json.loads(capsys.readouterr().out)
    assert scores["test"]["diagnosis_auc"] == read_json(bundle / "metrics.json")["test"]["diagnosis_auc"]
    assert (scores["fold"], scores["folds"]) == (None, [0, 1, 2])


def test_no_patient_of_the_study_validates_it_but_new_ones_fine_tune_it(saved, cohort, tmp_path):
    bundle, options = saved[-1], {"frozen": False, "epochs": 1, "allow_flagged": True, "dataset_dir": cohort}
    with refused("trained the others", "stored validation scores"):
        evaluate(bundle, dataset_dir=cohort, split="validation")
    with refused("none of them can validate", "run the study again"):
        train(tmp_path / "own", bundle, base=options, init_from=str(bundle))
    edit_manifest(cohort, lambda row: {"split": "train"})
    train(tmp_path / "tuned", bundle, base=options, init_from=str(bundle))
    validated, new = (
        {row["case_id"] for row in predictions(*at)} for at in (("tuned", "validation"), (bundle, "test"))
    )
    assert set() < validated <= new
    infer(tmp_path / "tuned", dataset_dir=cohort, output_dir="out")
    assert not any("other" in key for key in weights_of(tmp_path / "tuned"))


def test_unannotated_concepts_do_not_cancel(saved):
    folder, keys = saved[:2]
    printed = study(folder, "--save_model", "model", "--method", "standard", "--fraction", "0", **keys)
    assert "nothing ties these concepts" in " ".join(printed.split())
    runs = runs_of(folder, "standard", 0)
    heads = torch.cat([torch.load(run / "models/heads.pt")["diagnosis_head.weight"] for run in runs])
    assert (heads.sign() != heads[0].sign()).any()
    torch.testing.assert_close(
        weights_of(Path("model"))["diagnosis_head.weight"][0], heads.abs().mean(0) * heads[0].sign()
    )
    each = np.array([values(predictions(run, "test"), CONCEPTS) for run in runs])
    turned = np.where((heads * heads[0] < 0).numpy()[:, None], 1 - each, each)
    assert values(predictions("model", "test"), CONCEPTS) == pytest.approx(turned.mean(axis=0), abs=1e-4)


def test_black_boxes_are_pooled_as_logits_whatever_the_order_of_the_rows(saved, cohort):
    folder, keys = saved[:2]
    write_rows(cohort / "manifest.csv", read_rows(cohort / "manifest.csv")[::-1])
    before = finished(folder)
    study(folder, "--save_model", "model", "--method", "blackbox", **keys | {"dataset_dir": cohort})
    assert finished(folder) == before
    assert read_json("model/metrics.json")["train"]["annotated_patients"] == 0

    def uncalibrated(run, weights):
        found = logit(values(predictions(run, "test"), ["malignancy"]))
        return (found - float(weights["logit_shift"])) / float(weights["logit_scale"])

    each = [uncalibrated(run, torch.load(run / "models/heads.pt")) for run in runs_of(folder, "blackbox", 0)]
    assert uncalibrated("model", weights_of(Path("model"))) == pytest.approx(np.mean(each, axis=0), abs=1e-3)
    assert_predicts_its_test_rows(Path("model"), cohort)


def test_tuned_folds_must_be_kept_and_a_failed_one_is_left_out(pristine_cohort, monkeypatch):
    keys, carry_out = TUNED | {"dataset_dir": pristine_cohort, "folds": 3}, jobs._train
    with pytest.raises(SystemExit, match="Set keep_models: true"):
        study("out", "--save_model", "model", **keys)

    def failing(job, *others):
        if job.options["fold"] == 0:
            raise MemoryError
        return carry_out(job, *others)

    monkeypatch.setattr(jobs, "_train", failing)
    with pytest.raises(SystemExit, match="1 of 3 folds failed, and model pools the others"):
        study("out", "--save_model", "model", **keys, keep_models=True)
    assert "Fold 0 failed" in Path("model/docs/README.md").read_text()
    runs = sorted(Path("out/runs").glob("*/"))
    mean = np.mean([values(predictions(run, "test"), CONCEPTS) for run in runs], axis=0)
    assert values(predictions("model", "test"), CONCEPTS) == pytest.approx(mean, abs=1e-4)
    flags = ([row["input_warning"] for row in predictions(folder, "test")] for folder in ("model", runs[0]))
    assert next(flags) == next(flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--save_model", "."], "exists. Give --save_model a new folder"),
        (["--save_model", "model", "--fraction", "0.3"], "fractions for hybrid are 0, 0.5"),
        (["--save_model", "model", "--method", "vlm"], "methods are hybrid, standard, blackbox"),
        (["--fraction", "0"], "choose the model for --save_model"),
    ],
)
def test_a_wrong_choice_is_refused(saved, flags, message):
    with pytest.raises(SystemExit, match=message):
        study(saved[0], *flags, **saved[1])


def test_a_backbone_that_the_runs_did_not_read_is_refused(saved, monkeypatch):
    monkeypatch.setattr(
        "cbm_components.model.backbones.SmallCNN.forward", lambda own, x: x.new_ones(len(x), own.num_features)
    )
    with pytest.raises(SystemExit, match="not those that they read"):
        study(saved[0], "--save_model", "model", **saved[1])
    assert not Path("model").exists()


@pytest.mark.parametrize("name", ["format_3", "format_4", "format_5"])
def test_a_stored_study_gives_its_model_with_no_run_trained_again(name):
    shutil.copytree(STORED / name, "study")
    stored_phantoms("cohort")
    before = finished("study")
    study("study", "--save_model", "model", **read_json(STORED / "study.yaml"))
    assert finished("study") == before
    reported = float(read_rows(STORED / name / "results.csv")[0]["concept_auc"])
    assert read_json("model/metrics.json")["test"]["concept_auc"] == pytest.approx(reported, abs=1e-5)


def test_the_stored_model_of_format_6_predicts_as_it_did():
    """Never regenerate this fixture."""
    bundle, cohort = STORED.with_name("stored_model") / "format_6", stored_phantoms("cohort")
    assert_predicts_its_test_rows(bundle, cohort)
    infer(bundle, dataset_dir=cohort, output_dir="out")
    now = {row["case_id"]: row for row in read_rows(Path("out/predictions.csv"))}
    stored = predictions(bundle, "test")
    assert values([now[row["case_id"]] for row in stored]) == pytest.approx(values(stored), abs=1e-3)
