"""The docs' commands and programs, run as they are written, on small cohorts under the names that they use."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import requests

from cbm_components import train
from tests.dicoms import save_dicom
from tests.helpers import BUNDLES, edit_manifest, read_json, read_rows, write_rows
from tests.importing.sources import LIDC_0001, write_detections, write_luna16, write_markups, write_vindr

ROOT = BUNDLES.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+)")?\n((?s:.*?))^```', re.MULTILINE)
NOT_RUN = {
    "installs, or is this test run": r"pip install|python3 -m venv|\./scripts/",
    "needs a network": r"lung_nodule_ct_detection|cbm fetch|downloads/|^ssh |^gh |^hf |OWNER|vlm_zeroshot|SLURMCluster",
    "is a benchmark or a long run": r"-m benchmarks\.|scripts/ship|tests\.vlm|paper\.json|studies/|runs/mass ",
}


def steps_of(page):
    """Each shell command, Python program and named file, in order."""
    for language, title, text in BLOCK.findall(page.read_text()):
        parts = text.replace("\\\n", " ").splitlines() if language == "sh" else [text]
        for part in parts if title or language in ("sh", "python") else ():
            if not any(re.search(pattern, part) for pattern in NOT_RUN.values()):
                yield title or language, part


def copy_nodules(source, folder, share):
    """Every fifteenth training patient, from `share` on, so that no two shares have a patient in common.

    The shipped model would flag phantoms. It knows all these patients, so there is no split: a run from scratch draws
    its test patients, and a fine-tuning has none and validates on those who validated the shipped model.
    """
    rows = [row for row in read_rows(source / "manifest.csv") if row.pop("split") == "train"]
    patients = sorted({row["patient_id"] for row in rows})[share::15]
    folder.mkdir(parents=True)
    (folder / "images").symlink_to(source / "images")
    write_rows(folder / "manifest.csv", [row for row in rows if row["patient_id"] in patients])


@pytest.fixture
def workspace(real_data, mass_cohort, tmp_path):
    if "CBM_TEST_DOWNLOADS" not in os.environ:
        pytest.skip("CBM_TEST_DOWNLOADS is not set")
    shutil.copytree(BUNDLES, "bundles")
    Path("scripts").symlink_to(ROOT / "scripts")
    shutil.copytree(ROOT / "tests/bundle/stored/format_3_release_0_4", "runs/old_model")
    for share, name in enumerate(("data/lidc", "my_cohort", "new_lesions")):
        copy_nodules(real_data / "lidc", tmp_path / name, share)
    edit_manifest(tmp_path / "my_cohort", lambda row: {"cavitation": row["lobulation"]})
    shutil.copytree(mass_cohort, "data/mass")
    for name in ("scan.zip", "LIDC-IDRI-0001.zip"):
        Path(name).symlink_to(real_data / "dicom" / "LIDC-IDRI-0001.zip")
    for seed, name in enumerate(("LMLO.dcm", "LCC.dcm")):
        save_dicom(tmp_path / name, np.random.default_rng(seed).integers(0, 4000, (2400, 1500), dtype=np.uint16))
    shutil.copy(mass_cohort / "phantom-0003.png", "crop.png")
    Path("lesions.csv").write_text("case_id,image,x,y,z\nn1,scan.zip,56.2,86.2,-115\n")
    return tmp_path


def write_what_other_tools_would():
    nodule = (56.2, 86.2, -115)
    for folder in ("scans", "luna16", "vindr/images/study"):
        Path(folder).mkdir(parents=True)
    for name in ("scans/patient1.zip", f"luna16/{LIDC_0001}.zip"):
        Path(name).symlink_to(Path("scan.zip").resolve())
    shutil.copy("LMLO.dcm", "vindr/images/study/picture.dicom")
    write_markups("nodules.mrk.json", [nodule])
    write_detections("detections.json", {"scans/patient1.nii.gz": [(*nodule, 0.9)]})
    write_luna16("luna16/annotations.csv", [(LIDC_0001, *nodule)])
    write_vindr("vindr/finding_annotations.csv", [("picture", ["Suspicious Calcification"])])


def copy_part_of_breast(source, folder):
    """The whole workbook, with the images of its first cases."""
    later = shutil.ignore_patterns("case0[6-9]*", "case[12]*")
    shutil.copytree(source, folder, ignore=later, copy_function=shutil.copyfile)
    for path in (folder, *folder.glob("*/")):
        path.chmod(0o755)


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps_of(page))], ids=lambda page: page.name)
def test_a_pages_commands_run(page, workspace, real_data):
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    printed, port = "", None
    if page.name == "importing.md":
        write_what_other_tools_would()
    if page.name == "evaluation.md":
        train("lidc", dataset_dir="data/lidc", output_dir="runs/nodules", recipe="quick")
    if page.name == "own_task.md":
        copy_part_of_breast(real_data / "breast-ultrasound", workspace / "breast")
    with ExitStack() as servers:
        for kind, text in steps_of(page):
            if kind == "sh" and text.startswith("cbm review"):
                words = [*shlex.split(text, comments=True), "--port", "0"]
                server = servers.enter_context(subprocess.Popen(words, env=environment, stdout=subprocess.PIPE))
                servers.callback(server.kill)
                port = re.search(r":(\d+)/review", server.stdout.readline().decode())[1]
                assert requests.get(f"http://127.0.0.1:{port}/review", timeout=60).ok
            elif kind in ("sh", "python"):
                command = ["bash" if kind == "sh" else "python", "-c", text.replace(":8000", f":{port}")]
                result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
                assert result.returncode == 0, f"{text}\n{result.stderr}"
                printed += result.stdout
            else:
                (path := workspace / kind).parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text + "folds: 1\n" * (kind == "my-study.yaml"))  # the other folds only take time
    for language, _, shown in BLOCK.findall(page.read_text()):
        assert language != "text" or shown in printed
    if page.name == "sharing.md":
        assert len(list(workspace.glob("dist/*.zip"))) == len(list(BUNDLES.iterdir()))
        subprocess.run(["sha256sum", "--check", "SHA256SUMS"], cwd="dist", check=True)
    if page.name == "own_task.md":
        assert len(read_json(workspace / "runs/my_task/metrics.json")["test"]["concept_aucs"]) == 8
        assert "Bright specks in the lesion or beside it." in (workspace / "lesion.html").read_text()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    text = BLOCK.sub("", page.read_text())
    for name, anchor in re.findall(r'(?:\]\(|src=")(?!https:)([^#)"]*)#?([^)"]*)', text):
        target = page.parent / name if name else page
        assert target.is_file(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
