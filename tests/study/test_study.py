import contextlib
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from distributed import Client, LocalCluster
from sklearn.metrics import roc_auc_score

from cbm_components import load_model
from cbm_components.bundle.recipe import PRIOR_SOURCES
from cbm_components.cli import main
from cbm_components.data import images
from cbm_components.study import jobs, runner, scorer
from cbm_components.study.report import answer
from cbm_components.study.report.fewest import fewest_patients
from cbm_components.study.workers import LocalExecutor, Workers
from tests.helpers import (
    BUNDLES,
    SCRATCH,
    config_of,
    edit_manifest,
    miss_the_lesions,
    read_json,
    read_rows,
    stored_phantoms,
    train,
    write_rows,
)
from tests.printing import assert_fits_paper_and_phone

CONCEPTS = config_of("lidc")["concepts"]
SETTINGS = {**SCRATCH, "frozen": False, "image_size": 16, "views": 2, "epochs": 3, "val_interval": 100}
SMALL = {"task": "lidc", "fractions": [0, 0.2, 1], "folds": 2, "bootstrap": 200, "settings": SETTINGS}
TINY = {**SMALL, "methods": ["hybrid"], "fractions": [0.5], "folds": 1}


def study_file(folder, **keys):
    path = Path(f"{folder}.yaml")
    path.write_text(json.dumps({"output_dir": folder, **keys}, default=str))
    return str(path)


def study(folder, *flags, **keys):
    """Run a study in this process, which spares each test the start of its workers. Returns what it printed."""

    @contextlib.contextmanager
    def one_thread(spec):
        with ThreadPoolExecutor(1) as executor:
            yield Workers(executor, lambda: 1)

    printed, threads = io.StringIO(), torch.get_num_threads()
    with (
        pytest.MonkeyPatch.context() as patch,
        contextlib.redirect_stderr(printed),
        contextlib.redirect_stdout(printed),
    ):
        patch.setattr(runner, "open_workers", one_thread)
        try:
            main(["study", study_file(folder, **keys), *flags])
        finally:
            torch.set_num_threads(threads)
    return printed.getvalue()


def table(folder, name):
    return read_rows(Path(folder, "tables", f"{name}.csv"))


def probabilities(run):
    """Without the warnings, since a run that keeps only its heads has no outlier detector to add to them."""
    return [row | {"input_warning": ""} for row in read_rows(run / "predictions.csv")]


def finished(folder):
    return {path.parent.name: path.stat().st_mtime_ns for path in Path(folder).glob("runs/*/metrics.json")}


@pytest.fixture(scope="module")
def whole(pristine_cohort, tmp_path_factory):
    """A study with every experiment, what it printed, and the call that made its headline."""
    folder = tmp_path_factory.mktemp("studies") / "whole"
    keys = {**SMALL, "experiments": "all", "sweep_lambda_d": [0, 1], "draws": 2}
    with (
        mock.patch.object(scorer, "LEAST_ANNOTATED", 15),  # all of this cohort's test patients
        mock.patch.object(answer, "fewest_patients", wraps=fewest_patients) as headline,
    ):
        return folder, study(folder, **keys, dataset_dir=pristine_cohort), headline


def test_results_are_the_auc_of_the_fold_models_mean(whole, pristine_cohort):
    folder, truth = whole[0], {row["case_id"]: row for row in read_rows(pristine_cohort / "manifest.csv")}
    results = {(row["method"], row["fraction"]): row for row in read_rows(folder / "results.csv")}
    assert len(results) == 9
    runs = [
        row["run"]
        for row in table(folder, "runs")
        if (row["method"], row["fraction"], row["annotation_seed"]) == ("standard", "0.2", "")
    ]
    folds = [
        [row for row in read_rows(folder / "runs" / run / "predictions.csv") if row["split"] == "test"] for run in runs
    ]
    assert len(folds) == 2

    def auc(predicted, label):
        mean = np.mean([[float(row[predicted]) for row in fold] for fold in folds], axis=0)
        return roc_auc_score([int(truth[row["case_id"]][label]) for row in folds[0]], mean)

    row = {name: float(cell) for name, cell in results["standard", "0.2"].items() if "auc" in name}
    assert row["diagnosis_auc"] == pytest.approx(auc("malignancy", "malignant"), abs=1e-6)
    varied = [name for name in CONCEPTS if len({truth[row["case_id"]][name] for row in folds[0]}) == 2]
    assert row["concept_auc"] == pytest.approx(np.mean([auc(name, name) for name in varied]), abs=1e-6)
    assert row["concept_auc_low"] < row["concept_auc"] < row["concept_auc_high"]
    assert results["blackbox", "0.2"]["concept_auc"] == ""


