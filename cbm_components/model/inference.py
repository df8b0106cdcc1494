"""The one loop that runs a network which is not training."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from cbm_components.model.cores import in_parts
from cbm_components.model.device import half_precision
from cbm_components.model.network import HybridCBM
from cbm_components.progress import progress_bar


class Outputs(NamedTuple):
    """On the CPU: logits of shape (lesions, concepts + 1), and features of shape (lesions, views, features)."""

    logits: Tensor
    features: Tensor


def run_network(
    network: HybridCBM, inputs: Tensor, *, amp: bool, embed: Callable[[Tensor], Tensor] | None = None
) -> tuple[Tensor, Tensor]:
    """One batch's logits and features. With `amp` the backbone runs in 16 bits, and the heads never do."""

    def features_of(images: Tensor) -> Tensor:
        with half_precision(images.device, enabled=amp):
            return (embed or network.embed)(images).float()

    is_whole = network.training or inputs.dim() == 3  # features pass through
    features = features_of(inputs) if is_whole else in_parts(features_of, inputs, network.views)
    with half_precision(inputs.device, enabled=False):
        return network.classify(features), network.described(features)


@torch.no_grad()
def infer(
    network: HybridCBM,
    inputs: Tensor,
    *,
    amp: bool = False,
    batch_size: int = 32,
    embed: Callable[[Tensor], Tensor] | None = None,
    description: str | None = None,
) -> Outputs:
    """Run the network on crops, or on their features, in evaluation mode, in which it is left.

    `embed` takes the place of `network.embed`. With a `description`, a progress bar is shown under that name.
    """
    device, batches = network.eval().logit_scale.device, inputs.split(batch_size)
    outputs = [
        [part.cpu() for part in run_network(network, batch.to(device), amp=amp, embed=embed)]
        for batch in (progress_bar(description, batches, unit="batch") if description else batches)
    ]
    return Outputs(*map(torch.cat, zip(*outputs, strict=True)))
