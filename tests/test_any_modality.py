"""Pictures and volumes, from a template to training, prediction, reports, review and export."""

import base64
import io
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import nibabel
import numpy as np
import pydicom
import pytest
import torch
from PIL import Image

from cbm_components import Model, export_bundle, load_model, train
from cbm_components.bundle.configs import has_stock_model
from cbm_components.bundle.templates import KINDS, template_configs, template_modality
from cbm_components.model.outliers import UNFAMILIAR
from tests.data.test_any_volume import save_mr
from tests.dicoms import save_dicom
from tests.generated import BOX, CENTER, GREEN, RED, SCAN_AFFINE, picture, scan, write_cohort, write_task
from tests.helpers import TINY, evaluate, read_json, refused, save_nifti
from tests.review.serving import drag, in_thread, press, score_on, shown_case, sign_in

QUICK = TINY | {"epochs": 20, "val_interval": 20, "checkpoint_interval": 20, "head_learning_rate": 0.02}
# By cohort: the kind of task, and its options.
TASKS = {
    "color": ("picture", {}),
    "grey": ("picture", {"upright": True}),
    "ultrasound": ("ultrasound", {}),
    "volume": ("volume", {"crop_mm": 32}),
}


class Run(NamedTuple):
    model: Model
    folder: Path


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    def run_of(name):
        folder, (kind, options) = tmp_path_factory.mktemp(name), TASKS[name]
        task, cohort = write_task(folder / "task", kind), write_cohort(folder / "cohort", name)
        return Run(train(task, dataset_dir=cohort, output_dir=folder / "run", **QUICK | options), folder)

    return {name: run_of(name) for name in TASKS}


def as_dicom(name, folder):
    if name == "volume":
        return save_mr(folder / "mr", scan()), {"at": CENTER}
    pixels = picture() if name == "color" else picture(tint=None)
    return save_dicom(folder / "picture.dcm", pixels, Modality="US", PhotometricInterpretation="RGB"), {"box": BOX}


@pytest.mark.parametrize("kind", KINDS)
def test_every_template_is_a_stock_model(kind):
    configs = template_configs(kind)
    assert {"train.json", "evaluate.json", "inference.json", "quick.json"} <= configs.keys()
    assert all(has_stock_model(configs[name]) for name in ("train.json", "evaluate.json", "inference.json"))
    assert configs["train.json"]["preprocessing"]["_target_"].endswith(type(template_modality(kind)).__name__)


@pytest.mark.parametrize("name", TASKS)
def test_each_kind_is_learned_and_explained_alike_from_dicom_and_from_memory(runs, name, tmp_path):
    model, folder = runs[name]
    assert read_json(folder / "run" / "metrics.json")["test"]["concept_auc"] > 0.95
    path, place = as_dicom(name, tmp_path)
    explanation = model.explain(path, **place)
    held = nibabel.Nifti1Image(scan(), SCAN_AFFINE) if name == "volume" else pydicom.dcmread(path).pixel_array
    for other in (model.explain(held, **place), model.explain(model.crop(path, **place))):
        assert other.malignancy == pytest.approx(explanation.malignancy, abs=1e-5)
    model.write_dicom_sr(explanation, tmp_path / "sr.dcm")
    assert ("POINT" if name == "volume" else "POLYLINE") in str(pydicom.dcmread(tmp_path / "sr.dcm"))
    model.write_report(explanation, tmp_path / "page.html")
    close_up = re.search(r"data:image/\w+;base64,([\w+/=]+)", (tmp_path / "page.html").read_text())[1]
    shown = np.asarray(Image.open(io.BytesIO(base64.b64decode(close_up))).convert("RGB"))
    assert (np.ptp(shown, axis=2).max() > 40) == (name == "color")


def test_tint_alone_decides_a_concept_and_a_new_tint_is_flagged(runs):
    model = runs["color"].model
    red, green, blue = (model.explain(picture(99, tint), box=BOX) for tint in (RED, GREEN, np.array([-0.4, 0, 1.05])))
    assert red.concepts["marked"] > 0.5 > green.concepts["marked"]
    assert UNFAMILIAR in blue.warnings
    assert UNFAMILIAR not in red.warnings
    for held in (Image.fromarray(picture(99)), torch.from_numpy(picture(99)).permute(2, 0, 1) / 255):
        assert model.explain(held, box=BOX).malignancy == pytest.approx(red.malignancy, abs=1e-5)