def test_a_studys_run_is_the_bundles_own(whole, pristine_cohort, tmp_path):
    run = next(
        row["run"]
        for row in table(whole[0], "runs")
        if (row["method"], row["fraction"], row["fold"]) == ("standard", "1.0", "1")
    )
    threads, quick = torch.get_num_threads(), [BUNDLES / "lidc/configs/quick.json"]
    torch.set_num_threads(1)
    train(tmp_path / "own", overlays=quick, base=SETTINGS, dataset_dir=pristine_cohort, method="standard", fold=1)
    torch.set_num_threads(threads)
    assert probabilities(tmp_path / "own") == probabilities(whole[0] / "runs" / run)
    assert [path.name for path in (whole[0] / "runs" / run / "models").iterdir()] == ["heads.pt"]


def test_identical_runs_are_shared_and_counted_beforehand(whole):
    # Sweep 2 x 2 x 3, standard 3, black box 1, data prior 3, annotated prior 1, two ablations x 2, one more draw x 2.
    assert len(finished(whole[0])) == 2 * 26
    assert ": 52. Done already: 0." in whole[1]
    assert "Estimated time" in whole[1]


def test_lambda_d_is_selected_on_validation_and_used(whole):
    folder, runs = whole[0], table(whole[0], "runs")
    selection = table(folder, "selection")
    for row in selection:
        main_runs = [
            run["run"]
            for run in runs
            if (run["prior"], run["lambda_d"], run["lambda_r"], run["prior_init"])
            == ("updated", row["lambda_d"], "0.05", "True")
            and run["fraction"] != "1.0"
            and not run["annotation_seed"]
        ]
        aucs = [read_json(folder / "runs" / run / "metrics.json")["validation"]["concept_auc"] for run in main_runs]
        assert float(row["validation_concept_auc"]) == pytest.approx(np.mean(aucs), abs=1e-6)
    best = max(selection, key=lambda row: float(row["validation_concept_auc"]))
    assert best["selected"] == "True"
    assert {run["lambda_d"] for run in runs if run["prior_init"] == "False"} == {best["lambda_d"]}


def test_saving_a_tuned_model_trains_only_its_own_folds_again_at_the_selected_lambda_d(whole, pristine_cohort):
    assert "set keep_models: true" in " ".join(whole[1].split())
    before = finished(shutil.copytree(whole[0], "out"))
    keys = {**SMALL, "experiments": "all", "sweep_lambda_d": [0, 1], "draws": 2, "keep_models": True}
    study("out", "--save_model", "model", **keys, dataset_dir=pristine_cohort)
    assert finished("out").keys() == before.keys()
    assert len(finished("out").items() - before.items()) == 2
    selected = next(row["lambda_d"] for row in table("out", "selection") if row["selected"] == "True")
    assert load_model("model").bundle.training["recipe"]["lambda_d"] == float(selected)


def test_each_prior_is_charged_for_the_labels_that_it_read(whole):
    read = {(row["prior"], row["fraction"]): int(row["labels_read"]) for row in table(whole[0], "priors")}
    assert read["data", "0.0"] == read["none", "1.0"] == 45 * 7
    assert read["manual", "0.0"] == 0
    assert 0 < read["annotated", "0.2"] == read["manual", "0.2"] == read["none", "0.2"] < 15 * 7
    assert ("annotated", "0.0") not in read
    validation = {row["method"]: row["patients_in_validation"] for row in read_rows(whole[0] / "results.csv")}
    assert validation == {"hybrid": "18", "standard": "0", "blackbox": "0"}


