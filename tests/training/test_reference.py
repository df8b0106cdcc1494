"""A run learns a lesion check from its own images, and the check only warns."""

import runpy
import shutil
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from cbm_components import load_model
from cbm_components.cli import main
from cbm_components.data.drawings.tissue import breast_tissue
from cbm_components.model.lesion_check import FOLDS, HELD_OUT, NEGATIVE, TRAINED, LesionCheck
from cbm_components.model.outliers import NO_LESION, TIGHT_BOX, OutlierDetector
from cbm_components.model.weights import read_tensors, save_tensors
from cbm_components.training import reference
from tests.helpers import BUNDLES, read_rows, refused, train, write_rows

BOX, BESIDE, TIGHT = (16, 16, 80, 80), (120, 60, 184, 124), (26, 26, 70, 70)


@pytest.fixture(scope="module")
def few_suffice():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reference, "_LEAST_LESIONS", 30)
        patch.setattr(reference, "_LEAST_NEGATIVES", 30)
        yield


@pytest.fixture(scope="module")
def boxed(mass_cohort, tmp_path_factory):
    """Plain round masses, each within a larger picture."""
    folder, rng, rows = (
        tmp_path_factory.mktemp("boxed"),
        np.random.default_rng(0),
        read_rows(mass_cohort / "manifest.csv"),
    )
    distance = np.hypot(*np.ogrid[-48:112, -48:160])
    for row in rows:
        grey = breast_tissue(rng, distance.shape, 0.3, 0.3) + 0.4 / (1 + np.exp(distance - rng.uniform(19, 22)))
        Image.fromarray((250 * grey.clip(0, 1) + rng.uniform(0, 5, grey.shape)).astype(np.uint8)).save(
            folder / row["image"]
        )
    write_rows(folder / "manifest.csv", [row | dict(zip(("x0", "y0", "x1", "y1"), BOX, strict=True)) for row in rows])
    return folder


@pytest.fixture(scope="module")
def checked(few_suffice, boxed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "checked"
    train(folder, BUNDLES / "mass", dataset_dir=boxed, image_size=24)
    return folder


def share_warned(model, boxed, box, warning):
    tested = [row for row in read_rows(boxed / "manifest.csv") if row["split"] == "test"]
    return np.mean([warning in " ".join(model.explain(boxed / row["image"], box=box).warnings) for row in tested])


def test_a_check_flags_new_negatives_and_about_the_chosen_share_of_new_lesions():
    generator, roles = (
        torch.Generator().manual_seed(0),
        torch.tensor([TRAINED] * 400 + [HELD_OUT] * 100 + [NEGATIVE] * 500),
    )
    old, new = (torch.randn(1000, 6, generator=generator) for _ in range(2))
    for inputs in (old, new):
        inputs[500:, 0] += 5 * inputs[500:, 1].sign()  # on both sides, which no linear head could tell
        inputs.mul_(30).add_(100)
    check, doubted = LesionCheck.fit(old, roles, torch.arange(1000) % FOLDS, false_alarms=0.05)
    assert 0.02 < doubted[:500].float().mean() <= 0.051
    assert 0.01 < check.doubts(new[:500]).float().mean() < 0.08
    assert check.doubts(new[500:]).float().mean() > 0.9


def test_a_run_learns_to_flag_tissue_and_tight_boxes_in_new_patients(checked, boxed):
    model = load_model(checked)
    assert share_warned(model, boxed, BESIDE, NO_LESION) > 0.8
    assert share_warned(model, boxed, TIGHT, TIGHT_BOX) > 0.8
    assert share_warned(model, boxed, TIGHT, "A looser box is not flagged [19,19,77,77].") > 0.3
    assert share_warned(model, boxed, BESIDE, "A looser box") < 0.2
    assert share_warned(model, boxed, BOX, NO_LESION) + share_warned(model, boxed, BOX, TIGHT_BOX) < 0.3


def test_the_check_changes_no_score(checked, boxed):
    model, image = load_model(checked), boxed / "phantom-0003.png"
    flagged = model.explain(image, box=BESIDE)
    model.outliers = None
    assert NO_LESION in flagged.warnings
    assert model.explain(image, box=BESIDE).malignancy == flagged.malignancy


def test_an_export_keeps_the_check_and_a_damaged_one_is_refused(checked, tmp_path, capsys):
    main(["export", str(checked), "out", "--formats", "zip"])
    shutil.unpack_archive(capsys.readouterr().out.split()[0], "unpacked")
    (path,) = (tmp_path / "unpacked").rglob("reference.pt")
    assert OutlierDetector.load(path).checks.keys() == {"no_lesion", "tight_box"}
    save_tensors({key: value for key, value in read_tensors(path).items() if key != "no_lesion.limit"}, path)
    with refused("is not the file that training wrote"):
        OutlierDetector.load(path)


def test_fine_tuning_keeps_no_check_of_its_start(checked, boxed, tmp_path):
    train(tmp_path / "tuned", checked, base={}, dataset_dir=boxed, init_from=str(checked), frozen=True)
    assert not load_model(tmp_path / "tuned").outliers.checks


def test_the_script_adds_further_negatives_of_no_test_patient(
    checked, boxed, mass_cohort, tmp_path, monkeypatch, caplog
):
    run, other = shutil.copytree(checked, tmp_path / "run"), shutil.copytree(mass_cohort, tmp_path / "other")
    rows = read_rows(other / "manifest.csv")  # the same patients, of whom 15 are the run's test split
    write_rows(other / "manifest.csv", [row | {"split": "test" if row is rows[0] else "train"} for row in rows])
    monkeypatch.setattr(sys, "argv", ["fit_check", str(run), str(boxed), "--other", str(other)])
    runpy.run_path(str(BUNDLES.parent / "scripts" / "fit_check.py"), run_name="__main__")
    assert "of 44 lesions of the other task" in caplog.text
    changed = {
        path.name
        for path in (run / "models").iterdir()
        if path.read_bytes() != (checked / "models" / path.name).read_bytes()
    }
    assert changed == {"reference.pt"}
