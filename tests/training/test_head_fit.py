import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from cbm_components import ConceptPrior, HybridCBMLoss, load_model
from cbm_components.training.heads import feature_scale, fit_heads
from tests.helpers import (
    NAN,
    config_of,
    edit_manifest,
    read_rows,
    same_weights,
    small_network,
    train,
    train_until_the_first_checkpoint,
    weights_of,
)

FITTED = {"fit_heads": True, "sum_cells": True, "learning_rate": 1e-4, "image_size": 24, "lambda_t": 1}


def planted(lesions=300):
    """Features far from zero, of which the first shows concept `a`, and the second `b` and the diagnosis."""
    signal = torch.randn(lesions, 128, generator=torch.Generator().manual_seed(0))
    labels = (signal[:, [0, 1, 1]] > 0).float()
    return 50 + 20 * signal, labels


def test_a_black_boxs_head_is_a_ridge_logistic_regression():
    features, labels = planted()
    network = small_network(method="blackbox").eval()
    network.zero_first_head()
    fit_heads(network, HybridCBMLoss(network=network, base_rate=0.5), features, labels, shrinkage=0.25)
    mean, spread = feature_scale(features)
    scaled = (features - mean) / spread
    scaled = (scaled / scaled.square().sum(dim=1).mean().sqrt()).numpy()
    expected = LogisticRegression(C=2, tol=1e-8).fit(scaled, labels[:, -1]).decision_function(scaled)
    np.testing.assert_allclose(network(features[:, None]).detach()[:, 0], expected, atol=0.01)


def test_a_concept_with_no_annotation_learns_from_the_prior_and_more_when_coupled():
    features, labels = planted()
    prior = ConceptPrior.from_labels(labels, ["a", "b"])
    hidden = labels.index_fill(1, torch.tensor([1]), NAN)

    def separation(coupling):
        network = small_network().eval()
        network.zero_first_head()
        network.start_diagnosis_head(prior.weight, prior.bias)
        loss = HybridCBMLoss(network=network, base_rate=prior.base_rate, prior=prior, sum_cells=True)
        fit_heads(network, loss, features, hidden, shrinkage=5, coupling=coupling)
        predicted = network(features[:, None]).detach()[:, 1].sigmoid()
        return predicted[labels[:, 1] == 1].mean() - predicted[labels[:, 1] == 0].mean()

    assert separation(0.9 * prior.weight / prior.weight.norm()) > separation(None) + 0.05 > 0.15


def test_the_epochs_train_the_backbone_and_hold_the_fitted_heads(nodule_model, cohort, tmp_path):
    for name, epochs in (("short", 1), ("long", 2)):
        train(tmp_path / name, dataset_dir=cohort, init_from=nodule_model, epochs=epochs, **FITTED)
    start, short, long = map(weights_of, (nodule_model, tmp_path / "short", tmp_path / "long"))
    assert not torch.equal(start["concept_head.weight"], short["concept_head.weight"])
    assert torch.equal(short["concept_head.weight"], long["concept_head.weight"])
    assert torch.equal(short["diagnosis_head.weight"], long["diagnosis_head.weight"])
    assert not torch.equal(short["backbone.layers.0.weight"], long["backbone.layers.0.weight"])


@pytest.mark.parametrize("frozen", [False, True])
def test_fine_tuning_keeps_a_concept_that_the_new_cohort_does_not_annotate(nodule_model, cohort, tmp_path, frozen):
    edit_manifest(cohort, lambda row: {"obvious": ""} if row["split"] == "train" else {})
    train(tmp_path / "run", dataset_dir=cohort, init_from=nodule_model, epochs=1, frozen=frozen, **FITTED)
    before, after = (
        [explanation.concepts["obvious"] for explanation in load_model(model).explain_manifest(cohort / "manifest.csv")]
        for model in (nodule_model, tmp_path / "run")
    )
    assert np.corrcoef(before, after)[0, 1] > 0.9
    assert np.mean(after) == pytest.approx(np.mean(before), abs=0.12)


def test_a_resumed_run_neither_refits_nor_frees_its_heads(nodule_model, cohort, tmp_path):
    settings = {"dataset_dir": cohort, "init_from": nodule_model, **FITTED}
    train(tmp_path / "whole", **settings)
    train_until_the_first_checkpoint(tmp_path / "resumed", **settings)
    train(tmp_path / "resumed", **settings)
    assert same_weights(tmp_path / "whole", tmp_path / "resumed")


def test_a_random_backbone_trains_with_its_heads(cohort, tmp_path):
    for name, epochs in (("short", 1), ("long", 2)):
        train(tmp_path / name, dataset_dir=cohort, epochs=epochs, **FITTED)
    short, long = (weights_of(tmp_path / name)["concept_head.weight"] for name in ("short", "long"))
    assert not torch.equal(short, long)


@pytest.mark.parametrize("prior", ["annotated", "manual"])
def test_frozen_features_need_no_epoch_and_no_positive(cohort, tmp_path, prior):
    edit_manifest(cohort, lambda row: {"round": 0})
    metrics = train(tmp_path / "run", dataset_dir=cohort, frozen=True, prior=prior, widening=0, **FITTED)
    assert metrics["epochs_run"] == 0
    test = [row for row in read_rows(cohort / "manifest.csv") if row["split"] == "test"]
    varied = [name for name in config_of("lidc")["concepts"] if len({row[name] for row in test}) == 2]
    assert metrics["test"]["concepts_scored"] == len(varied)
    assert metrics["test"]["concept_aucs"]["large"] > 0.8


def test_seen_lesions_and_another_crop_are_told(nodule_model, cohort, tmp_path, capsys):
    train(tmp_path / "run", dataset_dir=cohort, init_from=nodule_model, fold=1, annotation_fraction=0.5)
    told = capsys.readouterr().err
    assert all(phrase in told for phrase in ("in place of fold 1", "--annotation_fraction hides", "knows crops"))
