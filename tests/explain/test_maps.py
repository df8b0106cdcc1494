import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from cbm_components import load_model
from cbm_components.data.drawings.crops import FIRST_HELD_OUT, drawn_crops
from cbm_components.explain.maps.concept_map import ConceptMap, Missing
from cbm_components.explain.maps.mapper import Mapper
from cbm_components.explain.maps.removal import elsewhere, without
from cbm_components.explain.maps.subjects import PLACED
from cbm_components.shipped import TASKS


@pytest.fixture
def spiculated(shipped_lidc, spiculated_scan):
    return shipped_lidc.explain(spiculated_scan, at=(0, 0, 0))


@pytest.mark.parametrize("task", TASKS)
def test_peaks_lie_on_their_concepts_in_drawings_that_nothing_learned_from(task):
    model = load_model(task)
    names = [name for name in PLACED[task].concepts if not model.mapper.why_never(name)]
    drawn = drawn_crops(task, names, model.preprocessing, range(FIRST_HELD_OUT, FIRST_HELD_OUT + 16))
    hits = []
    for image, places in zip(*drawn, strict=True):
        maps, near = model.mapper.locate(image).maps, F.max_pool2d(places.float(), 3, 1, 1).flatten(1)
        hits += [place[maps[name].argmax()] for name, place in zip(names, near, strict=False) if place.any()]
    assert len(hits) >= 7
    assert np.mean(hits) >= 0.75


def test_spiculation_lies_outside_the_core_and_what_is_absent_or_whole_has_no_map(spiculated):
    strands, side = spiculated.maps["spiculation"], spiculated.crop.shape[-1]
    core = np.s_[side // 2 - 5 : side // 2 + 5, side // 2 - 5 : side // 2 + 5]
    assert 4 * strands[core].mean() < 0.4 < strands.max() <= 1
    assert spiculated.concept_maps["calcification"].missing is Missing.UNLIKELY
    assert spiculated.concept_maps["large"].missing is Missing.WHOLE
    assert all(values.any() != (name in spiculated.missing_maps) for name, values in spiculated.maps.items())
    np.testing.assert_array_equal(spiculated.correct(spiculation=0).maps["spiculation"], strands)


def test_a_head_that_does_not_read_the_place_gets_no_map_however_sure_it_is(shipped_lidc, spiculated):
    network = copy.deepcopy(shipped_lidc.network).requires_grad_(False)
    network.concept_head.weight.zero_()
    network.concept_head.bias.fill_(5)
    maps = Mapper(network, shipped_lidc.info).draw(spiculated.crop, spiculated.predicted)
    assert maps["spiculation"].missing is Missing.FAILED


def test_a_map_follows_its_concepts_weights(shipped_lidc, spiculated):
    network, image = copy.deepcopy(shipped_lidc.network).requires_grad_(False), torch.tensor(spiculated.crop)
    before = Mapper(network, shipped_lidc.info).locate(image).maps["spiculation"]
    for parameter in network.concept_head.parameters():
        parameter.neg_()
    after = Mapper(network, shipped_lidc.info).locate(image).maps["spiculation"]
    assert after.flatten()[before.argmax()] < before.max() / 2


def test_other_early_weights_and_other_crops_have_no_maps(shipped_lidc):
    network, info = copy.deepcopy(shipped_lidc.network).requires_grad_(False), shipped_lidc.info
    for change in ({"spatial_dims": 3}, {"image_size": 48}, {"highest_hu": 1500}):
        other = replace(info, preprocessing=replace(info.preprocessing, **change))
        assert Mapper(network, other).why_never("spiculation") is Missing.MODEL
    network.backbone.model.stem[0].weight.normal_()
    assert Mapper(network, info).why_never("spiculation") is Missing.MODEL


def test_an_own_concept_has_a_map_only_if_it_names_a_drawing(shipped_lidc):
    task = copy.copy(shipped_lidc.info.task)
    strands = task.concepts["spiculation"].model_copy(update={"drawing": "Spiculation"})
    object.__setattr__(task, "concepts", {"strands": strands})
    mapper = Mapper(shipped_lidc.network, replace(shipped_lidc.info, task=task))
    assert (mapper.why_never("strands"), mapper.why_never("cavity")) == (None, Missing.NOT_DRAWN)


def test_a_weak_map_is_drawn_weakly():
    assert ConceptMap(np.full((4, 4), 0.2)).overlay() != ConceptMap(np.full((4, 4), 0.9)).overlay()


@pytest.mark.parametrize("seed", range(5))
def test_removal_changes_only_its_place_and_elsewhere_is_as_large_and_apart(seed):
    generator = torch.Generator().manual_seed(seed)
    side = int(torch.randint(20, 70, (), generator=generator))
    image, lesion, noise = torch.rand(3, side, side, generator=generator)
    place = noise < 0.1 * (seed + 0.5)
    filled = without(image.masked_fill(place, 50)[None, None], place[None, None])[0, 0]
    assert torch.equal(filled[~place], image[~place])
    assert filled.max() <= 1
    other = elsewhere(place, lesion)
    assert (other.sum(), (other & place).sum()) == (place.sum(), 0)
