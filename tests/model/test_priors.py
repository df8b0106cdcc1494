from math import log

import pytest
import torch
import yaml

from cbm_components import ConceptPrior, read_prior
from cbm_components.model.priors import read_partial_prior
from tests.helpers import BUNDLES, NAN, TASKS, config_of, refused


def labels_of(benign, malignant):
    return torch.tensor([[c, 0.0] for c in benign] + [[c, 1.0] for c in malignant])


def counted(benign, malignant):
    return ConceptPrior.from_labels(labels_of(benign, malignant), ["a"])


def logit(p):
    return log(p / (1 - p))


def test_weight_is_equation_4_with_one_added_to_each_cell():
    prior = counted(benign=[1, 0, 0, 0, NAN], malignant=[1, 1, 0])
    assert prior.prevalence[:, 0].tolist() == pytest.approx([1 / 4, 2 / 3])
    # With the concept: 2 + 1 malignant of 3 + 2. Without it: 1 + 1 of 4 + 2.
    assert prior.weight.item() == pytest.approx(logit(3 / 5) - logit(2 / 6))
    assert prior.bias == pytest.approx(logit(3 / 8))


def test_a_descriptor_seen_with_one_diagnosis_has_a_finite_weight():
    assert counted(benign=[1, 1, 0], malignant=[0, 0, 0]).weight.item() == pytest.approx(-log(6))


def test_a_graded_concept_is_averaged_for_equation_3_and_thresholded_for_equation_4():
    prior = counted(benign=[1 / 3, 1 / 3], malignant=[2 / 3, 1])
    assert prior.prevalence[:, 0].tolist() == pytest.approx([1 / 3, 5 / 6])
    assert prior.weight.item() == pytest.approx(log(9))


def test_a_concept_unknown_in_one_class_has_no_weight():
    assert counted(benign=[1, 1], malignant=[NAN]).as_dict() == {"a": {"benign": 1, "malignant": None, "weight": 0}}


def test_manual_prior_follows_the_concept_order_and_stays_finite(tmp_path):
    path = tmp_path / "prior.yaml"
    path.write_text("concepts:\n  no: {benign: 0, malignant: 1}\n  b: {benign: 2e-1, malignant: '0.5', reason: x}")
    prior = read_prior(path, ["b", "no"], 0.5)
    assert prior.prevalence.flatten().tolist() == pytest.approx([0.2, 0, 0.5, 1])
    assert prior.weight.tolist() == pytest.approx([log(4), 2 * log(99)], rel=1e-5)


@pytest.mark.parametrize(
    ("text", "phrases"),
    [
        ("concepts: {a: {benign: 20, malignant: high}}", ["a: benign is '20'", "a: malignant is 'high'"]),
        ("concepts: {a: {benign: .nan, malignent: 1}}", ["Did you mean malignant?", "benign is '.nan'"]),
        ("concepts: {b: {benign: 0, malignant: 1}}", ["the concept a is missing", "unused concepts are: b"]),
        ("concepts: {a: 0.3}", ["a: found '0.3'"]),
        ("concepts:\n  a: {benign: 0, malignant: 1}\n  a: {benign: 1, malignant: 0}", ["a is given twice", "line 3"]),
        ("a: {benign: 0, malignant: 1}", ["`concepts:` section"]),
        ("concepts: [", ["not valid YAML"]),
    ],
)
def test_a_bad_prior_file_is_refused_by_name(tmp_path, text, phrases):
    (tmp_path / "prior.yaml").write_text(text)
    with refused("prior.yaml", *phrases):
        read_prior(tmp_path / "prior.yaml", ["a"], 0.5)


