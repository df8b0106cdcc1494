"""What drawings teach, that annotations overrule it, and when it is left out."""

import os
import shutil

import pytest
import torch
import yaml

import cbm_components
from cbm_components import ConceptPrior, HybridCBMLoss, create_backbone
from cbm_components.data.drawings import SUBJECTS
from cbm_components.training.drawn import DrawnWeights, apply_changes, drawn_start, low_rank
from cbm_components.training.heads import fit_heads
from cbm_components.training.metrics import compute_concept_aucs
from cbm_components.training.train import open_training_config
from tests.helpers import (
    BUNDLES,
    NAN,
    config_of,
    edit_manifest,
    read_json,
    refused,
    same_weights,
    small_network,
    train,
    train_until_the_first_checkpoint,
)

CONCEPTS = config_of("lidc")["concepts"]
needs_weights = pytest.mark.skipif("CBM_TEST_DOWNLOADS" not in os.environ, reason="downloads the backbone's weights")


def start_of(bundle="lidc", recipe="train", **options):
    return drawn_start(open_training_config(bundle, recipe, options).settings)


def with_task(tmp_path, concepts):
    bundle = shutil.copytree(BUNDLES / "lidc", tmp_path / "mine", ignore=shutil.ignore_patterns("models"))
    (bundle / "configs" / "task.yaml").write_text(yaml.safe_dump({"concepts": concepts}))
    return bundle


def fitted_aucs(feature, annotated):
    """Of `a`, which shows in feature 0: with no drawing, one against `feature`, and one for it."""
    features = torch.randn(600, 128, generator=torch.Generator().manual_seed(0))
    labels = (features[:, [0, 1, 1]] > 0).float()
    visible = labels[:400].clone()
    visible[annotated:, :-1] = NAN
    prior = ConceptPrior.updated(torch.tensor([[0.5, 0.1], [0.5, 0.9]]), visible, ["a", "b"])
    network, drawn = small_network().eval(), torch.zeros(2, 128)
    drawn[0, feature] = -1
    network.zero_first_head()
    network.start_diagnosis_head(prior.weight, prior.bias)
    loss = HybridCBMLoss(network=network, base_rate=0.5, prior=prior, lambda_c=3, sum_cells=True)

    def auc(heads):
        network.zero_first_head()
        fit_heads(network, loss, features[:400], visible, shrinkage=1, drawn_heads=heads)
        return compute_concept_aucs(network(features[400:, None]).detach(), labels[400:])[0]

    return auc(None), auc(drawn), auc(-drawn)


def test_a_drawing_alone_teaches_a_concept_that_the_diagnosis_says_nothing_of():
    without, reversed_, right = fitted_aucs(0, annotated=0)
    assert reversed_ < 0.1 < 0.35 < without < 0.65 < 0.9 < right


@pytest.mark.parametrize("feature", [0, 5], ids=["reversed", "irrelevant"])
def test_annotations_overrule_a_drawing_that_misleads(feature):
    without, misled, _ = fitted_aucs(feature, annotated=200)
    assert misled > without - 0.03 > 0.8


