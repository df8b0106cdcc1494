"""Bundles that users trained with an earlier release must open whole. Never regenerate these fixtures."""

import json
import shutil
from pathlib import Path

import pytest

from cbm_components import Recipe, load_model
from cbm_components.cli import main
from tests.helpers import (
    BUNDLES,
    config_of,
    edit_manifest,
    evaluate,
    infer,
    read_json,
    read_rows,
    refused,
    same_weights,
    stored_phantoms,
    train,
    write_rows,
)

STORED = Path(__file__).parent / "stored"


@pytest.fixture(params=sorted(STORED.iterdir()), ids=lambda path: path.name)
def stored(request):
    return request.param


@pytest.fixture(params=["as stored", "upgraded"])
def bundle(stored, request, tmp_path):
    if request.param == "as stored":
        return stored
    main(["upgrade", str(copy := shutil.copytree(stored, tmp_path / "upgraded"))])
    return copy


@pytest.fixture
def its_phantoms(stored, tmp_path):
    return stored_phantoms(tmp_path / "phantoms", "calcifications" if "specks" in stored.name else "nodules")


def edit_config(bundle, name, edit):
    config = read_json(path := bundle / "configs" / name)
    edit(config)
    path.write_text(json.dumps(config))


def assert_predicts_as_it_did(bundle, now):
    stored = read_rows(bundle / "predictions.csv")
    assert len(stored) == 16
    for row in stored:
        for column in row.keys() - {"case_id", "split", "input_note", "input_warning"}:
            assert float(now[row["case_id"]][column]) == pytest.approx(float(row[column]), abs=1e-3)


def test_a_stored_bundles_own_config_predicts_as_it_did(bundle, its_phantoms, tmp_path):
    infer(bundle, dataset_dir=its_phantoms, output_dir="out")
    assert_predicts_as_it_did(bundle, {row["case_id"]: row for row in read_rows(tmp_path / "out" / "predictions.csv")})


def test_a_stored_bundle_explains_and_reports(bundle, its_phantoms, tmp_path):
    model = load_model(bundle)
    explanations = list(model.explain_manifest(its_phantoms / "manifest.csv"))
    assert_predicts_as_it_did(bundle, {e.case_id: {"malignancy": e.malignancy, **e.concepts} for e in explanations})
    assert model.info.threshold == pytest.approx(1 / 3)
    model.write_report(explanations[0], "page.html")
    auc = read_json(bundle / "metrics.json")["validation"]["concept_aucs"][model.concepts[-1]]
    assert f"AUC {auc:.2f}" in (tmp_path / "page.html").read_text()


def test_a_stored_bundle_evaluates_and_trains(bundle, its_phantoms, tmp_path, capsys):
    stored = read_json(bundle / "metrics.json")
    capsys.readouterr()
    evaluate(bundle, dataset_dir=its_phantoms)
    assert json.loads(capsys.readouterr().out)["test"]["concept_auc"] == pytest.approx(
        stored["test"]["concept_auc"], abs=0.02
    )
    assert train(tmp_path / "again", bundle, base={"epochs": 1})["train"].items() >= stored["train"].items()


def test_a_stored_bundle_reads_todays_phantoms_where_it_is_given_no_cohort(stored, tmp_path, capsys):
    infer(stored, output_dir="out")
    assert len(read_rows(tmp_path / "out" / "predictions.csv")) == 40
    capsys.readouterr()
    evaluate(stored, allow_flagged=True)  # they are unlike those that it knows
    assert json.loads(capsys.readouterr().out)["test"]["lesions"] == 10


def test_a_stored_recipe_trains_to_the_weights_that_todays_config_gives_with_its_values(stored, tmp_path):
    old = read_json(stored / "configs" / "train.json")
    task = "lidc" if "crop_mm" in old else "calc"
    values = {name: value for name, value in old.items() if name in Recipe.model_fields}
    if (version := read_json(stored / "configs" / "metadata.json")["format_version"]) < 3:
        values |= {"turned_views": False, "fit_heads": False, "sum_cells": False, "lambda_t": 0}
    values = ({"centering": False, "widening": 0} if task == "lidc" else {}) | {"lambda_v": 0} | values
    train(tmp_path / "old", stored, base={})
    train(tmp_path / "new", BUNDLES / task, base=values, **{"augmentation#shift": old["augmentation"]["shift"]})
    assert same_weights(tmp_path / "old", tmp_path / "new")
    wiring = config_of(task) if version < 4 else old  # only an earlier format is rewired
    assert read_json(tmp_path / "old/configs/train.json")["train"] == wiring["train"]


