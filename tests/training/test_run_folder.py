import json
import resource
import shutil
import signal
import subprocess
import time

import monai.bundle
import pytest
from filelock import FileLock

from cbm_components import Recipe, TrainingHandlers, load_model
from cbm_components.bundle.migration import UNSTATED_CT_UP_TO_FORMAT_5
from cbm_components.training.handlers import TrainingMonitor
from tests.helpers import (
    BUNDLES,
    TINY,
    edit_manifest,
    evaluate,
    read_json,
    refused,
    runner_command,
    same_weights,
    train,
)

LIDC = BUNDLES / "lidc" / "configs" / "train.json"
SELECTING = {"schedule": "plateau", "selection_warmup": 0, "patience": 2, "epochs": 30}


def interrupt(folder, epoch=None, **settings):
    """Train until Ctrl-C is pressed: within `epoch`, or else while the run is being scored."""
    count_step = TrainingMonitor._count_step

    def stop(handler, engine):
        if epoch in (None, engine.state.epoch):
            raise KeyboardInterrupt
        count_step(handler, engine)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(*((TrainingMonitor, "_count_step") if epoch else (TrainingHandlers, "_finish")), stop)
        with pytest.raises(KeyboardInterrupt):
            train(folder, **settings)


def test_the_seed_decides_the_result(tmp_path):
    for name, seed in (("first", 1), ("again", 1), ("other", 2)):
        train(tmp_path / name, seed=seed)
    assert same_weights(tmp_path / "first", tmp_path / "again")
    assert not same_weights(tmp_path / "first", tmp_path / "other")


@pytest.mark.parametrize("epoch", [3, None])
@pytest.mark.parametrize("settings", [{"epochs": 4}, SELECTING])
def test_a_resumed_run_ends_as_if_never_interrupted(tmp_path, capsys, settings, epoch):
    whole = train(tmp_path / "whole", **settings)
    interrupt(tmp_path / "resumed", epoch, **settings)
    assert train(tmp_path / "resumed", **settings) == whole
    assert f"after epoch {2 if epoch else whole['epochs_run']}." in capsys.readouterr().err
    assert same_weights(tmp_path / "whole", tmp_path / "resumed")
    assert not (tmp_path / "resumed" / "checkpoint.pt").exists()


def test_a_killed_process_resumes(tmp_path, capsys):
    settings, killed = {**TINY, "epochs": 40}, tmp_path / "killed"
    flags = [f"--{name}={value}" for name, value in settings.items()]
    with subprocess.Popen(runner_command("training", "--config_file", LIDC, "--output_dir", killed, *flags)) as process:
        while not (killed / "checkpoint.pt").exists() and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    train(killed, **settings)
    assert "Resuming" in capsys.readouterr().err
    train(tmp_path / "whole", **settings)
    assert same_weights(killed, tmp_path / "whole")
    assert not list(killed.rglob(".*"))


def test_a_run_resumes_only_with_its_own_settings_and_data(tmp_path, cohort):
    interrupt(tmp_path / "run", 2, dataset_dir=cohort)
    with refused("interrupted run", "seed was 0"):
        train(tmp_path / "run", dataset_dir=cohort, seed=1)
    shutil.copyfile(cohort / "phantom-0001.nii", cohort / "phantom-0000.nii")
    with refused("interrupted run with another data_fingerprint"):
        train(tmp_path / "run", dataset_dir=cohort)
    assert train(tmp_path / "run", dataset_dir=cohort, seed=1, overwrite=True)["seed"] == 1


def test_a_run_that_release_0_3_began_resumes(tmp_path, capsys):
    interrupt(tmp_path / "run", 2, **UNSTATED_CT_UP_TO_FORMAT_5)
    record = json.loads((path := tmp_path / "run" / "run.json").read_text())
    del record["untrained_lesions"]
    stored = read_json(BUNDLES.parent / "tests/bundle/stored/format_3_release_0_4/run.json")["config"]
    record["config"] = stored | {name: value for name, value in record["config"].items() if name in Recipe.model_fields}
    for name in UNSTATED_CT_UP_TO_FORMAT_5:
        del record["config"][name]
    path.write_text(json.dumps(record))
    train(tmp_path / "run", **UNSTATED_CT_UP_TO_FORMAT_5)
    assert "Resuming" in capsys.readouterr().err


