"""The wheel, installed outside the checkout beside only what it requires.

A download of torch for each extra would take minutes, so the requirements are links to those of this environment.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib.metadata import PathDistribution, distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from cbm_components import __version__
from tests.helpers import BUNDLES, NODULE, TINY

PIP = [sys.executable, "-m", "pip", "--quiet"]
IMPORT_ALL = """
import importlib, pkgutil, sys, cbm_components
for module in pkgutil.walk_packages(cbm_components.__path__, "cbm_components."):
    if not module.name.startswith("cbm_components.review.server"):
        importlib.import_module(module.name)
"""
ZERO_SHOT = """
import numpy
from transformers import BertModel
from cbm_components import ZeroShotModel
from cbm_components.data.images import Picture
from cbm_components.vlm.mammogram_input import whole_breast
assert whole_breast(Picture(numpy.random.default_rng(0).random((60, 40)))).shape == (1520, 912)
"""
STUDY_ON_A_CLUSTER = """
from pathlib import Path
from distributed import LocalCluster
from cbm_components.cli import main
with LocalCluster(host="127.0.0.1", n_workers=1, threads_per_worker=1, dashboard_address=None) as cluster:
    main(["study", "study.yaml", "--scheduler", cluster.scheduler_address])
    assert any(name.startswith("carry_out") for name in cluster.scheduler.task_prefixes)
assert Path("study", "report.html").is_file()
"""


def write_study():
    """A study of one tiny run."""
    settings = {name: value for name, value in TINY.items() if name != "device"}
    study = {"task": "lidc", "recipe": "train", "methods": ["hybrid"], "fractions": [1], "folds": 1, "bootstrap": 100}
    Path("study.yaml").write_text(json.dumps({**study, "settings": settings, "output_dir": "study"}))


def required_by(package, extras, found):
    """Fill `found` with each distribution and extra that `package` needs, however indirectly."""
    for extra in ("", *extras):
        if (package.name, extra) not in found:
            found.add((package.name, extra))
            for wanted in map(Requirement, package.requires or ()):
                if not wanted.marker or wanted.marker.evaluate({"extra": extra}):
                    required_by(distribution(wanted.name), wanted.extras, found)
    return found


class Installation:
    def __init__(self, folder, wheel, extra=None, also=()):
        venv.create(folder, symlinks=True)
        self.bin = folder / "bin"
        self.packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
        ours = PathDistribution(zipfile.Path(wheel, f"cbm_components-{__version__}.dist-info/"))
        names = {name for name, _ in required_by(ours, [extra] if extra else [], set())}
        for needed in map(distribution, {*names, *also} - {"cbm-components"}):
            for top in {file.parts[0] for file in needed.files} - {".."}:
                if not (self.packages / top).is_symlink():
                    (self.packages / top).symlink_to(needed.locate_file(top))
        target = f"{wheel}[{extra}]" if extra else wheel
        subprocess.run([*PIP, "--python", self.bin / "python", "install", "--no-index", target], check=True)

    def run(self, program, *arguments, status=0):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        command = [self.bin / program, *map(str, arguments)]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stderr
        return result.stdout if status == 0 else result.stderr

    def files(self):
        return {path: path.lstat().st_mtime_ns for path in self.packages.rglob("*")}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([*PIP, "wheel", "--no-deps", "--no-build-isolation", "-w", folder, BUNDLES.parent], check=True)
    return folder / f"cbm_components-{__version__}-py3-none-any.whl"


@pytest.fixture(scope="module")
def base(wheel, tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("base"), wheel)


def test_a_git_url_gives_the_same_wheel(wheel, tmp_path):
    for name in ("cbm_components", "bundles", "pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        (shutil.copytree if (BUNDLES.parent / name).is_dir() else shutil.copy)(BUNDLES.parent / name, name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=", "-c", "core.compression=0", "-c", "commit.gpgsign=false"]
    for words in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message", "All"]):
        subprocess.run([*git, *words], check=True)
    subprocess.run([*PIP, "wheel", "--no-deps", "--no-build-isolation", f"git+{tmp_path.as_uri()}"], check=True)
    assert (tmp_path / wheel.name).read_bytes() == wheel.read_bytes()


def test_the_base_install_trains_and_predicts_and_writes_nothing_into_itself(base, scan, cohort, tmp_path):
    before = base.files()
    outputs = ["--json", "--report", "nodule.html", "--dicom_sr", "nodule.dcm"]
    printed = base.run("cbm", "predict", "lidc", scan, "--at", ",".join(map(str, NODULE)), *outputs)
    assert "spiculation" in json.loads(printed)["concepts"]

    bundle = Path(base.run("cbm", "path", "lidc").strip())
    assert bundle.is_relative_to(base.packages)
    training = ["-m", "monai.bundle", "run", "training", "--config_file", bundle / "configs" / "train.json"]
    training += ["--allow_flagged", "true"]  # these nodules are drawn, so they are unlike those that lidc knows
    base.run("python", *training, "--init_from", "lidc", "--dataset_dir", cohort, "--epochs", 1, "--views", 1)
    assert (tmp_path / "runs" / "lidc" / "models" / "model.pt").is_file()
    assert "lidc_v" in base.run("cbm", "export", "runs/lidc", "out", "--formats", "zip,torchscript")

    write_study()
    base.run("cbm", "study", "study.yaml")
    assert (tmp_path / "study" / "report.html").is_file()

    base.run("python", "-c", IMPORT_ALL)
    assert base.files() == before


@pytest.mark.parametrize(
    ("command", "extra"),
    [("export lidc out", "export"), ("review lidc cohort", "review"), ("fetch lidc download", "fetch")],
)
def test_a_missing_extra_is_named(base, cohort, command, extra):
    message = base.run("cbm", *command.split(), status=1)
    assert f"'.[{extra}]'" in message
    assert "Traceback" not in message


@pytest.mark.parametrize(
    ("extra", "program"),
    [
        ("export", "from cbm_components import export_bundle; export_bundle('moved run', 'out')"),
        ("review", "from cbm_components.review.server import PAGE_FILES; assert (PAGE_FILES / 'main.js').is_file()"),
        ("vlm", ZERO_SHOT),
        ("cluster", STUDY_ON_A_CLUSTER),
        ("fetch", "from cbm_components.cli import main; main(['fetch', 'lidc', 'x', '--patients', '1', '--dry_run'])"),
        ("lidc", "from cbm_components.data.collections.lidc_annotations import *; assert database_path().is_file()"),
    ],
    ids=lambda text: text if text.isalpha() else "",
)
def test_an_extra_works_alone(wheel, tmp_path, run, extra, program):
    write_study()
    also = ["monailabel"] if extra == "review" else []
    Installation(tmp_path / "environment", wheel, extra, also).run("python", "-c", program)