def test_a_change_of_low_rank_is_kept_whole():
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(20, 40, 2)
    changes = {"weight": (torch.randn(40, 3) @ torch.randn(3, 80)).view(40, 20, 2, 2), "bias": torch.randn(40)}
    expected = {name: layer.get_parameter(name).detach() + change for name, change in changes.items()}
    apply_changes(layer, {name: low_rank(change) for name, change in changes.items()})
    torch.testing.assert_close(dict(layer.state_dict()), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("task", SUBJECTS)
def test_the_drawn_weights_fit_their_task_and_teach_all_its_concepts(task):
    config, weights = config_of(task), DrawnWeights.load(task)
    backbone = create_backbone(config["backbone"], image_size=config["image_size"], weights="random")
    assert weights.changes.keys() == {name for name, values in backbone.named_parameters() if values.requires_grad}
    apply_changes(backbone, weights.changes)
    start = start_of(task)
    assert list(start.drawings) == config["concepts"]
    assert start.heads.shape == (len(config["concepts"]), backbone.num_features)


@pytest.mark.parametrize(
    "options",
    [
        {"recipe": "paper"},
        {"drawings": "null"},
        {"drawings": "mass"},
        {"method": "standard"},
        {"method": "blackbox"},
        {"init_from": "lidc"},
        {"weights": "random"},
        {"backbone": "small_cnn"},
        {"fit_heads": False},
        {"preprocessing#highest_hu": 1000},
        {"concepts": ["cavitation"]},
    ],
    ids=str,
)
def test_baselines_and_other_networks_use_no_drawing(options):
    assert start_of(**options) is None


def test_a_frozen_backbone_is_left_as_it_is_published():
    assert start_of().changes
    assert not start_of(recipe="quick").changes


def test_a_concept_can_name_its_drawing_or_none(tmp_path):
    concepts = {"Spiky": {"drawing": "Spiculation"}, "large": {}, "round": {"drawing": "none"}, "cavity": {}}
    start = start_of(with_task(tmp_path, concepts), concepts=list(concepts))
    assert start.drawings == {"Spiky": "spiculation", "large": "large"}
    assert torch.equal(start.heads[:2], start_of(concepts=["spiculation", "large"]).heads)
    assert not start.heads[2:].any()


def test_a_misspelt_drawing_is_refused(tmp_path):
    with refused("task.yaml", "spiky", "'spiculated'", "Did you mean spiculation?"):
        start_of(with_task(tmp_path, {"spiky": {"drawing": "spiculated"}}), concepts=["spiky"])


def test_a_run_says_why_it_uses_no_drawings(cohort, tmp_path, capsys):
    assert train(tmp_path / "run", dataset_dir=cohort, drawings="lidc")["drawings"] == {}
    assert "No drawings are used, since they need the backbone convnext_nodule" in capsys.readouterr().err


@needs_weights
def test_real_nodules_with_every_concept_blank_learn_their_concepts(real_data, tmp_path):
    def concept_auc(name, **options):
        blank = {"annotation_fraction": 0, "evaluate_test": False, "views": 1, "image_size": 96}
        cbm_components.train("lidc", output_dir=tmp_path / name, recipe="quick", cohort=cohort, **blank, **options)
        return read_json(tmp_path / name / "metrics.json")["validation"]["concept_auc"]

    crop = cbm_components.CTCrop(image_size=96, crop_mm=32, spatial_dims=2)
    cohort = cbm_components.load_cohort(dataset_dir=real_data / "lidc", concepts=CONCEPTS, preprocessing=crop)
    cohort = cohort.of_rows([row for row, case in enumerate(cohort.cases) if case.split == "train"][:400])
    assert concept_auc("drawn") > max(0.77, concept_auc("prior alone", drawings="null") + 0.03)


@needs_weights
def test_a_blank_cohort_trains_by_default_holds_its_concepts_and_resumes(cohort, tmp_path):
    edit_manifest(cohort, lambda row: dict.fromkeys(CONCEPTS, ""))
    small = {"dataset_dir": cohort, "image_size": 32, "epochs": 2, "views": 1, "device": "cpu", "amp": False}
    metrics = train(tmp_path / "whole", base=small)
    assert (metrics["prior"], metrics["prior_read_hidden_labels"]) == ("updated", False)
    assert list(metrics["drawings"]) == CONCEPTS
    assert "Drawings helped to teach `obvious`" in (tmp_path / "whole" / "docs" / "README.md").read_text()
    train(tmp_path / "loose", base=small, lambda_h=0)
    assert not same_weights(tmp_path / "whole", tmp_path / "loose")
    train_until_the_first_checkpoint(tmp_path / "resumed", base=small)
    train(tmp_path / "resumed", base=small)
    assert same_weights(tmp_path / "whole", tmp_path / "resumed")
