from pathlib import Path
from unittest import mock

import pytest
import torch

from cbm_components.vlm.model import concept_directions
from cbm_components.vlm.prompts import Prompts, closest_prompts, read_prompts
from cbm_components.vlm.published import PUBLISHED
from tests.helpers import BUNDLES, config_of, refused

FOLDER = BUNDLES / "vlm_zeroshot" / "configs" / "prompts"


def read(text, concepts=("round",)):
    Path("mine.yaml").write_text(text)
    return read_prompts(Path("mine.yaml"), concepts, "CT")


@pytest.mark.parametrize(("task", "modality"), [("lidc", "CT"), ("mass", "MG"), ("calc", "MG")])
def test_each_task_finds_several_phrasings_of_each_concept(task, modality):
    concepts = config_of(task)["concepts"]
    path = closest_prompts(FOLDER, concepts, modality)
    assert path.stem == task
    assert all(len(set(side)) >= 3 for prompts in read_prompts(path, concepts, modality) for side in prompts)


def test_a_concept_of_two_tasks_gets_the_prompts_of_its_modality():
    assert [closest_prompts(FOLDER, ["round"], modality).stem for modality in ("CT", "MG")] == ["lidc", "mass"]


def test_prompts_come_in_the_models_order_and_may_be_single():
    text = "modality: ct\nconcepts: {b: {positive: yes, negative: no}, a: {negative: [x, y  z], positive: [w]}, c: 1}"
    assert read(text, ["a", "b"]) == [Prompts(["w"], ["x", "y z"]), Prompts(["yes"], ["no"])]


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("round: {positive: a, negative: b}", "needs a `concepts:` section"),
        ("modality: MG\nconcepts: {round: {positive: a, negative: b}}", "the modality 'MG'"),
        ("concepts: {Round: {positive: a, negative: b}}", "If that is Round, rename it"),
        ("concepts: {large: {positive: a, negative: b}}", "the concept round is missing"),
        ("concepts: {round: [a, b]}", "Write it as in"),
        ("concepts: {round: {positive: a, negatives: b}}", "Did you mean negative?"),
        ("concepts: {round: {positive: [], negative: b}}", "positive has 0 phrasings"),
        ("concepts: {round: {positive: [shape: round], negative: b}}", "quotation marks"),
        ("concepts: {round: {positive: [a, ' '], negative: b}}", "no phrase"),
        ("concepts: {round: {positive: [a, B], negative: b}}", "both positive and negative"),
    ],
)
def test_a_bad_file_is_refused_with_the_remedy(text, phrase):
    with refused("mine.yaml", phrase):
        read(text)


def test_phrasings_are_averaged_and_each_is_embedded_once():
    vectors = {"east": [1.0, 0.0], "north": [0.0, 1.0], "west": [-1.0, 0.0]}
    encoder = mock.Mock(log_scale=torch.tensor(10.0).log())
    encoder.embed_texts.side_effect = lambda texts: torch.tensor([vectors[text] for text in texts])
    directions = concept_directions(encoder, [Prompts(["east", "north"], ["west"]), Prompts(["west"], ["north"])])
    torch.testing.assert_close(directions, 10 * torch.tensor([[1 + 0.5**0.5, 0.5**0.5], [-1, -1]]))
    encoder.embed_texts.assert_called_once_with(["east", "north", "west"])


def test_a_prompt_is_never_cut_short_or_read_as_unknown(seeded):
    encoder = PUBLISHED["ct_clip"].load(seeded / "ct_clip.pt", seeded / "vocab.txt")
    with refused("513 tokens", "limit of 512"):
        encoder.embed_texts(["a mass", "mass " * 511])
    with refused("\N{SNOWMAN}", "cannot read"):
        encoder.embed_texts(["a \N{SNOWMAN} mass"])
