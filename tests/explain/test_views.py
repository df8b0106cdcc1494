import json
import random
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import highdicom
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from playwright.sync_api import expect
from scipy.special import expit, logit

from cbm_components import BadRow, load_model
from cbm_components.cli import main
from cbm_components.data.manifest import ManifestRows
from cbm_components.explain.pooled_rows import explain_lesions
from cbm_components.model.pooling import pool_logits
from tests.dicoms import save_dicom
from tests.helpers import infer, read_rows, refused, write_rows


@pytest.fixture(scope="module")
def model(mass_model):
    return load_model(mass_model)


@pytest.fixture(scope="module")
def images(mass_cohort):
    return sorted(mass_cohort.glob("*.png"))


@pytest.fixture
def manifest(images):
    def write(*ids):
        """From each row's patient and lesion_id, as `A1`."""
        rows = [{"case_id": f"c{n}", "patient_id": one[0], "lesion_id": one[1:]} for n, one in enumerate(ids)]
        write_rows(Path("manifest.csv"), [row | {"image": images[n]} for n, row in enumerate(rows)])
        return Path("manifest.csv")

    return write


def test_a_pooled_lesion_is_the_networks_head_on_the_mean_concepts(model, images):
    first, second = map(model.explain, images[:2])
    lesion = first.pooled_with(second)
    means = [(first.concepts[name] + second.concepts[name]) / 2 for name in model.concepts]
    assert list(lesion.concepts.values()) == pytest.approx(means)
    assert lesion.malignancy == pytest.approx(model.network.diagnose(torch.tensor(means)).sigmoid().item(), abs=1e-6)
    assert lesion.malignancy == second.pooled_with(first).malignancy != first.malignancy
    logits = torch.tensor([[*one.concepts.values(), one.malignancy] for one in (first, second)]).logit()
    assert pool_logits(logits, [(0, 1)]).sigmoid()[1].tolist() == pytest.approx([*means, lesion.malignancy], abs=1e-6)
    corrected = lesion.correct(spiculated=1)
    assert corrected.malignancy == pytest.approx(expit(corrected.baseline + sum(corrected.contributions.values())))
    assert (corrected.uncorrected_malignancy, corrected.single_view_malignancy) == (lesion.malignancy, first.malignancy)


def test_every_view_counts_once_however_it_was_added(model, images):
    first, second, third = map(model.explain, images[:3])
    assert first.pooled_with(second).pooled_with(third, second) == first.pooled_with(second, third)
    assert first.pooled_with(first) is first


def test_a_black_box_pools_its_logits(model, images):
    view = replace(model.explain(images[0]), predicted={}, weights={}, baseline=3.0)
    assert logit(view.pooled_with(replace(view, baseline=-1.0)).malignancy) == pytest.approx(1)


def test_what_cannot_be_pooled_is_refused(model, images):
    first, second = map(model.explain, images[:2])
    with refused("Pool the views first"):
        first.pooled_with(second.correct(oval=1))
    with refused("different models"):
        first.pooled_with(replace(second, weights=second.weights | {"oval": 9.0}))
    with refused("Only explanations"):
        first.pooled_with(images[1])
    with refused("17 views"):
        first.pooled_with(*(replace(second) for _ in range(16)))


@pytest.mark.parametrize("seed", range(3))
def test_rows_in_any_order_get_their_own_lesion(model, manifest, seed):
    draw = random.Random(seed)
    ids = [draw.choice("AB") + draw.choice(["1", "2", "3", ""]) for _ in range(14)]
    path = manifest(*ids)
    alone = list(model.explain_rows(ManifestRows(path)))
    results = list(model.explain_manifest(path, batch_size=seed + 1))
    for one, own, result in zip(ids, alone, results, strict=True):
        views = [view for other, view in zip(ids, alone, strict=True) if other == one] if one[1:] else [own]
        assert result.case_id == own.case_id
        assert logit(result.malignancy) == pytest.approx(np.mean([logit(view.malignancy) for view in views]), abs=1e-4)
        assert result.single_view_malignancy == pytest.approx(own.malignancy, abs=1e-5)


def test_a_distant_view_holds_up_no_other_row(model, manifest):
    asked = []

    def explain(rows):
        return (asked.append(row.case_id) or next(model.explain_rows([row])) for row in rows)

    results = explain_lesions(explain, ManifestRows(manifest("A1", "B1", "C1", "A1")), model.concepts)
    assert (next(results).case_id, asked) == ("c0", ["c0", "c3"])


