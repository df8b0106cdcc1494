"""Small inputs, and the real bundle runner."""

import csv
import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path

import monai.bundle
import nibabel
import numpy as np
import pytest
import torch

from cbm_components import HybridCBM, TrainingHandlers, create_backbone
from cbm_components.errors import find_refusal

BUNDLES = Path(__file__).parents[1] / "bundles"
TASKS = ("lidc", "mass", "calc", "ultrasound")
NAN = float("nan")
PLACED = nibabel.affines.from_matvec(np.eye(3), [2.5, -1.5, 0])  # 1 mm voxels, but no converter's default
NODULE = (65.5, 45.5, -10)
SCRATCH = json.loads((BUNDLES / "lidc" / "configs" / "scratch.json").read_text())
TINY = {
    **SCRATCH,
    "drawings": "null",  # `monai.bundle.run` drops an override of None
    "image_size": 16,
    "epochs": 2,
    "batch_size": 16,
    "phantoms": 40,
    "device": "cpu",
    "val_interval": 1,
}


def stored_phantoms(folder, kind="nodules"):
    """The phantoms of release 0.5.0 and before, on which the stored bundles, study and reviews were made."""
    shutil.unpack_archive(Path(__file__).parent / "bundle" / "stored_phantoms" / f"{kind}.zip", folder)
    return Path(folder)


def read_json(path):
    return json.loads(Path(path).read_text())


def config_of(task, name="train"):
    return read_json(BUNDLES / task / "configs" / f"{name}.json")


def train(output_dir, bundle=BUNDLES / "lidc", overlays=(), base=TINY, **overrides):
    """Train through `monai.bundle.run`, and return the metrics."""
    files = [str(bundle / "configs" / "train.json"), *map(str, overlays)]
    monai.bundle.run("training", config_file=files, output_dir=str(output_dir), **{**base, **overrides})
    return read_json(output_dir / "metrics.json")


def train_until_the_first_checkpoint(output_dir, **arguments):
    save = TrainingHandlers._save

    def save_and_fail(handler, engine):
        save(handler, engine)
        raise OSError("interrupted")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TrainingHandlers, "_save", save_and_fail)
        with pytest.raises(RuntimeError):
            train(output_dir, **arguments)
    assert (output_dir / "checkpoint.pt").exists()


def evaluate(bundle, **overrides):
    monai.bundle.run("evaluation", config_file=str(bundle / "configs" / "evaluate.json"), device="cpu", **overrides)


def infer(bundle, **overrides):
    monai.bundle.run("inference", config_file=str(bundle / "configs" / "inference.json"), device="cpu", **overrides)


def vary_answer_weights(model, monkeypatch):
    """A tiny model sees so little that its own may all be 1."""
    weights = dict(zip(model.concepts, np.linspace(0.1, 1, len(model.concepts)).tolist(), strict=True))
    monkeypatch.setattr(model, "info", replace(model.info, answer_weights=weights))


def runner_command(*arguments):
    return [sys.executable, "-m", "monai.bundle", "run", *map(str, arguments)]


def run_command(*arguments, cwd):
    return subprocess.run(runner_command(*arguments), cwd=cwd, capture_output=True, text=True, check=False)


@contextmanager
def refused(*phrases):
    """The block must raise an InputError, perhaps wrapped by MONAI, whose message holds every phrase."""
    with pytest.raises((ValueError, RuntimeError)) as caught:
        yield
    refusal = find_refusal(caught.value)
    if refusal is None:
        raise caught.value
    for phrase in phrases:
        assert phrase in str(refusal)


def weights_of(bundle):
    return torch.load(bundle / "models" / "model.pt", weights_only=True)


def same_weights(first, second):
    first, second = weights_of(first), weights_of(second)
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def edit_manifest(folder, edit):
    """Merge `edit(row)` into every row."""
    path = folder / "manifest.csv"
    write_rows(path, [{**row, **edit(row)} for row in read_rows(path)])


def miss_the_lesions(cohort):
    """Put every point of a cohort of nodules into the darkest corner, since the chest wall may fill another."""

    def beside(row):
        image = nibabel.load(cohort / row["image"])
        corner = min(product((5, 46), (5, 46), [0]), key=image.get_fdata().__getitem__)
        x, y, z = nibabel.affines.apply_affine(image.affine, corner)
        return {"x": -x, "y": -y, "z": z}

    edit_manifest(cohort, beside)


def save_nifti(path, voxels, affine=None):
    nibabel.Nifti1Image(np.asarray(voxels, dtype=np.float32), PLACED if affine is None else affine).to_filename(path)
    return path


def small_network(concepts=("a", "b"), **options):
    torch.manual_seed(0)
    return HybridCBM(backbone=create_backbone("small_cnn", image_size=16), concepts=concepts, **options)


def med3d_checkpoint():
    """Seeded weights in Med3D's published layout, spelled out apart from the network under test."""
    generator = torch.Generator().manual_seed(0)
    tensors = {}

    def add(convolution, norm, inputs, outputs, side=3):
        shape = (outputs, inputs, side, side, side)
        tensors[f"{convolution}.weight"] = torch.randn(shape, generator=generator) / (inputs * side**3) ** 0.5
        for name, mean in (("weight", 1), ("bias", 0), ("running_mean", 0), ("running_var", 1)):
            tensors[f"{norm}.{name}"] = mean + 0.1 * torch.rand(outputs, generator=generator)

    add("conv1", "bn1", 1, 64, side=7)
    inputs = 64
    for stage, width in enumerate((64, 128, 256, 512), 1):
        for block in (f"layer{stage}.0", f"layer{stage}.1"):
            add(f"{block}.conv1", f"{block}.bn1", inputs, width)
            add(f"{block}.conv2", f"{block}.bn2", width, width)
            inputs = width
    tensors["conv_seg.0.weight"] = torch.zeros(512, 32, 2, 2, 2)
    return {"state_dict": {f"module.{key}": value for key, value in tensors.items()}}
