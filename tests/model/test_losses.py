from math import log

import pytest
import torch
import torch.nn.functional as F

from cbm_components import AnchorLoss, ConceptLoss, ConceptPrior, DiagnosisLoss, HybridCBMLoss, PriorDistributionLoss
from tests.helpers import NAN, refused, small_network

PREVALENCE = [[0.2, 0.5], [0.9, 0.5]]
# Two unannotated benign lesions, one unannotated malignant, one annotated malignant.
LOGITS = torch.tensor([[0.1, 0.5, 0.2], [0.3, 0.5, 0.5], [0.8, 0.25, 0.8], [0.6, 0.1, 0.5]]).logit()
LABELS = torch.tensor([[NAN, NAN, 0], [NAN, NAN, 0], [NAN, NAN, 1], [1, 0, 1]])

DIAGNOSIS = -(log(0.8) + log(0.5) + 3 * log(0.8) + 3 * log(0.5)) / 4  # at a base rate of 1/4
CONCEPT = -(log(0.6) + log(0.9)) / 2
BENIGN = -((0.2 * log(0.2) + 0.8 * log(0.8)) + log(0.5)) / 2
MALIGNANT = -((0.9 * log(0.8) + 0.1 * log(0.2)) + (0.5 * log(0.25) + 0.5 * log(0.75))) / 2
DISTRIBUTION = (BENIGN + MALIGNANT) / 2


def distribution(logits, labels, prevalence=PREVALENCE):
    return PriorDistributionLoss(prevalence=prevalence)(logits, labels)


def test_diagnosis_loss_weights_the_rarer_class():
    assert DiagnosisLoss(base_rate=0.25)(LOGITS[:, -1], LABELS[:, -1]).item() == pytest.approx(DIAGNOSIS)


def test_concept_loss_reads_annotated_cells_only():
    assert ConceptLoss()(LOGITS[:, :-1], LABELS[:, :-1]).item() == pytest.approx(CONCEPT)


def test_distribution_loss_compares_class_means_of_unannotated_lesions():
    assert distribution(LOGITS, LABELS).item() == pytest.approx(DISTRIBUTION)


def test_distribution_loss_averages_over_the_classes_present():
    assert distribution(LOGITS[:2], LABELS[:2]).item() == pytest.approx(BENIGN)


def test_a_blank_cell_of_an_annotated_lesion_joins_its_concepts_group():
    expected = -(0.5 * log(0.1) + 0.5 * log(0.9))
    assert distribution(LOGITS[3:], torch.tensor([[1, NAN, 1]])).item() == pytest.approx(expected)


def test_an_unknown_prevalence_is_left_out():
    assert distribution(LOGITS[:2], LABELS[:2], [[NAN, 0.5], [NAN, NAN]]).item() == pytest.approx(log(2))


def test_anchor_is_the_mean_squared_distance():
    assert AnchorLoss(prior_weight=[1.0, -1.0])(torch.tensor([[2.0, 2.0]])).item() == pytest.approx((1 + 9) / 2)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("hybrid", DIAGNOSIS + 2 * CONCEPT + 0.7 * DISTRIBUTION + 0.05 * (log(36) ** 2 + 1) / 2),
        ("standard", DIAGNOSIS + 2 * CONCEPT),
        ("blackbox", DIAGNOSIS),
    ],
)
def test_objective_is_equation_2(method, expected):
    network = small_network(method=method)
    if network.has_concepts:
        network.start_diagnosis_head(torch.tensor([0.0, 1.0]), 0)
    prior = ConceptPrior.from_prevalence(torch.tensor(PREVALENCE), "ab", 0.25)
    loss = HybridCBMLoss(network=network, prior=prior, base_rate=0.25, lambda_c=2, lambda_d=0.7, lambda_r=0.05)
    assert loss(LOGITS if network.has_concepts else LOGITS[:, -1:], LABELS).item() == pytest.approx(expected)


