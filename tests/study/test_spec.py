from pathlib import Path

import pytest

from cbm_components.study.design import Design
from cbm_components.study.spec import EXPERIMENTS, read_spec
from tests.helpers import BUNDLES, refused


def spec_of(text, **overrides):
    Path("s.yaml").write_text(text, encoding="utf-8")
    return read_spec(Path("s.yaml"), overrides)


def test_a_task_alone_is_the_papers_two_figures():
    arms = Design(spec_of("task: mass")).arms
    assert len({tuple(arm.options(0).items()) for arm in arms}) * 5 == 75


@pytest.mark.parametrize("task", ["lidc", "mass", "calc"])
def test_the_shipped_studies_hold_every_experiment(task):
    spec = read_spec(BUNDLES.parent / "studies" / f"{task}.yaml")
    assert (spec.task, spec.experiments) == (task, EXPERIMENTS)
    crop = {"mass": {"image_size": 160}, "lidc": {"centering": False, "widening": 0}}.get(task, {})
    assert (spec.prior, spec.settings) == ("data", {"drawings": "null", "corrections": "replace", **crop})
    assert all(getattr(Design(spec, has_drawings=True), name) for name in EXPERIMENTS)


def test_the_papers_recipe_has_the_papers_prior_unless_another_is_named():
    texts = ("", "recipe: paper", "recipe: paper\nprior: manual")
    assert [spec_of(f"task: mass\n{text}").prior for text in texts] == ["updated", "data", "manual"]


def test_values_are_read_as_people_write_them():
    text = "\ufefftask: lidc\r\noutput_dir: 007\r\nfractions: 1, .5, 5e-2\r\n"
    text += "methods: [Standard, hybrid]\r\nkeep_models: no\r\n"
    spec = spec_of(
        text + "settings: {learning_rate: 1e-4, dropout: .1, label_meaning: 12, patience: null}", workers="3"
    )
    assert (spec.output_dir, spec.fractions, spec.methods) == (Path("007"), (0.05, 0.5, 1), ("hybrid", "standard"))
    assert spec.settings == {"learning_rate": 1e-4, "dropout": 0.1, "label_meaning": "12", "patience": None}
    assert (spec.workers, spec.keep_models) == (3, False)


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("fractons: [0.1]", "Did you mean fractions?"),
        ("annotation_fraction: 0.1", "Did you mean fractions?"),
        ("epochs: 3", "under `settings:`"),
        ("fractions: [5, 10]", "such as 0.1 for 10%"),
        ("fractions: [0,05, 0,1]", "from 0 to 1"),
        ("fractions: [0, 0,1]", "decimals with a point"),
        ("fractions: []", "Give a list"),
        ("methods: [hybird]", "Did you mean hybrid?"),
        ("experiments: [ablation]", "Did you mean ablations?"),
        ("folds: 10", "from 1 to 5"),
        ("recipe: fast", "quick, train, full, paper"),
        ("prior: manaul", "Did you mean manual?"),
        ("settings: {fold: 2}", "see the key folds"),
        ("dataset_dir:", "Give one value"),
        ("dataset_dir: null", "dataset_dir is 'null'"),
        ("task: mass", "task is given twice"),
    ],
)
def test_a_wrong_key_or_value_is_refused_with_the_right_one(line, phrase):
    with refused("s.yaml", phrase):
        spec_of(f"task: lidc\n{line}")


def test_the_focus_and_scarcity_go_by_the_share_that_is_really_annotated():
    design = Design(spec_of("task: lidc"), annotated_share=0.25)
    assert (design.focus.fraction, design.low_fractions[-1]) == (0.5, 0.75)


def test_the_annotated_prior_is_not_asked_of_no_annotations():
    design = Design(spec_of("task: lidc\nexperiments: all\nprior: annotated"), unannotated=[0, 0.05])
    assert min(arm.fraction for arm in design.arms if (arm.method, arm.prior) == ("hybrid", "annotated")) == 0.1
    assert design.low_fractions == [0.1, 0.2]