def test_the_examinations_agree_with_one_another(whole):
    focus = next(
        row for row in read_rows(whole[0] / "results.csv") if (row["method"], row["fraction"]) == ("hybrid", "0.2")
    )
    checks, reliance = (
        table(whole[0], "checks"),
        {row["diagnosis_from"]: row["diagnosis_auc"] for row in table(whole[0], "reliance")},
    )
    for policy in ("random", "uncertainty", "expected_effect"):
        assert checks[0][policy] == focus["diagnosis_auc"]
        assert checks[-1][policy] == checks[-1]["random"] != checks[0][policy]
    assert float(reliance["lesion size alone"]) > 0.6
    assert np.mean([float(row["auc"]) for row in table(whole[0], "concepts") if row["auc"]]) == pytest.approx(
        float(focus["concept_auc"]), abs=1e-5
    )
    draws = [row["concept_auc"] for row in table(whole[0], "draws") if row["method"] == "hybrid"]
    assert draws[0] == focus["concept_auc"] != draws[1]


def test_the_report_holds_every_figure_and_loads_nothing(whole):
    page, figures = (whole[0] / "report.html").read_text(), list(whole[0].glob("figures/*.pdf"))
    assert page.count("<img") == page.count('src="data:image/svg') == len(figures) == 7
    assert all(path.read_bytes().startswith(b"%PDF") for path in figures)
    assert all(
        f'data-table="{path.stem}"' in page
        for path in whole[0].glob("tables/*")
        if path.stem not in ("runs", "reliability")
    )
    assert page.index("Knowing only") < page.index("<table")
    assert str(whole[0].parent) not in page


def test_the_report_prints_whole_on_a4_and_fits_a_phone(whole, browser):
    assert_fits_paper_and_phone(browser, whole[0] / "report.html")


def test_the_headline_counts_every_label_that_its_model_read(whole):
    """The sweep chose lambda_d on validation labels, which the hybrid's curve is charged for and the priors are not."""
    (models,) = whole[2].call_args.args
    hidden = {row["model"]: row["patients_read"] > row["patients_in_loss"] for row in models if row["fraction"] == 0.2}
    assert hidden == {
        "the hybrid CBM with the updated prior and the selected λd": True,
        "the standard CBM": False,
        **{f"the hybrid CBM with the {prior} prior": prior == "data" for prior in PRIOR_SOURCES},
    }
    assert not any(row["model"] == "the standard CBM" and row["fraction"] == 0 for row in models)
    assert fewest_patients(models) in " ".join(whole[1].split("\n"))


def test_a_finished_run_is_reused_until_anything_that_decides_it_changes(cohort, tmp_path, monkeypatch):
    bundle = shutil.copytree(BUNDLES / "lidc", tmp_path / "mine")
    keys = {**TINY, "task": bundle, "dataset_dir": cohort, "prior": "manual"}
    study("out", **keys)
    first = finished("out")
    write_rows(cohort / "manifest.csv", read_rows(cohort / "manifest.csv")[::-1])
    with monkeypatch.context() as patch:
        patch.delattr("cbm_components.data.modalities.ct.open_volume")
        assert "Done already: 1." in study("out", **keys | {"bootstrap": 100})
    assert finished("out") == first

    def edit_text(path, old, new):
        path.write_text(path.read_text().replace(old, new, 1))

    changes = [
        lambda: keys.update(settings={**SETTINGS, "epochs": 2}),
        lambda: keys.update(seed=1),
        lambda: edit_text(bundle / "configs/manual_prior.yaml", "benign: 0.", "benign: 0.0"),
        lambda: edit_text(bundle / "configs/train.json", '"zoom": 0.05', '"zoom": 0.06'),
        lambda: edit_manifest(cohort, lambda row: {"round": ""} if row["case_id"] == "phantom-0000" else {}),
        lambda: shutil.copyfile(cohort / "phantom-0001.nii", cohort / "phantom-0000.nii"),
    ]
    for change in changes:
        change()
        assert "Done already: 0." in study("out", "--dry_run", **keys)
        assert {job.name for job in Path("out/runs").glob("*/")} == first.keys()
        with monkeypatch.context() as patch:  # so that the next change is set against this one
            patch.setattr(runner, "write_report", lambda *given: [])
            study("out", **keys)
        first = finished("out")