def test_summed_cells_each_count_once_by_label_or_by_prior():
    assert ConceptLoss(sum_cells=True)(LOGITS[:, :-1], LABELS[:, :-1]).item() == pytest.approx(2 * CONCEPT / 4)
    summed = PriorDistributionLoss(prevalence=PREVALENCE, sum_cells=True, trust=torch.tensor([[0.5], [1]]))(
        LOGITS, LABELS
    )
    assert summed.item() == pytest.approx((0.5 * 4 * BENIGN + 2 * MALIGNANT) / 4)


def test_the_corrected_term_diagnoses_annotated_lesions_from_their_labels():
    network = small_network(method="standard")
    network.start_diagnosis_head(torch.tensor([log(4), 5.0]), 0)
    loss = HybridCBMLoss(network=network, base_rate=0.25, lambda_c=0, lambda_t=2)
    assert loss(LOGITS, LABELS).item() == pytest.approx(DIAGNOSIS - 2 * 3 * log(0.8) / 4)


def test_an_empty_group_adds_zero_and_no_gradient():
    logits = LOGITS.clone().requires_grad_()
    total = distribution(logits[3:], LABELS[3:]) + ConceptLoss()(logits[:3, :-1], LABELS[:3, :-1])
    total.backward()
    assert total == 0
    assert not logits.grad.any()


def test_a_confidently_wrong_group_keeps_its_gradient():
    logits = torch.tensor([[30.0, -30.0, 0.0]], requires_grad=True)
    loss = distribution(logits, torch.tensor([[NAN, NAN, 0]]), [[0, 1], [0, 1]])
    loss.backward()
    assert loss.item() == pytest.approx(30)
    assert logits.grad[0].tolist() == pytest.approx([0.5, -0.5, 0])


def random_labels(generator, batch):
    labels = torch.randint(2, (batch, 3), generator=generator).float()
    share = [0, 0.5, 1][torch.randint(3, (), generator=generator)]
    labels[:, :-1][torch.rand(batch, 2, generator=generator) < share] = NAN
    return labels


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("options", [{}, {"sum_cells": True, "lambda_t": 1}])
def test_objective_is_finite_in_mixed_precision_on_any_batch(dtype, options):
    generator = torch.Generator().manual_seed(0)
    prior = ConceptPrior.from_prevalence(torch.tensor([[0.0, 1.0], [1.0, 0.0]]), "ab", 0.3)
    loss = HybridCBMLoss(network=small_network(), prior=prior, base_rate=0.3, **options)
    for batch in [1, 2, 3, 8] * 25:
        logits = (30 * torch.randint(-1, 2, (batch, 3), generator=generator)).to(dtype).requires_grad_()
        with torch.autocast("cpu", dtype):
            value = loss(logits, random_labels(generator, batch))
        value.backward()
        assert value.isfinite()
        assert logits.grad.isfinite().all()


def test_distribution_loss_agrees_with_a_loop_over_equation_3():
    generator = torch.Generator().manual_seed(1)
    for _ in range(100):
        logits, labels = torch.randn(6, 3, generator=generator), random_labels(generator, 6)
        by_class = []
        for diagnosis, shares in enumerate(torch.tensor(PREVALENCE)):
            groups = [logits[(labels[:, -1] == diagnosis) & labels[:, k].isnan(), k] for k in range(2)]
            terms = [F.binary_cross_entropy(g.sigmoid().mean(), shares[k]) for k, g in enumerate(groups) if len(g)]
            by_class += [sum(terms) / len(terms)] if terms else []
        expected = float(sum(by_class) / len(by_class)) if by_class else 0
        assert distribution(logits, labels).item() == pytest.approx(expected, rel=1e-5)


def test_percentages_are_not_a_prevalence():
    with refused("prevalence", "shares"):
        PriorDistributionLoss(prevalence=[[20, 50], [90, 50]])
