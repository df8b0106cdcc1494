import threading

import pytest
import torch

from cbm_components import HybridCBM, create_backbone
from cbm_components.model.cores import in_parts
from cbm_components.model.inference import infer


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.usefixtures("two_threads")
def test_parts_run_side_by_side_on_one_thread_each_and_keep_their_order():
    both_started, counts = threading.Barrier(2, timeout=60), []

    def compute(part):
        both_started.wait()
        counts.append((torch.get_num_threads(), torch.is_grad_enabled()))
        return -part

    images = torch.arange(5.0).view(5, 1, 1, 1)
    with torch.no_grad():
        assert in_parts(compute, images).equal(-images)
    assert counts == [(1, False)] * 2


@pytest.mark.usefixtures("two_threads")
def test_the_caller_and_later_threads_keep_their_own_count():
    counts = []
    for lesions in (1, 4):
        in_parts(torch.neg, torch.ones(lesions, 1, 2, 2))
        later = threading.Thread(target=lambda: counts.append(torch.get_num_threads()))
        later.start()
        later.join()
    assert [torch.get_num_threads(), *counts] == [2] * 3


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize("lesions", [1, 3])
def test_the_logits_are_those_of_a_plain_call(lesions):
    backbone = create_backbone("resnet26", image_size=32, weights="random")  # it has strided pointwise convolutions
    network, images = HybridCBM(backbone=backbone, concepts=["a"], views=2).eval(), torch.rand(lesions, 1, 32, 32)
    torch.testing.assert_close(infer(network, images).logits, network(images))