def test_each_image_is_hashed_once(pristine_cohort):
    with mock.patch.object(images, "file_digest", wraps=images.file_digest) as hashed:
        study("out", "--dry_run", **TINY, dataset_dir=pristine_cohort)
    assert hashed.call_count == 60


def test_an_edit_during_a_study_and_a_later_dry_run_change_nothing(pristine_cohort, tmp_path, monkeypatch):
    bundle, open_job = shutil.copytree(BUNDLES / "lidc", tmp_path / "mine"), jobs._train

    def editing(job, *others):
        (bundle / "configs/quick.json").write_text('{"image_size": 16, "batch_size": 7}')
        return open_job(job, *others)

    monkeypatch.setattr(jobs, "_train", editing)
    study("out", **TINY | {"task": bundle}, dataset_dir=pristine_cohort)
    assert [read_json(path)["config"]["batch_size"] for path in Path("out").glob("runs/*/run.json")] == [32]
    kept = {path: path.read_bytes() for path in [Path("out/study.json"), *Path("out/cohort").iterdir()]}
    study("out", "--dry_run", **TINY | {"settings": {**SETTINGS, "phantoms": 40, "image_size": 20}})
    assert all(path.read_bytes() == content for path, content in kept.items())


def test_fold_models_do_not_share_a_random_head(whole):
    runs = sorted(
        row["run"] for row in table(whole[0], "runs") if (row["method"], row["fraction"]) == ("standard", "0.0")
    )
    first, second = (torch.load(whole[0] / "runs" / run / "models/heads.pt")["initial_weight"] for run in runs)
    assert not torch.equal(first.sign(), second.sign())


def test_the_diagnosis_only_line_stands_without_training_labels(cohort):
    edit_manifest(cohort, lambda row: dict.fromkeys(CONCEPTS, "") if row["split"] == "train" else {})
    study("out", **TINY, dataset_dir=cohort, prior="manual", experiments=["priors"])
    test = [row for row in read_rows(cohort / "manifest.csv") if row["split"] == "test"]
    scored = {row["concept"]: float(cell) for row in table("out", "concepts") if (cell := row["diagnosis_only_auc"])}
    assert scored.keys() == {name for name in CONCEPTS if len({case[name] for case in test}) == 2}
    for name, found in scored.items():
        auc = roc_auc_score([int(case[name]) for case in test], [int(case["malignant"]) for case in test])
        assert found == pytest.approx(max(auc, 1 - auc), abs=1e-6)
    assert {row["prior"] for row in table("out", "priors")} == {"updated", "manual", "none"}


def test_a_failed_run_is_reported_and_retried_and_the_others_go_on(pristine_cohort, monkeypatch):
    keys, open_job = (
        {**TINY, "dataset_dir": pristine_cohort, "folds": 2, "methods": ["hybrid", "standard"]},
        jobs._train,
    )

    def failing(job, *others):
        if job.options["method"] == "standard" or job.options["fold"] == 1:
            raise MemoryError("<no room>")
        return open_job(job, *others)

    with monkeypatch.context() as patch:
        patch.setattr(jobs, "_train", failing)
        with pytest.raises(SystemExit, match="3 of 4 runs failed"):
            study("out", **keys)
    page = Path("out/report.html").read_text()
    assert all(
        phrase in page for phrase in ("3 of 4 runs are missing", "&lt;no room&gt;", "1 of 2 folds", "0 of 2 folds")
    )
    assert [(row["folds"], bool(row["diagnosis_auc"])) for row in read_rows(Path("out/results.csv"))] == [
        ("1", True),
        ("0", False),
    ]
    assert "Done already: 1." in study("out", **keys)
    assert "are missing" not in Path("out/report.html").read_text()
    assert not list(Path("out").glob("runs/*.log"))


def test_a_partly_annotated_cohort_is_counted_in_the_patients_that_it_has(cohort):
    edit_manifest(cohort, lambda row: dict.fromkeys(CONCEPTS, "") if int(row["case_id"][-2:]) >= 24 else {})
    study("out", **TINY | {"dataset_dir": cohort, "fractions": [0, 1]})
    row = read_rows(Path("out/results.csv"))[-1]
    trained = [read_json(path)["train"]["annotated_patients"] for path in Path("out").glob("runs/*/metrics.json")]
    assert 0 < int(row["annotated_patients"]) == max(trained) <= 18
    assert row["concept_auc"]


