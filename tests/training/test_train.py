"""`cbm_components.train`, and our parts in other people's MONAI code."""

import shutil
import sys
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from monai.data import CacheDataset, DataLoader, Dataset
from monai.networks import nets
from monai.transforms import Compose, EnsureTyped, RandFlipd
from torch import nn

import cbm_components
from cbm_components import CTCrop, HybridCBM, InputError, MammogramCrop, Recipe, load_model
from cbm_components.bundle.overrides import checked_values
from cbm_components.training.train import open_training_config
from tests.helpers import (
    BUNDLES,
    NODULE,
    SCRATCH,
    TINY,
    config_of,
    read_json,
    read_rows,
    refused,
    run_command,
    same_weights,
    train,
)

SMALL = {name: value for name, value in TINY.items() if SCRATCH.get(name) != value}


@dataclass(frozen=True, kw_only=True)
class UprightCrop(MammogramCrop):
    modality = "US"
    turns_freely = False


class Constant(nn.Module):
    def forward(self, y_pred, y):
        return y_pred.new_tensor(7.0)


def test_train_and_the_command_give_the_same_weights(cohort, tmp_path):
    files = str([str(BUNDLES / "lidc/configs" / name) for name in ("train.json", "scratch.json")])
    flags = [f"--{name}={value}" for name, value in {**SMALL, "dataset_dir": cohort, "seed": 3}.items()]
    assert run_command("training", "--config_file", files, "--output_dir=command", *flags, cwd=tmp_path).returncode == 0
    model = cbm_components.train("lidc", recipe="scratch", dataset_dir=cohort, output_dir="$python", seed=3, **SMALL)
    assert same_weights(tmp_path / "command", tmp_path / "$python")
    row = read_rows(tmp_path / "command" / "predictions.csv")[0]
    assert model.explain(cohort / f"{row['case_id']}.nii").malignancy == pytest.approx(
        float(row["malignancy"]), abs=1e-5
    )


def test_train_prints_nothing_and_leaves_the_process_as_it_was(capsys):
    cbm_components.reuse_freed_memory.cache_clear()
    before, steps = (sys.excepthook, list(sys.path), torch.get_rng_state().tolist()), []
    model = cbm_components.train("lidc", **TINY, on_step=lambda state: steps.append(state.epoch))
    assert cbm_components.reuse_freed_memory.cache_info().currsize == 0
    assert (sys.excepthook, sys.path, torch.get_rng_state().tolist()) == before
    assert (capsys.readouterr().out, steps, str(model.bundle.root)) == ("", [1, 1, 2, 2], "runs/lidc")


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ({"epocs": 1}, "Did you mean --epochs"),
        ({"recipe": "quik"}, "Did you mean quick"),
        ({"dataset_dir": "nowhere"}, "nowhere does not exist"),
        ({"optimiser#eps": 1}, "optimiser"),
        ({"dataset_dir": ""}, "dataset_dir"),
        ({"network_def#backbone": nn.Conv2d(1, 4, 3)}, "holds a Conv2d.*_target_"),
        ({"distribution_loss#_disabled_": True}, "--lambda_d 0"),
        ({"train#handlers#0#enabled": False}, "--prior_init"),
    ],
)
def test_train_raises_our_own_error(arguments, phrase):
    with pytest.raises(InputError, match=phrase):
        cbm_components.train("lidc", **TINY, **arguments)


def test_a_recipe_is_frozen_and_a_check_changes_no_config():
    with pytest.raises(ValueError, match="frozen"):
        Recipe().epochs = 2
    config = config_of("lidc") | {"amp": "false", "seed": "07"}
    values = checked_values(config, config_of("lidc"), typed={}, runner_ids=(), arguments_of=lambda component: None)
    assert (values["amp"], values["seed"], config["amp"], config["seed"]) == (False, 7, "false", "07")