@pytest.mark.parametrize("stored", sorted(STORED.glob("format_[123]*")), ids=lambda path: path.name)
def test_an_upgrade_keeps_the_old_configs_and_every_other_file_and_happens_once(stored, tmp_path, capsys):
    main(["upgrade", str(copy := shutil.copytree(stored, tmp_path / "copy"))])
    for path in filter(Path.is_file, stored.rglob("*")):
        is_rewritten = path.name in ("train.json", "evaluate.json", "inference.json", "metadata.json")
        kept = copy / "configs_before_upgrade" / path.name if is_rewritten else copy / path.relative_to(stored)
        assert kept.read_bytes() == path.read_bytes()
    assert read_json(copy / "configs/metadata.json")["format_version"] == 6
    assert read_json(copy / "configs/inference.json")["model"] == config_of("lidc", "inference")["model"]
    main(["upgrade", str(copy)])
    assert capsys.readouterr().out.endswith("is up to date.\n")


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_a_bundle_of_format_4_reads_a_labs_own_sheet_once_it_is_given_a_task_file(tmp_path, is_upgraded, capsys):
    bundle, cohort = shutil.copytree(STORED / "format_4", tmp_path / "old"), stored_phantoms(tmp_path / "cohort")
    if is_upgraded:
        main(["upgrade", str(bundle)])
    names = {"case_id": "Nodule", "image": "File"}
    rows = [{names.get(key, key): cell for key, cell in row.items()} for row in read_rows(cohort / "manifest.csv")]
    write_rows(cohort / "manifest.csv", [row | {"large": ("small", "big")[int(row["large"])]} for row in rows])
    task = {"columns": names, "concepts": {"large": {"present": "big", "absent": "small"}}}
    (bundle / "configs" / "task.yaml").write_text(json.dumps(task))
    infer(bundle, dataset_dir=cohort, output_dir="out")
    assert_predicts_as_it_did(bundle, {row["case_id"]: row for row in read_rows(tmp_path / "out" / "predictions.csv")})
    stored = read_json(bundle / "metrics.json")
    capsys.readouterr()
    evaluate(bundle, dataset_dir=cohort)
    assert json.loads(capsys.readouterr().out)["test"]["concept_aucs"] == pytest.approx(stored["test"]["concept_aucs"])
    assert train(tmp_path / "again", bundle, base={"epochs": 1}, dataset_dir=cohort)["train"] == stored["train"]


def test_a_users_own_components_are_carried_over(tmp_path):
    bundle = shutil.copytree(STORED / "format_2", tmp_path / "mine")
    optimizer = {"_target_": "torch.optim.SGD", "params": "$@network.parameters()", "lr": "@my_rate"}
    edit_config(bundle, "train.json", lambda config: config.update(my_rate=0.5, optimizer=optimizer))
    train(tmp_path / "run", bundle, base={"epochs": 1, "augmentation#zoom": 0.3})
    config = read_json(tmp_path / "run/configs/train.json")
    assert (config["optimizer"], config["my_rate"], config["augmentation"]["zoom"]) == (optimizer, 0.5, 0.3)


def test_an_upgrade_adds_no_argument_that_a_user_left_out_and_resets_none(tmp_path):
    bundle = shutil.copytree(STORED / "format_3", tmp_path / "mine")
    groups, rate = "$@network.parameter_groups(0.01, False, None)", "$@partition.validation.base_rate"
    own = {
        "optimizer": {"_target_": "torch.optim.AdamW", "params": groups, "lr": 0.1},
        "loss": {"_target_": "cbm_components.HybridCBMLoss", "network": "@network", "prior": "@concept_prior"},
    }
    own["loss"]["base_rate"] = rate
    edit_config(bundle, "train.json", lambda config: config.update(own))
    train(tmp_path / "run", bundle, base={"epochs": 1})
    config = read_json(tmp_path / "run/configs/train.json")
    assert {name: config[name] for name in own} == own


def test_a_run_with_changed_engines_is_not_resumed_without_them(tmp_path):
    config = read_json(STORED / "format_3/configs/train.json")
    config["train"]["dataloader"]["batch_size"] = 8
    (run := tmp_path / "run").mkdir()
    (run / "run.json").write_text(json.dumps({"format_version": 3, "config": config}))
    (run / "checkpoint.pt").touch()
    with refused("only that release can finish it", "--overwrite true"):
        train(run, STORED / "format_3", base={})


def test_changed_handlers_are_never_dropped_in_silence(tmp_path, capsys):
    bundle = shutil.copytree(STORED / "format_3", tmp_path / "mine")
    with refused("cbm upgrade", str(bundle)):
        train(tmp_path / "run", bundle, base={"train#handlers#1#interval": 2})
    edit_config(bundle, "train.json", lambda config: config["train"]["handlers"].append({"_target_": "StatsHandler"}))
    with refused("cbm upgrade"):
        train(tmp_path / "run", bundle, base={})
    main(["upgrade", str(bundle)])
    assert "The old train.json had changed handlers" in capsys.readouterr().out
    train(tmp_path / "run", bundle, base={"epochs": 1})


def test_a_misspelt_option_is_refused_with_a_stored_config_too():
    with refused("Did you mean --dataset_dir?"):
        evaluate(STORED / "format_1", datset_dir="here")


def test_a_model_that_a_study_of_release_0_3_kept_reads_the_cohort_that_it_is_given(cohort, tmp_path):
    bundle = shutil.copytree(STORED / "format_3", tmp_path / "kept")
    gone = {"_target_": "cbm_components.study.cohort.load_stored_cohort", "path": "gone.pt"}
    edit_config(bundle, "train.json", lambda config: config.update(cohort=gone))
    assert train(tmp_path / "run", bundle, base={"epochs": 1}, dataset_dir=cohort)["train"]["lesions"] == 36


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_a_stored_task_that_was_never_trained_trains(mass_cohort, tmp_path, is_upgraded):
    task, cohort = (
        shutil.copytree(STORED.with_name("stored_task"), tmp_path / "task"),
        shutil.copytree(mass_cohort, tmp_path / "cohort"),
    )
    edit_manifest(cohort, lambda row: {"halo": row["oval"], "spiky": row["spiculated"]})
    if is_upgraded:
        main(["upgrade", str(task)])
    train(tmp_path / "run", task, dataset_dir=cohort)
    assert load_model("run").concepts == ["halo", "spiky"]


def test_a_mammography_bundle_of_format_2_has_no_specks_and_mirrored_views(tmp_path):
    def as_format_2(metadata):
        del metadata["training"]["preprocessing"]["specks"], metadata["training"]["blueprint"]["turned_views"]
        metadata["format_version"] = 2

    edit_config(shutil.copytree(STORED / "format_3_specks", tmp_path / "old"), "metadata.json", as_format_2)
    model = load_model("old")
    assert (model.preprocessing.specks, model.network.turned_views) == (0, False)