def test_true_concepts_are_scored_on_the_lesions_that_have_them(cohort, monkeypatch):
    monkeypatch.setattr(scorer, "LEAST_ANNOTATED", 5)
    test = [row for row in read_rows(cohort / "manifest.csv") if row["split"] == "test"]
    kept, blank = test[:8], test[8:]
    edit_manifest(cohort, lambda row: dict.fromkeys(CONCEPTS, "") if row in blank else {})
    study("out", **TINY, dataset_dir=cohort)
    (predictions,) = Path("out").glob("runs/*/predictions.csv")
    malignancy = {row["case_id"]: float(row["malignancy"]) for row in read_rows(predictions)}
    auc = roc_auc_score([int(row["malignant"]) for row in kept], [malignancy[row["case_id"]] for row in kept])
    reliance = table("out", "reliance")
    assert [row["lesions"] for row in reliance] == ["15", "15", "8", "8", "15"]
    starts = [
        float(table("out", "oracle")[0]["diagnosis_auc"]),
        float(table("out", "checks")[0]["random"]),
        float(reliance[3]["diagnosis_auc"]) - float(reliance[3]["diagnosis_change"]),
    ]
    assert starts == pytest.approx([auc] * 3, abs=1e-5)
    assert auc != pytest.approx(float(reliance[0]["diagnosis_auc"]), abs=1e-3)


def test_a_few_annotated_test_patients_give_no_verdict_on_concepts(whole, pristine_cohort):
    keys = {**TINY, "methods": ["hybrid", "standard"], "dataset_dir": pristine_cohort}
    assert "Of the 15 test patients, 15 have" in study("out", "--dry_run", **keys)
    printed = " ".join(study("out", **keys).split())
    for claim in ("a guess from the diagnosis", "against the standard CBM"):
        assert claim not in printed
        assert claim in " ".join(whole[1].split())
    row = read_rows(Path("out/results.csv"))[0]
    assert all(row[name] for name in ("concept_auc", "concept_gain_over_standard", "diagnosis_auc_low"))
    assert row["concept_auc_low"] == row["concept_gain_over_standard_p"] == ""


def test_a_cohort_with_no_annotation_needs_a_manual_prior_and_says_what_it_cannot_score(cohort):
    edit_manifest(cohort, lambda row: dict.fromkeys(CONCEPTS, ""))
    with pytest.raises(SystemExit, match="a manual prior is needed"):
        study("out", **TINY, dataset_dir=cohort, prior="data")
    assert "Concepts cannot be scored" in study("out", **TINY, dataset_dir=cohort)


def test_given_predictions_are_the_vlm_line(cohort):
    edit_manifest(cohort, lambda row: {"case_id": f"={row['case_id']}"})
    rows = [{**row, "malignancy": 1 - int(row["malignant"])} for row in read_rows(cohort / "manifest.csv")]
    write_rows(Path("vlm.csv"), rows[:30])
    with pytest.raises(SystemExit, match="no row for the test lesion"):
        study("out", **TINY, dataset_dir=cohort, vlm_predictions="vlm.csv")
    assert not finished("out")
    write_rows(Path("vlm.csv"), rows)
    study("out", **TINY, dataset_dir=cohort, vlm_predictions="vlm.csv")
    row = read_rows(Path("out/results.csv"))[-1]
    assert (row["method"], row["concept_auc"], row["diagnosis_auc"]) == ("vlm", "1.0", "0.0")


@pytest.mark.parametrize("method", ["standard", "blackbox"])
def test_frozen_features_are_computed_once_and_a_kept_model_predicts_as_its_run_did(mass_cohort, monkeypatch, method):
    settings = {"backbone": "small_cnn", "image_size": 16}
    keys = {**TINY, "task": "mass", "dataset_dir": mass_cohort, "settings": settings, "methods": [method]}
    study("kept", **keys, keep_models=True)
    study("heads", "--dry_run", **keys)
    with monkeypatch.context() as patch:
        patch.delattr("cbm_components.model.backbones.SmallCNN.forward")
        study("heads", **keys)
    (kept,), (heads,) = (list(Path(name).glob("runs/*")) for name in ("kept", "heads"))
    rows = read_rows(kept / "predictions.csv")
    assert probabilities(kept) == probabilities(heads)
    model = load_model(kept)
    for row in rows[:5]:
        explanation = model.explain(mass_cohort / f"{row['case_id']}.png")
        for name, value in {"malignancy": explanation.malignancy, **explanation.concepts}.items():
            assert value == pytest.approx(float(row[name]), abs=1e-3)