def test_a_finished_run_is_replaced_only_when_asked(run, pristine_run, cohort):
    with refused("holds a finished run", "--overwrite true"):
        train(run)
    with refused("holds a finished run"):
        train(run, overwrite="false")
    edit_manifest(cohort, lambda row: {"malignant": "maybe"})
    with refused("not a diagnosis"):
        train(run, dataset_dir=cohort, overwrite=True)
    assert same_weights(run, pristine_run)
    (run / "notes.txt").write_text("mine")
    train(run, overwrite=True)
    assert not same_weights(run, pristine_run)
    assert (run / "notes.txt").read_text() == "mine"


def test_overwriting_never_replaces_the_new_runs_start(run):
    with refused("--weights", "would be lost"):
        train(run, overwrite=True, weights=run / "models" / "model.pt")


def contents(folder):
    return {
        path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file() and ".replacement" not in path.parts
    }


@pytest.mark.parametrize("epoch", [2, None])
def test_an_interrupted_overwrite_leaves_the_finished_run_whole_and_resumes(run, capsys, epoch, tmp_path):
    mine = [run / name / "mine.txt" for name in (".", "docs", "models", "configs", "logs")]
    for path in mine:
        path.write_text("mine")
    before = contents(run)
    interrupt(run, epoch, overwrite=True)
    assert contents(run) == before
    train(run, overwrite=True)
    assert "Resuming" in capsys.readouterr().err
    train(tmp_path / "whole")
    assert same_weights(run, tmp_path / "whole")
    assert [path.read_text() for path in mine] == ["mine"] * 5
    assert not list(run.rglob(".*"))


def test_a_kill_while_one_run_replaces_another_leaves_no_mixture_that_answers(run, monkeypatch, tmp_path):
    def move_but_metadata(source, path):
        if path.name == "metadata.json":
            raise KeyboardInterrupt
        source.replace(path)

    with monkeypatch.context() as patch:
        patch.setattr("cbm_components.training.run_folder.move", move_but_metadata)
        with pytest.raises(KeyboardInterrupt):
            train(run, overwrite=True)
    with refused("metadata.json"):
        load_model(run)
    train(run, overwrite=True)
    assert load_model(run).bundle.training["seed"] == 0


@pytest.mark.parametrize("most_bytes", [50, 100_000])
def test_a_full_disk_is_one_message_and_costs_no_finished_run(run, most_bytes):
    before, flags = contents(run), [f"--{name}={value}" for name, value in TINY.items()]
    command = runner_command("training", "--config_file", LIDC, "--output_dir", run, "--overwrite", "true", *flags)

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

    result = subprocess.run(command, preexec_fn=fill_the_disk, capture_output=True, text=True, check=False)
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert "free space" in result.stderr.splitlines()[-1]
    assert contents(run) == before


def test_a_folder_that_is_not_a_run_is_never_cleared(tmp_path, run):
    (tmp_path / "project" / "docs").mkdir(parents=True)
    with refused("is not a run, but holds docs"):
        train(tmp_path / "project", overwrite=True)
    with refused("is the bundle that is being trained"):
        train(run, bundle=run, overwrite=True)


def test_two_runs_do_not_share_a_folder(tmp_path):
    with FileLock(tmp_path / "run" / ".lock"), refused("Another run is writing"):
        train(tmp_path / "run")


def test_without_output_dir_each_run_gets_a_folder_of_its_own(tmp_path):
    for _ in range(2):
        monai.bundle.run(config_file=str(LIDC), **TINY)
    assert sorted(path.parent.name for path in tmp_path.glob("runs/*/metrics.json")) == ["lidc", "lidc-2"]


def test_what_a_user_wrote_into_a_runs_files_survives_its_replacement(run, cohort):
    (run / "docs" / "data_license.txt").write_text("From our own clinic.")
    metadata = (run / "configs" / "metadata.json").read_text()
    with refused("holds a trained run"):
        evaluate(run, dataset_dir=cohort, output_dir=run, overwrite=True)
    train(run, overwrite=True)
    assert (run / "replaced" / "data_license.txt").read_text() == "From our own clinic."
    assert (run / "replaced" / "metadata.json").read_text() == metadata
