import copy

import numpy as np
import pytest
from cbm_components.explain.saliency import concept_saliency

from cbm_components.review import served as served_module
from cbm_components.review.served import ServedModel


def test_maps_stay_close_to_the_models_full_precision(open_annotations, nodule_model, monkeypatch):
    served, lesions = ServedModel(nodule_model), open_annotations().cohort.with_role("train")
    monkeypatch.setattr(served_module, "saliency_overlay", np.asarray)
    network = copy.deepcopy(served.model.network)
    network.views = 1
    exact = concept_saliency(network, served.reader.crop(lesions[0]).pixels)
    assert np.stack([*served.overlays(lesions[0]).values()]) == pytest.approx(exact, abs=0.1 * np.abs(exact).max())