def test_each_part_is_replaced_by_its_id(tmp_path):
    parts = {
        "distribution_loss": {"_target_": f"{__name__}.Constant"},
        "optimizer": {"_target_": "torch.optim.SGD", "params": "$@network.parameters()", "lr": 0.01},
        "prior_initializer#_disabled_": True,
        "network_def#backbone": {
            "_target_": "monai.networks.nets.Regressor",
            "in_shape": [1, 16, 16],
            "out_shape": [8],
            "channels": [4],
            "strides": [2],
        },
        "network_def#num_features": 8,
    }
    train(tmp_path / "seven", **parts)
    train(tmp_path / "nothing", **parts, lambda_d=0)
    assert same_weights(tmp_path / "seven", tmp_path / "nothing")
    network = load_model("seven").network
    assert isinstance(network.backbone.model, nets.Regressor)
    assert network.initial_weight.abs().max() < 7**-0.5  # the random start's range


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda: nets.DenseNet121(spatial_dims=2, in_channels=1, out_channels=24), (32, 32)),
        (
            lambda: nets.resnet10(spatial_dims=3, n_input_channels=1, feed_forward=False, widen_factor=0.125),
            (16, 16, 16),
        ),
        (lambda: nets.ResNetFeatures("resnet10", pretrained=False, spatial_dims=2, in_channels=1), (32, 32)),
    ],
)
def test_a_monai_network_is_a_backbone(build, shape):
    network = HybridCBM(backbone=build(), concepts=["a", "b"], views=2)
    logits = network(torch.rand(3, 1, *shape))
    logits.sum().backward()
    assert logits.shape == network.eval()(torch.rand(3, 1, *shape)).shape == (3, 3)
    assert next(network.backbone.parameters()).grad.abs().sum() > 0


def test_a_backbone_takes_grey_or_color_and_any_other_is_refused_with_the_remedy():
    network = HybridCBM(backbone=torch.nn.Conv2d(3, 4, 3), concepts=["a"])
    assert network(torch.rand(2, 3, 16, 16)).shape == (2, 2)
    with refused("the crop's channels", "num_features"):
        HybridCBM(backbone=torch.nn.Conv2d(4, 4, 3), concepts=["a"])


def test_a_crop_is_a_dictionary_transform(scan, mass_cohort, nodule_model):
    model = load_model(nodule_model)
    rows = [{"image": scan, "label": 1, **dict(zip("xyz", map(str, NODULE), strict=True))}] * 2
    transform = Compose([model.preprocessing, EnsureTyped("image"), RandFlipd("image", prob=1, spatial_axis=0)])
    batch = next(iter(DataLoader(Dataset(rows, transform), batch_size=2)))
    np.testing.assert_array_equal(batch["image"][1].flip(1), model.crop(scan, at=NODULE))
    assert batch["label"].tolist() == [1, 1]
    assert "empty lung" in CTCrop()({"image": scan, "at": (130, 60, -10)})["input_warning"]
    picture = {"image": mass_cohort / "phantom-0001.png", "box": (0, 0, 60, 30)}
    assert MammogramCrop(image_size=20)(picture)["image"][0].any(dim=1).sum() == 10


def test_a_cached_dataset_keeps_the_crop_and_takes_blanks_as_pandas_gives_them(scan):
    row = {"image": scan, "series_uid": np.nan, "pixel_mm": np.nan, **dict(zip("xyz", NODULE, strict=True))}
    dataset = CacheDataset([row], Compose([CTCrop(image_size=8), RandFlipd("image")]), progress=False)
    with pytest.raises(InputError, match=r"The x of .* is 'a'"):
        CTCrop()(row | {"x": "a"})
    shutil.rmtree(scan)
    assert dataset[0]["image"].shape[-1] == 8


def test_the_distribution_loss_follows_an_override_of_the_loss():
    config = open_training_config("lidc", "train", {**TINY, "sum_cells": False, "loss#sum_cells": True})
    assert config["loss"].distribution.sum_cells


def test_a_subclass_of_a_modality_trains_predicts_and_reports(mass_cohort, tmp_path):
    own = {"preprocessing#_target_": f"{__name__}.UprightCrop"}
    model = cbm_components.train("mass", dataset_dir=mass_cohort, output_dir="run", **TINY, **own)
    assert isinstance(model.preprocessing, UprightCrop)
    assert read_json("run/configs/metadata.json")["network_data_format"]["inputs"]["image"]["modality"] == "US"
    model.write_report(model.explain(mass_cohort / "phantom-0001.png"), "page.html")
    assert "Lines that radiate" in (tmp_path / "page.html").read_text()


def test_an_upright_augmentation_keeps_the_top_on_top():
    images = torch.linspace(0, 1, 16)[:, None].expand(50, 1, 16, 16)
    tops = [
        cbm_components.RandomBatchAffine(turn=turn)(images)[:, 0, :4].mean(dim=(1, 2)).max() for turn in (False, True)
    ]
    assert tops[0] < 0.3 < tops[1]