def test_a_bad_view_fails_alone_and_a_flagged_one_flags_its_lesion(model, manifest):
    rows = read_rows(manifest("A1", "A1", "A1", "B1", "B1"))
    Image.open(rows[4]["image"]).resize((12, 12)).save("tiny.png")
    rows[0]["image"], rows[4]["image"] = "gone.png", "tiny.png"
    write_rows(Path("manifest.csv"), rows)
    bad, second, third, sound, flagged = model.explain_manifest("manifest.csv")
    assert isinstance(bad, BadRow)
    assert [view.case_id for view in third.views] == ["c2", "c1"]
    assert "views that failed: 'c0'" in second.notes[-1]
    assert f"In another view: {flagged.views[0].warnings[0]}" in sound.warnings


def test_the_command_the_config_and_a_dataframe_agree(model, mass_model, manifest):
    path = manifest("A1", "B1", "A1")
    main(["predict", str(mass_model), str(path), "--output", "out.csv"])
    infer(mass_model, dataset_dir=".", output_dir="results")
    frame = model.explain_dataframe(pd.read_csv(path))
    for table in (pd.read_csv("out.csv"), pd.read_csv("results/predictions.csv")):
        assert list(table.columns[-3:]) == ["input_warning", "pooled_views", "single_view_malignancy"]
        assert table["pooled_views"].tolist() == frame["pooled_views"].tolist() == [2, 1, 2]
        assert table["malignancy"][0] == table["malignancy"][2] != table["single_view_malignancy"][0]
        for name in ("malignancy", "single_view_malignancy"):
            assert table[name].tolist() == pytest.approx(frame[name].tolist(), abs=1e-6)


def test_a_concept_called_lesion_id_pools_nothing(model, manifest):
    results = explain_lesions(model.explain_rows, ManifestRows(manifest("A1", "A1")), ["Lesion ID"])
    assert [result.views for result in results] == [(), ()]


@pytest.fixture
def mammograms(images):
    """Each has a lesion in another place. Returns their boxes."""
    boxes = []
    for name, image, left in (("CC", images[0], 300), ("MLO", images[1], 500)):
        lesion = np.array(Image.open(image))
        save_dicom(Path(f"{name}.dcm"), np.pad(lesion, ((700, 1500), (left, 1700))))
        boxes += ["--box", f"{left},700,{left + lesion.shape[1]},{700 + lesion.shape[0]}"]
    return boxes


def test_the_command_pools_two_images(model, mass_model, images, mammograms, capsys):
    command = ["predict", str(mass_model), "CC.dcm", "--view", "MLO.dcm"]
    main([*command, *mammograms, "--json", "--correct", "spiculated=1"])
    answer, views = json.loads(capsys.readouterr().out), list(map(model.explain, images[:2]))
    expected = views[0].pooled_with(views[1]).correct(spiculated=1)
    assert answer["malignancy"] == pytest.approx(expected.malignancy, abs=1e-4)
    assert [view["malignancy"] for view in answer["views"]] == pytest.approx([v.malignancy for v in views], abs=1e-4)
    with pytest.raises(SystemExit, match="2 views and 1 of --box"):
        main([*command, *mammograms[:2]])
    with pytest.raises(SystemExit, match="is also --view"):
        main([*command, *mammograms, "--report", "MLO.dcm", "--overwrite", "true"])


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs the validator")
def test_a_structured_report_tracks_one_lesion_on_both_images(mass_model, mammograms):
    command = ["predict", str(mass_model), "CC.dcm", "--view", "MLO.dcm", *mammograms, "--dicom_sr"]
    main([*command, "sr.dcm"])
    assert "Error" not in subprocess.run(["dciodvfy", "sr.dcm"], capture_output=True, text=True, check=False).stderr
    first, second = highdicom.sr.srread("sr.dcm").content.get_planar_roi_measurement_groups()
    assert first.tracking_uid == second.tracking_uid
    assert (first.roi.value[:, 0].min(), second.roi.value[:, 0].min()) == (300, 500)
    other = highdicom.imread("MLO.dcm")
    other.StudyInstanceUID = "1.2.4"
    other.save_as("MLO.dcm")
    with pytest.raises(SystemExit, match=r"MLO\.dcm is of another DICOM study"):
        main([*command, "other.dcm"])


def test_the_page_shows_each_view_and_corrects_the_lesion(model, images, browser, tmp_path):
    lesion = model.explain(images[0]).pooled_with(model.explain(images[1], case_id="<i>MLO"))
    model.write_report(lesion, "page.html")
    with browser.new_page() as page:
        page.goto((tmp_path / "page.html").as_uri())
        row = page.locator("[data-concept=spiculated]")
        pictures = page.locator("figure .lesion").evaluate_all("all => all.map(v => getComputedStyle(v).background)")
        assert len(set(pictures)) == 2
        expect(page.locator("figure").nth(1)).to_contain_text("<i>MLO")
        row.get_by_role("button", name="Present").click()
        shown = float(page.get_attribute("#malignancy", "data-exact"))
    assert shown == pytest.approx(lesion.correct(spiculated=1).malignancy, abs=1e-9)