def test_a_model_refuses_the_kinds_that_it_has_not_seen(runs, tmp_path):
    grey, color, volume = (runs[name] for name in ("grey", "color", "volume"))
    with refused("trained on grey pictures", "is a color picture"):
        grey.model.explain(picture(), box=BOX)
    with refused("trained on color pictures", "is a grey picture"):
        color.model.explain(picture(tint=None), box=BOX)
    with refused("trained on grey pictures"):
        list(grey.model.explain_manifest(color.folder / "cohort" / "manifest.csv"))
    with refused("trained on grey pictures"):
        evaluate(grey.folder / "run", dataset_dir=str(color.folder / "cohort"), split="all")
    ct = np.where(scan() == 0, -1000, scan() - 460).astype("i2")
    for path in (save_nifti(tmp_path / "ct.nii", ct, SCAN_AFFINE), save_mr(tmp_path / "ct", ct, "CT")):
        with refused("trained on non-CT scans", "is a CT scan"):
            volume.model.explain(path, at=CENTER)


def test_an_upright_task_never_turns_its_views(runs):
    networks = [runs[name].model.network for name in ("color", "grey", "ultrasound")]
    assert [network.views for network in networks] == [4, 2, 2]


def test_a_color_model_is_fine_tuned_and_exported_with_its_channels(runs, tmp_path):
    folder = runs["color"].folder
    options = QUICK | {"epochs": 1, "init_from": str(folder / "run")}
    train(folder / "task", dataset_dir=folder / "cohort", output_dir=tmp_path / "tuned", **options)
    assert read_json(tmp_path / "tuned" / "metrics.json")["test"]["concept_auc"] > 0.95
    release = export_bundle(tmp_path / "tuned", tmp_path / "out", formats=["zip", "torchscript"])
    assert release.differences["torchscript"] < 1e-4
    image = load_model(tmp_path / "tuned").bundle.metadata["network_data_format"]["inputs"]["image"]
    assert (image["num_channels"], list(image["channel_def"].values())) == (3, ["red", "green", "blue"])


def test_they_predict_without_monai(runs):
    code = "import sys, cbm_components as c; [c.load_model(run) for run in sys.argv[1:]]; print('monai' in sys.modules)"
    command = [sys.executable, "-c", code, *(run.folder / "run" for run in runs.values())]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "False\n"


@pytest.mark.parametrize("name", ["color", "volume"])
def test_the_viewer_shows_colors_and_calls_only_ct_values_hu(runs, name, browser):
    middle = "c => [...c.getContext('2d').getImageData(c.width / 2, c.height / 2, 1, 1).data]"
    with in_thread(runs[name].folder / "run", runs[name].folder / "cohort") as api, browser.new_page() as page:
        is_marked = int(sign_in(page, api).removeprefix("case")) % 2
        page.locator("#window", has_text="W ").wait_for()
        red, green, blue, _ = page.locator("#canvas").evaluate(middle)
        assert "HU" not in page.inner_text("#window")
    assert blue > 100
    assert red - green == (pytest.approx(53 if is_marked else -53, abs=3) if name == "color" else 0)


@pytest.mark.parametrize("name", ["color", "ultrasound", "volume"])
def test_a_lesion_is_marked_in_a_bare_folder_of_each_kind(runs, name, browser, tmp_path):
    model, folder = runs[name]
    image = Path(shutil.copy(next((folder / "cohort").glob("case1.*")), tmp_path))
    with in_thread(folder / "run", tmp_path) as api, browser.new_page() as page:
        assert sign_in(page, api) == image.name
        drag(page, (0, 0) if name == "volume" else (-130, -130), (0, 0) if name == "volume" else (130, 130))
        assert shown_case(page, other_than=image.name) == "case1-1"
        place = api.json("GET", "/datastore/image/info", params={"image": "case1-1"})
        press(page, "a")
        expected = model.explain(image, at=place["center"], box=place["box"]).correct(marked=0)
        assert score_on(page) == pytest.approx(expected.malignancy)