def test_fitted_heads_are_not_tried_from_a_random_start(whole, pristine_cohort):
    keys = {"fractions": [0], "experiments": ["ablations", "drift"], "settings": {**SETTINGS, "frozen": True}}
    study("out", **TINY | keys, dataset_dir=pristine_cohort)
    for folder, is_tried in ((Path("out"), False), (whole[0], True)):
        for name in ("ablations", "drift"):
            assert ("random start" in [row["variant"] for row in table(folder, name)]) is is_tried
        page = (folder / "report.html").read_text()
        assert ("random start is not tried" not in page) is ("3 epochs" in page) is is_tried


def test_a_study_follows_the_weights_of_the_model_that_it_starts_from(run, cohort):
    keys = {
        **TINY,
        "dataset_dir": cohort,
        "settings": {**SETTINGS, "init_from": run.name, "frozen": True, "allow_flagged": True},
    }
    study("out", **keys)
    weights = torch.load(run / "models/model.pt")
    torch.save({**weights, "backbone.layers.0.weight": -weights["backbone.layers.0.weight"]}, run / "models/model.pt")
    assert "Done already: 0." in study("out", "--dry_run", **keys)


def test_a_study_refuses_a_wrong_setting_and_a_folder_of_other_results(tmp_path):
    with pytest.raises(SystemExit, match="Did you mean --epochs"):
        study("out", **TINY | {"settings": {"epocs": 1}})
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(SystemExit, match="is not a study, but holds results"):
        study(tmp_path, **TINY)


def test_a_wrong_prior_is_refused_under_its_own_name_before_anything_is_written(tmp_path):
    Path("prior.yaml").write_text("concepts: {round: {benign: 0.5, malignant: 0.2}}")
    with pytest.raises(SystemExit) as refusal:
        study("out", **TINY, prior="prior.yaml")
    assert str(tmp_path / "prior.yaml") in str(refusal.value)
    assert "manual prior" not in str(refusal.value)
    with pytest.raises(SystemExit, match="also try the bundle's manual prior"):
        study("out", **TINY | {"settings": {"concepts": ["cavitation"]}}, experiments=["priors"])
    assert not Path("out").exists()


def test_a_local_workers_death_costs_one_task():
    executor = LocalExecutor([None])
    doomed, later = executor.submit(os._exit, 1), executor.submit(abs, -2)
    assert isinstance(doomed.exception(), BrokenProcessPool)
    assert later.result() == 2
    executor.shutdown()


def start(folder, *flags, **keys):
    """The real command, once it has finished some runs and not all."""
    code = "from cbm_components.cli import main; main()"
    process = subprocess.Popen([sys.executable, "-c", code, "study", study_file(folder, **keys), *flags])
    while len(finished(folder)) < 3:
        assert process.poll() is None
        time.sleep(0.02)
    return process