@pytest.mark.parametrize("task", TASKS)
def test_shipped_priors_give_reasons_and_say_who_wrote_them(task):
    path, concepts = BUNDLES / task / "configs" / "manual_prior.yaml", config_of(task)["concepts"]
    content = yaml.safe_load(path.read_text())
    assert content["provenance"] == "Model-written from the literature. Not reviewed by a clinician."
    assert list(content["concepts"]) == concepts
    assert all(len(entry["reason"].split()) > 5 for entry in content["concepts"].values())
    assert read_prior(path, concepts, 0.4).weight.isfinite().all()


def test_a_concept_that_never_varies_gets_no_weight():
    labels = torch.tensor([[0.0, 1, 0]] * 9 + [[0, 1, 1]] * 2)
    assert ConceptPrior.from_labels(labels, ["never", "always"]).weight.tolist() == [0, 0]


def test_a_counted_prior_weighs_no_more_than_its_labels():
    labels = torch.tensor([[1.0, 1, 0]] + [[NAN, 0, 0]] * 4 + [[0, 1, 1]] * 2 + [[NAN, 0, 1]])
    assert ConceptPrior.from_labels(labels, ["scarce", "whole"]).trust.tolist() == [[0.25, 1], [1, 1]]


def test_a_manual_prior_takes_percentages_and_names_in_any_spelling(tmp_path):
    path = tmp_path / "prior.yaml"
    path.write_text("concepts:\n  spiky_edge: {benign: 5%, malignant: 45 %}")
    assert read_prior(path, ["Spiky Edge"], 0.5).prevalence.flatten().tolist() == pytest.approx([0.05, 0.45])
    path.write_text(path.read_text() + "\n  Spiky edge: {benign: 0, malignant: 1}")
    with refused("both spiky_edge and Spiky edge"):
        read_prior(path, ["Spiky Edge"], 0.5)


def test_the_manual_prior_counts_as_thirty_lesions_of_each_diagnosis():
    prior = ConceptPrior.updated(torch.tensor([[0.1], [0.5]]), labels_of([1.0] * 10 + [NAN], [NAN] * 4), ["a"])
    torch.testing.assert_close(prior.prevalence, torch.tensor([[(3 + 10) / 40], [0.5]]))


def test_with_no_manual_prior_one_label_of_a_rare_concept_gives_no_wild_weight():
    labels = labels_of([0.0] * 40, [1.0, 0, 0])
    shrunk = ConceptPrior.updated(torch.full((2, 1), NAN), labels, ["a"])
    assert 0 < shrunk.weight < 1.7 < 3 < ConceptPrior.from_labels(labels, ["a"]).weight


def test_a_concept_of_which_nothing_is_known_gets_no_weight_and_no_target():
    prior = ConceptPrior.updated(torch.full((2, 1), NAN), labels_of([NAN], [NAN]), ["a"])
    assert prior.as_dict() == {"a": {"benign": None, "malignant": None, "weight": 0}}


def test_a_manual_prior_may_be_filled_in_for_some_concepts_but_not_by_halves(tmp_path):
    path = tmp_path / "prior.yaml"
    assert read_partial_prior(path, ["a"]).isnan().all()
    path.write_text("concepts:\n  A: {benign: 10%, malignant: 0.5}\n  b:\n    benign:\n    malignant:\n    reason: x\n")
    torch.testing.assert_close(
        read_partial_prior(path, ["a", "b", "c"]), torch.tensor([[0.1, NAN, NAN], [0.5, NAN, NAN]]), equal_nan=True
    )
    path.write_text("concepts:\n  b:\n    benign: 0.1\n    malignant:\n")
    with refused("prior.yaml", "b: malignant is blank"):
        read_partial_prior(path, ["b"])


def test_a_misspelt_concept_is_not_taken_for_a_blank_one(tmp_path):
    (path := tmp_path / "prior.yaml").write_text("concepts:\n  spiculted: {benign: 0.1, malignant: 0.5}\n")
    with refused("spiculted is no concept", "Did you mean spiculated?"):
        read_partial_prior(path, ["spiculated"])
    assert read_partial_prior(path, ["spiculation"]).isnan().all()