def test_a_killed_study_and_a_cluster_that_loses_a_worker_give_the_same_results(pristine_cohort):
    keys = {**SMALL, "dataset_dir": pristine_cohort}
    killed = start("local", "--workers", "2", **keys)
    killed.kill()
    killed.wait()
    before = finished("local")
    assert len(before) < 14
    assert start("local", "--workers", "2", **keys).wait(300) == 0
    assert before.items() <= finished("local").items()

    options = {"n_workers": 2, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    # Dask sets OMP_NUM_THREADS in this process too, which would reach the commands of later tests.
    with mock.patch.dict(os.environ), LocalCluster(**options) as cluster, Client(cluster) as client:
        victim = next(iter(client.run(os.getpid).values()))
        remote = start("remote", "--scheduler", cluster.scheduler_address, **keys)
        os.kill(victim, signal.SIGKILL)
        assert len(finished("remote")) < 14
        assert remote.wait(300) == 0
    assert read_rows(Path("remote/results.csv")) == read_rows(Path("local/results.csv"))


def test_a_kept_model_trains_on_other_data_and_exports(cohort, tmp_path):
    study("out", **TINY, dataset_dir=cohort, keep_models=True)
    (kept,) = (tmp_path / "out" / "runs").iterdir()
    write_rows(cohort / "manifest.csv", read_rows(cohort / "manifest.csv")[:40])
    assert train(tmp_path / "again", kept, base={}, dataset_dir=cohort)["train"]["lesions"] == 24
    main(["export", str(kept), "release", "--formats", "zip"])


@pytest.mark.parametrize("name", ["format_3", "format_4", "format_5", "format_6"])
def test_a_stored_study_keeps_its_runs_and_gives_its_results_again(name):
    stored = Path(__file__).parent / "stored" / name
    keys = read_json(stored.with_name("study.yaml"))
    shutil.copytree(stored, "study")
    stored_phantoms("cohort")
    before = finished("study")
    for _ in ("beside its own crops", "once they are gone"):
        assert ": 8. Done already: 8." in study("study", **keys)
        assert finished("study") == before
        assert read_rows(Path("study/results.csv")) == read_rows(stored / "results.csv")
    assert "Done already: 0." in study(
        "study", "--dry_run", **keys | {"settings": {**keys["settings"], "shrinkage": 2}}
    )


def test_a_study_with_no_manual_prior_and_no_drawings_trains_no_hybrid_without_annotations(cohort):
    bundle = shutil.copytree(BUNDLES / "lidc", "mine", ignore=shutil.ignore_patterns("models", "manual_prior.yaml"))
    study("out", **TINY | {"task": bundle, "fractions": [0, 1]}, dataset_dir=cohort)
    assert [(row["fraction"], row["prior"]) for row in read_rows(Path("out/results.csv"))] == [("1.0", "updated")]


@pytest.mark.skipif("CBM_TEST_DOWNLOADS" not in os.environ, reason="downloads the backbone's weights")
def test_a_study_tells_what_the_drawings_and_the_prior_are_each_worth(cohort):
    keys = {"task": "lidc", "methods": ["hybrid"], "fractions": [0], "folds": 1, "bootstrap": 100}
    study("out", **keys, settings={"views": 1}, dataset_dir=cohort)
    aucs = {row["taught_by"]: float(row["concept_auc"]) for row in table("out", "drawings")}
    assert min(aucs["both"], aucs["drawings alone"]) > max(aucs["prior alone"], aucs["neither"]) + 0.05
    assert [row["drawings"] for row in table("out", "runs")] == ["lidc", "", "", "lidc"]
    assert "What the drawings and the prior are each worth" in Path("out/report.html").read_text()


def test_a_study_stops_on_many_flagged_lesions_unless_told_and_then_lists_them(cohort):
    miss_the_lesions(cohort)
    with pytest.raises(SystemExit, match=r"(?s)of 60 lesions are flagged.*--allow_flagged"):
        study("out", **TINY, dataset_dir=cohort)
    study("out", "--allow_flagged", **TINY, dataset_dir=cohort)
    flagged = table("out", "flagged")
    assert len(flagged) > 30
    assert all("no lesion there" in row["input_warning"] for row in flagged)
    assert f"{len(flagged)} of 60 lesions are flagged" in Path("out/report.html").read_text()
    with pytest.raises(SystemExit, match="are flagged"):
        study("out", **TINY, dataset_dir=cohort)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_study_scores_only_the_lesions_with_a_diagnosis(cohort, frozen):
    edit_manifest(cohort, lambda row: {"malignant": ""} if row["case_id"] < "phantom-0008" else {})
    keys = {"fractions": [0.5, 1], "settings": SETTINGS | {"frozen": frozen, "epochs": 1}}
    study("out", **TINY | keys, dataset_dir=cohort)
    assert [read_json(path)["test"]["lesions"] for path in Path("out/runs").glob("*/metrics.json")] == [13, 13]
    aucs = [float(row[name]) for row in read_rows(Path("out/results.csv")) for name in ("diagnosis_auc", "concept_auc")]
    assert [0 <= auc <= 1 for auc in aucs] == [True] * 4
